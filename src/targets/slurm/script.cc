#include "targets/slurm/script.h"

#include "base/format.h"
#include "base/shell.h"

namespace covey {
namespace {

Strings options_of(const std::string& name, const Component& component, const SlurmRequest& request,
                   const SlurmOptions& options) {
  Strings words{"--job-name=" + name};
  for (const auto& [option, value] : {std::pair{"--partition=", options.partition},
                                      {"--account=", options.account},
                                      {"--qos=", options.qos},
                                      {"--constraint=", options.constraint}}) {
    if (!value.empty()) words.push_back(option + value);
  }
  const int on_each = component.nodes > 0 ? (component.tasks - 1) / component.nodes + 1 : 0;
  const bool takes_fewer = component.least_tasks > 0 && component.least_tasks < component.tasks;
  if (takes_fewer) {
    words.push_back(
        format("--nodes={}-{}", (component.least_tasks - 1) / on_each + 1, component.nodes));
  } else if (component.nodes > 0) {
    const bool is_range = component.least_nodes > 0 && component.least_nodes < component.nodes;
    words.push_back(is_range ? format("--nodes={}-{}", component.least_nodes, component.nodes)
                             : format("--nodes={}", component.nodes));
  }
  // Any count of tasks, even one for each node, would hold Slurm to the fewest nodes.
  words.push_back(takes_fewer ? format("--mincpus={}", on_each * component.cpus)
                              : format("--ntasks={}", component.tasks));
  if (request.outlives_nodes) words.emplace_back("--no-kill");
  if (!component.leaves_cpus) words.push_back(format("--cpus-per-task={}", component.cpus));
  // --mem is for a node, which may have several replicas.
  if (component.memory_mib > 0) {
    const int parts = component.leaves_cpus ? component.gpus : component.cpus;
    words.push_back(format("--mem-per-{}={}M", component.leaves_cpus ? "gpu" : "cpu",
                           (component.memory_mib + parts - 1) / parts));
  }
  if (component.gpus > 0) {
    words.push_back(format("--gpus-per-{}={}{}{}", takes_fewer ? "node" : "task", options.gpu_type,
                           options.gpu_type.empty() ? "" : ":",
                           component.gpus * (takes_fewer ? on_each : 1)));
  }
  if (request.time_limit) words.push_back(format("--time={}", request.time_limit->count()));
  words.emplace_back(options.requeue ? "--requeue" : "--no-requeue");
  if (&component == &request.components.front()) {
    words.push_back(format("--signal=B:USR1@{}", request.warning.count()));
    words.insert(words.end(), {"--export=ALL", "--open-mode=append"});
  }
  for (const std::string& option : options.sbatch) {
    // sbatch would refuse these for a component that has no GPUs.
    if (component.gpus > 0 || request.components.size() == 1 ||
        !contains(option.substr(0, option.find('=')), "-per-gpu"))
      words.push_back(option);
  }
  return words;
}

}  // namespace

std::string sbatch_directive(std::string_view option) {
  if (only_alphanumeric_or(option, "-_=:@.,/+")) return format("#SBATCH {}\n", option);
  const size_t value = option.find('=') + 1;
  return format("#SBATCH {}\"{}\"\n", option.substr(0, value),
                replace_all(replace_all(option.substr(value), "\\", "\\\\"), "\"", "\\\""));
}

std::string literal_file_pattern(std::string_view path) {
  // A backslash anywhere turns the % patterns off.
  return contains(path, "\\") ? replace_all(path, "\\", "\\\\") : replace_all(path, "%", "%%");
}

std::string batch_script(const std::string& name, const SlurmRequest& request,
                         const SlurmOptions& options, const std::string& workdir,
                         const std::string& executable, const std::string& order) {
  std::string script = "#!/bin/bash\n";
  for (const Component& component : request.components) {
    if (&component != &request.components.front()) script += "#SBATCH hetjob\n";
    for (const std::string& option : options_of(name, component, request, options))
      script += sbatch_directive(option);
  }
  // sbatch refuses a script that has a DOS line break, even within quotes.
  const auto quoted = [](const std::string& text) {
    return replace_all(shell_quote(text), "\r", "'$'\\r''");
  };
  script += format(
      "\ncovey_supervise() {{\n"
      "  trap - EXIT ERR\n"
      // `module purge` may have taken Slurm away.
      "  command -v srun >/dev/null || PATH=$PATH:${{covey_srun%/*}}\n"
      "  [ -z \"$covey_conf\" ] || export SLURM_CONF=$covey_conf\n"
      "  exec {} __allocation \"$@\" <<'END_OF_JOB'\n{}\nEND_OF_JOB\n"
      "}}\n"
      "trap 'covey_supervise \"$covey_step\" $?' EXIT\n"
      "trap 'covey_supervise \"$covey_step\" {}' USR1\n"
      "trap 'trap - EXIT; exit 143' TERM\n"
      // Unlike `set -e`, it leaves functions and sourced files to their own ways.
      "trap 'covey_code=$?; ((${{#BASH_SOURCE[@]}} + BASH_SUBSHELL > 1)) ||\n"
      "  covey_supervise \"$covey_step\" $covey_code' ERR\n"
      "covey_srun=$(type -P srun || :) covey_conf=${{SLURM_CONF-}}\n"
      "set --\n\n"
      "covey_step=0; cd -- {} || exit\n",
      quoted(executable), order, kSetUpTooSlow, quoted(workdir));
  for (int step = 0; const std::string& line : options.setup)
    script += format("covey_step={}; eval {}\n", ++step, quoted(line));
  return script + "covey_supervise\n";
}

bool overrules_script(const std::string& variable, const std::string& script) {
  if (!variable.starts_with("SBATCH_")) return false;
  std::string option = lower(replace_all(variable.substr(7, variable.find('=') - 7), "_", "-"));
  if (option == "wait" || option == "array-inx" || option == "error" || option.ends_with("requeue"))
    return true;
  if (option == "timelimit") option = "time";
  if (option.starts_with("mem-per-")) return contains(script, "\n#SBATCH --mem-per-");
  if (option == "gres" || option.starts_with("gpus")) option = "gpus-per-task";
  return contains(script, "\n#SBATCH --" + option + "=");
}

}  // namespace covey
