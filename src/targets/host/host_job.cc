#include "targets/host/host_job.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/shell.h"
#include "job/formats/covey_writer.h"
#include "job/spec/expansion.h"
#include "job/spec/objects.h"
#include "job/spec/validate.h"
#include "system/os/system.h"
#include "targets/host/checkout.h"
#include "targets/host/external_plugins.h"

namespace covey {
namespace {

std::vector<std::pair<std::string, std::string>> shown_params_of(const Job& job) {
  Job shown{.params = job.params, .code = job.code};
  drop_git_credentials(shown);
  return std::move(shown.params);
}

}  // namespace

void start_in_checkout(Job& job, const std::string& checkout) {
  job.workdir = checkout;
  for (Role& role : job.roles) {
    if (!role.workdir.empty() && !role.workdir.starts_with('/'))
      role.workdir.insert(0, checkout + "/");
  }
}

Gang check_job(Job job, Diagnostics& diagnostics) {
  validate(job, diagnostics);
  return assemble(std::move(job), diagnostics);
}

void throw_if_errors(const Diagnostics& diagnostics) {
  Strings problems;
  for (const Diagnostic& found : diagnostics.sorted()) {
    if (found.severity != Severity::kError) continue;
    problems.push_back((found.place.field.empty() ? "" : found.place.field + ": ") + found.message);
  }
  if (!problems.empty()) throw Error(join(problems, "; "));
}

std::string stored_form_of(Job job) {
  blank_secret_objects(job);
  drop_git_credentials(job);
  return dump(write_covey(job));
}

bool has_secret_params(const Job& job) { return shown_params_of(job) != job.params; }

JobRecord record_of(const Gang& gang) {
  const Job& job = gang.job;
  const auto params = shown_params_of(job);
  const Command& command =
      job.command.empty() && !job.roles.empty() ? job.roles.front().command : job.command;
  Charter charter = charter_of(job);
  for (const Role* role : gang.trainers())
    charter.trainers.emplace_back(role->name, launched_per_replica(*role));
  return {.name = job.name,
          .framework = job.framework,
          .target = job.target.type,
          .host = host_name(),
          .directory = job.directory,
          .charter = std::move(charter),
          .ranks = gang.rank_count,
          .labels = job.labels,
          .params = {params.begin(), params.end()},
          .command = command.script.empty() ? shell_join(command.argv) : command.script};
}

void fill_in_entry_point(Gang& gang, const std::string& entry_point, Diagnostics& diagnostics) {
  if (trim(entry_point).empty()) throw Error("--command is empty");
  bool used = false;
  for (Role& role : gang.job.roles) {
    if (!gang.lacks_command(role)) continue;
    used = true;
    const Command arguments = std::exchange(role.setup.entry_arguments, {});
    role.command = {.script = entry_point, .shell = gang.job.shell};
    if (arguments.empty()) continue;
    const bool plain =
        is_single_program(entry_point) && only_alphanumeric_or(entry_point, " _./:=,+-");
    Strings argv = plain ? shell_commands(entry_point).front()
                         : Strings{"sh", "-c", escape_references(entry_point) + " \"$@\"", "sh"};
    argv.insert(argv.end(), arguments.argv.begin(), arguments.argv.end());
    role.command = {.argv = std::move(argv), .expands = true};
  }
  if (!used)
    diagnostics.warning({{}, "--command"},
                        "has no effect, because every role has a command of its own");
}

HostJob check_host_job(Job job, std::string id, const JobDir& dir, RunOptions options,
                       Diagnostics& diagnostics) {
  if (job.code && job.code->mount_path.empty()) start_in_checkout(job, dir.code());
  HostJob local{.gang = check_job(std::move(job), diagnostics),
                .id = std::move(id),
                .options = std::move(options),
                .checkout = dir.code()};
  if (local.options.entry_point)
    fill_in_entry_point(local.gang, *local.options.entry_point, diagnostics);
  return local;
}

HostJob survey_host_job(Job job, std::string id, const JobDir& dir, RunOptions options,
                        Severity obstacles, Diagnostics& diagnostics) {
  HostJob local =
      check_host_job(std::move(job), std::move(id), dir, std::move(options), diagnostics);
  check_external_plugins(local.gang, diagnostics);
  local.share = survey_machine(local.gang, local.options, obstacles, diagnostics);
  return local;
}

std::set<std::string> stated_hostnames(const Job& job) {
  std::set<std::string> names;
  for (const Role& role : job.roles) {
    const bool is_named = !job.hostname_of(role, 0).empty();
    for (int replica = 0; is_named && replica < role.replicas; ++replica)
      names.insert(job.hostname_of(role, replica));
  }
  return names;
}

}  // namespace covey
