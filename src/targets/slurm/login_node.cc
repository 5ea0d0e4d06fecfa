#include "targets/slurm/login_node.h"

#include <unistd.h>

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/remote/far_start.h"
#include "targets/slurm/allocation.h"
#include "targets/slurm/shield.h"
#include "targets/slurm/slurm_deputy.h"
#include "targets/slurm/slurm_job.h"

namespace covey {
namespace {

std::unique_ptr<PreparedJob> verify_far_order(const Json& order) {
  NodeOrder ordered = take_far_order(order);
  ordered.options.queued = order.at("queued");
  Diagnostics found;
  std::unique_ptr<PreparedJob> job = prepare_slurm_job({.job = ordered.job,
                                                        .id = ordered.id,
                                                        .dir = ordered.dir,
                                                        .options = ordered.options,
                                                        .stated_output = ordered.output},
                                                       found);
  throw_if_errors(found);
  job->verify();
  return job;
}

int serve_far_job(const Strings& words) {
  if (words.at(0) == "verify") {
    verify_far_order(Json::from_msgpack(read_all(STDIN_FILENO)));
    return kExitSuccess;
  }
  if (words.at(0) == "examine") {
    const Finding found = examine_slurm("", Json::from_msgpack(read_all(STDIN_FILENO)));
    write_all(STDOUT_FILENO,
              dump(Json::array({name_of(found.health), found.message, found.advice})));
    return kExitSuccess;
  }
  return carry_far_job({words.at(1)}, [](Supervision supervision, const Json& order) {
    if (!order.is_null()) {
      verify_far_order(order)->carry(std::move(supervision));
      return;
    }
    const auto note = try_read_file(supervision.dir.deputy());
    if (note) {
      act_as_slurm_deputy(std::move(supervision), Json::parse(*note), std::nullopt);
    } else if (!supervision.lifecycle.state().pause) {
      throw Error("the session ended before Slurm had taken the job");
    }
  });
}

}  // namespace

Finding examine_slurm(const std::string& topic, const std::string& partition) {
  if (!find_program("sbatch", get_env("PATH").value_or("")))
    return {topic, Health::kAbsent, "no sbatch is on PATH",
            "run Covey on a login node, or name one as `login`"};
  try {
    const Strings chosen = split(partition, ',');
    std::set<std::string> nodes;
    std::set<std::string> partitions;
    for (const NodeOffer& offer : SlurmClient::of_this_process().offers()) {
      partitions.insert(offer.partition);
      const bool is_meant = chosen.empty() || std::ranges::count(chosen, offer.partition) > 0;
      if (is_meant && offer.is_open && offer.takes_jobs()) nodes.insert(offer.name);
    }
    for (const std::string& wanted : chosen) {
      if (!partitions.contains(wanted))
        return {topic, Health::kBroken, "there is no partition " + quote(wanted),
                "choose from: " + join(partitions, ", ")};
    }
    if (nodes.empty())
      return {topic, Health::kWarning, "no node takes jobs", "`sinfo` and `sinfo -R` say why"};
    return {topic, Health::kOk,
            format("{} up, in {}", counted(std::ssize(nodes), "node"), join(partitions, ", "))};
  } catch (const Error& error) {
    return {topic, Health::kBroken, error.what(), "see whether `sinfo` works"};
  }
}

std::optional<int> run_slurm_command(const std::string& name, const Strings& words) {
  if (name == "__srun") return run_shielded(words);
  if (name == "__allocation") return supervise_in_allocation(words);
  return name == kSlurmCommand ? std::optional(serve_far_job(words)) : std::nullopt;
}

}  // namespace covey
