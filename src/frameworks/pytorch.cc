// PyTorch: what torchrun would give each process or, for a command that is torchrun, its PET_*.

#include "frameworks/registry.h"
#include "frameworks/role_set.h"

namespace covey {
namespace {

class PyTorchPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    const Strings parts{"master", "worker"};
    Fields fields(options);
    port_ = read_port(fields["port"], 29500);
    const RoleSet roles("pytorch", parts, fields, job);
    roles.require_any(job, parts, options.diagnostics());
    roles.require_single(job, "master", options.diagnostics());
    roles.require_concurrent(job, options.diagnostics());
    training_roles_ = roles.playing(job, parts);
  }

  Strings training_roles() const override { return training_roles_; }

  void wire(Wiring& wiring) const override {
    if (!wiring.trains()) return;
    Site& site = wiring.site;
    const std::string address = site.host(*wiring.gang.trainers().front(), 0);
    const int port = site.port("pytorch", port_);
    wiring.set("MASTER_ADDR", address);
    wiring.set("MASTER_PORT", port);
    wiring.set("WORLD_SIZE", wiring.gang.world_size);
    wiring.set("NODE_RANK", wiring.node_rank());
    if (wiring.role.launch == Launch::kPerReplica) {
      wiring.set("RANK", wiring.node_rank());
      wiring.set("PET_MASTER_ADDR", address);
      wiring.set("PET_MASTER_PORT", port);
      wiring.set("PET_NNODES", wiring.gang.node_count);
      wiring.set("PET_NODE_RANK", wiring.node_rank());
      wiring.set("PET_NPROC_PER_NODE", wiring.role.process_count());
    } else {
      wire_ranks(wiring);
    }
    if (const std::string& interface = site.facts().interface; !interface.empty()) {
      wiring.suggest("GLOO_SOCKET_IFNAME", interface);
      wiring.suggest("NCCL_SOCKET_IFNAME", interface);
    }
    // Without this and without a GPU, Accelerate lets every process train alone and says nothing.
    if (!site.may_see_accelerators(wiring.role)) wiring.suggest("ACCELERATE_USE_CPU", "true");
  }

 private:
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
    // Lightning takes this as the sign that its processes have been started for it.
    wiring.set("TORCHELASTIC_RUN_ID", wiring.site.facts().job_id);
  }

  Site::PortWish port_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_pytorch_plugin() { return std::make_unique<PyTorchPlugin>(); }

}  // namespace covey
