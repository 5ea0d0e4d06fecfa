#include "job/frameworks/planner.h"

#include <algorithm>

#include "base/json.h"
#include "job/frameworks/plugin.h"

namespace covey {
namespace {

void set_identity(Wiring& wiring, int attempt) {
  wiring.begin("covey");
  wiring.set("COVEY_JOB", wiring.site.facts().job_id);
  wiring.set("COVEY_ROLE", wiring.role.name);
  wiring.set("COVEY_REPLICA", wiring.replica);
  for (ProcessPlan& process : wiring.mains()) {
    if (process.rank) wiring.set(process, "COVEY_RANK", *process.rank);
  }
  wiring.set("COVEY_ATTEMPT", attempt);
  wiring.set("COVEY_OUTPUT", wiring.site.facts().output);
  if (const auto gpus = wiring.site.gpus(wiring.role, wiring.replica)) wiring.show_gpus(*gpus);
  const std::string interface = wiring.site.interface(wiring.role, wiring.replica);
  // Without a framework, a command here may well be one node of a world that is not Covey's.
  if (interface.empty() || (wiring.site.facts().one_machine && wiring.gang.job.framework == "none"))
    return;
  wiring.suggest("GLOO_SOCKET_IFNAME", interface);
  wiring.suggest("NCCL_SOCKET_IFNAME", interface);
}

}  // namespace

Planner::Planner(const Gang& gang, Site& site, int attempt) : gang_(gang), site_(site) {
  for (const Gang::NamedPlugin& named : gang.plugins) {
    if (!named.external) {
      named.plugin->add_files(gang, site, files_);
      continue;
    }
    Json processes = Json::array();
    for (const Role& role : gang.job.roles) {
      for (int replica = 0; replica < role.replicas; ++replica) {
        const ReplicaPlan so_far = plan(role, replica, attempt);
        for (const ProcessPlan& process : so_far.processes) {
          processes.push_back(process_to_json(role, replica, so_far.host, process));
        }
      }
    }
    answers_.push_back(ask_external(named.name, gang, site, attempt, std::move(processes), files_));
  }
}

ReplicaPlan Planner::plan(const Role& role, int replica, int attempt) const {
  Wiring wiring(gang_, site_, role, replica);
  set_identity(wiring, attempt);
  for (const Gang::NamedPlugin& named : gang_.plugins) {
    if (named.external) continue;
    wiring.begin(named.name);
    named.plugin->wire(wiring);
  }
  for (const ExternalAnswer& answer : answers_) answer.apply(wiring);
  ReplicaPlan plan = wiring.finish();
  for (const Role& other : gang_.job.roles) {
    for (const Dependency& dependency : other.depends_on) {
      if (dependency.role == role.name && dependency.until == Milestone::kReady)
        plan.ready_port = role.ready_port.value_or(0);
    }
  }
  return plan;
}

std::string shown_value(const Setting& setting) {
  return setting.source == EnvSource::kText ? setting.value : "***";
}

Json gang_to_json(const Gang& gang) {
  Json json{{"name", gang.job.name},
            {"framework", gang.job.framework},
            {"worldSize", gang.slots()},
            {"plugins", Json::array()}};
  for (const Gang::NamedPlugin& plugin : gang.plugins) json["plugins"].push_back(plugin.name);
  for (const Role& role : gang.job.roles) {
    append(json["roles"], role.name,
           {{"replicas", role.replicas},
            {"processes", role.process_count()},
            {"completion", name_of(role.completion.value_or(Completion::kRequired))},
            {"launch", name_of(role.launch.value_or(Launch::kPerProcess))}});
  }
  return json;
}

Json process_to_json(const Role& role, int replica, const std::string& host,
                     const ProcessPlan& process) {
  Json env = Json::object();
  Json set_by = Json::object();
  for (const Setting& setting : process.env) {
    append(env, setting.name, shown_value(setting));
    append(set_by, setting.name, setting.set_by);
  }
  return {{"role", role.name},
          {"replica", replica},
          {"process", process.name},
          {"kind", name_of(process.kind)},
          {"rank", process.rank},
          {"host", host},
          {"workdir", process.working_dir.empty() ? process.workdir : process.working_dir},
          {"image", process.image.empty() ? Json() : Json(process.image)},
          {"entryArguments", process.entry_arguments},
          {"command", process.command.to_argv()},
          {"env", std::move(env)},
          {"setBy", std::move(set_by)}};
}

}  // namespace covey
