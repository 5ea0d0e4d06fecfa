// PaddlePaddle: what `python -m paddle.distributed.launch` reads, as Kubeflow's PaddleJob sets it.
// Masters are parameter servers.

#include "base/format.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class PaddlePlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    const Strings parts{"master", "worker"};
    Fields fields(options);
    port_ = read_port(fields, 36543);
    dialect_ = read_dialect(fields);
    roles_ = RoleSet("paddle", parts, fields, job);
    roles_.require_any(job, parts, options.diagnostics());
    roles_.require_concurrent(job, options.diagnostics());
    training_roles_ = roles_.playing(job, parts);
  }

  Strings training_roles() const override { return training_roles_; }

  void wire(Wiring& wiring) const override {
    if (!wiring.trains()) return;
    wiring.speak(dialect_);
    wiring.set("PADDLE_JOB_ID", wiring.gang.job.name);
    wiring.set("PADDLE_NNODES", wiring.gang.node_count);
    wiring.set("PADDLE_MASTER",
               format("{}:{}", wiring.site.host(*wiring.gang.trainers().front(), 0),
                      wiring.site.port("paddle", port_)));
    if (roles_.find(wiring.gang.job, "master") != nullptr) {
      const bool serves = roles_.part_of(wiring.role) == "master";
      wiring.set(serves ? "PADDLE_SERVER_NUM" : "PADDLE_TRAINER_NUM", wiring.role.process_count());
    } else if (wiring.role.launch == Launch::kPerProcess) {
      wire_without_launcher(wiring);
    } else if (wiring.role.process_count() > 1) {
      wiring.set("PADDLE_NPROC_PER_NODE", wiring.role.process_count());
    }
  }

 private:
  // What the launcher would give the processes of a collective job.
  static void wire_without_launcher(Wiring& wiring) {
    const Role& role = wiring.role;
    Strings endpoints;
    for (const auto& [host, port] : endpoints_of(wiring.site, wiring.gang, role, {6170}))
      endpoints.push_back(format("{}:{}", host, port));
    wiring.set("PADDLE_TRAINERS_NUM", wiring.gang.world_size);
    wiring.set("PADDLE_TRAINER_ENDPOINTS", join(endpoints, ","));
    for (ProcessPlan& process : wiring.mains()) {
      const int slot = wiring.slot_of(process);
      wiring.set(process, "PADDLE_TRAINER_ID", slot);
      wiring.set(process, "PADDLE_RANK_IN_NODE", process.index);
      wiring.set(process, "PADDLE_CURRENT_ENDPOINT", endpoints.at(static_cast<size_t>(slot)));
      if (role.resources.gpus > 0) {
        wiring.set(process, "FLAGS_selected_gpus", process.index % role.resources.gpus);
      }
    }
  }

  Dialect dialect_ = Dialect::kCovey;
  Site::PortWish port_;
  RoleSet roles_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_paddle_plugin() { return std::make_unique<PaddlePlugin>(); }

}  // namespace covey
