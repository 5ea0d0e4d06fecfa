// TensorFlow: TF_CONFIG, in which every process is a task.

#include "base/format.h"
#include "base/json.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class TensorFlowPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    const Strings trainers{"chief", "master", "worker"};
    Diagnostics& diagnostics = options.diagnostics();
    Fields fields(options);
    port_ = read_port(fields, 2222);
    dialect_ = read_dialect(fields);
    sparse_ = fields["sparse"].boolean().value_or(false);
    also_alone_ = fields["alsoAlone"].boolean().value_or(dialect_ == Dialect::kCovey);
    roles_ = RoleSet("tensorflow", parts(), fields, job);
    roles_.require_any(job, trainers, diagnostics);
    roles_.require_concurrent(job, diagnostics);
    for (const char* part : {"chief", "master"}) {
      roles_.require_single(job, part, diagnostics);
      const Role* leader = roles_.find(job, part);
      if (leader != nullptr && launched_per_replica(*leader) > 1) {
        diagnostics.error(job.where_in(*leader, "processes"),
                          format("tensorflow has only one {} process", part));
      }
    }
    const Strings leaders = roles_.playing(job, {"chief", "master"});
    if (leaders.size() > 1) {
      diagnostics.error(job.where("roles." + leaders.back()),
                        "tensorflow has a chief or a master, not both", "keep the chief");
    }
    roles_.default_completion(job, "ps", Completion::kService);
    roles_.default_completion(job, "evaluator", Completion::kFinish);
    // Under ParameterServerStrategy the workers only serve the chief, and never exit.
    if (!leaders.empty() && roles_.find(job, "ps") != nullptr) {
      roles_.default_completion(job, "worker", Completion::kFinish);
    }
    training_roles_ = roles_.playing(job, trainers);
  }

  Strings training_roles() const override { return training_roles_; }

  GpuHabit gpu_habit() const override { return GpuHabit::kTakesAll; }

  void wire(Wiring& wiring) const override {
    deal_gpus(wiring);
    std::string part = roles_.part_of(wiring.role);
    // The operators tell a role of any name about the cluster.
    if (part.empty() && dialect_ != Dialect::kCovey) part = wiring.role.name;
    int64_t replicas = 0;
    for (const Role& role : wiring.gang.job.roles) replicas += role.replicas;
    if (part.empty() || (replicas == 1 && !also_alone_)) return;
    wiring.speak(dialect_);
    const Json cluster = cluster_of(wiring);
    for (ProcessPlan& process : wiring.mains()) {
      const int index = wiring.replica * launched_per_replica(wiring.role) + process.index;
      Json config{{"cluster", sparse_ ? sparse_view(cluster, part, index) : cluster},
                  {"task", {{"type", part}, {"index", index}}}};
      if (!sparse_ && dialect_ != Dialect::kVolcano) config["environment"] = "cloud";
      wiring.set(process, "TF_CONFIG", dump(config));
    }
  }

 private:
  // A task takes nearly all the memory of every GPU that it sees.
  static void deal_gpus(Wiring& wiring) {
    const int tasks = launched_per_replica(wiring.role);
    if (tasks == 1 || wiring.gpu_count() == 0) return;
    const std::optional<Strings> names = wiring.site.gpus(wiring.role, wiring.replica);
    for (ProcessPlan& process : wiring.mains()) {
      Strings own;
      for (const int gpu : wiring.gpus_of(process))
        own.push_back(names ? names->at(static_cast<size_t>(gpu)) : std::to_string(gpu));
      wiring.show_gpus(process, own);
    }
    if (wiring.gpu_count() < tasks) wiring.suggest("TF_FORCE_GPU_ALLOW_GROWTH", "true");
  }

  Strings parts() const {
    if (dialect_ == Dialect::kVolcano) return {"ps", "worker", "chief", "evaluator"};
    return {"chief", "evaluator", "master", "ps", "worker"};
  }

  // For workers that come and go: each knows itself and the parameter servers.
  static Json sparse_view(const Json& cluster, const std::string& part, int index) {
    Json view{{"worker", Json::object()}, {"ps", Json::array()}};
    const auto position = static_cast<size_t>(index);
    if (part == "ps") view["ps"].push_back(cluster["ps"][position]);
    if (part != "worker") return view;
    view["worker"][std::to_string(index)] = cluster["worker"][position];
    view["ps"] = cluster.value("ps", Json::array());
    return view;
  }

  Json cluster_of(const Wiring& wiring) const {
    Json cluster = Json::object();
    for (const std::string& part : parts()) {
      const Role* role = roles_.find(wiring.gang.job, part);
      if (role == nullptr) continue;
      for (const auto& [host, port] : endpoints_of(wiring.site, wiring.gang, *role, port_))
        cluster[part].push_back(format("{}:{}", host, port));
    }
    return cluster;
  }

  Site::PortWish port_;
  Dialect dialect_ = Dialect::kCovey;
  bool sparse_ = false;
  bool also_alone_ = true;  // Whether a job of one replica gets a TF_CONFIG.
  RoleSet roles_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_tensorflow_plugin() { return std::make_unique<TensorFlowPlugin>(); }

}  // namespace covey
