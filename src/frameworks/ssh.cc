// `ssh`: lets the job's processes run commands in its replicas, with no sshd and no keys. It puts
// an `ssh` first on PATH that asks the replica's agent, and that leaves other hosts to the real
// one.

#include "base/format.h"
#include "base/shell.h"
#include "frameworks/registry.h"

namespace covey {
namespace {

class SshPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override { const Fields none(options); }

  void add_files(const Gang& gang, Site& site, PlannedFiles& files) const override {
    std::string& doors = files["ssh/doors"].content;
    for (const Role& role : gang.job.roles) {
      for (int replica = 0; replica < role.replicas; ++replica) {
        const std::string door = site.door(role, replica);
        doors += format("{}-{} {}\n", role.name, replica, door);
        if (!site.facts().one_machine) doors += format("{} {}\n", site.host(role, replica), door);
      }
    }
    files["ssh/bin/ssh"] = {
        format("#!/bin/sh\nexec {} \"$@\"\n",
               shell_join({site.facts().executable, "__ssh", site.facts().files + "/ssh"})),
        true};
  }

  void wire(Wiring& wiring) const override {
    wiring.plan.opens_door = true;
    const std::string directory = wiring.site.facts().files + "/ssh/bin";
    wiring.set("COVEY_SSH", directory + "/ssh");
    if (const auto path = wiring.site.inherited("PATH"))
      wiring.set("PATH", directory + ":" + *path);
  }
};

}  // namespace

std::unique_ptr<Plugin> make_ssh_plugin() { return std::make_unique<SshPlugin>(); }

}  // namespace covey
