#include "targets/slurm/slurm_driver.h"

#include <set>
#include "base/format.h"
#include "base/json.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/slurm/allocation.h"
#include "targets/slurm/options.h"
#include "targets/slurm/shield.h"
#include "targets/slurm/slurm_deputy.h"
#include "targets/slurm/slurm_job.h"

namespace covey {
namespace {

Finding examine_slurm(const std::string& topic, const SlurmOptions& options) {
  if (!find_program("sbatch", get_env("PATH").value_or("")))
    return {topic, Health::kAbsent, "no sbatch is on PATH", "run Covey on a login node"};
  try {
    const Strings chosen = split(options.partition, ',');
    std::set<std::string> nodes;
    std::set<std::string> partitions;
    for (const NodeOffer& offer : SlurmClient::of_this_process().offers()) {
      partitions.insert(offer.partition);
      const bool is_meant = chosen.empty() || std::ranges::count(chosen, offer.partition) > 0;
      if (is_meant && offer.takes_jobs()) nodes.insert(offer.name);
    }
    for (const std::string& wanted : chosen) {
      if (!partitions.contains(wanted))
        return {topic, Health::kBroken, "there is no partition " + quote(wanted),
                "choose from: " + join(partitions, ", ")};
    }
    if (nodes.empty())
      return {topic, Health::kWarning, "no node takes jobs", "`sinfo -R` says why"};
    return {topic, Health::kOk,
            format("{} up, in {}", counted(std::ssize(nodes), "node"), join(partitions, ", "))};
  } catch (const Error& error) {
    return {topic, Health::kBroken, error.what(), "see whether `sinfo` works"};
  }
}

class SlurmDriver final : public Driver {
 public:
  std::string name() const override { return "slurm"; }
  Capabilities capabilities() const override { return {.renders = true}; }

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
                              {"pollInterval", kText}});
  }

  void check_options(const Job& job, Diagnostics& diagnostics) const override {
    read_slurm_options(job, diagnostics);
  }
  bool surrounds_this_process() const override { return surrounding_allocation().has_value(); }

  std::unique_ptr<PreparedJob> prepare(JobRequest request,
                                       Diagnostics& diagnostics) const override {
    return prepare_slurm_job(request, diagnostics);
  }

  void resume(Supervision supervision, const Json& note) const override {
    act_as_slurm_deputy(std::move(supervision), note.get<SlurmNote>(), std::nullopt);
  }

  Finding examine(const std::string& topic, const Job& job) const override {
    Diagnostics reported_before;
    return examine_slurm(topic, read_slurm_options(job, reported_before));
  }

  std::optional<int> run_command(const std::string& name, const Strings& words) const override {
    if (name == "__srun") return run_shielded(words);
    return name == "__allocation" ? std::optional(supervise_in_allocation(words)) : std::nullopt;
  }
};

}  // namespace

const Driver& slurm_driver() {
  static const SlurmDriver driver;
  return driver;
}

}  // namespace covey
