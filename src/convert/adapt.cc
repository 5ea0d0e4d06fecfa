#include "convert/adapt.h"

#include <algorithm>

#include "base/format.h"
#include "formats/kubernetes/manifest.h"
#include "formats/kubernetes/pod_writer.h"
#include "frameworks/gang.h"

namespace covey {
namespace {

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

void split_off_master(Job& job, Strings& notes) {
  Role* worker = job.find_role("worker");
  if (worker == nullptr || job.find_role("master") != nullptr || worker->replicas == 0) return;
  notes.emplace_back(
      "the first worker becomes the master, without which the operator gives no ranks");
  Role master = *worker;
  master.name = "master";
  master.replicas = 1;
  master.elastic.reset();
  master.min_succeeded.reset();
  worker->min_succeeded.reset();
  worker->elastic.reset();
  if (--worker->replicas == 0) job.roles.erase(job.roles.begin() + (worker - job.roles.data()));
  job.roles.insert(job.roles.begin(), std::move(master));
}

void start_through_torchrun(Job& job, Strings& notes) {
  for (Role& role : job.roles) {
    const bool trains = role.name == "master" || role.name == "worker";
    if (!trains || role.launch != Launch::kPerProcess || role.process_count() == 1) continue;
    notes.push_back(format("role {} starts its processes through torchrun", role.name));
    Strings argv = job.command_of(role).to_argv();
    argv.insert(argv.begin(), {"torchrun", "--no-python"});
    role.command = {.argv = std::move(argv)};
    role.launch = Launch::kPerReplica;
  }
}

void add_mpi_launcher(Job& job, Format target, Strings& notes) {
  Role* worker = job.find_role("worker");
  if (worker == nullptr || worker->launch != Launch::kPerProcess) return;
  notes.emplace_back(
      "a launcher runs the command through mpirun, and the image needs sshd for the workers");
  Role launcher{.name = "launcher",
                .image = worker->image,
                .env = worker->env,
                .completion = Completion::kRequired,
                .launch = Launch::kPerReplica};
  Strings mpirun{"mpirun", "-n", std::to_string(worker->replicas * worker->process_count())};
  if (target == Format::kVolcano)
    mpirun.insert(mpirun.end(), {"--oversubscribe", "--host", "$(MPI_HOST)"});
  for (std::string& word : job.command_of(*worker).to_argv()) mpirun.push_back(std::move(word));
  launcher.command = {.argv = std::move(mpirun), .expands = target == Format::kVolcano};
  worker->command = {.argv = {"/usr/sbin/sshd", "-De"}};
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
  if (job.framework == "none") return adapted;
  const std::string dialect = option_of(job, job.framework, "variables").text;
  if (dialect == (target == Format::kVolcano ? "volcano" : "kubeflow")) return adapted;
  if (target != Format::kVolcano) rename_to_parts(adapted, notes);
  const bool elastic = !option_of(job, "pytorch", "elasticPolicy").is_null();
  if ((job.framework == "pytorch" && !elastic) ||
      (job.framework == "xgboost" && target != Format::kVolcano)) {
    split_off_master(adapted, notes);
  }
  if (job.framework == "pytorch" && target == Format::kKubeflow)
    start_through_torchrun(adapted, notes);
  if (job.framework == "mpi") add_mpi_launcher(adapted, target, notes);
  return adapted;
}

}  // namespace covey
