#include "targets/kubernetes/run/output_copy.h"

#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "runtime/link/file_transfer.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/helper_admission.h"
#include "targets/kubernetes/run/leftovers.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {
namespace {

std::string volume_note_of(const JobDir& dir) { return parent_of(dir.deputy()) + "/output.json"; }

void await_start(KubeApi& api, const std::string& path) {
  const Instant began = now();
  for (;; usleep(200'000)) {
    const Json pod = api.get(path);
    if (const auto failure = failure_of_pod(pod, "covey"))
      throw Error("the pod that was to read the output failed: " + failure->detail,
                  kExitUnavailable);
    if (has_started(pod, "covey")) return;
    const PodDelay delay = delay_of(pod);
    if (now() < began + std::chrono::seconds(delay.text.empty() ? 600 : 30)) continue;
    throw Error("the pod that is to read the output " +
                    (delay.text.empty() ? "does not start" : delay.text),
                kExitUnavailable);
  }
}

// Removes the pod once the result is closed, also by this process's death.
Fd remove_afterwards(const SharedCluster& cluster, const std::string& path) {
  Pipe pipe = make_pipe();
  fork_process("covey", {pipe.reader.get()}, [&] {
    setsid();
    read_all(pipe.reader.get());
    KubeApi(cluster, std::chrono::minutes(1)).remove(path, {0});
    return kExitSuccess;
  });
  return std::move(pipe.writer);
}

}  // namespace

void note_output_volume(const JobDir& dir, const PodJob& job, const ClusterObjects& on_cluster) {
  write_file(volume_note_of(dir), dump({{"footprint", on_cluster},
                                        {"pod", output_pod_of(job)},
                                        {"path", job.terms.output},
                                        {"uploads", job.options.agent_image.empty()}}));
}

Strings export_output_volume(const JobDir& dir, const std::string& part, const ByteSink& sink) {
  const auto text = read_own_note(dir, "output.json");
  if (!text) throw Error("the job has not started, or was started from another machine");
  Json note = Json::parse(*text);
  const auto on_cluster = note["footprint"].get<ClusterObjects>();
  KubeApi api(on_cluster.cluster(), std::chrono::seconds(5));
  Json& pod = note["pod"];
  pod["metadata"]["name"] = name_in(pod) + "-" + random_hex(2);
  // The job's own clean-up must not take it.
  pod["metadata"]["labels"].erase(kJobLabel);
  pod["spec"]["containers"][0]["env"].push_back(
      {{"name", "COVEY_JOB_KEY"}, {"value", random_hex(16)}});
  pod["spec"]["activeDeadlineSeconds"] = 86'400;
  pod = within_limit_ranges(api, on_cluster.pods, pod);
  const ContainerAddress where{on_cluster.pods + "/" + name_in(api.create(on_cluster.pods, pod)),
                               "covey"};
  const Fd keeper = remove_afterwards(api.cluster(), where.pod_path);
  await_start(api, where.pod_path);
  if (note["uploads"] == true) upload_program(api, where, bytes_of(StaticProgram::kAgent));
  Strings remarks;
  bool has_begun = false;
  with_gate(dial_through_api(api.cluster(), where, kUsualGatePort), [&](const Fd& gate) {
    if (has_begun) throw Error("the connection to the cluster broke; try again");
    remarks = get_files(gate, text_in(note, {"path"}) + (part.empty() ? "" : "/" + part),
                        [&](std::string_view bytes) {
                          has_begun = true;
                          sink(bytes);
                        });
  });
  return remarks;
}

}  // namespace covey
