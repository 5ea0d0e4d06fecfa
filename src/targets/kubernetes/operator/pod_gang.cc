#include "targets/kubernetes/operator/pod_gang.h"

#include <algorithm>
#include <set>

#include "base/overloaded.h"

namespace covey {
namespace {

bool differs_in_size(const State& before, const State& after) {
  const auto size_of = [](const RoleState& role) { return role.replicas.size(); };
  return !std::ranges::equal(before.roles, after.roles, {}, size_of, size_of);
}

// A pod that is taken away before it has run has cost nothing, and is just created again.
bool was_withdrawn(const ReplicaState& replica, const PodFacts& pod) {
  return replica.stage == Stage::kStarting && pod.is_lost() &&
         (pod.is_leaving() || !pod.is_finished());
}

// A rank that only lost its peer may be reported before that peer is.
constexpr Duration kCulpritPatience = std::chrono::seconds(3);

// Null if the pod has not failed.
const Failure* failure_of(const PodFacts& pod) {
  if (pod.is_diagnosed() && !pod.is_lost()) return &pod.diagnosis->failure;
  return pod.failure ? &*pod.failure : pod.last_failure ? &*pod.last_failure : nullptr;
}

bool is_victim(const PodFacts* pod) {
  const Failure* failure = pod == nullptr ? nullptr : failure_of(*pod);
  return failure != nullptr && failure->guilt == Guilt::kVictim;
}

std::vector<std::vector<int>> rule_uses_in(const State& state) {
  std::vector<std::vector<int>> uses;
  for (const RoleState& role : state.roles) uses.push_back(role.rule_uses);
  return uses;
}

}  // namespace

PodGang::PodGang(const Charter& charter, bool is_native, const std::optional<SavedState>& saved,
                 Instant now)
    : lifecycle_(saved ? Lifecycle(charter, refit(*saved, charter)) : Lifecycle(charter)),
      is_native_(is_native),
      now_(now),
      actions_(saved ? saved->actions : ActionRecord()) {
  if (is_native && saved && differs_in_size(saved->state, lifecycle_.state()))
    apply(SuspendRequested{"its size has changed", true});
}

size_t PodGang::apply(const Event& event) {
  has_changed_ = true;
  std::set<ReplicaRun> touched;
  for (Effect& effect : lifecycle_.apply(event, now_)) {
    std::visit(
        Overloaded{[&](Announce& line) { announcements_.push_back(std::move(line.text)); },
                   [](OpenAttempt& /*opened*/) {}, [&](auto& order) { touched.insert(order.run); }},
        effect);
  }
  return touched.size();
}

void PodGang::advance(const PodTable& pods, Course course, Instant now) {
  now_ = now;
  undiagnosed_.clear();
  awaits_culprit_until_.reset();
  const std::vector<std::vector<int>> uses = rule_uses_in(lifecycle_.state());
  // A round takes in one restart in place for each pod, however many it claims to have had.
  constexpr int kMostRounds = 1000;
  has_changed_ = true;
  for (int round = 0; std::exchange(has_changed_, false) && round < kMostRounds; ++round) {
    if (is_final(lifecycle_.state().phase)) break;
    steer(course);
    observe_stops_and_starts(pods);
    observe_ends(pods);
    if (std::exchange(is_refitted_, false) || lifecycle_.deadline().value_or(Instant::max()) <= now)
      apply(Tick{});
  }
  for (size_t role = 0; role < uses.size(); ++role) {
    for (size_t rule = 0; rule < uses[role].size(); ++rule) {
      for (int use = uses[role][rule]; use < lifecycle_.state().roles[role].rule_uses[rule]; ++use)
        followed_.push_back({role, lifecycle_.charter().roles[role].rules[rule]});
    }
  }
}

std::optional<Instant> PodGang::deadline() const {
  const std::optional<Instant> due = lifecycle_.deadline();
  if (!awaits_culprit_until_) return due;
  return std::min(*awaits_culprit_until_, due.value_or(Instant::max()));
}

void PodGang::refuse(const std::string& reason, Instant now) {
  now_ = now;
  apply(StartRefused{reason});
}

void PodGang::cancel(const std::string& reason, Instant now) {
  now_ = now;
  apply(CancelRequested{reason});
}

void PodGang::restart(const std::string& reason, Instant now) {
  now_ = now;
  pause({reason, true, Cause::kSuspended});
}

void PodGang::revive() {
  if (lifecycle_.state().verdict)
    lifecycle_ = Lifecycle(lifecycle_.charter(), revived(lifecycle_.state()));
}

void PodGang::pause(const SuspendRequested& request) {
  const size_t said = announcements_.size();
  apply(request);
  announcements_.resize(said);
}

void PodGang::steer(Course course) {
  const State& state = lifecycle_.state();
  if (state.verdict) return;
  if (course == Course::kSuspend) {
    if (!state.pause || state.pause->requeue) pause({"it is suspended"});
  } else if (course == Course::kRun && is_parked(state.phase)) {
    apply(Admitted{.restarts_clock = !is_native_});
  }
}

void PodGang::observe_stops_and_starts(const PodTable& pods) {
  for (const ReplicaRun& run : runs()) {
    const ReplicaState& replica = replica_at(run);
    if (!is_live(replica.stage) || replica.attempt != run.attempt) continue;
    const PodFacts* pod = pod_of(run, pods);
    const bool is_over = pod == nullptr || pod->is_gone || pod->is_finished();
    if (replica.stage == Stage::kStopping) {
      // What is left when the job ends is for its cleanPodPolicy to deal with.
      if (is_over || lifecycle_.state().verdict) apply(ReplicaEnded{run});
    } else if (replica.outcome != Outcome::kOpen) {
      if (is_over) apply(ReplicaEnded{run});
    } else if (replica.stage == Stage::kStarting && pod != nullptr && pod->has_started &&
               !was_withdrawn(replica, *pod)) {
      apply(ReplicaStarted{run});
    } else if (replica.started && !replica.is_ready && pod != nullptr && pod->is_ready) {
      apply(ReplicaObserved{.run = run, .is_ready = true});
    }
  }
}

// In the order in which they happened, so that the cause gets the blame and not its victims.
void PodGang::observe_ends(const PodTable& pods) {
  using Moment = std::tuple<Instant, bool, Instant>;
  std::vector<std::tuple<Moment, ReplicaRun, const PodFacts*>> ends;
  for (const ReplicaRun& run : runs()) {
    const ReplicaState& replica = replica_at(run);
    if (!is_live(replica.stage) || replica.outcome != Outcome::kOpen) continue;
    const PodFacts* pod = pod_of(run, pods);
    if (pod == nullptr) {
      if (replica.stage == Stage::kRunning) ends.emplace_back(Moment(), run, nullptr);
    } else if (!was_withdrawn(replica, *pod) && (pod->failure || has_succeeded(*pod) ||
                                                 run.attempt < pod->attempt + pod->runs_ended)) {
      ends.emplace_back(Moment(pod->ended, !has_succeeded(*pod), pod->end_seen), run, pod);
    }
  }
  std::ranges::stable_sort(ends, {}, [](const auto& end) { return std::get<0>(end); });
  const auto has_failed = [&](const auto& end) {
    return std::get<2>(end) == nullptr || !has_succeeded(*std::get<2>(end));
  };
  // The kubelet's times are to the second, and a victim often exits before the rank that it lost.
  const auto culprit = std::ranges::find_if(
      ends, [&](const auto& end) { return has_failed(end) && !is_victim(std::get<2>(end)); });
  if (culprit != ends.end())
    std::rotate(std::ranges::find_if(ends, has_failed), culprit, culprit + 1);
  std::vector<const PodFacts*> failed;
  for (const auto& end : ends) {
    if (has_failed(end)) failed.push_back(std::get<2>(end));
  }
  if (awaits_diagnosis(failed)) return;
  for (const auto& [moment, run, pod] : ends) {
    const ReplicaState& replica = replica_at(run);
    if (replica.attempt == run.attempt && replica.outcome == Outcome::kOpen) observe_end(run, pod);
  }
}

bool PodGang::awaits_diagnosis(const std::vector<const PodFacts*>& failed) {
  undiagnosed_.clear();
  awaits_culprit_until_.reset();
  for (const PodFacts* pod : failed) {
    const Failure* failure = pod == nullptr || pod->is_gone ? nullptr : failure_of(*pod);
    if (failure != nullptr && failure->cause == Cause::kExit && !pod->is_diagnosed())
      undiagnosed_.push_back(pod->key);
  }
  if (!undiagnosed_.empty()) return true;
  if (failed.empty() || !std::ranges::all_of(failed, is_victim)) return false;
  Instant until = Instant::max();
  for (const PodFacts* pod : failed) until = std::min(until, pod->diagnosis->at + kCulpritPatience);
  if (now_ < until) awaits_culprit_until_ = until;
  return now_ < until;
}

void PodGang::observe_end(const ReplicaRun& run, const PodFacts* pod) {
  if (pod == nullptr) {
    report(run, {.cause = Cause::kNodeLost, .detail = "its pod was deleted"});
    apply(ReplicaEnded{run});
  } else if (run.attempt < pod->attempt + pod->runs_ended) {
    observe_restart_in_place(run, *pod);
  } else if (has_succeeded(*pod)) {
    apply(ReplicaSucceeded{run});
  } else {
    report(run, *failure_of(*pod));
  }
}

void PodGang::observe_restart_in_place(const ReplicaRun& run, const PodFacts& pod) {
  const size_t touched = !pod.last_failure ? apply(ReplicaSucceeded{run})
                         : pod.failure     ? report(run, *pod.last_failure)
                                           : report(run, *failure_of(pod));
  // If the answer is to restart this replica alone, the kubelet is doing so and the pod stays.
  if (touched == 1 && replica_at(run).restart_at) apply(ReplicaEnded{run});
}

size_t PodGang::report(const ReplicaRun& run, Failure failure) {
  failure.who = {run.attempt, key_of(run).first, run.index, failure.who.process, failure.who.rank};
  failure.at = now_;
  // The lifecycle would stop every pod to hear the others, and their logs would go with them.
  failure.is_unclear = std::exchange(failure.guilt, Guilt::kCulprit) == Guilt::kVictim;
  return apply(ReplicaFailed{run, std::move(failure)});
}

PodMoves PodGang::moves(const PodTable& pods) const {
  const State& state = lifecycle_.state();
  PodMoves moves;
  if (is_final(state.phase)) return moves;
  const std::vector<RoleCharter>& roles = lifecycle_.charter().roles;
  bool last_gang_lives = false;
  for (const auto& [key, pod] : pods.all()) {
    const bool is_of_last_gang = pod.attempt < state.gang_attempt;
    last_gang_lives = last_gang_lives || (is_of_last_gang && !pod.is_finished() && !pod.is_gone);
    if (pod.is_leaving()) continue;
    const auto role = std::ranges::find(roles, key.first, &RoleCharter::name);
    if (role == roles.end() || key.second >= role->replicas || state.pause) {
      moves.remove.push_back({&pod, true});
      continue;
    }
    ReplicaRun run{static_cast<size_t>(role - roles.begin()), key.second};
    const ReplicaState& replica = replica_at(run);
    run.attempt = replica.attempt;
    const bool is_in_the_way = replica.stage == Stage::kStarting &&
                               (pod_of(run, pods) == nullptr || was_withdrawn(replica, pod));
    if (is_of_last_gang || is_in_the_way || replica.stage == Stage::kStopping ||
        (state.phase == Phase::kRestarting && !pod.is_finished())) {
      moves.remove.push_back({&pod, false});
    }
  }
  if (last_gang_lives) return moves;
  for (const ReplicaRun& run : runs()) {
    if (replica_at(run).stage == Stage::kStarting && pods.find(key_of(run)) == nullptr)
      moves.create.push_back(run);
  }
  return moves;
}

bool PodGang::is_replacing(const PodTable& pods) const {
  const State& state = lifecycle_.state();
  if (state.phase == Phase::kRestarting || (state.pause && state.pause->requeue)) return true;
  if (state.phase == Phase::kStarting && state.quick_restarts > 0) return true;
  return std::ranges::any_of(runs(), [&](const ReplicaRun& run) {
    const ReplicaState& replica = replica_at(run);
    if (!replica.restart_at && (replica.stage != Stage::kStarting || replica.quick_restarts == 0))
      return false;
    const PodFacts* pod = pod_of(run, pods);
    return pod == nullptr || pod->runs_ended == 0 || pod->failure;
  });
}

SavedState PodGang::saved() const {
  SavedState saved{.state = lifecycle_.state(), .actions = actions_};
  for (const RoleCharter& role : lifecycle_.charter().roles) saved.roles.push_back(role.name);
  return saved;
}

std::vector<ReplicaRun> PodGang::runs() const {
  std::vector<ReplicaRun> all;
  const std::vector<RoleState>& roles = lifecycle_.state().roles;
  for (size_t role = 0; role < roles.size(); ++role) {
    for (int index = 0; const ReplicaState& replica : roles[role].replicas)
      all.push_back({role, index++, replica.attempt});
  }
  return all;
}

const ReplicaState& PodGang::replica_at(const ReplicaRun& run) const {
  return lifecycle_.state().roles.at(run.role).replicas.at(static_cast<size_t>(run.index));
}

PodKey PodGang::key_of(const ReplicaRun& run) const {
  return {lifecycle_.charter().roles.at(run.role).name, run.index};
}

const PodFacts* PodGang::pod_of(const ReplicaRun& run, const PodTable& pods) const {
  const PodFacts* pod = pods.find(key_of(run));
  if (pod == nullptr || pod->attempt < lifecycle_.state().gang_attempt) return nullptr;
  const bool may_run_again = pod->restarts_in_place && !pod->is_finished() && !pod->is_gone;
  return may_run_again || run.attempt <= pod->attempt + pod->restarts ? pod : nullptr;
}

bool PodGang::has_succeeded(const PodFacts& pod) const {
  return !pod.failure &&
         (pod.phase == PodPhase::kSucceeded || (is_native_ && pod.main_has_succeeded));
}

}  // namespace covey
