#pragma once

// A supervisor's end of a keeper: the srun that runs it, and the ports and GPUs that it holds.

#include <functional>
#include <optional>
#include <string>

#include "runtime/link/wire.h"
#include "system/os/event_loop.h"
#include "system/os/process.h"
#include "targets/nodes/keeper.h"

namespace covey {

class KeeperStep {
 public:
  // `on_change` is called when it is ready and when it has ended, and may not destroy the step.
  // The node has to find `key` in `key_file`. Throws Error.
  KeeperStep(EventLoop& loop, Program srun, std::string key, const std::string& key_file,
             Callback on_change);

  // Absent until it is ready.
  const std::optional<KeeperReport>& report() const { return report_; }
  bool has_ended() const { return has_ended_; }
  // The last lines of srun and the keeper.
  std::string complaint() const;

  // Whether srun has said so by now.
  bool lost_its_node();

  Dial dial() const;

  // Waits for the node. One that does not answer has no objection: it is about to be found lost.
  bool claim_port(int port);
  std::optional<Strings> claim_gpus(int count);
  void release_ports();

  // The keeper kills all that it started, and ends.
  void dismiss() { lifeline_.reset(); }
  void await_end(Instant give_up);

 private:
  // Null if there is no answer.
  Json ask(const Json& wish);
  void await_output();
  void read_output();

  std::string key_;
  Callback on_change_;
  Fd lifeline_;
  std::optional<FdWatch> output_;
  std::string unfinished_line_;
  Strings last_lines_;
  std::optional<KeeperReport> report_;
  Fd ports_;
  bool is_mute_ = false;
  bool lost_its_node_ = false;
  bool has_ended_ = false;
};

}  // namespace covey
