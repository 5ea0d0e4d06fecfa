#include "job/formats/convert/adapt.h"

#include <algorithm>

#include "base/format.h"
#include "base/shell.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/frameworks/gang.h"
#include "job/frameworks/programs.h"
#include "job/spec/expansion.h"
#include "job/spec/pod.h"

namespace covey {
namespace {

// Null if no role plays this part of the job's framework.
Role* role_playing(Job& job, const std::string& part) {
  const Node& option = option_of(job, job.framework, part);
  return job.find_role(option.is_null() ? part : lower(option.text));
}

// With the command that its `pod` may hold.
Command command_of(const Job& job, Role role) {
  Diagnostics ignored;
  adopt_pod(job, role, ignored);
  return job.command_of(role);
}

// `words` may have `$(NAME)`.
Command behind(Strings words, const Command& command) {
  const bool expands = command.expands || std::ranges::any_of(words, has_references);
  for (const std::string& word : command.to_argv())
    words.push_back(expands && !command.expands ? escape_references(word) : word);
  return {.argv = std::move(words), .expands = expands};
}

// A Trainer job calls its workers `node`, and a Volcano job whatever it likes.
void rename_to_parts(Job& job, Strings& notes) {
  Node& options = plugin_options(job, job.framework);
  for (const char* part : {"chief", "master", "worker", "ps", "evaluator", "launcher"}) {
    const Node* option = options.find(part);
    Role* role = option != nullptr ? job.find_role(lower(option->text)) : nullptr;
    if (role == nullptr || job.find_role(part) != nullptr) continue;
    notes.push_back(format("role {} becomes {}", role->name, part));
    for (Role& other : job.roles) {
      for (Dependency& dependency : other.depends_on) {
        if (dependency.role == role->name) dependency.role = part;
      }
    }
    role->name = part;
    options.erase(part);
  }
}

// The operators start one process in a pod, so each process becomes a replica.
void spread_processes(Job& job, Role& role, Strings& notes) {
  const int count = role.process_count();
  const bool is_single = role.name == "master" || role.name == "scheduler";
  const bool counts_replicas =
      role.min_succeeded || role.elastic || job.success.after > 0 || job.success.at_least > 0;
  if (role.launch != Launch::kPerProcess || count == 1 || is_single || counts_replicas ||
      role.resources.gpus % count != 0 || !role.resources.extended.empty()) {
    return;
  }
  notes.push_back(
      format("each process of role {} becomes a replica, with its share of resources", role.name));
  role.replicas *= count;
  role.resources.cpu_millis = (role.resources.cpu_millis + count - 1) / count;
  role.resources.memory_bytes = (role.resources.memory_bytes + count - 1) / count;
  role.resources.gpus /= count;
  role.processes = 1;
  role.process_per_gpu = false;
}

void split_off_master(Job& job, Strings& notes) {
  Role* worker = role_playing(job, "worker");
  const bool has_master =
      role_playing(job, "master") != nullptr || job.find_role("master") != nullptr;
  if (worker == nullptr || has_master || worker->replicas == 0) return;
  notes.emplace_back(
      "the first worker becomes the master, without which the operator gives no ranks");
  Role master = *worker;
  master.name = "master";
  master.replicas = 1;
  master.elastic.reset();
  master.min_succeeded.reset();
  worker->min_succeeded.reset();
  worker->elastic.reset();
  const std::string name = worker->name;
  const bool was_alone = --worker->replicas == 0;
  for (Role& other : job.roles) {
    const auto dependency = std::ranges::find(other.depends_on, name, &Dependency::role);
    if (dependency == other.depends_on.end()) continue;
    const Milestone until = dependency->until;
    if (was_alone) other.depends_on.erase(dependency);
    other.depends_on.push_back({"master", until});
  }
  if (was_alone) {
    job.roles.erase(job.roles.begin() + (worker - job.roles.data()));
    plugin_options(job, job.framework).erase("worker");
  }
  job.roles.insert(job.roles.begin(), std::move(master));
}

// Submarine cuts a command at each space, and has no shell.
void reduce_to_words(const Job& job, Role& role, Strings& notes) {
  const Command command = command_of(job, role);
  const std::string text = command.script.empty() ? join(command.argv, " ") : command.script;
  Strings words = split(trim(text), ' ');
  std::erase(words, "");
  const bool is_same = command.script.empty() ? words == command.argv && !command.expands
                                              : is_single_program(text) &&
                                                    only_alphanumeric_or(trim(text), " _./:=,+-");
  if (!is_same) {
    notes.push_back(
        format("submarine cannot say roles.{}.command, which it cuts at each space and "
               "gives to no shell; move it into a script",
               role.name));
  }
  role.command = {.argv = std::move(words)};
}

// What torchrun would get from Kubeflow's operator, and `target` does not give it.
Strings torchrun_variables(const Job& job, const Role& role, Format target) {
  const std::string& word = option_of(job, "pytorch", "nprocPerNode").text;
  const std::string processes =
      "PET_NPROC_PER_NODE=" + (word.empty() ? std::to_string(role.process_count()) : word);
  if (target == Format::kSubmarine) return {"env", processes};
  return {"env",
          processes,
          "PET_NNODES=$(WORLD_SIZE)",
          "PET_NODE_RANK=$(RANK)",
          "PET_MASTER_ADDR=$(MASTER_ADDR)",
          "PET_MASTER_PORT=$(MASTER_PORT)"};
}

void start_through_torchrun(Job& job, Role& role, Format target, Strings& notes) {
  Command command = command_of(job, role);
  const bool several = role.process_count() > 1;
  if (command.empty() || (!several && (target != Format::kVolcano || !is_launcher(command))))
    return;
  if (role.launch == Launch::kPerProcess) {
    notes.push_back(format("role {} starts its processes through torchrun", role.name));
    role.command = command = behind({"torchrun", "--no-python"}, command);
    role.launch = Launch::kPerReplica;
  }
  if (target == Format::kKubeflow) return;
  notes.push_back(format("the command of role {} sets torchrun's PET_* variables", role.name));
  role.command = behind(torchrun_variables(job, role, target), command);
  role.processes = 1;
  role.process_per_gpu = false;
}

void add_mpi_launcher(Job& job, Format target, Strings& notes) {
  Role* worker = role_playing(job, "worker");
  if (worker == nullptr) return;
  const Command command = command_of(job, *worker);
  const Command sshd{.argv = {"/usr/sbin/sshd", "-De"}};
  if (const Role* launcher = role_playing(job, "launcher")) {
    // Only an MPIJob gives a worker a command, and mpirun a hostfile.
    if (target != Format::kVolcano) return;
    if (command.empty()) worker->command = sshd;
    if (!contains(join(command_of(job, *launcher).to_argv(), " "), "MPI_HOST"))
      notes.emplace_back("volcano gives mpirun no hostfile; pass it `--host $(MPI_HOST)`");
    return;
  }
  if (worker->launch != Launch::kPerProcess || command.empty()) return;
  notes.emplace_back(
      "a launcher runs the command through mpirun, and the image needs sshd for the workers");
  Strings mpirun{"mpirun", "-n", std::to_string(worker->replicas * worker->process_count())};
  if (target == Format::kVolcano) {
    mpirun.insert(mpirun.end(), {"--oversubscribe", "--host", "$(MPI_HOST)"});
    worker->processes = 1;
    worker->process_per_gpu = false;
  }
  Role launcher{.name = "launcher",
                .image = worker->image,
                .command = behind(std::move(mpirun), command),
                .env = worker->env,
                .completion = Completion::kRequired,
                .launch = Launch::kPerReplica,
                .rules = worker->rules};
  worker->command = sshd;
  worker->completion = Completion::kService;
  worker->launch = Launch::kPerReplica;
  job.roles.insert(job.roles.begin(), std::move(launcher));
}

}  // namespace

Job adapt_to_operator(const Job& job, Format target, Strings& notes) {
  Diagnostics ignored;
  const Gang gang = assemble(job, ignored);
  Job adapted = job;
  for (Role& role : adapted.roles) {
    role.completion = gang.job.find_role(role.name)->completion;
    role.launch = gang.job.find_role(role.name)->launch;
  }
  const std::string dialect = option_of(job, job.framework, "variables").text;
  const bool to_volcano = target == Format::kVolcano;
  const bool at_home = dialect == (to_volcano ? "volcano" : "kubeflow");
  const bool is_pytorch = job.framework == "pytorch";
  if (job.framework != "none" && !to_volcano) rename_to_parts(adapted, notes);
  if (const Role* head = gang.job.find_role("head");
      job.framework == "ray" && head != nullptr && job.find_role("head") == nullptr) {
    // The plugin added it.
    adapted.roles.insert(adapted.roles.begin(), *head)->image = job.roles.front().image;
  }
  if (job.framework == "mpi" && !at_home) add_mpi_launcher(adapted, target, notes);
  for (Role& role : adapted.roles) {
    if (target == Format::kSubmarine) reduce_to_words(adapted, role, notes);
    const bool trains =
        &role == role_playing(adapted, "master") || &role == role_playing(adapted, "worker");
    if (is_pytorch && trains && !(at_home && to_volcano)) {
      start_through_torchrun(adapted, role, target, notes);
    } else {
      spread_processes(adapted, role, notes);
    }
  }
  const bool is_elastic = !option_of(job, "pytorch", "elasticPolicy").is_null();
  const bool needs_master =
      to_volcano ? is_pytorch
                 : !at_home && ((is_pytorch && !is_elastic) || job.framework == "xgboost");
  if (needs_master) split_off_master(adapted, notes);
  return adapted;
}

}  // namespace covey
