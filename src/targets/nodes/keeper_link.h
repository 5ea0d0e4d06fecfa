#pragma once

#include "base/backoff.h"
#include "runtime/link/wire.h"
#include "system/os/mailbox.h"
#include "targets/nodes/keeper.h"

namespace covey {

// A supervisor's connection to one keeper, whoever has started that. It holds the job's ports and
// GPUs on the node, and shows when the keeper has gone.
class KeeperLink {
 public:
  // `on_change` is called after each try to connect, and may not destroy the link.
  KeeperLink(EventLoop& loop, const Mailbox& mailbox, KeeperReport report, std::string key,
             Callback on_change);
  KeeperLink(const KeeperLink&) = delete;
  KeeperLink& operator=(const KeeperLink&) = delete;
  ~KeeperLink() { dismiss(); }

  // After either, it connects again by itself. The first waits for the node.
  void connect();
  void connect_in_background();

  const KeeperReport& report() const { return report_; }
  // Whether a try to connect has ended in anything but a refusal.
  bool was_ready() const { return was_ready_; }
  bool has_ended() const { return has_ended_; }
  Dial dial() const;

  // Waits for the node. One that does not answer has no objection: it is about to be found lost.
  bool claim_port(int port);
  std::optional<Strings> claim_gpus(int count, const Strings& only = {});
  void release_ports();

  // The keeper kills all that it started, and ends, if it can be reached.
  void dismiss();
  void await_end(Instant give_up);

 private:
  struct Visit;
  static Visit visit(const Dial& dial);
  void take(Visit visit);
  void watch();
  void reconnect(Duration pause);
  // Null if there is no answer.
  Json ask(const Json& wish);

  EventLoop& loop_;
  const Mailbox& mailbox_;
  KeeperReport report_;
  std::string key_;
  Callback on_change_;
  std::optional<FdWatch> connection_;
  Backoff pause_{std::chrono::milliseconds(20), std::chrono::seconds(30), 4};
  Countdown next_try_{loop_};
  std::shared_ptr<bool> life_ = std::make_shared<bool>();  // A try may outlast the link.
  bool is_mute_ = false;
  bool was_ready_ = false;
  bool has_ended_ = false;
};

}  // namespace covey
