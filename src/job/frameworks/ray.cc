// Ray: each replica is a node. The job's command is the driver, which runs on the head once every
// node has joined. Without a command, the cluster runs until it is cancelled.

#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

constexpr const char* kRayTool =
#include "ray_tool_text.h"
    ;

class RayPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    Diagnostics& diagnostics = options.diagnostics();
    Fields fields(options);
    port_ = read_port(fields, 6379);
    const bool replaces_commands = read_dialect(fields) == Dialect::kVolcano;
    dashboard_port_ = read_port(fields["dashboardPort"], 8265);
    client_port_ = read_port(fields["clientPort"], 10001);
    roles_ = RoleSet("ray", {"head", "worker"}, fields, job);
    roles_.require_any(job, {"head", "worker"}, diagnostics);
    roles_.require_single(job, "head", diagnostics);
    if (roles_.find(job, "head") == nullptr && job.find_role("head") == nullptr) {
      job.roles.insert(job.roles.begin(), Role{.name = "head"});
    }
    roles_.default_completion(job, "worker", Completion::kService);
    for (Role& role : job.roles) {
      if (!runs(role)) continue;
      role.launch = Launch::kPerReplica;
      if (replaces_commands) role.command = {};
    }
  }

  bool runs(const Role& role) const override { return !roles_.part_of(role).empty(); }

  void wire(Wiring& wiring) const override {
    const Job& job = wiring.gang.job;
    const Role* head = roles_.find(job, "head");
    if (head == nullptr) return;
    Site& site = wiring.site;
    const std::string address = format("{}:{}", site.host(*head, 0), site.port("ray", port_));
    wiring.set("RAY_ADDRESS", address);
    wiring.suggest("RAY_USAGE_STATS_ENABLED", "0");
    if (site.facts().one_machine) {
      wiring.set("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0");
      wiring.set("RAY_TMPDIR", site.scratch());
    }
    const Command& driver = job.command_of(*head);
    Command& command = wiring.mains().front().command;
    if (&wiring.role == head && driver.empty()) {
      command = {.argv = head_command(wiring, driver)};
    } else if (&wiring.role == head) {
      const Role* worker = roles_.find(job, "worker");
      const int nodes = 1 + (worker != nullptr ? worker->replicas : 0);
      wiring.add_process("ray", ProcessKind::kHelper, {.argv = head_command(wiring, driver)});
      wiring
          .add_process(
              "await-nodes", ProcessKind::kInit,
              {.argv = {python_of(driver), "-c", kRayTool, "await", std::to_string(nodes)}})
          .handoff.awaits = address;
    } else if (runs(wiring.role) && wiring.role.command.empty()) {
      command = {.argv = worker_command(wiring, driver, address)};
      // Elsewhere `ray start` waits by itself.
      if (site.facts().one_machine) wiring.mains().front().handoff.awaits = address;
    }
  }

 private:
  static int cpus_of(const Wiring& wiring) {
    const auto asked = static_cast<int>((wiring.role.resources.cpu_millis + 999) / 1000);
    return asked > 0 ? asked
                     : std::max(wiring.site.cpus_per_process(wiring.role), 1) *
                           wiring.role.process_count();
  }

  // Ray's own share for the object store, but of the replica's memory rather than the machine's.
  static int64_t object_store_of(const Role& role) {
    constexpr int64_t kRaysMinimum = 80 << 20;
    const int64_t memory = role.resources.memory_bytes;
    return memory == 0 ? 0 : std::max(memory / 10 * 3, kRaysMinimum);
  }

  static Strings start_command(const Wiring& wiring, const Command& driver) {
    Strings argv{tool_beside(driver, "ray"), "start", "--block",
                 format("--num-cpus={}", cpus_of(wiring)),
                 format("--num-gpus={}", wiring.role.resources.gpus)};
    if (const int64_t bytes = object_store_of(wiring.role); bytes > 0) {
      argv.push_back(format("--object-store-memory={}", bytes));
    }
    return argv;
  }

  Strings head_command(const Wiring& wiring, const Command& driver) const {
    Site& site = wiring.site;
    Strings argv = start_command(wiring, driver);
    argv.insert(argv.begin() + 2, "--head");
    argv.push_back(format("--port={}", site.port("ray", port_)));
    // Both need more than ray-core, so they run only when asked for.
    argv.push_back(dashboard_port_.fixed
                       ? format("--dashboard-port={}", site.port("ray-dashboard", dashboard_port_))
                       : "--include-dashboard=false");
    if (client_port_.fixed) {
      argv.push_back(format("--ray-client-server-port={}", site.port("ray-client", client_port_)));
    }
    if (site.facts().one_machine) {
      argv.insert(argv.end(), {"--node-ip-address=127.0.0.1", "--min-worker-port=0",
                               "--max-worker-port=0", "--dashboard-agent-listen-port=0"});
    }
    return argv;
  }

  static Strings worker_command(const Wiring& wiring, const Command& driver,
                                const std::string& address) {
    if (wiring.site.facts().one_machine) {
      return {python_of(driver),
              "-c",
              kRayTool,
              "node",
              std::to_string(cpus_of(wiring)),
              std::to_string(wiring.role.resources.gpus),
              std::to_string(object_store_of(wiring.role))};
    }
    Strings argv = start_command(wiring, driver);
    argv.push_back("--address=" + address);
    return argv;
  }

  Site::PortWish port_;
  Site::PortWish dashboard_port_;
  Site::PortWish client_port_;
  RoleSet roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_ray_plugin() { return std::make_unique<RayPlugin>(); }

}  // namespace covey
