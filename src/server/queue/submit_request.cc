#include "server/queue/submit_request.h"

#include <unistd.h>

#include <filesystem>

#include "base/json.h"
#include "job/spec/validate.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr size_t kLongestCarryOn = 4096;  // Each job of a sweep has a copy.

std::map<std::string, std::string> text_map(const Field& field) {
  std::map<std::string, std::string> values;
  for (const Field& entry : field.entries()) values[entry.key()] = entry.text().value_or("");
  return values;
}

std::optional<std::string> absolute_text(const Field& field) {
  auto path = field.text();
  if (path && (!path->starts_with('/') || path->find('\0') != std::string::npos))
    field.expected("an absolute path");
  return path;
}

// A path is as the job file writes it, so it may be absolute or start with `./`.
std::string key_in_tree(const std::string& path) {
  return (std::filesystem::path("/") / path).lexically_normal().relative_path();
}

}  // namespace

void SubmitRequest::read(const Field& request, const Caller& caller, const Account& account,
                         const Snapshots& snapshots, bool needs_spec) {
  Fields fields(request);
  if (needs_spec) read_specs(fields);
  patches = fields["patches"].texts();
  after = fields["after"].texts();
  seed = fields["seed"].integer(0);
  if (const Field stated = fields["git"]) {
    Fields state(stated);
    git = {state.required("commit").text().value_or(""), state["dirty"].boolean().value_or(false)};
    if (git->commit.size() > 64 || !only_alphanumeric_or(git->commit, ""))
      state["commit"].expected("the hash of a commit");
  }
  read_files(fields);
  options.job = fields["job"].text();
  options.ksonnet_environment = fields["ksonnetEnvironment"].text();
  for (std::string& text : fields["runtimes"].texts()) {
    options.runtimes.push_back({"runtime", std::move(text)});
  }
  for (auto& param : text_map(fields["set"])) set.emplace_back(param);
  for (const Field& axis : fields["sweep"].entries())
    sweep.params.push_back({axis.key(), axis.texts()});
  sweep.parallel = fields["parallel"].integer(1).value_or(0);

  name = fields["name"].text();
  queue = fields["queue"].text();
  priority = fields["priority"].integer();
  labels = text_map(fields["labels"]);
  target = read_driver_name(fields["on"]);
  drops_gpus = fields["noGpu"].boolean().value_or(false);
  const std::string& place = fields["output"].node().text;
  const bool is_on_cluster = target && !capabilities_of(*target).shares_files &&
                             (place.starts_with("claim:") || place.starts_with("pod:/"));
  output = is_on_cluster ? fields["output"].text() : absolute_text(fields["output"]);
  workdir_from = fields["workdirFrom"].text().value_or("");
  directory = absolute_text(fields["directory"]);
  file = fields["file"].text().value_or("");
  carry_on = fields["carryOn"].text().value_or("");
  if (carry_on.size() > kLongestCarryOn) carry_on.clear();
  read_context(fields, caller, account, snapshots);
}

void SubmitRequest::read_specs(Fields& fields) {
  const Field one = fields["spec"];
  const Field many = fields["specs"];
  has_several_specs = static_cast<bool>(many);
  if (one && many) one.error("does not go with `specs`");
  for (const Field& spec : many ? many.items() : std::vector{one}) {
    // As bytes, since UTF-16 is full of NULs.
    if (!spec.is_scalar()) spec.expected("the text of a job file");
    specs.push_back(spec.node().text);
  }
  if (specs.empty() && many.is_list()) many.error("is empty");
}

void SubmitRequest::read_files(Fields& fields) {
  const std::optional<std::string> file_name = fields["fileName"].text();
  input.name = file_name.value_or("spec");
  const std::filesystem::path path = key_in_tree(input.name);
  input.directory = path.has_parent_path() ? "/" + path.parent_path().string() : "";
  input.default_name = file_name ? name_from(path.stem().string()) : "job";
  files = text_map(fields["files"]);
  for (const auto& [where, text] : files) imports[key_in_tree(where)] = text;
  options.imports = FileTree(imports);
}

void SubmitRequest::read_context(Fields& fields, const Caller& caller, const Account& account,
                                 const Snapshots& snapshots) {
  if (account.uid != geteuid()) context.unix_user = account.name;
  environment = text_map(fields["environment"]);
  for (const Field& entry : fields["environment"].entries()) {
    if (entry.key().empty() ||
        entry.key().find_first_of(std::string_view("=\0", 2)) != std::string::npos)
      entry.error("is not the name of a variable");
  }
  environment.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
  // Another machine's user is not the one that the job runs as.
  const bool is_foreign = !directory || !context.unix_user.empty();
  for (const auto& [variable, value] :
       {std::pair("HOME", account.home), {"USER", account.name}, {"LOGNAME", account.name}}) {
    if (is_foreign || !environment.contains(variable)) environment[variable] = value;
  }
  for (const auto& [variable, value] : environment)
    context.environment.push_back(variable + "=" + value);
  if (const auto digest = fields["snapshot"].text()) {
    context.snapshot = Snapshots::name_for(caller.user, *digest);
    if (!snapshots.renew(context.snapshot))
      fields["snapshot"].error("has not been uploaded", "PUT it under /snapshots first");
  }
  context.left_out = fields["leftOut"].texts();
  context.runs_in_place = directory && context.snapshot.empty();
  for (const Field& volume : fields["volumes"].entries())
    context.volumes[volume.key()] = absolute_text(volume).value_or("");
  context.container = fields["container"].boolean().value_or(false);
  context.mounts_workdir = fields["mountWorkdir"].boolean().value_or(false);
  context.sees_all_gpus = fields["allGpus"].boolean().value_or(false);
  if (context.sees_all_gpus && !caller.admin) fields["allGpus"].error("is only for an admin");
  context.entry_point = fields["command"].text();
  context.origin = dump({{"environment", lasting_variables(context.environment)},
                         {"directory", directory},
                         {"snapshot", fields["snapshot"].text()},
                         {"leftOut", context.left_out},
                         {"volumes", context.volumes},
                         {"container", context.container},
                         {"mountWorkdir", context.mounts_workdir},
                         {"allGpus", context.sees_all_gpus},
                         {"command", context.entry_point}});
}

}  // namespace covey
