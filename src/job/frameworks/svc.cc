// `svc`: every role's hosts, as variables and files in the manner of Volcano.

#include "job/frameworks/registry.h"

namespace covey {
namespace {

// A longer list would weigh on the start of every process. The file always has it.
constexpr int kMostHostsInVariable = 256;

std::string key_of(const Role& role) { return replace_all(role.name, "-", "_"); }

Strings hosts_of(const Role& role, const Site& site) {
  // A host name without the replica's index is one for the whole role.
  const bool shared = !role.hostname.empty() && !contains(role.hostname, "{replica}");
  Strings hosts;
  for (int replica = 0; replica < (shared ? 1 : role.replicas); ++replica)
    hosts.push_back(site.name(role, replica));
  return hosts;
}

class SvcPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override {
    Fields fields(options);
    variables_ = fields["variables"].boolean().value_or(true);
    mount_path_ = fields["mountPath"].text().value_or("");
  }

  void add_files(const Gang& gang, Site& site, PlannedFiles& files) const override {
    for (const Role& role : gang.job.roles) {
      const Strings hosts = hosts_of(role, site);
      files["hosts/" + key_of(role) + ".host"] = {join(hosts, "\n")};
      if (mount_path_.empty()) continue;
      files["hosts/VC_" + upper(key_of(role)) + "_HOSTS"] = {join(hosts, ",")};
      files["hosts/VC_" + upper(key_of(role)) + "_NUM"] = {std::to_string(role.replicas)};
    }
  }

  void wire(Wiring& wiring) const override {
    wiring.set("COVEY_HOSTS_DIR", wiring.site.facts().files + "/hosts");
    if (!mount_path_.empty()) wiring.mount("hosts", mount_path_);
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
  std::string mount_path_;
};

}  // namespace

std::unique_ptr<Plugin> make_svc_plugin() { return std::make_unique<SvcPlugin>(); }

}  // namespace covey
