#pragma once

#include <map>
#include <set>

#include "system/os/event_loop.h"
#include "targets/nodes/node_access.h"

namespace covey {

// A command that runs the keepers of one or more nodes, and what it has said of them. Nodes go by
// their names.
class KeeperCommand {
 public:
  // `on_change` is called when there may be news, and may not destroy the command. Throws Error.
  KeeperCommand(EventLoop& loop, const NodeAccess& access, Program command,
                const KeeperOrder& order, Callback on_change);
  KeeperCommand(const KeeperCommand&) = delete;
  KeeperCommand& operator=(const KeeperCommand&) = delete;
  ~KeeperCommand() { dismiss(); }

  // Null until that keeper listens.
  const KeeperReport* report(const std::string& node) const;
  bool has_ended() const { return has_ended_; }
  bool has_lost(const std::string& node) const { return has_ended_ || ends_.contains(node); }
  // The last lines of the command and its keepers, without those on the end of other keepers.
  std::string complaint(const std::string& node) const;
  bool may_pass() const { return may_pass_; }
  // Those that it has called failed by now.
  const std::set<std::string>& failed_nodes();

  // All of its keepers kill what they have started, and end.
  void dismiss();
  void await_end(Instant give_up);

 private:
  void await_output();
  void read_output();
  void take_report(std::string_view text);
  void take_remark(std::string line);

  const NodeAccess& access_;
  Callback on_change_;
  Fd lifeline_;
  std::optional<FdWatch> output_;
  std::string unfinished_line_;
  std::map<std::string, std::string> unfinished_reports_;
  std::map<std::string, KeeperReport> reports_;
  Strings last_lines_;
  std::map<std::string, std::string> ends_;  // The line that told of each.
  std::set<std::string> failed_nodes_;
  bool may_pass_ = false;
  bool has_ended_ = false;
};

}  // namespace covey
