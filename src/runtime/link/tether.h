#pragma once

// A supervisor's link to an agent on another machine. Both ends count the frames that they have
// had and keep those that are unconfirmed, so a broken connection is replaced with nothing lost.

#include <functional>
#include <memory>
#include <string>

#include "runtime/link/wire.h"
#include "runtime/protocol/agent_messages.h"
#include "runtime/protocol/channel.h"
#include "system/os/mailbox.h"

namespace covey {

struct TetherTerms {
  std::string name;  // Unique on that machine.
  // After this long without a word, the far end kills the replica and the near end gives it up.
  Duration patience = std::chrono::seconds(90);
  std::string awaited_host;  // It is ready only once this name resolves there.
  // The far end outlasts its agent until release(). That keeps its gate open for fetching files,
  // whenever an eviction comes.
  bool is_held = false;
};

class Tether {
 public:
  // None of them may destroy the tether.
  struct Handlers {
    Callback on_ready;
    std::function<void(const AgentReport&, std::string_view payload)> on_report;
    Callback on_evicted;  // The machine is stopping the replica.
    // Nothing of the replica is left, or else `problem` says why it is out of reach.
    std::function<void(const std::string& problem)> on_end;
  };

  Tether(EventLoop& loop, const Mailbox& mailbox, Dial dial, TetherTerms terms, Handlers handlers);

  void send(const AgentOrder& order);
  void release();

 private:
  void connect();
  void adopt(Fd socket);
  void hear(const Json& header, std::string_view payload);
  void confirm();
  void beat();
  void end(const std::string& problem);

  EventLoop& loop_;
  const Mailbox& mailbox_;
  Dial dial_;
  TetherTerms terms_;
  Handlers handlers_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::unique_ptr<Channel> channel_;
  Countdown redial_;
  Countdown heartbeat_;
  std::vector<AgentOrder> orders_;
  Instant last_heard_;
  Instant last_beat_;
  std::string last_problem_ = "it is silent";
  int64_t received_ = 0;
  size_t unconfirmed_bytes_ = 0;
  bool was_ready_ = false;
  bool is_greeted_ = false;
  bool is_over_ = false;
};

// The far end, in a process of its own. It starts the agent, or hands the connection to the process
// that has. Returns kExitUnavailable if the supervisor went away.
int serve_tether(Fd visitor, const Json& request);

}  // namespace covey
