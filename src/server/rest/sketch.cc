#include "server/rest/sketch.h"

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "job/frameworks/planner.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr size_t kMostSketchedProcesses = 64;

class SketchSite final : public Site {
 public:
  explicit SketchSite(bool one_machine)
      : facts_{"JOB", "OUTPUT", "FILES", "covey", one_machine ? "lo" : "", one_machine} {}

  const Facts& facts() const override { return facts_; }
  std::string host(const Role& role, int replica) const override {
    return facts_.one_machine ? "127.0.0.1" : format("{}-{}", role.name, replica);
  }
  int port(const std::string& name, PortWish wish) override {
    const auto [entry, is_new] = ports_.try_emplace(name, wish.usual);
    while (is_new && facts_.one_machine && !wish.fixed && !taken_.insert(entry->second).second)
      ++entry->second;
    return entry->second;
  }
  std::optional<Strings> gpus(const Role&, int) const override { return std::nullopt; }
  bool may_see_accelerators(const Role& role) const override { return role.resources.gpus > 0; }
  int cpus_per_process(const Role&) const override { return 0; }
  std::optional<std::string> inherited(const std::string&) const override { return std::nullopt; }
  std::string command_socket(const Role&, int) const override { return "DOOR"; }
  std::string scratch() override { return "SCRATCH"; }
  std::string key_file() override { return "FILES/key"; }
  Json call_plugin(const std::string&, const Json&) override { return Json::object(); }

 private:
  Facts facts_;
  std::map<std::string, int> ports_;
  std::set<int> taken_;
};

}  // namespace

Json sketch_plan(Gang gang) {
  Json json = gang_to_json(gang);
  std::erase_if(gang.plugins, [](const Gang::NamedPlugin& plugin) { return plugin.external; });
  SketchSite site(capabilities_of(gang.job.target.type).uses_this_machine);
  const Planner planner(gang, site, 1);
  Json& processes = json["processes"] = Json::array();
  for (const Role& role : gang.job.roles) {
    for (int replica = 0; replica < role.replicas && processes.size() < kMostSketchedProcesses;
         ++replica) {
      const ReplicaPlan plan = planner.plan(role, replica, 1);
      for (const ProcessPlan& process : plan.processes) {
        if (processes.size() < kMostSketchedProcesses)
          processes.push_back(process_to_json(role, replica, plan.host, process));
      }
    }
  }
  return json;
}

}  // namespace covey
