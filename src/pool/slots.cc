#include "pool/slots.h"

#include <algorithm>

#include "base/format.h"

namespace covey::pool {

void Slots::add_worker(const std::string& worker, int cpus, const Strings& gpus) {
  machines_[worker] = {cpus, gpus, 0, gpus};
}

void Slots::occupy(const std::string& run, const Seat& seat) {
  if (!seats_.emplace(run, seat).second) return;
  Machine& machine = machines_.at(seat.worker);
  Held& held = held_[seat.client];
  machine.used_cpus += seat.gpus.empty() ? 1 : 0;
  held.cpus += seat.gpus.empty() ? 1 : 0;
  held.gpus += seat.gpus.size();
  for (const std::string& gpu : seat.gpus) std::erase(machine.free_gpus, gpu);
}

void Slots::vacate(const std::string& run) {
  const auto taken = seats_.extract(run);
  if (!taken) return;
  const Seat& seat = taken.mapped();
  Machine& machine = machines_.at(seat.worker);
  Held& held = held_.at(seat.client);
  machine.used_cpus -= seat.gpus.empty() ? 1 : 0;
  held.cpus -= seat.gpus.empty() ? 1 : 0;
  held.gpus -= seat.gpus.size();
  machine.free_gpus.insert(machine.free_gpus.begin(), seat.gpus.begin(), seat.gpus.end());
  if (held.cpus + held.gpus == 0) held_.erase(seat.client);
}

void Slots::withdraw(const std::string& actor) {
  queue_.remove_if([&](const Need& need) { return need.actor == actor; });
}

std::optional<Slots::Seat> Slots::next() {
  std::optional<Seat> seat = next_of(false);
  return seat ? seat : next_of(true);
}

std::optional<Slots::Seat> Slots::next_of(bool wants_gpus) {
  if (queue_.empty() || !find_room({.gpus = wants_gpus ? 1U : 0U})) return std::nullopt;
  const size_t largest = most_gpus();
  auto chosen = queue_.end();
  size_t least = 0;
  for (auto need = queue_.begin(); need != queue_.end(); ++need) {
    if ((need->gpus > 0) != wants_gpus || need->gpus > largest) continue;
    const auto found = held_.find(need->client);
    const Held held = found == held_.end() ? Held() : found->second;
    const size_t share = wants_gpus ? held.gpus : held.cpus;
    if (chosen == queue_.end() || share < least) {
      chosen = need;
      least = share;
    }
  }
  std::optional<Seat> seat = chosen == queue_.end() ? std::nullopt : find_room(*chosen);
  if (seat) queue_.erase(chosen);
  return seat;
}

// Actors on CPUs spread out. Those on GPUs pack, which leaves whole machines for large requests.
std::optional<Slots::Seat> Slots::find_room(const Need& need) const {
  std::optional<Seat> best;
  int64_t best_score = 0;
  const auto wanted = static_cast<int64_t>(need.gpus);
  for (const auto& [worker, machine] : machines_) {
    const int64_t spare =
        wanted > 0 ? std::ssize(machine.free_gpus) - wanted : machine.cpus - machine.used_cpus - 1;
    const int64_t score = wanted > 0 ? -spare : spare;
    if (spare < 0 || (best && score <= best_score)) continue;
    best = {need.actor, need.client, worker,
            Strings(machine.free_gpus.begin(), machine.free_gpus.begin() + wanted)};
    best_score = score;
  }
  return best;
}

size_t Slots::most_gpus() const {
  size_t most = 0;
  for (const auto& [worker, machine] : machines_) most = std::max(most, machine.gpus.size());
  return most;
}

bool Slots::could_seat(size_t gpus) const {
  const auto has_cpus = [](const auto& entry) { return entry.second.cpus > 0; };
  return gpus > 0 ? gpus <= most_gpus() : std::ranges::any_of(machines_, has_cpus);
}

std::string Slots::why_waiting(size_t gpus) const {
  int64_t cpus = 0;
  for (const auto& [worker, machine] : machines_) cpus += machine.cpus;
  const std::string wanted = counted(static_cast<int64_t>(gpus), "GPU");
  if (gpus > most_gpus()) return format("no worker in the pool has {}", wanted);
  if (gpus > 0) return format("it is in line for {} on one worker", wanted);
  if (cpus == 0) return "no worker in the pool has a CPU slot";
  return format("the pool has {}, and none is free", counted(cpus, "CPU slot"));
}

}  // namespace covey::pool
