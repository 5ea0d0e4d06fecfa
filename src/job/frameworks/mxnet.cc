// MXNet and BytePS: the DMLC_* variables of ps-lite and MX_CONFIG, as Kubeflow's MXJob sets them.

#include "base/json.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class MxnetPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    Diagnostics& diagnostics = options.diagnostics();
    Fields fields(options);
    port_ = read_port(fields, 9091);
    dialect_ = read_dialect(fields);
    roles_ = RoleSet("mxnet", parts(), fields, job);
    roles_.require_any(job, {"tuner", "worker"}, diagnostics);
    roles_.require_single(job, "scheduler", diagnostics);
    roles_.require_concurrent(job, diagnostics);
    if (roles_.find(job, "server") != nullptr) roles_.require_any(job, {"scheduler"}, diagnostics);
    // These two end by themselves once the workers have said goodbye.
    roles_.default_completion(job, "scheduler", Completion::kFinish);
    roles_.default_completion(job, "server", Completion::kFinish);
    roles_.default_completion(job, "tunertracker", Completion::kService);
    roles_.default_completion(job, "tunerserver", Completion::kService);
    training_roles_ = roles_.playing(job, {"worker"});
  }

  Strings training_roles() const override { return training_roles_; }

  void wire(Wiring& wiring) const override {
    const std::string part = roles_.part_of(wiring.role);
    if (part.empty()) return;
    wiring.speak(dialect_);
    Json cluster = cluster_of(wiring);
    Json labels = Json::object();
    for (const auto& entry : cluster.items())
      labels[entry.key()] = tuner_key_of(*roles_.find(wiring.gang.job, entry.key()));
    const auto size_of = [&](const char* other) {
      return cluster.contains(other) ? static_cast<int>(cluster[other].size()) : 0;
    };
    const Json root = size_of("scheduler") > 0 ? cluster["scheduler"][0] : Json::object();
    wiring.set("DMLC_PS_ROOT_URI", root.value("url", ""));
    wiring.set("DMLC_PS_ROOT_PORT", root.value("port", 0));
    wiring.set("DMLC_NUM_SERVER", size_of("server"));
    wiring.set("DMLC_NUM_WORKER", size_of("worker"));
    wiring.set("DMLC_ROLE", part);
    const bool one_machine = wiring.site.facts().one_machine;
    if (one_machine) wiring.suggest("DMLC_NODE_HOST", "127.0.0.1");
    // Makes ps-lite listen on every address.
    if (!one_machine || dialect_ == Dialect::kKubeflow) wiring.set("DMLC_USE_KUBERNETES", 1);
    for (ProcessPlan& process : wiring.mains()) {
      const int index = wiring.replica * launched_per_replica(wiring.role) + process.index;
      if (part == "worker") wiring.set(process, "DMLC_WORKER_ID", index);
      wiring.set(process, "MX_CONFIG",
                 dump({{"cluster", cluster},
                       {"labels", labels},
                       {"task", {{"type", part}, {"index", index}}}}));
    }
  }

 private:
  static Strings parts() {
    return {"scheduler", "server", "tuner", "tunerserver", "tunertracker", "worker"};
  }

  static std::string tuner_key_of(const Role& role) {
    Diagnostics ignored;
    return Field(role.pod, "", ignored)["metadata"]["annotations"]["tuner-server-key"].node().text;
  }

  Json cluster_of(const Wiring& wiring) const {
    Json cluster = Json::object();
    for (const std::string& part : parts()) {
      const Role* role = roles_.find(wiring.gang.job, part);
      if (role == nullptr) continue;
      for (const auto& [host, port] : endpoints_of(wiring.site, wiring.gang, *role, port_))
        cluster[part].push_back({{"url", host}, {"port", port}});
    }
    return cluster;
  }

  Dialect dialect_ = Dialect::kCovey;
  Site::PortWish port_;
  RoleSet roles_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_mxnet_plugin() { return std::make_unique<MxnetPlugin>(); }

}  // namespace covey
