#pragma once

// A process of the user's own Python that asks Optuna for a search's trials. It keeps nothing: a
// new one is told of all trials that have ended.

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "core/workflow/workflow.h"
#include "system/os/fd.h"

namespace covey {

// The Python that a job's command names, or else `python3`.
std::string python_in(const std::string& command);

class Sampler {
 public:
  struct User {
    std::string unix_user;  // Empty: the server's own.
    Strings environment;
    std::string directory;
    std::string python;
  };

  // Throws Error.
  Sampler(Sweep sweep, MemberKey first, const User& user);
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler();

  // Never waits: absent means to ask again soon. It answers for one trial at a time. Throws Error
  // if the process has failed.
  std::optional<Params> point_for(MemberKey key, const Workflow& search);
  bool has_answered() const { return has_answered_; }

 private:
  void ask(MemberKey key, const Workflow& search);
  [[noreturn]] void fail(const std::string& otherwise) const;

  Sweep sweep_;
  Fd socket_;
  Fd errors_;
  pid_t pid_ = 0;
  std::string unsent_;
  std::string unread_;
  std::optional<MemberKey> asked_;
  Instant asked_at_;
  std::set<MemberKey> untold_;
  MemberKey next_unseen_ = 0;
  bool has_answered_ = false;
};

// `covey __sample`: becomes the user, and then that Python.
int start_sampler_as_ordered();

}  // namespace covey
