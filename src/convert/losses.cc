#include "convert/losses.h"

#include "base/format.h"
#include "base/json.h"
#include "formats/covey_writer.h"
#include "frameworks/gang.h"

namespace covey {
namespace {

// The job with every default and every shared value spelled out in each role.
Json comparable(const Job& job) {
  Diagnostics ignored;
  const Gang gang = assemble(job, ignored);
  Job plain = job;
  for (Role& role : plain.roles) {
    const Role& settled = *gang.job.find_role(role.name);
    role.image = job.image_of(role);
    role.command = {.argv = job.command_of(role).to_argv()};
    role.env.insert(role.env.begin(), job.env.begin(), job.env.end());
    role.completion = settled.completion;
    role.processes = role.process_count();
    role.process_per_gpu = false;
    role.launch = role.processes > 1 ? settled.launch : std::nullopt;
  }
  Json json = write_covey(plain);
  // Parameters are filled in already. Host names and variables are meant to be the other system's.
  for (const char* key :
       {"image", "command", "env", "params", "shipWorkdir", "template", "hostname"})
    json.erase(key);
  if (json.contains("retries") && !json["retries"].is_object())
    json["retries"] = {{"max", json["retries"]}};
  if (job.retries.max > 0) json["retries"]["scope"] = name_of(job.retries.scope);
  for (const char* plugin : {"env", "svc", "ssh"}) {
    if (json.contains("plugins")) json["plugins"].erase(plugin);
  }
  if (json.contains("plugins") && json["plugins"].contains(job.framework)) {
    for (const char* key : {"variables", "alsoAlone"}) json["plugins"][job.framework].erase(key);
  }
  for (Json& role : json["roles"]) {
    role.erase("hostname");
    const Json::json_pointer name("/pod/spec/containers/0/name");
    if (role.contains(name)) role[name.parent_pointer()].erase("name");
  }
  return json;
}

bool is_blank(const Json& value) {
  return value.is_structured() && std::ranges::all_of(value, is_blank);
}

void compare(const Json& before, const Json& after, const std::string& path,
             std::string_view format_name, Strings& losses) {
  if (before == after || is_blank(before)) return;
  if (before.is_object() && (after.is_object() || (after.is_null() && path.starts_with("cluster") &&
                                                   std::ranges::count(path, '.') < 2))) {
    for (const auto& [key, value] : before.items()) {
      compare(value, after.contains(key) ? after[key] : Json(),
              path.empty() ? key : path + "." + key, format_name, losses);
    }
  } else if (before.is_array() && after.is_array() && before.size() == after.size() &&
             before[0].is_object() && !path.ends_with("rules")) {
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
  return losses;
}

}  // namespace covey
