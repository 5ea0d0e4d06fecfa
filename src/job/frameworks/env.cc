// `env`: a process's place in its replica and role, and defaults that suit a shared machine.

#include "job/frameworks/registry.h"

namespace covey {
namespace {

class EnvPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override {
    Fields fields(options);
    threads_ = fields["threads"].integer(0);
    task_index_ = fields["taskIndex"].boolean().value_or(true);
  }

  void wire(Wiring& wiring) const override {
    for (ProcessPlan& process : wiring.mains()) {
      wiring.set(process, "COVEY_LOCAL_RANK", process.index);
    }
    if (wiring.trains()) wiring.set("COVEY_WORLD_SIZE", wiring.gang.world_size);
    if (task_index_) {
      wiring.set("VC_TASK_INDEX", wiring.replica);
      wiring.set("VK_TASK_INDEX", wiring.replica);
    }
    wiring.suggest("PYTHONUNBUFFERED", "1");
    // MKL and OpenBLAS follow this one too.
    if (!threads_) {
      const int cpus = wiring.site.cpus_per_process(wiring.role);
      if (cpus > 0) wiring.suggest("OMP_NUM_THREADS", std::to_string(cpus));
    } else if (*threads_ > 0) {
      wiring.set("OMP_NUM_THREADS", *threads_);
    }
  }

 private:
  std::optional<int> threads_;
  bool task_index_ = true;
};

}  // namespace

std::unique_ptr<Plugin> make_env_plugin() { return std::make_unique<EnvPlugin>(); }

}  // namespace covey
