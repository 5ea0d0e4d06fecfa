#include "targets/kubernetes/run/saved_job.h"

#include "base/json.h"
#include "runtime/link/file_transfer.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/run/pod_files.h"

namespace covey {

COVEY_JSON_MEMBERS(SavedJob, state, at, has_files)

namespace {

void save_at(KubeApi& api, const std::string& path, State state) {
  // A ConfigMap holds 1 MiB, and others may read it.
  state.stacks.clear();
  for (Failure& failure : state.failures) failure.lines.clear();
  if (state.swallowed) state.swallowed->lines.clear();
  const bool has_files =
      has_uncollected_files({kSupervisorOutput}) || has_uncollected_files({kSupervisorWorkdir});
  api.patch(path, {{"data", {{"job", dump(SavedJob{std::move(state), now(), has_files})}}}});
}

}  // namespace

std::optional<SavedJob> fetch_saved_job(KubeApi& api, const PodJob& job) {
  const Json map = api.find(job.path_of("configmaps", state_map_of(job)));
  const Json saved = Json::parse(text_in(map, {"data", "job"}), nullptr, false);
  return saved.is_object() ? std::optional(saved.get<SavedJob>()) : std::nullopt;
}

void save_job(KubeApi& api, const PodJob& job, const State& state) {
  save_at(api, job.path_of("configmaps", state_map_of(job)), state);
}

JobSaver::JobSaver(EventLoop& loop, SharedCluster cluster, const PodJob& job)
    : job_(job),
      mailbox_(loop),
      requests_(std::move(cluster), mailbox_.sender(), 1),
      pause_(loop) {}

void JobSaver::note_change(const State& state) {
  unsaved_ = &state;
  // Events come in bursts.
  if (!std::exchange(is_busy_, true)) pause_.set(std::chrono::milliseconds(20), [this] { save(); });
}

void JobSaver::save() {
  is_busy_ = unsaved_ != nullptr;
  if (!is_busy_) return;
  const State* state = std::exchange(unsaved_, nullptr);
  requests_.add([path = job_.path_of("configmaps", state_map_of(job_)),
                 copy = *state](KubeApi& api) { save_at(api, path, copy); },
                [this, state, began = now()](const RequestPool::Result& result) {
                  // A refusal will not change.
                  if (result.status >= 400 && result.status < 500) return;
                  if (!result.problem.empty()) unsaved_ = state;
                  pause_.set(4 * (now() - began), [this] { save(); });
                });
}

}  // namespace covey
