// `ssh`: lets the job's processes run commands in its replicas, with no sshd and no keys. It puts
// an `ssh` first on PATH that asks the replica's agent, and that leaves other hosts to the real
// one.

#include "base/format.h"
#include "base/shell.h"
#include "job/frameworks/registry.h"
#include "job/spec/commands.h"

namespace covey {
namespace {

// For scripts that start sshd among other things. In the foreground it waits, as the real one
// would.
constexpr const char* kIdleSshd =
    "#!/bin/sh\ncase \" $*\" in *\" -D\"* | *\" -eD\"*) exec sleep 2147483647 ;; esac\n";

bool may_start_sshd(std::string_view script) {
  return contains(script, "sshd") || contains(script, "service ssh") ||
         contains(script, "init.d/ssh");
}

class SshPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& /*job*/) override { const Fields none(options); }

  void add_files(const Gang& gang, Site& site, PlannedFiles& files) const override {
    std::string& command_sockets = files["ssh/doors"].content;
    for (const Role& role : gang.job.roles) {
      for (int replica = 0; replica < role.replicas; ++replica) {
        const std::string command_socket = site.remote_command_socket(role, replica);
        command_sockets += format("{}-{} {}\n", role.name, replica, command_socket);
        if (const std::string name = gang.job.hostname_of(role, replica); !name.empty()) {
          command_sockets += format("{} {}\n", name.substr(0, name.find('.')), command_socket);
        }
        if (!site.facts().one_machine)
          command_sockets += format("{} {}\n", site.host(role, replica), command_socket);
      }
    }
    files["ssh/bin/sshd"] = {kIdleSshd, true};
    files["ssh/bin/ssh"] = {
        format("#!/bin/sh\nexec {} \"$@\"\n",
               shell_join({site.facts().executable, "__ssh", site.facts().files + "/ssh"})),
        true};
  }

  void wire(Wiring& wiring) const override {
    wiring.plan.takes_commands = true;
    const Command& command = wiring.gang.job.command_of(wiring.role);
    if (only_runs_sshd(command)) {
      wiring.mains().front().kind = ProcessKind::kShell;
      wiring.plan.processes.resize(1);
    } else if (!wiring.gang.job.hostname.empty() && may_start_sshd(join(command.to_argv(), " "))) {
      wiring.mount("ssh/bin/sshd", "/usr/sbin/sshd");
      wiring.plan.volumes.push_back(
          {.mount_path = "/run/sshd", .kind = Volume::Kind::kScratch, .name = "sshd"});
    }
    const std::string directory = wiring.site.facts().files + "/ssh/bin";
    wiring.set("COVEY_SSH", directory + "/ssh");
    if (const auto path = wiring.site.inherited("PATH"))
      wiring.set("PATH", directory + ":" + *path);
  }
};

}  // namespace

std::unique_ptr<Plugin> make_ssh_plugin() { return std::make_unique<SshPlugin>(); }

}  // namespace covey
