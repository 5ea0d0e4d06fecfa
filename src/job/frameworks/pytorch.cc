// PyTorch: what torchrun would give each process or, for a command that is torchrun, its PET_*.

#include "base/format.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

// A PyTorchJob's `elasticPolicy`, which torchrun carries out.
struct Rendezvous {
  std::vector<std::pair<std::string, std::string>> variables;
  std::string host;
  Site::PortWish port;
};

Rendezvous read_rendezvous(const Field& field, int workers, Site::PortWish usual_port) {
  Fields fields(field, Severity::kWarning);
  fields.accept({"metrics"});
  const auto least = fields["minReplicas"].integer(1);
  const auto most = fields["maxReplicas"].integer(1);
  if (least && most && *least > *most) fields["minReplicas"].error("is more than maxReplicas");
  Rendezvous rendezvous{.host = fields["rdzvHost"].text().value_or(""), .port = usual_port};
  if (const auto port = fields["rdzvPort"].integer(1, 65535))
    rendezvous.port = {*port, false, true};
  auto& variables = rendezvous.variables;
  variables.emplace_back("PET_NNODES", format("{}:{}", least.value_or(most.value_or(workers)),
                                              most.value_or(least.value_or(workers))));
  variables.emplace_back("PET_RDZV_BACKEND", fields["rdzvBackend"].text().value_or("c10d"));
  if (const auto id = fields["rdzvId"].text()) variables.emplace_back("PET_RDZV_ID", *id);
  if (const auto restarts = fields["maxRestarts"].integer(0)) {
    variables.emplace_back("PET_MAX_RESTARTS", std::to_string(*restarts));
  }
  Strings settings;
  for (const Field& item : fields["rdzvConf"].items()) {
    settings.push_back(item["key"].text().value_or("") + "=" + item["value"].text().value_or(""));
  }
  if (!settings.empty()) variables.emplace_back("PET_RDZV_CONF", join(settings, ","));
  if (fields["standalone"].boolean().value_or(false)) variables.emplace_back("PET_STANDALONE", "");
  return rendezvous;
}

class PyTorchPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    const Strings parts{"master", "worker"};
    Fields fields(options);
    dialect_ = read_dialect(fields);
    const bool on_pod_port = dialect_ == Dialect::kKubeflow || dialect_ == Dialect::kVolcano;
    port_ = read_port(fields, on_pod_port ? 23456 : 29500);
    processes_word_ = fields["nprocPerNode"].text().value_or("");
    roles_ = RoleSet("pytorch", parts, fields, job);
    roles_.require_any(job, parts, options.diagnostics());
    if (dialect_ != Dialect::kVolcano) roles_.require_single(job, "master", options.diagnostics());
    roles_.require_concurrent(job, options.diagnostics());
    training_roles_ = roles_.playing(job, parts);
    if (const Field elastic = fields["elasticPolicy"]; elastic.is_map()) {
      const Role* worker = roles_.find(job, "worker");
      rendezvous_ = read_rendezvous(elastic, worker != nullptr ? worker->replicas : 1, port_);
    }
  }

  Strings training_roles() const override { return training_roles_; }

  GpuHabit gpu_habit() const override { return GpuHabit::kTakesLocalRanks; }

  void wire(Wiring& wiring) const override {
    if (!wiring.trains()) return;
    wiring.speak(dialect_);
    // Kubeflow gives no ranks to a job of only workers, which torchrun's rendezvous is to sort out.
    const bool ranked =
        dialect_ != Dialect::kKubeflow || roles_.find(wiring.gang.job, "master") != nullptr;
    if (ranked && dialect_ != Dialect::kTrainer) wire_world(wiring);
    if (wiring.role.launch == Launch::kPerProcess) {
      wire_ranks(wiring);
    } else if (dialect_ != Dialect::kVolcano) {
      wire_torchrun(wiring, ranked);
    }
    WorldPlan& world = wiring.plan_world(dialect_);
    world.address = master_of(wiring);
    world.port = wiring.site.port("pytorch", port_);
    // Without this and without a GPU, Accelerate lets every process train alone and says nothing.
    if (!wiring.site.may_see_accelerators(wiring.role))
      wiring.suggest("ACCELERATE_USE_CPU", "true");
  }

 private:
  static std::string master_of(const Wiring& wiring) {
    return wiring.site.host(*wiring.gang.trainers().front(), 0);
  }

  void wire_world(Wiring& wiring) const {
    wiring.set("MASTER_ADDR", master_of(wiring));
    wiring.set("MASTER_PORT", wiring.site.port("pytorch", port_));
    wiring.set("WORLD_SIZE", wiring.gang.world_size);
    if (dialect_ == Dialect::kCovey) wiring.set("NODE_RANK", wiring.node_rank());
    const bool counts_pods = wiring.role.launch == Launch::kPerReplica;
    for (ProcessPlan& process : wiring.mains()) {
      wiring.set(process, "RANK", counts_pods ? wiring.node_rank() : wiring.slot_of(process));
    }
  }

  void wire_torchrun(Wiring& wiring, bool ranked) const {
    if (ranked) {
      wiring.set("PET_MASTER_ADDR", master_of(wiring));
      wiring.set("PET_MASTER_PORT", wiring.site.port("pytorch", port_));
      wiring.set("PET_NODE_RANK", wiring.node_rank());
    }
    wiring.set("PET_NNODES", wiring.gang.node_count);
    std::string processes = std::to_string(wiring.role.process_count());
    if (dialect_ == Dialect::kKubeflow && processes == "1") processes = "auto";
    const bool lost_its_gpus = wiring.role.process_per_gpu && wiring.role.resources.gpus == 0;
    wiring.set("PET_NPROC_PER_NODE",
               processes_word_.empty() || lost_its_gpus ? processes : processes_word_);
    if (!rendezvous_) return;
    for (const auto& [name, value] : rendezvous_->variables) wiring.set(name, value);
    const bool external = !rendezvous_->host.empty();
    wiring.set(
        "PET_RDZV_ENDPOINT",
        format(
            "{}:{}",
            external ? rendezvous_->host : wiring.site.host(*wiring.gang.trainers().back(), 0),
            external ? rendezvous_->port.usual : wiring.site.port("pytorch", rendezvous_->port)));
  }

  static void wire_ranks(Wiring& wiring) {
    for (ProcessPlan& process : wiring.mains()) {
      wiring.set(process, "RANK", wiring.slot_of(process));
      wiring.set(process, "LOCAL_RANK", process.index);
      wiring.set(process, "ROLE_RANK", wiring.slot_of(process));
    }
    wiring.set("LOCAL_WORLD_SIZE", wiring.role.process_count());
    wiring.set("GROUP_RANK", wiring.node_rank());
    wiring.set("GROUP_WORLD_SIZE", wiring.gang.node_count);
    wiring.set("ROLE_WORLD_SIZE", wiring.gang.world_size);
    if (wiring.gang.world_size > 1) {
      wiring.suggest("PL_TRAINER_DEVICES", std::to_string(wiring.role.process_count()));
      wiring.suggest("PL_TRAINER_NUM_NODES", std::to_string(wiring.gang.node_count));
    }
    // Lightning takes this as the sign that its processes have been started for it. But it then
    // ignores Slurm's variables, which say the same and make it save on SIGUSR1.
    const Site::Facts& facts = wiring.site.facts();
    if (!facts.warns_with_sigusr1 || wiring.gang.rank_count != wiring.gang.world_size)
      wiring.set("TORCHELASTIC_RUN_ID", facts.job_id);
  }

  Dialect dialect_ = Dialect::kCovey;
  Site::PortWish port_;
  std::string processes_word_;  // In place of a number, like torchrun's `gpu`.
  std::optional<Rendezvous> rendezvous_;
  RoleSet roles_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_pytorch_plugin() { return std::make_unique<PyTorchPlugin>(); }

}  // namespace covey
