#pragma once

#include <map>
#include <string>

#include "job/frameworks/planner.h"

namespace covey::testing {

// A cluster gives replica 1 of `worker` the host j-worker-1 and grants the usual ports. One machine
// has only loopback, and hands out ports from 40000 in the order they are asked for.
class FakeSite final : public Site {
 public:
  static FakeSite cluster() { return FakeSite(false); }
  static FakeSite one_machine() { return FakeSite(true); }

  std::map<std::string, std::string> environment;  // The submitter's.
  std::string plugin_answer = "{}";
  std::string plugin_request;

  const Facts& facts() const override { return facts_; }
  std::string host(const Role& role, int replica) const override;
  int port(const std::string& name, PortWish wish) override;
  std::optional<Strings> gpus(const Role& role, int replica) const override;
  bool may_see_accelerators(const Role& role) const override { return role.resources.gpus > 0; }
  int cpus_per_process(const Role& /*role*/) const override { return 4; }
  std::optional<std::string> inherited(const std::string& name) const override;
  std::string command_socket(const Role& role, int replica) const override;
  std::string scratch() override { return "/scratch"; }
  Json call_plugin(const std::string& name, const Json& request) override;

 private:
  explicit FakeSite(bool one_machine)
      : facts_{"id1", "/out", "/files", "/bin/covey", one_machine ? "lo" : "", one_machine} {}

  Facts facts_;
  std::map<std::string, int> ports_;
};

// The first attempt of a job, planned in full.
struct Planned {
  Planned(const std::string& text, FakeSite on_site);

  FakeSite site;
  Gang gang;
  PlannedFiles files;
  std::map<std::string, ProcessPlan> processes;  // By "ROLE-REPLICA.PROCESS".

  std::string value(const std::string& process, const std::string& name) const;

  // "A=1 B=2", sorted by name: all that `plugin` set for the process.
  std::string set_by(const std::string& plugin, const std::string& process) const;
};

inline constexpr const char* kUnset = "(unset)";

}  // namespace covey::testing
