#pragma once

#include "core/lifecycle/state.h"
#include "runtime/logs/log_repair.h"
#include "system/os/fd.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// Its deputy puts these two into a supervisor's pod, the order last.
inline constexpr const char* kSupervisorCode = "/covey/job/code.tar";
inline constexpr const char* kSupervisorOrder = "/covey/job/order.json";

// All that a supervisor needs, in a pod or here. It holds no secret.
struct PodOrder {
  std::string spec;
  std::string directory;
  std::optional<std::string> entry_point;
  PodTerms terms;
  std::string supervisor_pod;  // The first one's manifest. Empty for a job that is supervised here.
  State state;
  // For one that follows a pod which was lost with its files.
  bool is_after_loss = false;
  StreamSizes stored_at_home;

  // Throws Error.
  PodJob job() const;
};

PodOrder order_for_supervisor(const PodJob& job, const std::optional<std::string>& entry_point,
                              const State& state);

// The order and the code stay in the job's directory until its end, for any later supervisor.
// `code` may be null. These throw Error.
void keep_pod_order(const JobDir& dir, const PodOrder& order, const std::shared_ptr<Fd>& code);
PodOrder kept_pod_order(const JobDir& dir);
std::shared_ptr<Fd> kept_code(const JobDir& dir, const PodOrder& order);
void forget_pod_order(const JobDir& dir);

void to_json(Json& json, const PodOrder& value);
void from_json(const Json& json, PodOrder& value);

}  // namespace covey
