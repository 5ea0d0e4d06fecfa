// `env`: a process's place in its replica and role, and defaults that suit a shared machine.

#include <algorithm>

#include "job/frameworks/registry.h"

namespace covey {
namespace {

class EnvPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override {
    Fields fields(options);
    threads_ = fields["threads"].integer(0);
    task_index_ = fields["taskIndex"].boolean().value_or(true);
    submarine_ = fields["submarine"].boolean().value_or(false);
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
    if (submarine_) wire_submarine(wiring);
  }

 private:
  // The job's `env` has stand-ins for these, which serve in a manifest that is written from it.
  static void wire_submarine(Wiring& wiring) {
    wiring.speak(Dialect::kKubeflow);
    const Site::Facts& facts = wiring.site.facts();
    for (const auto& [name, value] :
         {std::pair{"JOB_ID", facts.job_id},
          {"SUBMARINE_TENSORBOARD_LOG_DIR", facts.output + "/tensorboard"}}) {
      if (std::ranges::count(wiring.role.env, name, &EnvVar::name) == 0) wiring.set(name, value);
    }
  }

  std::optional<int> threads_;
  bool task_index_ = true;
  bool submarine_ = false;
};

}  // namespace

std::unique_ptr<Plugin> make_env_plugin() { return std::make_unique<EnvPlugin>(); }

}  // namespace covey
