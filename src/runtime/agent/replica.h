#pragma once

#include <set>
// One run of a replica, as its agent carries it out.

#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "runtime/agent/child.h"
#include "runtime/agent/command_socket.h"
#include "runtime/agent/process_evidence.h"
#include "runtime/agent/readiness.h"
#include "runtime/agent/stop.h"
#include "runtime/agent/usage.h"
#include "runtime/agent/warm_parent.h"
#include "runtime/agent/worlds.h"

namespace covey {

class AgentReplica {
 public:
  // `warm` may outlive it. `on_empty` is called once nothing of the replica is left, and must not
  // act at once.
  AgentReplica(EventLoop& loop, Uplink& supervisor, std::optional<WarmParent>& warm,
               Callback on_empty);
  AgentReplica(const AgentReplica&) = delete;
  AgentReplica& operator=(const AgentReplica&) = delete;
  ~AgentReplica();

  void launch(LaunchReplica launch);
  void terminate();
  void kill_all();
  // SIGUSR1 and the like: for the programs, and not for their workers, which may not handle it.
  void pass_signal(int signal);
  // As terminate() does, though what follows is still a failure or a success.
  void ask_commands_to_stop();
  void inquire(const Inquire& inquiry);

  // `first` ended before the others, and so has to be reported before them.
  void reap(pid_t first);
  void resume_reading();
  // Sends the last output, and removes containers.
  void wind_up();

 private:
  void start_next();
  bool awaits_warmth(size_t index);
  bool has_held_ranks() const;
  Program program_of(size_t index, const Strings& extra = {}) const;
  bool start(size_t index, const Strings& extra = {}, int third_descriptor = -1);
  pid_t open_for(const RunCommand& request, const std::vector<Fd>& descriptors);
  pid_t open_for(const ReleaseRank& request, const std::vector<Fd>& descriptors);

  // waiting.cc. The first is true if start_next() will be called again.
  bool awaits_peer(size_t index);
  void signal_when_listening(size_t index);
  void report_when_ready();

  // surroundings.cc.
  void learn_secrets(const LaunchReplica& launch);
  void list_secret_variables(Strings& environment) const;
  void bypass_proxies(Strings& environment) const;
  void report_environment();
  // From a probe: its version, and the names of its packages' folders, a line each.
  void report_python(std::string_view lines);
  void start_metering();

  // verdicts.cc.
  void start_probes();
  void dismiss_copy(size_t copy, size_t leader, const std::string& launcher);
  void report_wrong_world(size_t index, Failure failure);
  void report_observed();
  void judge(size_t index, const ExitStatus& status, Instant at);
  void await_exit_after_failing(const Probe& probe);
  void report_pending_failures();
  ProcessEvidence evidence_of(size_t index) const;
  void note_memory_kill(Failure& failure) const;
  void report_start_failure(size_t index, const Error& error);
  void report_failure(size_t index, Failure failure);
  void report(const AgentReport& message);

  // stopping.cc.
  std::unordered_set<pid_t> spared() const;
  std::vector<CommandProcesses> commands();
  void answer_launchers();
  void on_stop_progress();
  void signal_groups(int signal);
  void terminate_rest();
  void terminate_strays();
  void await_leftovers();
  void end_if_empty();

  EventLoop& loop_;
  Uplink& supervisor_;
  std::optional<WarmParent>& warm_;
  Callback on_empty_;
  LaunchReplica order_;  // Without its processes.
  Countdown countdown_{loop_};
  std::deque<Countdown> lingering_;
  std::deque<ReadinessCheck> checks_;
  std::unordered_set<size_t> awaited_;
  std::vector<std::vector<Fd>> signals_;
  std::optional<CommandSocket> command_socket_;
  std::optional<Probes> probes_;
  std::optional<Worlds> worlds_;
  ProcessesObserved observed_;  // Not reported yet.
  Countdown observing_{loop_};
  Stop stop_{loop_, [this] { on_stop_progress(); }};
  std::vector<pid_t> held_launchers_;  // They would end their ranks, which are still saving.
  std::unordered_set<size_t> dismissed_;
  std::optional<UsageMeter> meter_;
  std::string host_;  // The machine's, whatever the replica comes to be called.
  Strings secrets_;
  std::deque<Child> children_;
  std::unordered_map<pid_t, size_t> by_pid_;
  std::unordered_set<pid_t> signalled_groups_;
  std::unordered_set<size_t> reported_;
  std::unordered_set<size_t>
      leaving_;  // Their scripts had ended when the replica was told to stop.
  std::optional<Failure> early_success_;
  std::optional<int64_t> earlier_memory_kills_;
  size_t next_ = 0;
  int mains_left_ = 0;
  bool is_warm_ = false;
  bool succeeded_ = false;
  bool stopping_ = false;
  bool awaits_trainers_ = false;
  bool awaits_peers_ = false;
  std::set<size_t> pythons_reported_;
};

constexpr bool has_to_succeed(ProcessKind kind) {
  return is_main(kind) || kind == ProcessKind::kLauncher;
}

}  // namespace covey
