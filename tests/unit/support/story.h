#pragma once

#include <map>
#include <string>

#include "core/lifecycle/lifecycle.h"

namespace covey::testing {

// "open 2", "start worker-0#2", "stop worker-0#2" or "kill worker-0#2", or an announcement's text.
std::string describe(const Effect& effect, const Charter& charter);

// Drives a lifecycle by hand. Replicas are named as in "worker-0", which means its latest run. Each
// step returns its effects other than announcements, separated by commas.
class Story {
 public:
  explicit Story(Charter charter) : lifecycle_(std::move(charter)) {}
  // From a spec, which gets a command.
  explicit Story(const std::string& yaml);

  std::string apply(const Event& event);
  std::string admit() { return apply(Admitted{}); }
  std::string start(const std::string& replica);
  // Admits the job and reports every replica that it asks for as started.
  void run();

  // These report the outcome and then the replica's end.
  std::string succeed(const std::string& replica);
  std::string fail(const std::string& replica, int exit_code = 1);
  // The end alone: of a replica that was stopped, or else of one that is lost.
  std::string end(const std::string& replica);

  // Lets time pass, with a tick at each deadline.
  std::string wait(Duration duration);

  ReplicaRun run_of(const std::string& replica) const { return runs_.at(replica); }
  ReplicaFailed failure_of(const std::string& replica, int exit_code) const;

  const State& state() const { return lifecycle_.state(); }
  std::string phase() const { return std::string(name_of(state().phase)); }
  std::string reason() const { return reason_of(state()); }
  std::string cause() const { return std::string(name_of(cause_of(state()))); }
  const std::string& last_announcement() const { return announcement_; }

 private:
  Lifecycle lifecycle_;
  Instant now_{std::chrono::hours(1)};
  std::map<std::string, ReplicaRun> runs_;
  std::string announcement_;
};

}  // namespace covey::testing
