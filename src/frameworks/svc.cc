// `svc`: every role's hosts, as variables and files in the manner of Volcano.

#include "frameworks/registry.h"

namespace covey {
namespace {

// A longer list would weigh on the start of every process. The file always has it.
constexpr int kMostHostsInVariable = 256;

std::string key_of(const Role& role) { return replace_all(role.name, "-", "_"); }

Strings hosts_of(const Role& role, const Site& site) {
  Strings hosts;
  for (int replica = 0; replica < role.replicas; ++replica)
    hosts.push_back(site.host(role, replica));
  return hosts;
}

class SvcPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override {
    Fields fields(options);
    variables_ = fields["variables"].boolean().value_or(true);
  }

  void add_files(const Gang& gang, Site& site, PlannedFiles& files) const override {
    for (const Role& role : gang.job.roles) {
      const Strings hosts = hosts_of(role, site);
      files["hosts/" + key_of(role) + ".host"] = {join(hosts, "\n")};
    }
  }

  void wire(Wiring& wiring) const override {
    wiring.set("COVEY_HOSTS_DIR", wiring.site.facts().files + "/hosts");
    if (!variables_) return;
    for (const Role& role : wiring.gang.job.roles) {
      const std::string prefix = "VC_" + upper(key_of(role));
      if (role.replicas <= kMostHostsInVariable) {
        wiring.set(prefix + "_HOSTS", join(hosts_of(role, wiring.site), ","));
      }
      wiring.set(prefix + "_NUM", role.replicas);
    }
  }

 private:
  bool variables_ = true;
};

}  // namespace

std::unique_ptr<Plugin> make_svc_plugin() { return std::make_unique<SvcPlugin>(); }

}  // namespace covey
