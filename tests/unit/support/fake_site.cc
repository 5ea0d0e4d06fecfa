#include "support/fake_site.h"

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "support/jobs.h"

namespace covey::testing {

std::string FakeSite::host(const Role& role, int replica) const {
  return facts_.one_machine ? "127.0.0.1" : format("j-{}-{}", role.name, replica);
}

int FakeSite::port(const std::string& name, PortWish wish) {
  if (wish.fixed || !facts_.one_machine) return wish.usual;
  return ports_.emplace(name, 40000 + static_cast<int>(ports_.size())).first->second;
}

std::optional<Strings> FakeSite::gpus(const Role& role, int replica) const {
  if (!facts_.one_machine || role.resources.gpus == 0) return std::nullopt;
  Strings gpus;
  for (int gpu = 0; gpu < role.resources.gpus; ++gpu) {
    gpus.push_back(std::to_string(replica * role.resources.gpus + gpu));
  }
  return gpus;
}

std::optional<std::string> FakeSite::inherited(const std::string& name) const {
  const auto found = environment.find(name);
  return found == environment.end() ? std::nullopt : std::optional(found->second);
}

std::string FakeSite::command_socket(const Role& role, int replica) const {
  return format("door-{}-{}", role.name, replica);
}

Json FakeSite::call_plugin(const std::string& /*name*/, const Json& request) {
  plugin_request = dump(request);
  return Json::parse(plugin_answer);
}

Planned::Planned(const std::string& text, FakeSite on_site)
    : site(std::move(on_site)), gang(gang_from(text)) {
  const Planner planner(gang, site, 1);
  files = planner.files();
  for (const Role& role : gang.job.roles) {
    for (int replica = 0; replica < role.replicas; ++replica) {
      for (const ProcessPlan& process : planner.plan(role, replica, 1).processes) {
        processes[format("{}-{}.{}", role.name, replica, process.name)] = process;
      }
    }
  }
}

std::string Planned::value(const std::string& process, const std::string& name) const {
  for (const Setting& setting : processes.at(process).env) {
    if (setting.name == name) return shown_value(setting);
  }
  return kUnset;
}

std::string Planned::set_by(const std::string& plugin, const std::string& process) const {
  std::set<std::string> settings;
  for (const Setting& setting : processes.at(process).env) {
    if (setting.set_by == plugin) settings.insert(setting.name + "=" + shown_value(setting));
  }
  return join(settings, " ");
}

}  // namespace covey::testing
