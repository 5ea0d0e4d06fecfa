#include "targets/slurm/options.h"

#include <algorithm>
#include <array>

#include "base/utf8.h"
#include "job/spec/field.h"
#include "job/spec/restarts.h"

namespace covey {
namespace {

constexpr std::array<std::pair<std::string_view, const char*>, 22> kTakenOptions{{
    {"--job-name", "it is the job's `name`"},
    {"--partition", "set `partition` beside `sbatch`"},
    {"--time", "set `timeLimit` beside `sbatch`"},
    {"--signal", "set `warningSignal` beside `sbatch`, and the job's `gracePeriod`"},
    {"--requeue", "a job is requeued if it is `resumable`"},
    {"--no-requeue", "set `requeue: false` beside `sbatch`"},
    {"--ntasks", "it follows from the roles' `replicas`"},
    {"--cpus-per-task", "it follows from the roles' `resources`"},
    {"--gpus", "it follows from the roles' `resources`"},
    {"--gpus-per-task", "it follows from the roles' `resources`"},
    {"--chdir", "it is the job's `workdir`"},
    {"--export", "the job inherits your environment, and `env` adds to it"},
    {"--array", "`covey submit --sweep` runs several jobs"},
    {"--clusters", "run Covey on a login node of that cluster"},
    {"--comment", "Covey finds its submission by it"},
    {"--output", "`covey logs` has the output"},
    {"--error", "`covey logs` has the output"},
    {"--open-mode", "`covey logs` has the output"},
    {"--wrap", "it is the job's `command`"},
    {"--wait", "`covey wait` waits for a job"},
    {"--quiet", "Covey needs sbatch's answer"},
    {"--test-only", "`covey convert --to slurm` prints the script"},
}};

// sbatch reads its options line by line, and has no way to write a line break.
std::string one_line(const Field& field) {
  std::string text = field.text().value_or("");
  if (printable(text) != text || text.find_first_of("\n\r\t") != std::string::npos)
    field.expected("one line of text");
  return text;
}

std::string further_option(const Field& field) {
  std::string text = one_line(field);
  const std::string name = text.substr(0, text.find('='));
  if (name.size() < 3 || !name.starts_with("--") || !only_alphanumeric_or(name, "-"))
    field.expected("a long option of sbatch", "write it like --exclusive or --mail-type=END");
  for (const auto& [taken, advice] : kTakenOptions) {
    // sbatch takes abbreviations.
    if (name.size() < 3 || !taken.starts_with(name)) continue;
    field.error(name + " is not for a job of Covey's to set", advice);
    break;
  }
  return text;
}

std::string path_on_nodes(const Field& field, const Field& login) {
  if (field && login) return read_far_path(field);
  std::string path = field.text().value_or("");
  if (field && !path.starts_with('/')) field.expected("an absolute path");
  return path;
}

}  // namespace

SlurmOptions read_slurm_options(const Job& job, Diagnostics& diagnostics) {
  Fields fields(Field(job.target.options, "target", diagnostics));
  SlurmOptions options{.partition = one_line(fields["partition"]),
                       .account = one_line(fields["account"]),
                       .qos = one_line(fields["qos"]),
                       .constraint = one_line(fields["constraint"]),
                       .gpu_type = one_line(fields["gpuType"]),
                       .pack = fields["pack"].boolean().value_or(false),
                       .time_limit = fields["timeLimit"].duration(),
                       .requeue = fields["requeue"].boolean().value_or(true) && is_resumable(job),
                       .interface = one_line(fields["interface"]),
                       .shared_dir = path_on_nodes(fields["sharedDir"], fields["login"]),
                       .executable = path_on_nodes(fields["executable"], fields["login"])};
  for (const Field& item : fields["sbatch"].one_or_more())
    options.sbatch.push_back(further_option(item));
  for (const Field& item : fields["setup"].one_or_more())
    options.setup.push_back(item.text().value_or(""));
  options.warning_signal = std::array{SIGTERM, SIGUSR1, SIGUSR2}.at(
      fields["warningSignal"].one_of({"SIGTERM", "SIGUSR1", "SIGUSR2"}).value_or(0));
  options.container = fields["container"].choice<ImageRunner>().value_or(options.container);
  options.max_requeues = fields["maxRequeues"].integer(0).value_or(options.max_requeues);
  if (fields["mpi"]) options.mpi = one_line(fields["mpi"]);
  options.poll_interval =
      std::max<Duration>(fields["pollInterval"].duration().value_or(options.poll_interval),
                         std::chrono::milliseconds(100));
  options.login = fields["login"].text().value_or("");
  if (const std::string objection = objection_to_host(options.login);
      fields["login"] && !objection.empty())
    fields["login"].error(objection, "options for ssh go into `sshOptions`");
  options.ssh = {.options = read_ssh_options(fields["sshOptions"]),
                 .executable = options.executable};
  if (!options.shared_dir.empty()) options.ssh.directory = options.shared_dir + "/remote";
  fields.redirect({"time"}, "it is called `timeLimit`");
  fields.redirect({"modules", "module"}, "write `setup: [module load NAME]`");
  return options;
}

Place place_of_option(const Job& job, std::string_view key) {
  Diagnostics unused;
  const Field option = Field(job.target.options, "target", unused)[key];
  return option ? option.place() : job.where("target");
}

}  // namespace covey
