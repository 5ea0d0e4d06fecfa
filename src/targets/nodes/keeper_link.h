#pragma once

#include "base/backoff.h"
#include "runtime/link/wire.h"
#include "system/os/event_loop.h"
#include "targets/nodes/node_access.h"

namespace covey {

// A supervisor's end of a keeper: the command that runs it, and the ports and GPUs that it holds.
// A keeper that an earlier supervisor started has no such command, and is watched over a
// connection.
class KeeperLink {
 public:
  // `on_change` is called when it is ready and when it has ended, and may not destroy the link.
  // The node has to find `key` in the order's file. Throws Error.
  KeeperLink(EventLoop& loop, const NodeAccess& access, Program command, const KeeperOrder& order,
             std::string key, Callback on_change);
  // It has ended at once if it is known to be gone.
  KeeperLink(EventLoop& loop, const NodeAccess& access, KeeperReport adopted, std::string key,
             Callback on_change);
  KeeperLink(const KeeperLink&) = delete;
  KeeperLink& operator=(const KeeperLink&) = delete;
  ~KeeperLink() { dismiss(); }

  // Absent until it is ready.
  const std::optional<KeeperReport>& report() const { return report_; }
  bool has_ended() const { return has_ended_; }
  // The last lines of the command and the keeper.
  std::string complaint() const;
  bool may_pass() const { return may_pass_; }
  // Whether the command has said so by now.
  bool lost_its_node();
  Dial dial() const;

  // Waits for the node. One that does not answer has no objection: it is about to be found lost.
  bool claim_port(int port);
  std::optional<Strings> claim_gpus(int count, const Strings& only = {});
  void release_ports();

  // The keeper kills all that it started, and ends.
  void dismiss();
  void await_end(Instant give_up);

 private:
  // Null if there is no answer.
  Json ask(const Json& wish);
  void watch_adopted();
  void await_output();
  void read_output();

  EventLoop& loop_;
  const NodeAccess& access_;
  std::string key_;
  Callback on_change_;
  Fd lifeline_;
  std::optional<FdWatch> output_;
  Backoff look_pause_{std::chrono::milliseconds(20), std::chrono::seconds(30), 4};
  Countdown next_look_{loop_};
  std::string unfinished_line_;
  Strings last_lines_;
  std::optional<KeeperReport> report_;
  Fd ports_;
  bool is_adopted_ = false;
  bool is_mute_ = false;
  bool may_pass_ = false;
  bool lost_its_node_ = false;
  bool has_ended_ = false;
};

}  // namespace covey
