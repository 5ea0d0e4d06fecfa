// A registry as `covey pool status --json` shows it.

#include "pool/registry.h"

namespace covey::pool {
namespace {

Json slot_counts(int64_t total, int64_t used) {
  return {{"total", total}, {"used", used}, {"free", total - used}};
}

}  // namespace

Json Registry::status() const {
  Json actors = Json::array();
  std::map<std::string, int> owned;
  int waiting = 0;
  for (const auto& [id, actor] : actors_) {
    const auto seat = slots_.seats().find(actor.run);
    const bool is_seated = seat != slots_.seats().end();
    const size_t gpus = actor.request.at("gpus");
    const std::string name = actor.request.at("name");
    actors.push_back({{"id", id},
                      {"class", actor.request.at("class")},
                      {"name", name.empty() ? Json() : Json(name)},
                      {"state", is_seated ? "Running" : "Queued"},
                      {"reason", is_seated ? "" : slots_.why_waiting(gpus)},
                      {"client", actor.owner},
                      {"worker", is_seated ? Json(seat->second.worker) : Json()},
                      {"gpus", is_seated ? seat->second.gpus : Strings()},
                      {"restarts", actor.restarts}});
    ++owned[actor.owner];
    waiting += is_seated ? 0 : 1;
  }

  Json workers = Json::array();
  int64_t cpus = 0, used_cpus = 0, gpus = 0, used_gpus = 0;
  for (const auto& [id, machine] : slots_.machines()) {
    const int64_t taken = std::ssize(machine.gpus) - std::ssize(machine.free_gpus);
    Json& worker = workers.emplace_back(workers_.at(id));
    worker["cpus"] = slot_counts(machine.cpus, machine.used_cpus);
    worker["gpus"] = slot_counts(std::ssize(machine.gpus), taken);
    cpus += machine.cpus;
    used_cpus += machine.used_cpus;
    gpus += std::ssize(machine.gpus);
    used_gpus += taken;
  }

  Json clients = Json::array();
  for (const auto& [id, client] : clients_) clients.emplace_back(client)["actors"] = owned[id];

  size_t bytes = 0;
  for (const auto& [id, blob] : blobs_) bytes += blob.memory->bytes.size();
  return {{"cpus", slot_counts(cpus, used_cpus)},
          {"gpus", slot_counts(gpus, used_gpus)},
          {"queued", waiting},
          {"workers", workers},
          {"clients", clients},
          {"actors", actors},
          {"values", {{"count", blobs_.size()}, {"bytes", bytes}, {"fetches", blobs_sent_}}}};
}

}  // namespace covey::pool
