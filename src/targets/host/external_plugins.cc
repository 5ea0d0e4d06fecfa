#include "targets/host/external_plugins.h"

#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "job/frameworks/registry.h"
#include "job/spec/limits.h"
#include "runtime/agent/credentials.h"
#include "runtime/agent/masker.h"
#include "system/os/capture.h"
#include "system/os/system.h"

namespace covey {

std::optional<std::string> find_external_plugin(const std::string& name) {
  return find_program("covey-plugin-" + name, get_env("PATH").value_or(""));
}

void check_external_plugins(const Gang& gang, Diagnostics& diagnostics) {
  Strings built_in;
  for (const BuiltIn& plugin : built_in_plugins()) built_in.emplace_back(plugin.name);
  for (const Gang::NamedPlugin& named : gang.plugins) {
    if (!named.external || find_external_plugin(named.name)) continue;
    diagnostics.error(
        gang.job.where("plugins." + named.name),
        format("is not built in, and there is no covey-plugin-{} on PATH", named.name),
        suggest(named.name, built_in));
  }
}

Json call_external_plugin(const std::string& name, const Json& request,
                          const std::string& directory) {
  const auto path = find_external_plugin(name);
  if (!path) throw Error(format("there is no covey-plugin-{} on PATH", name));
  const Captured result =
      capture({{std::filesystem::absolute(*path)}, current_environment(), directory}, dump(request),
              {std::chrono::seconds(30), 8 * kMaxExpandedBytes});
  const Strings inherited = forms_of_secrets(credentials_in_variables(current_environment()));
  if (!result.status.ok()) {
    Strings lines = split(mask_secrets(trim(result.errors), inherited), '\n');
    if (lines.size() > 10) lines.erase(lines.begin(), lines.end() - 10);
    std::string message =
        format("covey-plugin-{} exited with code {}", name, result.status.shell_code());
    for (const std::string& line : lines) message += "\n  " + printable(line);
    throw Error(message);
  }
  const auto shallow = [](int depth, auto, Json&) { return depth < int{kMaxNesting}; };
  Json answer = Json::parse(result.output, shallow, false);
  if (!answer.is_object()) {
    throw Error(format("covey-plugin-{} must print a JSON object, and printed {}", name,
                       quote(mask_secrets(trim(result.output), inherited))));
  }
  return answer;
}

}  // namespace covey
