#include "targets/slurm/notice.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/system.h"

namespace covey {
namespace {

Notice read_notice(const SlurmClient& client, const std::string& job, const Strings& nodes,
                   int restarts) {
  const Allocation allocation = client.allocation(job);
  Notice notice{.is_running = allocation.state == "RUNNING" || allocation.state == "SUSPENDED",
                .is_requeued = allocation.restarts > restarts};
  if (!notice.is_running && !nodes.empty()) {
    for (const NodeOffer& offer : client.offers()) {
      if (offer.has_failed() && std::ranges::count(nodes, offer.name) > 0 &&
          std::ranges::count(notice.failed_nodes, offer.name) == 0) {
        notice.failed_nodes.push_back(offer.name);
      }
    }
  }
  if (!notice.failed_nodes.empty()) {
    notice.kind = Notice::Kind::kNodeFailed;
  } else if (allocation.is_preempted) {
    notice.kind = Notice::Kind::kPreempted;
  } else if (notice.is_requeued) {
    notice.kind = Notice::Kind::kRequeued;
  } else if (!notice.is_running) {
    notice.kind =
        allocation.reason == "TimeLimit" ? Notice::Kind::kTimeLimit : Notice::Kind::kCancelled;
  }
  return notice;
}

}  // namespace

std::string Notice::text(const std::string& job) const {
  switch (kind) {
    case Kind::kCancelled:
      return format("Slurm job {} was cancelled with scancel", job);
    case Kind::kTimeLimit:
      return format("Slurm job {} is at its time limit", job);
    case Kind::kPreempted:
      return format("Slurm job {} was preempted", job);
    case Kind::kRequeued:
      return format("Slurm job {} was requeued", job);
    case Kind::kNodeFailed:
      return format("Slurm job {} lost node {}", job, join(failed_nodes, ", "));
    default:
      return format("Slurm is ending job {}", job);
  }
}

Cause Notice::cause() const {
  if (kind == Kind::kTimeLimit) return Cause::kTimeout;
  return kind == Kind::kNodeFailed ? Cause::kNodeLost : Cause::kPreempted;
}

SuspendRequested Notice::pause(const std::string& job) const {
  return {text(job), true, kind == Kind::kNodeFailed ? Cause::kNodeLost : Cause::kPreempted};
}

Notice ask_for_notice(const SlurmClient& client, const std::string& job, const Strings& nodes,
                      int restarts) {
  // Slurm's signal may hit the very command that asks.
  for (int tries = 0; tries < 3; ++tries) {
    try {
      return read_notice(client, job, nodes, restarts);
    } catch (const SlurmError& error) {
      if (error.may_pass()) break;
    }
  }
  return {Notice::Kind::kUnknown};
}

int own_restart_count() {
  return static_cast<int>(parse_integer(get_env("SLURM_RESTART_COUNT").value_or("")).value_or(0));
}

}  // namespace covey
