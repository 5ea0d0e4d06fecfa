// JAX. Without arguments, jax.distributed.initialize() learns its rank only from a launcher that it
// knows, so Covey presents itself as Open MPI, which JAX tries before Slurm.

#include "base/format.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class JaxPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    Fields fields(options);
    dialect_ = read_dialect(fields);
    port_ = read_port(fields, dialect_ == Dialect::kTrainer ? 29500 : 6666);
    const RoleSet roles("jax", {"worker"}, fields, job);
    roles.require_any(job, {"worker"}, options.diagnostics());
    training_roles_ = roles.playing(job, {"worker"});
  }

  Strings training_roles() const override { return training_roles_; }

  GpuHabit gpu_habit() const override { return GpuHabit::kTakesAll; }

  void wire(Wiring& wiring) const override {
    if (!wiring.trains()) return;
    const std::string host = wiring.site.host(wiring.role, 0);
    const int port = wiring.site.port("jax", port_);
    const std::string coordinator = format("{}:{}", host, port);
    const auto set_place = [&](const char* count, const char* rank) {
      wiring.set(count, wiring.gang.world_size);
      for (ProcessPlan& process : wiring.mains())
        wiring.set(process, rank, wiring.slot_of(process));
    };
    wiring.speak(dialect_);
    if (dialect_ != Dialect::kKubeflow) {
      wiring.set("JAX_COORDINATOR_ADDRESS", coordinator);
      set_place("JAX_NUM_PROCESSES", "JAX_PROCESS_ID");
    }
    if (dialect_ != Dialect::kTrainer) {
      wiring.set("COORDINATOR_ADDRESS", host);
      wiring.set("COORDINATOR_PORT", port);
      set_place("NUM_PROCESSES", "PROCESS_ID");
    }
    deal_devices(wiring);
    wiring.plan_world(dialect_);
    if (dialect_ != Dialect::kCovey) return;
    if (wiring.site.facts().one_machine) wiring.set("JAX_COORDINATOR_BIND_ADDRESS", coordinator);
    wiring.set("OMPI_MCA_orte_hnp_uri", "");
    set_place("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK");
    for (ProcessPlan& process : wiring.mains())
      wiring.set(process, "OMPI_COMM_WORLD_LOCAL_RANK", process.index);
  }

 private:
  // Under Open MPI's or Slurm's variables, JAX would take one GPU for each process and leave the
  // rest idle.
  static void deal_devices(Wiring& wiring) {
    for (ProcessPlan& process : wiring.mains()) {
      Strings devices;
      for (const int gpu : wiring.gpus_of(process)) devices.push_back(std::to_string(gpu));
      if (!devices.empty()) wiring.set(process, "JAX_LOCAL_DEVICE_IDS", join(devices, ","));
    }
  }

  Dialect dialect_ = Dialect::kCovey;
  Site::PortWish port_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_jax_plugin() { return std::make_unique<JaxPlugin>(); }

}  // namespace covey
