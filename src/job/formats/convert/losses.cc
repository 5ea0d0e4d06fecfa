#include "job/formats/convert/losses.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/convert/rule_losses.h"
#include "job/formats/covey_writer.h"
#include "job/formats/submarine/submarine.h"
#include "job/frameworks/gang.h"
#include "job/spec/expansion.h"
#include "job/spec/pod.h"
#include "job/spec/restarts.h"

namespace covey {
namespace {

// In a job file, a plugin or `retries` may be a scalar.
void erase_keys(Json& json, std::initializer_list<const char*> keys) {
  if (!json.is_object()) return;
  for (const char* key : keys) json.erase(key);
}

// As a manifest would spell it, in which `$(NAME)` is a reference.
std::string as_in_manifest(const std::string& text, bool expands) {
  return expands ? text : escape_references(text);
}

// Moves what the role's `pod` and the job say about its main container into the role.
void spell_out(const Job& job, Role& role) {
  Diagnostics ignored;
  adopt_pod(job, role, ignored);
  role.image = job.image_of(role);
  const Command& command = job.command_of(role);
  Strings words = command.to_argv();
  for (std::string& word : words) word = as_in_manifest(word, command.expands);
  role.command = {.argv = std::move(words)};
  std::map<std::string, EnvVar> variables;
  for (const Env* env : std::initializer_list<const Env*>{&job.env, &role.env}) {
    for (const EnvVar& variable : *env) variables[variable.name] = variable;
  }
  role.env.clear();
  for (auto& [name, variable] : variables) {
    variable.value = as_in_manifest(variable.value, variable.expands);
    role.env.push_back(std::move(variable));
  }
  role.setup.volumes.insert(role.setup.volumes.end(), job.volumes.begin(), job.volumes.end());
}

// Removes from a written role what spell_out() took from its `pod`, and adds its volumes.
void tidy_role(const Job& job, const Role& role, Json& json) {
  json.erase("hostname");
  for (const Volume& volume : role.setup.volumes) {
    const Storage& storage = volume.storage;
    json["volumes"][volume.mount_path] = {
        {"source", storage.path.empty() ? storage.claim : job.absolute(storage.path)},
        {"readOnly", volume.read_only}};
  }
  if (const Json::json_pointer spec("/pod/spec"); json.contains(spec))
    erase_keys(json[spec], {"volumes"});
  if (const Json::json_pointer main("/pod/spec/containers/0"); json.contains(main)) {
    erase_keys(json[main], {"name", "image", "env", "volumeMounts"});
    if (!role.command.empty()) erase_keys(json[main], {"command", "args"});
  }
}

// Host names and variables are meant to be the other system's.
void tidy_plugins(const std::string& framework, Json& plugins) {
  erase_keys(plugins, {"env", "svc", "ssh"});
  Json& options = plugins[framework];
  if (options == false) return;
  if (!options.is_object()) options = Json::object();
  if (Json port = options.value("port", Json()); !port.is_null())
    options["preferredPort"] = std::move(port);
  erase_keys(options, {"variables", "alsoAlone", "port"});
}

// The job with every default and every shared value spelled out in each role.
Json comparable(const Job& job) {
  Diagnostics ignored;
  const Gang gang = assemble(job, ignored);
  Job plain = job;
  // Every other format is meant for Kubernetes.
  if (job.target.type == kTargetOfManifests && job.target.options.is_blank()) plain.target = {};
  for (Role& role : plain.roles) {
    const Role& settled = *gang.job.find_role(role.name);
    spell_out(job, role);
    role.rules.clear();
    role.completion = settled.completion;
    role.processes = role.process_count();
    role.process_per_gpu = false;
    role.launch = role.processes > 1 ? settled.launch : std::nullopt;
  }
  Json json = write_covey(plain);
  erase_keys(json, {"image", "command", "shell", "env", "volumes", "params", "shipWorkdir",
                    "template", "hostname"});
  tidy_plugins(job.framework, json["plugins"]);
  for (const Role& role : plain.roles) tidy_role(job, role, json["roles"][role.name]);
  // These are compared by what they do.
  erase_keys(json, {"rules", "resumable"});
  if (!json["retries"].is_object()) json["retries"] = Json::object();
  erase_keys(json["retries"], {"max", "scope", "onExitCodes"});
  return json;
}

bool is_blank(const Json& value) {
  return value.is_structured() && std::ranges::all_of(value, is_blank);
}

void compare(const Json& before, const Json& after, const std::string& path,
             std::string_view format_name, Strings& losses) {
  if (before == after || is_blank(before)) return;
  const bool is_section = path.starts_with("cluster") && std::ranges::count(path, '.') < 2;
  if (before.is_object() && (after.is_object() || (after.is_null() && is_section))) {
    for (const auto& [key, value] : before.items()) {
      compare(value, after.contains(key) ? after[key] : Json(),
              path.empty() ? key : path + "." + key, format_name, losses);
    }
  } else if (before.is_array() && after.is_array() && before.size() == after.size() &&
             before[0].is_object()) {
    for (size_t i = 0; i < before.size(); ++i)
      compare(before[i], after[i], format("{}[{}]", path, i), format_name, losses);
  } else if (after.is_null()) {
    losses.push_back(format("{} cannot say {}", format_name, path));
  } else if (after.is_structured() || before.is_structured() || contains(path, ".env.")) {
    losses.push_back(format("{} cannot say {} exactly", format_name, path));
  } else {
    losses.push_back(format("{} cannot say {}: {}; it becomes {}", format_name, path, dump(before),
                            dump(after)));
  }
}

}  // namespace

Strings find_losses(const Job& original, const Job& read_back, std::string_view format_name) {
  Strings losses;
  compare(comparable(original), comparable(read_back), "", format_name, losses);
  std::ranges::move(find_rule_losses(original, read_back, format_name), std::back_inserter(losses));
  // Where it only follows from the restarts, their loss says it all.
  if (original.resumable && *original.resumable != is_resumable(read_back)) {
    losses.push_back(format("{} cannot say resumable: {}; by its restart policy it becomes {}",
                            format_name, dump(*original.resumable), dump(!*original.resumable)));
  }
  return losses;
}

}  // namespace covey
