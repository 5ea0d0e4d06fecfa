#include "cli/profiles.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/covey_reader.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"
#include "job/spec/limits.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

Node read_config(Diagnostics& diagnostics) {
  const std::string path = config_path();
  if (!exists(path) && !get_env("COVEY_CONFIG")) return {};
  const auto source = decode_source(path, read_file(path, kMaxSpecBytes + 1), diagnostics);
  auto documents = source ? parse_yaml(source, diagnostics) : std::nullopt;
  return documents && !documents->empty() ? std::move(documents->front()) : Node();
}

}  // namespace

std::string config_path() {
  if (const auto path = get_env("COVEY_CONFIG"); path && !path->empty())
    return absolute_path(*path);
  const std::string base = get_env("XDG_CONFIG_HOME").value_or("");
  return (base.starts_with('/') ? base : get_env("HOME").value_or("") + "/.config") +
         "/covey/config.yaml";
}

Strings target_names() {
  Diagnostics ignored;
  const Node config = read_config(ignored);
  Strings names = driver_names();
  for (const Field& profile : Field(config, "", ignored)["profiles"].entries()) {
    if (std::ranges::count(names, profile.key()) == 0) names.push_back(profile.key());
  }
  return names;
}

void aim_at(Job& job, const std::string& target, const Place& place, Diagnostics& diagnostics) {
  if (const size_t end = target.find("://"); end != std::string::npos) {
    const Driver* driver = end > 0 ? find_driver(target.substr(0, end)) : nullptr;
    if (driver != nullptr && !driver->address_option().empty()) {
      aim_at(job, driver->name(), place, diagnostics);
      job.target.options.at(driver->address_option()) = Node::string(target.substr(end + 3));
      return;
    }
  }
  const Driver* driver = target.empty() ? nullptr : find_driver(target);
  // Whatever is wrong with the user's settings must not keep a job from running here.
  const Node config = driver != nullptr && driver->capabilities().uses_this_machine
                          ? Node()
                          : read_config(diagnostics);
  const Field profiles = Fields(Field(config, "", diagnostics))["profiles"];
  TargetChoice choice{driver != nullptr ? driver->name() : ""};
  if (const Field profile = profiles[target]) {
    choice = read_target(profile);
    if (driver != nullptr && choice.type != driver->name())
      profile.error(format("has the name of a target, so its type has to be {}", driver->name()));
  } else if (driver == nullptr) {
    diagnostics.error(place,
                      format("{} is no target, and no profile in {}", quote(target), config_path()),
                      suggest(target, target_names()));
  }
  if (job.target.type != choice.type) job.target = {choice.type, {}, choice.place};
  for (const Node::Entry& entry : choice.options.entries) {
    job.target.options.erase(entry.key);
    job.target.options.kind = Node::Kind::kMap;
    job.target.options.entries.push_back(entry);
  }
}

}  // namespace covey
