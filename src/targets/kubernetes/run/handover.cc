#include "targets/kubernetes/run/handover.h"

#include <fcntl.h>
#include "base/backoff.h"
#include "base/json.h"
#include "runtime/link/file_transfer.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// A drain may take the successor's node next.
constexpr int kMostSuccessors = 3;

class Handover {
 public:
  Handover(const SharedCluster& cluster, const PodOrder& order, std::string key)
      : api_(cluster, 1min),
        job_(order.job()),
        first_(Json::parse(order.supervisor_pod)),
        key_(std::move(key)) {}

  void run(const std::function<void()>& stop_supervisor) {
    const int own = generation_of(own_pod());
    for (int generation = own + 1; generation <= own + kMostSuccessors && has_time();
         ++generation) {
      const Json successor = successor_of(first_, job_, generation);
      const Json pod = await_running(successor);
      try {
        if (!pod.is_null()) return send_job(pod, stop_supervisor);
      } catch (const Error&) {
        if (generation == own + kMostSuccessors) throw;
      }
      // It would wait for the job through all of its grace period. Once this pod is gone, one of
      // that name may be a deputy's.
      if (has_time()) api_.remove(job_.path_of("pods", name_in(successor)), {0});
    }
  }

 private:
  Json own_pod() { return api_.find(job_.path_of("pods", get_env("COVEY_POD").value_or(""))); }

  // A deputy that clears the cluster deletes this pod with no grace period.
  bool has_time() {
    const Json own = own_pod();
    return !own.is_null() && value_at(own, {"metadata", "deletionGracePeriodSeconds"}) != 0;
  }

  // Null if it is deleted first.
  Json await_running(const Json& manifest) {
    bool exists = false;
    for (Backoff pause(10ms, 2s, 1.2); has_time(); pause.sleep()) {
      try {
        Json pod = exists ? api_.find(job_.path_of("pods", name_in(manifest)))
                          : api_.create(job_.path_of("pods"), manifest);
        exists = true;
        if (pod.is_null() || is_being_deleted(pod)) break;
        if (has_started(pod, "covey") && !text_in(pod, {"status", "podIP"}).empty()) return pod;
      } catch (const KubeError& error) {
        const bool is_over_quota = contains(error.what(), "quota");
        exists = error.status() == 409 && !is_over_quota;
        if (!exists && !is_over_quota) throw;
      }
    }
    return nullptr;
  }

  void send_job(const Json& pod, const std::function<void()>& stop_supervisor) {
    const JobDir dir{parent_of(kSupervisorOrder)};
    const Dial dial = [&] {
      return dial_gate({text_in(pod, {"status", "podIP"}), kUsualGatePort}, key_);
    };
    std::map<std::string, FileStamp> sent;
    const auto send_changes = [&](const Fd& gate) {
      FileList files = list_files(dir.path, Scope::kEverything, false);
      std::erase_if(files.entries, [&](const FileEntry& entry) {
        return dir.path + "/" + entry.path == kSupervisorOrder ||
               (sent.contains(entry.path) && sent[entry.path] == entry.stamp);
      });
      put_files(gate, files, {dir.path});
      for (const FileEntry& entry : files.entries) {
        if (!entry.is_directory()) sent[entry.path] = entry.stamp;
      }
    };
    if (job_.options.agent_image.empty()) {
      with_retries([&] {
        upload_program(api_, {job_.path_of("pods", name_in(pod)), "covey"},
                       read_file("/proc/self/exe"));
      });
    }
    // The bulk goes while the job is still supervised.
    with_gate(dial, send_changes);
    stop_supervisor();
    repair_logs(dir);
    with_gate(dial, [&](const Fd& gate) {
      send_changes(gate);
      put_file(gate, memory_file("").get(), kHasJob);
      put_file(gate, open_file(kSupervisorOrder, O_RDONLY).get(), kSupervisorOrder);
    });
  }

  KubeApi api_;
  PodJob job_;
  Json first_;
  std::string key_;
};

}  // namespace

void hand_over(const SharedCluster& cluster, const PodOrder& order, const std::string& key,
               const std::function<void()>& stop_supervisor) {
  Handover(cluster, order, key).run(stop_supervisor);
}

}  // namespace covey
