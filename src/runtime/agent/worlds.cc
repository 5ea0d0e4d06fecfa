#include "runtime/agent/worlds.h"

#include <algorithm>

#include "base/format.h"
#include "runtime/agent/trainers.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"

namespace covey {
namespace {

// A step that prepares may have a world of its own for this long before the right one has formed.
constexpr Duration kTimeInOtherWorld = std::chrono::seconds(5);
// For the other copies to reach the launcher, so that none is cut off in the middle of a step.
constexpr Duration kTimeToCatchUp = std::chrono::seconds(30);

int number_at(const Strings& words, size_t index) {
  return index < words.size() ? static_cast<int>(parse_integer(words[index]).value_or(0)) : 0;
}

bool is_under_mpirun(pid_t pid) {
  return std::ranges::any_of(ancestors_of(pid), is_mpi_launcher, &Ancestor::name);
}

}  // namespace

Worlds::Worlds(EventLoop& loop, Probes& probes, Terms terms, Handlers handlers)
    : loop_(loop),
      probes_(probes),
      terms_(std::move(terms)),
      handlers_(std::move(handlers)),
      patience_(loop) {}

void Worlds::hear(Probe& probe, const Strings& words, std::string_view text) {
  const std::string& verb = words.front();
  if (verb == "starts") {
    start(probe, number_at(words, 1));
  } else if (verb == "launches") {
    launch(probe, words.back());
  } else if (verb == "joins" && words.size() > 3) {
    join(probe, words);
  } else if (verb == "plan") {
    probe.answer(plan_for(probe));
  } else if (verb == "leaves") {
    probe.world.reset();
  } else if (verb == "refuses") {
    const Strings lines = split(trim(text), '\n');
    handlers_.on_wrong(probe.origin, {.cause = Cause::kWrongWorld,
                                      .detail = lines.empty() ? "" : lines.front(),
                                      .advice = lines.empty() ? "" : lines.back()});
    probe.answer("");
  } else {
    if (verb == "vouches") probe.vouches = true;
    if (verb == "spawns") probe.spawned = number_at(words, 1);
    probe.answer("");
  }
}

// In the order in which worlds.py reads it.
std::string Worlds::plan_for(const Probe& probe) const {
  if (!terms_.plan) return {};
  const WorldPlan& plan = *terms_.plan;
  return format("{} {} {} {} {:d} {:d} {:d} {:d} {} {}", plan.size, plan.nodes, plan.node,
                plan.processes, plan.is_open(), plan.is_exact, terms_.is_under_mpi,
                right_.contains(probe.origin), plan.port, plan.address);
}

// mpirun is no Python, so it is met when its ranks start.
void Worlds::start(Probe& probe, int mpi_size) {
  const bool has_mpirun = is_under_mpirun(probe.pid);
  if (has_mpirun && has_copies() && terms_.plan.value().nodes == 1 &&
      mpi_size == terms_.plan.value().size) {
    await_turn(probe, "mpirun", [](Probe& rank, bool) { rank.answer(""); });
    return;
  }
  const bool is_launched = has_mpirun || std::ranges::any_of(probes_.above(probe), [](auto* one) {
                             return one->is_launcher || one->spawned > 0;
                           });
  // What the script runs after its launcher has no other ranks beside it.
  probe.answer(leader_ && !is_launched ? "alone" : "");
}

void Worlds::launch(Probe& probe, const std::string& launcher) {
  std::vector<Probe*> lineage = probes_.above(probe);
  lineage.push_back(&probe);
  if (std::ranges::any_of(lineage, &Probe::has_joined)) {
    probe.answer("");  // It is a rank's helper.
    return;
  }
  probe.become_wrapper();
  probe.is_launcher = true;
  await_turn(probe, launcher,
             [this](Probe& waiter, bool leads) { waiter.answer(leads ? plan_for(waiter) : ""); });
}

void Worlds::join(Probe& probe, const Strings& words) {
  const std::vector<Probe*> above = probes_.above(probe);
  const bool is_spawned = !above.empty() && above.front()->spawned > 0;
  const Membership member{
      words[1],
      number_at(words, 2),
      number_at(words, 3),
      number_at(words, 4),
      is_spawned || std::ranges::any_of(above, &Probe::is_launcher) || is_under_mpirun(probe.pid),
      std::ranges::any_of(above, &Probe::vouches)};
  const bool spawns_the_replica = is_spawned && has_copies() && !above.front()->has_joined &&
                                  above.front()->spawned == terms_.plan.value().processes &&
                                  member.size == terms_.plan.value().size;
  const auto go_on = [this, member](Probe& joiner, bool) {
    admit(joiner, member);
    const auto& limit = terms_.stall_timeout;
    joiner.answer(limit ? format("{}", to_seconds(*limit) / 4) : "");
  };
  if (spawns_the_replica) {
    await_turn(probe, "mp.spawn", go_on);
  } else {
    go_on(probe, false);
  }
}

void Worlds::admit(Probe& probe, const Membership& member) {
  const WorldPlan plan = terms_.plan.value_or(WorldPlan{});
  probe.world = member;
  if (auto objection = terms_.plan ? objection_to(plan, member) : std::nullopt) {
    suspect(probe, member, std::move(*objection));
    return;
  }
  if (member.size == 1) return;
  right_.insert(probe.origin);
  const std::vector<Probe*> above = probes_.above(probe);
  const bool is_helper = std::ranges::any_of(above, &Probe::has_joined);
  if (!member.is_launched && member.library == "torch.distributed" &&
      is_held_to_plan(plan, member)) {
    ++joins_[probe.origin];
    check_for_absentee();
  }
  if (std::exchange(probe.has_joined, true) || is_helper) return;
  for (Probe* parent : above) {
    if (parent->spawned > 0) parent->become_wrapper();
  }
  // A rank that is no launcher's is waiting for the other copies, so theirs are only helpers.
  if (!member.is_launched && !leader_) release_waiters();
  if (!is_held_to_plan(plan, member)) return;
  const size_t holder =
      holders_.try_emplace({member.library, member.rank}, probe.origin).first->second;
  // Under one child, a later step or a launcher's restart takes the same ranks again.
  const bool is_taken =
      holder != probe.origin || std::ranges::any_of(probes_.all(), [&](const Probe& other) {
        return &other != &probe && other.has_joined && other.world &&
               other.world->library == member.library && other.world->rank == member.rank &&
               other.world->size == member.size && other.is_running();
      });
  if (is_taken) {
    handlers_.on_wrong(probe.origin,
                       rank_taken_twice(member.library, member.rank, "another of its replica"));
  } else if (plan.nodes > 1) {
    handlers_.on_seat({member.library, member.rank});
  }
}

// It may be a helper's, before or beside the right one. That is certain only when the child ends.
void Worlds::suspect(const Probe& probe, const Membership& member, Failure objection) {
  objection.inner_rank = member.is_launched ? probe.rank : std::nullopt;
  wrong_.try_emplace(probe.origin, objection);
  const bool has_trainer_above = std::ranges::any_of(
      probes_.above(probe), [](auto* one) { return one->has_framework && !one->is_wrapper; });
  const bool may_be_helper = has_trainer_above || terms_.plan.value().names_launcher;
  if (may_be_helper && !member.is_launched) return;
  suspicions_.emplace_back(loop_).set(kTimeInOtherWorld, [this, pid = probe.pid, objection] {
    probes_.catch_up();
    const Probe* still = probes_.find(pid);
    if (still != nullptr && still->is_running() && still->world && right_.empty())
      handlers_.on_wrong(still->origin, objection);
  });
}

// Whoever has joined more often than a copy that has ended would wait for it for half an hour.
void Worlds::check_for_absentee() {
  if (leader_ || succeeded_.empty() || joins_.empty()) return;
  const auto joins_of = [this](size_t child) {
    return joins_.contains(child) ? joins_.at(child) : 0;
  };
  const int fewest = joins_of(*std::ranges::min_element(succeeded_, {}, joins_of));
  for (const auto& [child, count] : joins_) {
    if (count > fewest && !ended_.contains(child)) handlers_.on_wrong(child, peer_never_came());
  }
}

std::optional<Failure> Worlds::note_exit(size_t child, bool is_success) {
  ended_.insert(child);
  if (is_success && terms_.copies.contains(child)) succeeded_.insert(child);
  check_for_absentee();
  elect(false);
  const auto found = wrong_.find(child);
  if (found == wrong_.end() || right_.contains(child)) return std::nullopt;
  return found->second;
}

void Worlds::await_turn(Probe& probe, const std::string& launcher,
                        std::function<void(Probe&, bool leads)> go_on) {
  if (!has_copies() || leader_ == probe.origin || !terms_.copies.contains(probe.origin)) {
    go_on(probe, true);
  } else if (leader_) {
    handlers_.on_surplus(probe.origin, *leader_, launcher_);
  } else if (std::ranges::any_of(probes_.all(), [](const Probe& other) {
               return other.has_joined && other.world && other.is_running();
             })) {
    go_on(probe, false);
  } else {
    if (waiters_.empty()) patience_.set(kTimeToCatchUp, [this] { elect(true); });
    waiters_.push_back({probe.origin, probe.pid, std::move(go_on)});
    launcher_ = launcher;
    elect(false);
  }
}

void Worlds::elect(bool is_overdue) {
  if (waiters_.empty()) return;
  std::set<size_t> waiting;
  for (const Waiter& waiter : waiters_) waiting.insert(waiter.child);
  const auto has_come = [&](size_t copy) {
    return waiting.contains(copy) || ended_.contains(copy);
  };
  if (!is_overdue && !std::ranges::all_of(terms_.copies, has_come)) return;
  const size_t leader = leader_.emplace(*waiting.begin());
  holders_.clear();
  for (const size_t copy : waiting) {
    if (copy != leader) handlers_.on_surplus(copy, leader, launcher_);
  }
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.child != leader; });
  release_waiters();
}

void Worlds::release_waiters() {
  for (const Waiter& waiter : std::exchange(waiters_, {})) {
    if (Probe* probe = probes_.find(waiter.pid)) waiter.go_on(*probe, leader_.has_value());
  }
}

}  // namespace covey
