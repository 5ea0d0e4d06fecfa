#pragma once

// One start of a job on a far host: the process that carries it, and its journal and logs.
//
// That process is a supervisor, which outlasts the session, or a deputy, which ends with the
// session and is started again by the next. It is `covey COMMAND carry|resume DIRECTORY`.

#include "runtime/supervisor/supervision.h"
#include "targets/nodes/node_dir.h"
#include "targets/nodes/node_order.h"

namespace covey {

// The session's side. All requests have `start`, `command` and `isDeputy`, and come on one thread.
//
//   start      with an `order`, the `charter` and the `state`
//   watch      sees to it that the feed ends if the process has. It takes the `known` losses, and
//              answers with the nodes that are `lost` and `unsaved`; see nodes/standing_nodes.h
//   offerCopy  as NodeDir::offer_copy()
//   clear      removes the job's directory
class FarStart {
 public:
  explicit FarStart(NodeDir dir) : dir_(std::move(dir)) {}

  // Throws Error.
  Json serve(const Json& request);

  // The session is ending.
  static void leave(const NodeDir& dir);

 private:
  void launch(const Json& request, const char* verb);
  void keep_deputy(const Json& request);

  NodeDir dir_;
  pid_t process_ = 0;
};

// The process's side. It gets the order of a `start`, which is null on `resume`.
int carry_far_job(const JobDir& dir,
                  const std::function<void(Supervision, const Json& order)>& carry);

// The job in such an order. Its secrets from the user's environment become this process's.
NodeOrder take_far_order(const Json& order);

}  // namespace covey
