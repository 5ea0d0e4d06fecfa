#include "targets/slurm/client.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/json.h"
#include "system/os/capture.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Slurm's commands take dozens of others as options.
constexpr std::array kHarmlessVariables{
    "SLURM_JWT",         "SLURM_TMPDIR",       "SLURM_SUBMIT_DIR",    "SLURM_SUBMIT_HOST",
    "SLURM_JOB_ACCOUNT", "SLURM_CLUSTER_NAME", "SLURM_RESTART_COUNT", "SLURM_JOB_QOS"};

constexpr const char* kLoginAdvice =
    "run Covey on a login node, or name one: --on slurm://HOST, or `login` in the profile";

bool would_interfere(const std::string& entry) {
  const std::string name = entry.substr(0, entry.find('='));
  const bool is_slurms = std::ranges::any_of(
      std::array{"SLURM_", "SLURMD_", "SRUN_", "SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_"},
      [&](const char* start) { return name.starts_with(start); });
  return is_slurms && std::ranges::count(kHarmlessVariables, name) == 0;
}

}  // namespace

COVEY_JSON_MEMBERS(SlurmClient, path, conf, conf_server)

SlurmClient SlurmClient::of_this_process() {
  return {get_env("PATH").value_or("/usr/local/bin:/usr/bin:/bin"),
          get_env("SLURM_CONF").value_or(""), get_env("SLURM_CONF_SERVER").value_or("")};
}

Strings SlurmClient::environment() const {
  Strings variables = current_environment();
  std::erase_if(variables, [](const std::string& entry) {
    return would_interfere(entry) || entry.starts_with("PATH=");
  });
  variables.push_back("PATH=" + path);
  if (!conf.empty()) variables.push_back("SLURM_CONF=" + conf);
  if (!conf_server.empty()) variables.push_back("SLURM_CONF_SERVER=" + conf_server);
  return variables;
}

std::string SlurmClient::run(const Strings& argv, std::string_view input,
                             const std::string& workdir) const {
  return run_with(environment(), argv, input, workdir);
}

std::string SlurmClient::run_with(Strings variables, const Strings& argv, std::string_view input,
                                  const std::string& workdir) const {
  if (!find_program(argv.front(), path)) {
    throw SlurmError(format("there is no {} on PATH; {}", argv.front(), kLoginAdvice));
  }
  Captured result;
  try {
    result = capture({argv, std::move(variables), workdir}, input,
                     {std::chrono::seconds(70), size_t{256} << 20U});
  } catch (const Error& error) {
    throw SlurmError(error.what());
  }
  if (result.status.ok()) return std::move(result.output);
  std::string complaint = replace_all(trim(result.errors + result.output), "\n", "; ");
  // Without a configuration, Slurm looks for its controller in the DNS, and complains of that.
  if (contains(complaint, "Could not establish a configuration source"))
    throw SlurmError(format("this machine has no configuration for Slurm; {}", kLoginAdvice));
  if (complaint.empty()) complaint = format("it exited with {}", result.status.shell_code());
  if (!complaint.starts_with(argv.front())) complaint.insert(0, argv.front() + ": ");
  throw SlurmError(complaint);
}

Allocation SlurmClient::allocation(const std::string& job) const {
  return parse_allocation(run({"scontrol", "--details", "show", "job", job}));
}

std::vector<NodeOffer> SlurmClient::offers() const {
  return parse_offers(run({"sinfo", "--noheader", "--Node", "--all", kOfferFormat}));
}

std::map<std::string, int> SlurmClient::cpus_per_gpu() const {
  return parse_cpus_per_gpu(run({"scontrol", "--oneliner", "--all", "show", "partition"}) +
                            run({"scontrol", "show", "config"}));
}

std::string SlurmClient::cluster_name() const {
  for (const std::string& line : split(run({"scontrol", "show", "config"}), '\n')) {
    if (line.starts_with("ClusterName ")) return std::string(trim(line.substr(line.find('=') + 1)));
  }
  return "";
}

void keep_usable_cpus(Allocation& allocation) {
  for (size_t component = 0; component < allocation.components; ++component) {
    const std::string group = allocation.components > 1 ? format("_HET_GROUP_{}", component) : "";
    const Strings names = expand_hostlist(get_env("SLURM_JOB_NODELIST" + group).value_or(""));
    const std::vector<int> counts =
        expand_counts(get_env("SLURM_JOB_CPUS_PER_NODE" + group).value_or(""));
    if (names.size() != counts.size()) continue;
    std::map<std::string, int> usable;
    for (size_t index = 0; index < names.size(); ++index) usable[names[index]] = counts[index];
    for (NodeShare& node : allocation.nodes) {
      if (node.component != component || usable[node.name] <= 0) continue;
      node.idle_threads = std::max(node.cpus - usable[node.name], 0);
      node.cpus -= node.idle_threads;
    }
  }
}

std::optional<std::string> surrounding_allocation() {
  auto job = get_env("SLURM_JOB_ID");
  // Of the tasks of `srun --pty`, only the one with the terminal stays.
  const bool is_one_of_many =
      get_env("SLURM_STEP_NUM_TASKS").value_or("1") != "1" && !get_env("SLURM_PTY_PORT");
  if (!job || !parse_integer(*job) || is_one_of_many || get_env("COVEY_JOB")) return std::nullopt;
  return job;
}

}  // namespace covey
