#pragma once

// A job's state in a ConfigMap, which outlives a supervisor's pod that is lost without warning.

#include "core/lifecycle/state.h"
#include "targets/kubernetes/api/request_pool.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

struct SavedJob {
  State state;
  Instant at;
  bool has_files = false;  // The supervisor's pod had some that had not got home.
};

// Absent if none was saved. Throws Error.
std::optional<SavedJob> fetch_saved_job(KubeApi& api, const PodJob& job);
// From a supervisor's pod. Throws Error.
void save_job(KubeApi& api, const PodJob& job, const State& state);

// Saves in the background, the latest state only, and less often the longer that takes.
class JobSaver {
 public:
  JobSaver(EventLoop& loop, SharedCluster cluster, const PodJob& job);

  // `state` has to outlive this.
  void note_change(const State& state);

 private:
  void save();

  const PodJob& job_;
  Mailbox mailbox_;
  RequestPool requests_;
  Countdown pause_;
  const State* unsaved_ = nullptr;
  bool is_busy_ = false;
};

}  // namespace covey
