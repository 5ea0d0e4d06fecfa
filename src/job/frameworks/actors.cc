// Actors: the job is a pool. Its head runs beside the driver, and each replica of `worker` joins
// it. Both come from the Python package, which the driver needs anyway.

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class ActorsPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    Diagnostics& diagnostics = options.diagnostics();
    Fields fields(options);
    port_ = read_port(fields, 8010);
    if (const auto silence = fields["silence"].duration()) silence_ = format_duration(*silence);
    preload_ = fields["preload"].texts();
    roles_ = RoleSet("actors", {"driver", "worker"}, fields, job);
    roles_.require_any(job, {"driver", "worker"}, diagnostics);
    roles_.require_single(job, "driver", diagnostics);
    if (roles_.find(job, "driver") == nullptr && job.find_role("driver") == nullptr) {
      job.roles.insert(job.roles.begin(), Role{.name = "driver"});
    }
    roles_.default_completion(job, "worker", Completion::kService);
    for (Role& role : job.roles) {
      if (!roles_.part_of(role).empty()) role.launch = Launch::kPerReplica;
    }
  }

  bool runs(const Role& role) const override { return roles_.part_of(role) == "worker"; }

  void wire(Wiring& wiring) const override {
    const Job& job = wiring.gang.job;
    const Role* driver = roles_.find(job, "driver");
    if (driver == nullptr) return;
    Site& site = wiring.site;
    const int port = site.port("actors", port_);
    const std::string address = format("{}:{}", site.host(*driver, 0), port);
    wiring.set("COVEY_POOL", address);
    if (const std::string key_file = site.key_file(); !key_file.empty()) {
      wiring.set("COVEY_POOL_KEY_FILE", key_file);
    } else if (std::ranges::count(job.env, "COVEY_POOL_KEY", &EnvVar::name) == 0) {
      throw Error("env.COVEY_POOL_KEY: here Covey cannot make the pool's key; give it as a secret");
    }

    Strings argv{python_of(job.command_of(*driver)), "-m", "covey", "pool"};
    if (&wiring.role == driver) {
      argv.insert(argv.end(), {"start", format("--port={}", port), "--silence=" + silence_,
                               site.facts().one_machine ? "--host=127.0.0.1" : "--host=0.0.0.0"});
      offer_slots(wiring, roles_.find(job, "worker") == nullptr, argv);
      wiring.add_process("pool", ProcessKind::kHelper, {.argv = argv});
    } else if (runs(wiring.role) && wiring.role.command.empty()) {
      argv.insert(argv.end(), {"join", address, "--wait=1d"});
      offer_slots(wiring, true, argv);
      wiring.mains().front().command = {.argv = argv};
    }
  }

 private:
  void offer_slots(const Wiring& wiring, bool has_actors, Strings& argv) const {
    const Role& role = wiring.role;
    const auto asked = static_cast<int>((role.resources.cpu_millis + 999) / 1000);
    const int cpus = role.process_count() > 1 ? role.process_count() : asked;
    argv.emplace_back("--foreground");
    if (!has_actors || cpus > 0) argv.push_back(format("--cpus={}", has_actors ? cpus : 0));
    argv.push_back(format("--gpus={}", has_actors ? role.resources.gpus : 0));
    if (has_actors && !preload_.empty()) argv.push_back("--preload=" + join(preload_, ","));
  }

  Site::PortWish port_;
  std::string silence_ = "10s";
  Strings preload_;
  RoleSet roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_actors_plugin() { return std::make_unique<ActorsPlugin>(); }

}  // namespace covey
