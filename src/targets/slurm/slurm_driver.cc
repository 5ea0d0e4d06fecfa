#include "targets/slurm/slurm_driver.h"

#include "base/json.h"
#include "targets/remote/far_deputy.h"
#include "targets/slurm/login_job.h"
#include "targets/slurm/login_node.h"
#include "targets/slurm/options.h"
#include "targets/slurm/slurm_deputy.h"
#include "targets/slurm/slurm_job.h"

namespace covey {
namespace {

bool has_login(const Job& job) { return !job.target.options.text_at("login").empty(); }

class SlurmDriver final : public Driver {
 public:
  std::string name() const override { return "slurm"; }
  Capabilities capabilities() const override { return {.renders = true}; }
  Capabilities capabilities_for(const Job& job) const override {
    return {.shares_files = !has_login(job), .renders = true};
  }
  std::string address_option() const override { return "login"; }

  Json options_schema() const override {
    constexpr const char* kText = "string number";
    return schema_of_options({{"partition", kText},
                              {"account", kText},
                              {"qos", kText},
                              {"constraint", kText},
                              {"gpuType", kText},
                              {"pack", "boolean string"},
                              {"timeLimit", kText},
                              {"requeue", "boolean string"},
                              {"maxRequeues", "integer string"},
                              {"warningSignal", "string"},
                              {"sbatch", "string array"},
                              {"setup", "string array"},
                              {"container", "string"},
                              {"mpi", "string"},
                              {"interface", "string"},
                              {"sharedDir", "string"},
                              {"executable", "string"},
                              {"login", "string"},
                              {"sshOptions", "string array"},
                              {"pollInterval", kText}});
  }

  void check_options(const Job& job, Diagnostics& diagnostics) const override {
    read_slurm_options(job, diagnostics);
  }
  bool surrounds_this_process() const override { return surrounding_allocation().has_value(); }

  std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                       Diagnostics& diagnostics) const override {
    if (has_login(request.job)) return prepare_login_job(std::move(request), diagnostics);
    return prepare_slurm_job(request, diagnostics);
  }

  void resume(Supervision supervision, const Json& note) const override {
    if (note.contains("ssh")) act_as_far_deputy(std::move(supervision), note, {});
    act_as_slurm_deputy(std::move(supervision), note.get<SlurmNote>(), std::nullopt);
  }

  Finding examine(const std::string& topic, const Job& job) const override {
    if (has_login(job)) return examine_login(topic, job);
    Diagnostics reported_before;
    return examine_slurm(topic, read_slurm_options(job, reported_before).partition);
  }

  std::optional<int> run_command(const std::string& name, const Strings& words) const override {
    return run_slurm_command(name, words);
  }
};

}  // namespace

const Driver& slurm_driver() {
  static const SlurmDriver driver;
  return driver;
}

}  // namespace covey
