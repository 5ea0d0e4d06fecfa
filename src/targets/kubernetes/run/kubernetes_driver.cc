#include "targets/kubernetes/run/kubernetes_driver.h"

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/run/installation.h"
#include "targets/kubernetes/run/kube_deputy.h"
#include "targets/kubernetes/run/kube_job.h"
#include "targets/kubernetes/run/leftovers.h"
#include "targets/kubernetes/run/output_copy.h"

namespace covey {
namespace {

// Set if the files could not be brought to their place here, which may be on a full disk.
std::optional<ClusterObjects> still_on_cluster(const JobDir& dir) {
  try {
    clear_cluster_leftovers(dir, LeftOutput::kCollect);
    return std::nullopt;
  } catch (const Error&) {
    std::optional<ClusterObjects> left = leftovers_of(dir);
    if (!left || !left->has_files()) throw;
    return left;
  }
}

bool has_default_kubeconfig() {
  return get_env("KUBECONFIG") || get_env("KUBERNETES_SERVICE_HOST") ||
         exists(get_env("HOME").value_or("") + "/.kube/config");
}

Finding examine_kubernetes(const std::string& topic, const KubeOptions& options) {
  if (topic == "kubernetes" && options.cluster.kubeconfig.empty() && !has_default_kubeconfig())
    return {topic, Health::kAbsent, "there is no kubeconfig", "set KUBECONFIG, as for kubectl"};
  try {
    KubeApi api(std::make_shared<Cluster>(read_kubeconfig(options.cluster)),
                std::chrono::seconds(2));
    const Kubeconfig& config = api.cluster()->config();
    const std::string space = config.namespace_for(options.in_namespace);
    const std::string release = api.get("/version").value("gitVersion", "");
    check_rights(api, space);
    return {topic, Health::kOk, format("{} at {}, namespace {}", release, config.server, space)};
  } catch (const std::exception& error) {
    return {topic, Health::kBroken, error.what(), "see whether `kubectl get pods` works"};
  }
}

class KubernetesDriver final : public Driver {
 public:
  std::string name() const override { return "kubernetes"; }

  Capabilities capabilities() const override {
    return {.shares_files = false, .has_namespaces = true, .keeps_secrets = true, .renders = true};
  }

  Json options_schema() const override {
    constexpr const char* kText = "string number";
    return schema_of_options({{"kubeconfig", "string"},
                              {"context", kText},
                              {"namespace", kText},
                              {"image", "string"},
                              {"agentImage", "string"},
                              {"interface", "string"},
                              {"clusterDomain", "string"},
                              {"pod", "object"},
                              {"shm", "string number boolean"},
                              {"supervisor", "string"},
                              {"supervisorAccount", "string"},
                              {"supervisorPod", "object"},
                              {"keepFor", kText},
                              {"gang", "string"},
                              {"queue", kText},
                              {"minAvailable", "integer string"},
                              {"placementTimeout", kText},
                              {"via", "string"}});
  }

  void check_options(const Job& job, Diagnostics& diagnostics) const override {
    read_kube_options(job, diagnostics);
  }

  std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                       Diagnostics& diagnostics) const override {
    return prepare_kube_job(std::move(request), diagnostics);
  }

  void resume(Supervision supervision, const Json& note) const override {
    const auto on_cluster = note.get<ClusterObjects>();
    if (!on_cluster.foreign_job.empty()) {
      deputy_of_operator(std::move(supervision), on_cluster)->run();
    } else if (!on_cluster.supervisor.empty()) {
      deputy_of_supervisor(std::move(supervision), on_cluster, std::nullopt)->run();
    } else if (on_cluster.is_supervised_here) {
      supervision.take_over();
      supervise_from_here(std::move(supervision), on_cluster, {});
    } else {
      KubeDeputy(std::move(supervision), on_cluster).run();
    }
  }

  void clear_leftovers(const JobDir& dir, LeftOutput output) const override {
    try {
      clear_cluster_leftovers(dir, output);
    } catch (const Error& error) {
      throw Error(format("{} (its objects have the label covey.dev/job={})", error.what(),
                         dir.path.substr(dir.path.rfind('/') + 1)),
                  error.exit_code());
    }
  }

  std::optional<Strings> export_files(const JobDir& dir, const std::string& output,
                                      const FileRequest& request,
                                      const ByteSink& sink) const override {
    const bool is_output = request.area == FileArea::kOutput;
    const std::optional<ClusterObjects> left = still_on_cluster(dir);
    if (left && !(is_output ? left->collected : left->workdir).empty()) {
      return get_files(dial_supervisor(*left)(),
                       (is_output ? kSupervisorOutput : kSupervisorWorkdir) +
                           (request.path.empty() ? "" : "/" + request.path),
                       sink);
    }
    if (is_output && !output.starts_with('/')) return export_output_volume(dir, request.path, sink);
    return std::nullopt;
  }

  Finding examine(const std::string& topic, const Job& job) const override {
    Diagnostics reported_before;
    return examine_kubernetes(topic, read_kube_options(job, reported_before));
  }
};

}  // namespace

const Driver& kubernetes_driver() {
  static const KubernetesDriver driver;
  return driver;
}

}  // namespace covey
