#pragma once

// The deputy of a job on a far host. It starts the job there, mirrors it over one session, brings
// its files home, and signs in again whenever the session breaks.

#include "base/json.h"
#include "targets/remote/far_link.h"

namespace covey {

struct FarLaunch {
  std::unique_ptr<Session> head;
  Json order;  // For the note's command.
  Strings remarks;
};

// They run on a thread of their own, and fill in the note. A PassingError is tried again.
struct FarHooks {
  // Empty if an earlier deputy has done that.
  std::function<FarLaunch(FarNote& note)> launch;
  // On the hosts that are left, once the job has stopped. Empty if it cannot be started again.
  std::function<FarLaunch(FarNote& note)> relaunch;
  // For a head that does not answer: whether enough of the other hosts have lost it too.
  std::function<bool(const FarNote& note)> is_abandoned;
};

// Ends this process.
[[noreturn]] void act_as_far_deputy(Supervision supervision, FarNote note, FarHooks hooks);

// Whether the job would go on without this machine.
bool is_handed_over(const JobDir& dir);

}  // namespace covey
