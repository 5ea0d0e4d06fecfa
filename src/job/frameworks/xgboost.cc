// XGBoost: a tracker beside the first worker, and its address for all. Also LightGBM's machine list
// and the variables of Kubeflow's XGBoostJob, for scripts that start a tracker of their own.

#include <algorithm>

#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

constexpr const char* kTracker =
#include "xgboost_tracker_text.h"
    ;

// True if `role` is held back by `other`, however indirectly.
bool waits_for(const Job& job, const Role& role, const Role& other) {
  std::vector<const Role*> reached{&role};
  for (size_t at = 0; at < reached.size(); ++at) {
    for (const Dependency& dependency : reached[at]->depends_on) {
      const Role* next = job.find_role(dependency.role);
      if (next == &other) return true;
      if (next != nullptr && std::ranges::count(reached, next) == 0) reached.push_back(next);
    }
  }
  return false;
}

// LightGBM finds itself in its list of machines only by number.
std::string numeric_host(const Site& site, const Role& role, int replica) {
  return site.facts().one_machine ? site.host(role, replica) : site.address(role, replica);
}

class XgboostPlugin final : public Plugin {
 public:
  void configure(const Field& options, Job& job) override {
    const Strings parts{"master", "worker"};
    Fields fields(options);
    dialect_ = read_dialect(fields);
    const int usual_port = dialect_ == Dialect::kTrainer ? 29500 : 9091;
    port_ = read_port(fields, dialect_ == Dialect::kKubeflow ? 9999 : usual_port);
    // Under the operators, the script starts the tracker.
    starts_tracker_ = fields["tracker"].boolean().value_or(dialect_ == Dialect::kCovey) &&
                      dialect_ != Dialect::kKubeflow;
    roles_ = RoleSet("xgboost", parts, fields, job);
    roles_.require_any(job, parts, options.diagnostics());
    roles_.require_single(job, "master", options.diagnostics());
    roles_.require_concurrent(job, options.diagnostics());
    training_roles_ = roles_.playing(job, parts);
  }

  Strings training_roles() const override { return training_roles_; }

  void wire(Wiring& wiring) const override {
    if (!wiring.trains()) return;
    wiring.speak(dialect_);
    if (dialect_ != Dialect::kKubeflow) wire_tracker(wiring);
    if (dialect_ != Dialect::kTrainer) wire_master(wiring);
    if (starts_tracker_) add_tracker(wiring);
  }

 private:
  static std::string leader_of(const Wiring& wiring) {
    return wiring.site.host(*wiring.gang.trainers().front(), 0);
  }

  // A worker gives the tracker only six seconds to listen, so none starts before it does. The
  // tracker takes every caller for a worker, so a second port tells that it is up, or that it never
  // will be.
  void add_tracker(Wiring& wiring) const {
    const std::string signal =
        format("{}:{}", leader_of(wiring),
               wiring.site.port("xgboost-ready", {port_.usual == 9092 ? 9093 : 9092}));
    const Job& job = wiring.gang.job;
    if (wiring.node_rank() == 0) {
      // A sidecar, since it fails when a worker does, and must not get the blame.
      wiring
          .add_process("tracker", ProcessKind::kSidecar,
                       {.argv = {python_of(job.command_of(wiring.role)), "-c", kTracker}})
          .handoff = {.port = wiring.site.port("xgboost-tracker", port_), .signals_at = signal};
    }
    if (!waits_for(job, *wiring.gang.trainers().front(), wiring.role))
      wiring.mains().front().handoff.awaits = signal;
  }

  void wire_tracker(Wiring& wiring) const {
    const int world_size = wiring.gang.world_size;
    wiring.set("DMLC_TRACKER_URI", leader_of(wiring));
    wiring.set("DMLC_TRACKER_PORT", wiring.site.port("xgboost-tracker", port_));
    wiring.set("DMLC_NUM_WORKER", world_size);
    for (ProcessPlan& process : wiring.mains()) {
      // The tracker ranks the workers by sorting these as text.
      wiring.set(process, "DMLC_TASK_ID",
                 dialect_ == Dialect::kTrainer ? std::to_string(wiring.node_rank())
                                               : format("{:0{}}", wiring.slot_of(process),
                                                        std::to_string(world_size - 1).size()));
    }
  }

  void wire_master(Wiring& wiring) const {
    const bool is_operator = dialect_ == Dialect::kKubeflow;
    wiring.set("MASTER_ADDR", leader_of(wiring));
    wiring.set("MASTER_PORT",
               wiring.site.port("xgboost-master", is_operator ? port_ : Site::PortWish{9999}));
    wiring.set("WORLD_SIZE", wiring.gang.world_size);
    for (ProcessPlan& process : wiring.mains())
      wiring.set(process, "RANK", wiring.slot_of(process));
    if (!is_operator || wiring.gang.node_count > 1) wire_lightgbm(wiring);
  }

  void wire_lightgbm(Wiring& wiring) const {
    const auto port_of = [&](const Role& role, int replica, int process) {
      // Kubeflow's scripts take every worker to listen on the same port, at its own address.
      if (dialect_ == Dialect::kKubeflow) return wiring.site.port("lightgbm", {port_.usual});
      return process_port(wiring.site, wiring.gang, role, replica, process, {12400});
    };
    Strings machines;
    Strings workers;
    for (const Role* role : wiring.gang.trainers()) {
      for (int replica = 0; replica < role->replicas; ++replica) {
        const std::string host = dialect_ == Dialect::kKubeflow
                                     ? wiring.site.name(*role, replica)
                                     : numeric_host(wiring.site, *role, replica);
        for (int process = 0; process < launched_per_replica(*role); ++process) {
          machines.push_back(format("{}:{}", host, port_of(*role, replica, process)));
          if (roles_.part_of(*role) == "worker") workers.push_back(host);
        }
      }
    }
    wiring.set("LIGHTGBM_MACHINES", join(machines, ","));
    wiring.set("WORKER_ADDRS", join(workers, ","));
    for (ProcessPlan& process : wiring.mains()) {
      const int port = port_of(wiring.role, wiring.replica, process.index);
      wiring.set(process, "LIGHTGBM_LOCAL_LISTEN_PORT", port);
      wiring.set(process, "WORKER_PORT", port);
    }
  }

  Dialect dialect_ = Dialect::kCovey;
  Site::PortWish port_;
  bool starts_tracker_ = true;
  RoleSet roles_;
  Strings training_roles_;
};

}  // namespace

std::unique_ptr<Plugin> make_xgboost_plugin() { return std::make_unique<XgboostPlugin>(); }

}  // namespace covey
