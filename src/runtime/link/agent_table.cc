#include "runtime/link/agent_table.h"

#include <utility>

namespace covey {

AgentTable::AgentTable(Clock& clock, TargetListener& listener, Hooks hooks)
    : clock_(clock), listener_(listener), hooks_(std::move(hooks)), sweep_(clock) {
  if (!hooks_.after_events) hooks_.after_events = [](const Callback& next) { next(); };
  if (!hooks_.on_gone) hooks_.on_gone = [](const AgentLink&, AgentEnd) {};
}

AgentTable::~AgentTable() {
  for (const auto& [slot, entry] : entries_) {
    if (entry.link) entry.link->release();
  }
}

void AgentTable::start(const AdoptReplica& start, size_t machine, AgentAddress address,
                       LaunchReplica launch) {
  const ReplicaRun& run = start.run;
  Entry& entry = entries_[{run.role, run.index}];
  if (entry.link && entry.link->is_idle() && entry.machine == machine) {
    entry.is_under_way = true;
    entry.link->reuse(run);
  } else {
    retire(entry);
    entry = {nullptr, machine, address.hold_time.has_value()};
    const auto own = std::make_shared<AgentLink*>();
    const auto on_evicted = [this, own] {
      if (!(*own)->has_ended() && hooks_.on_evicted) hooks_.on_evicted((*own)->run());
      dismiss_idle([&](const ReplicaRun& last, size_t) { return last == (*own)->run(); });
    };
    entry.link = std::make_unique<AgentLink>(
        clock_, listener_, std::move(address), start,
        AgentLink::Handlers{.on_end = [this, own](AgentEnd end) { on_end(**own, end); },
                            .on_evicted = on_evicted,
                            .on_gone = [this, own] { on_gone(**own); }});
    *own = entry.link.get();
  }
  entry.link->send(std::move(launch));
}

AgentTable::Entry* AgentTable::entry_of(const ReplicaRun& run) {
  const auto found = entries_.find({run.role, run.index});
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  return entry.link && entry.link->run() == run && entry.is_under_way ? &entry : nullptr;
}

AgentLink* AgentTable::find(const ReplicaRun& run) {
  const Entry* entry = entry_of(run);
  return entry != nullptr ? entry->link.get() : nullptr;
}

bool AgentTable::has_idle_agent(const ReplicaRun& run) const {
  const auto found = entries_.find({run.role, run.index});
  return found != entries_.end() && found->second.link && found->second.link->is_idle();
}

int AgentTable::tell_all(const AgentOrder& order) {
  int told = 0;
  for (const auto& [slot, entry] : entries_) {
    if (!entry.link || entry.link->has_ended()) continue;
    entry.link->send(order);
    ++told;
  }
  return told;
}

std::vector<ReplicaRun> AgentTable::runs_on(size_t machine) const {
  std::vector<ReplicaRun> runs;
  for (const auto& [slot, entry] : entries_) {
    if (entry.link && !entry.link->has_ended() && entry.machine == machine)
      runs.push_back(entry.link->run());
  }
  return runs;
}

void AgentTable::abandon(const ReplicaRun& run) {
  if (Entry* entry = entry_of(run)) report_end(*entry);
}

void AgentTable::dismiss_idle(const std::function<bool(const ReplicaRun&, size_t)>& is_unwanted) {
  for (auto& [slot, entry] : entries_) {
    if (entry.link && !entry.is_under_way && is_unwanted(entry.link->run(), entry.machine))
      retire(entry);
  }
}

void AgentTable::on_end(AgentLink& link, AgentEnd end) {
  const ReplicaRun run = link.run();
  if (link.is_over()) {
    hooks_.on_gone(link, entry_of(run) != nullptr ? end : AgentEnd::kFinished);
    sweep(link);
  }
  hooks_.after_events([this, run] {
    Entry* ended = entry_of(run);
    if (ended == nullptr) return;
    AgentLink& agent = *ended->link;
    if (!agent.is_idle()) agent.release();
    // On this machine, a run is over only when its agent is too.
    if (agent.is_idle() || agent.is_over() || ended->is_remote) report_end(*ended);
  });
}

void AgentTable::on_gone(const AgentLink& link) {
  hooks_.on_gone(link, AgentEnd::kFinished);
  sweep(link);
  hooks_.after_events([this, run = link.run()] { abandon(run); });
}

void AgentTable::retire(Entry& entry) {
  if (!entry.link) return;
  const AgentLink* link = entry.link.get();
  entry.link->release();
  leaving_[link] = std::move(entry.link);
  if (link->is_over()) sweep(*link);
}

void AgentTable::sweep(const AgentLink& link) {
  if (!leaving_.contains(&link)) return;
  gone_.push_back(&link);
  sweep_.set({}, [this] {
    for (const AgentLink* gone : std::exchange(gone_, {})) leaving_.erase(gone);
  });
}

void AgentTable::report_end(Entry& entry) {
  const ReplicaRun run = entry.link->run();
  entry.is_under_way = false;
  if (!entry.link->is_idle()) retire(entry);
  listener_.on_event(ReplicaEnded{run});
}

}  // namespace covey
