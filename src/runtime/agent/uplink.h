#pragma once

#include <deque>
#include <map>
#include <tuple>
#include "runtime/protocol/link_messages.h"

namespace covey {

// An agent's end of its link, with no I/O of its own.
//
// It runs each attempt at most once, whoever orders it and however often. Reports are kept until a
// supervisor confirms them, and the latest run's events for good, so a new supervisor hears all
// that the last one may not have recorded. Without any supervisor it holds on for a while, and then
// ends the replica and leaves.
class Uplink {
 public:
  struct Terms {
    Duration hold_time = kRemoteHoldTime;
    // An open connection then proves nothing, and only pings do.
    bool is_remote = false;
    int pid = 0;
  };
  struct Handlers {
    std::function<void(AgentOrder& order)> on_order;  // For the replica. Never a Release.
    Callback on_room;                                 // It is no longer backed up.
    Callback on_exit;                                 // No replica runs, and none will.
  };

  Uplink(Clock& clock, Terms terms, Handlers handlers);

  void accept(std::unique_ptr<WireToSupervisor> wire);
  void send(AgentReport report, std::string_view payload = {});
  // Whoever reads the replica's output should then wait for on_room.
  bool is_backed_up() const;
  // Once for each launch, when nothing of the replica is left.
  void end_run(bool can_stay);
  // The machine is stopping the agent.
  void evict();
  // No supervisor will follow the present one.
  void stop_holding();

  // Whether it has ended a replica for want of a supervisor.
  bool has_given_up() const { return has_given_up_; }

 private:
  struct Kept {
    LinkReport message;
    std::string payload;

    const NumberedReport& report() const { return std::get<NumberedReport>(message); }
  };
  using StreamKey = std::tuple<int, std::string, Stream>;

  void hear(WireToSupervisor* wire, LinkOrder& message);
  void resume(WireToSupervisor* wire, const Resume& resume);
  void obey(NumberedOrder& numbered);
  void confirm(int64_t heard);
  void drop(const WireToSupervisor* wire);
  void hold_on(int waits_left);
  void leave();

  Terms terms_;
  Handlers handlers_;
  Countdown silence_;
  std::vector<std::unique_ptr<WireToSupervisor>> wires_;
  WireToSupervisor* current_ = nullptr;
  std::deque<Kept> events_;  // Older than those in `recent_`.
  std::deque<Kept> recent_;
  std::map<StreamKey, uint64_t> offsets_;
  size_t recent_bytes_ = 0;
  size_t unconfirmed_bytes_ = 0;
  int64_t sent_ = 0;
  int64_t confirmed_ = 0;
  int64_t obeyed_ = 0;
  int generation_ = 0;
  int attempt_ = 0;
  bool is_running_ = false;

  bool can_stay_ = true;
  bool is_leaving_ = false;
  bool has_given_up_ = false;
};

}  // namespace covey
