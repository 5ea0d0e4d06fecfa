#pragma once

#include "base/backoff.h"
#include "runtime/link/target_listener.h"
#include "runtime/protocol/link_messages.h"

namespace covey {

struct Dialled {
  std::unique_ptr<WireToAgent> wire;  // Null if there is no connection.
  std::string problem;
  bool is_absent = false;  // There is no agent, and none was to be made.
  bool is_new = false;  // It has just been made for this very connection, so orders need not wait.
};

// Connects to a replica's agent. With `may_create`, starts one if there is none.
using AgentDialer = std::function<void(bool may_create, std::function<void(Dialled)> done)>;

struct AgentAddress {
  AgentDialer dial;
  std::string role;  // For blaming its loss.
  std::string host;
  // For an agent on another machine, the time for which it holds on without a word.
  std::optional<Duration> hold_time;
};

enum class AgentEnd : uint8_t {
  kIdle,      // It can take another run.
  kFinished,  // It waits for release(), and then exits.
  kDied,
  kSilent,  // It is out of reach, and by now has ended its replica.
};

// A supervisor's link to one agent, on every target. It has no I/O of its own.
//
// It turns reports into events, each once, over any number of connections. Each run has exactly one
// on_end, which a lost agent precedes with a ReplicaFailed. A silent agent is given up only after
// its own hold time has run out, so its replica never runs beside the next one.
class AgentLink {
 public:
  // None of them may destroy the link. All but on_end may be empty.
  struct Handlers {
    std::function<void(AgentEnd end)> on_end;
    std::function<void(bool is_launched)> on_ready;  // The agent has answered, for the first time.
    Callback on_evicted;
    Callback on_gone;  // After a release, or while idle.
  };

  AgentLink(Clock& clock, TargetListener& listener, AgentAddress address, const AdoptReplica& start,
            Handlers handlers);

  // For an idle agent.
  void reuse(const ReplicaRun& run);
  // A launch is ignored for an adopted run that is known to have had one.
  void send(AgentOrder order);
  // Once the run's reports are in the journal. The agent ends what it has, and exits.
  void release();

  const ReplicaRun& run() const { return run_; }
  bool has_ended() const { return has_ended_; }
  bool is_idle() const { return has_ended_ && can_stay_ && !is_over_ && !is_dismissed_; }
  bool is_over() const { return is_over_; }
  // On its machine. 0 until it has answered.
  int pid() const { return pid_; }

 private:
  void dial();
  void take(Dialled dialled);
  void redial();
  void hear(LinkReport& message, std::string_view payload);
  void greet(const Hello& hello);
  void hear_report(NumberedReport& numbered, std::string_view payload);
  void send_orders(int64_t obeyed);
  void ping();
  void beat();
  void lose(AgentEnd end);

  Clock& clock_;
  TargetListener& listener_;
  AgentAddress address_;
  Handlers handlers_;
  ReplicaRun run_;
  bool may_launch_;
  bool may_create_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::unique_ptr<WireToAgent> wire_;
  Countdown redial_;
  Backoff redial_pause_{std::chrono::milliseconds(2), std::chrono::seconds(2), 1.5};
  std::optional<Countdown> heartbeat_;
  std::vector<LinkOrder> orders_;       // Of this run, each a NumberedOrder.
  std::optional<int64_t> last_number_;  // Absent until the agent has said where it stands.
  std::string last_problem_;
  int64_t heard_ = 0;
  size_t unconfirmed_bytes_ = 0;
  int silent_beats_ = 0;
  int unanswered_beats_ = 0;
  int pid_ = 0;
  bool is_greeted_ = false;
  bool is_killed_ = false;
  bool has_ended_ = false;
  bool can_stay_ = false;
  bool is_dismissed_ = false;
  bool is_over_ = false;
};

// A run that no supervisor has begun.
inline AdoptReplica new_run(const ReplicaRun& run) { return {run, true, true}; }

}  // namespace covey
