// How a Dispatcher starts jobs, stops them and records their ends.

#include "server/dispatcher.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "lifecycle/lifecycle.h"
#include "os/file.h"
#include "os/system.h"
#include "store/reserve.h"

namespace covey {
namespace {

constexpr Duration kDiskRetry = std::chrono::seconds(1);
constexpr const char* kLeftToOwner = "; it is not `resumable`, so it waits for `covey resume`";

Event event_for(Intent intent, const std::string& reason) {
  switch (intent) {
    case Intent::kRun:
      return ResumeRequested{};
    case Intent::kCancel:
      return CancelRequested{reason};
    case Intent::kKill:
      return CancelRequested{reason, Duration::zero()};
    default:
      return SuspendRequested{reason, intent == Intent::kPreempt};
  }
}

State state_after(const LedgerJob& job, const Lease& lease, const Ending& ending,
                  const std::string& boot) {
  const bool began =
      ending.state && (ending.state->attempt > job.state.attempt || is_final(ending.state->phase));
  Lifecycle lifecycle(job.record.charter, began ? *ending.state : job.state);
  if (!ending.problem.empty()) lifecycle.apply(StartRefused{ending.problem}, now());
  // Only a journal's end is synced. If the machine has stopped, it may lack that the job began.
  const bool surely_unstarted = ending.was_reported || (ending.was_adopted && lease.boot == boot);
  if (began ? !is_parked(lifecycle.state().phase) : !surely_unstarted) {
    lifecycle.apply(SupervisorLost{}, now());
  }
  lifecycle.apply(
      event_for(lease.intent == Intent::kPreempt ? Intent::kRun : lease.intent, lease.reason),
      now());
  return lifecycle.state();
}

}  // namespace

Dispatcher::Dispatcher(std::string home, const ServerSettings& settings, EventLog& events,
                       std::function<void()> wake)
    : home_(std::move(home)),
      settings_(settings),
      events_(events),
      wake_(std::move(wake)),
      boot_(boot_id()),
      ledger_(home_) {
  for (const TargetType target :
       {TargetType::kLocal, TargetType::kKubernetes, TargetType::kSlurm}) {
    schedulers_.try_emplace(
        target, std::vector{target == TargetType::kLocal ? settings.capacity : kClusterCapacity},
        settings.policy);
  }
  recover();
  reserve_room_for_ledger(home_);
}

void Dispatcher::recover() {
  Database& database = ledger_.database();
  queues_[kDefaultQueue] = {{kDefaultQueue}};
  for (const auto& [name, json] : Documents(database, "queue").all())
    queues_[name] = queue_from_json(json);
  for (auto& [target, scheduler] : schedulers_) {
    for (const auto& [name, queue] : queues_) scheduler.set_queue(queue.terms);
  }
  last_ticket_ =
      parse_integer(database.run("SELECT max(ticket) FROM jobs").at(0).at(0)).value_or(0);

  std::vector<Ticket> interrupted;
  const auto take_up = [&](const Strings& row) {
    const Ticket ticket = parse_integer(row[0]).value_or(0);
    try {
      const State state = row[3].empty() ? State() : Json::parse(row[3]).get<State>();
      const Demand demand = stored_demand(ticket, row[2]);
      const Claim claim = claim_of(demand, ticket, row[1], row[5], state);
      if (row[4].empty()) {
        scheduler_for(demand.target).enqueue(claim);
        if (!claim.resumable && state.pause) interrupted.push_back(ticket);
        return;
      }
      const Lease lease =
          leased_.try_emplace(ticket, Leased{ledger_.at(ticket)}).first->second.job.lease.value();
      size_t replicas = 0;
      for (const Part& part : claim.parts) replicas += static_cast<size_t>(part.count);
      scheduler_for(demand.target).adopt(claim, std::vector<int>(replicas), lease.since);
      for (const std::string& gpu : lease.gpus) ++gpu_users_[gpu];
      adopt_loans(leased_.at(ticket));
      if (!claim.resumable) interrupted.push_back(ticket);
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO,
                format("covey: setting row {} of server.db aside: {}\n", ticket, error.what()));
    }
  };
  for (const char* phase : {"Leased", "Queued"}) {
    database.each_row("SELECT ticket, queue, claim, state, lease, owner FROM jobs WHERE phase = ?",
                      {phase}, take_up);
  }
  for (const Ticket ticket : interrupted) suspend_if_preempted(ledger_.at(ticket));
}

// An earlier release also preempted jobs that cannot resume. They too wait for their owners.
void Dispatcher::suspend_if_preempted(LedgerJob job) {
  if (job.lease && job.lease->intent == Intent::kPreempt) {
    change_leased(leased_.at(job.ticket), Intent::kSuspend, job.lease->reason + kLeftToOwner);
  } else if (!job.lease && job.state.pause && job.state.pause->requeue) {
    const std::string reason = job.state.pause->reason + kLeftToOwner;
    change_parked(std::move(job), Intent::kSuspend, reason);
  }
}

Demand Dispatcher::stored_demand(Ticket ticket, const std::string& text) {
  Demand demand = decode_demand(text);
  if (!demand.resumable) demand.resumable = ledger_.at(ticket).record.charter.resumable;
  return demand;
}

Claim Dispatcher::claim_of(const Demand& demand, Ticket ticket, const std::string& queue,
                           const std::string& owner, const State& state) {
  return claim_for(demand, ticket, queue, owner, state,
                   capacity_of(queue_named(queue),
                               demand.target == "local" ? settings_.capacity : kClusterCapacity));
}

Scheduler& Dispatcher::scheduler_for(const std::string& target) {
  return schedulers_.at(enum_named<TargetType>(target).value_or(TargetType::kLocal));
}

void Dispatcher::enqueue(const LedgerJob& job) {
  scheduler_for(job.record.target)
      .enqueue(claim_of(stored_demand(job.ticket, ledger_.papers(job.ticket).claim), job.ticket,
                        job.record.queue, job.record.owner, job.state));
}

void Dispatcher::save(const LedgerJob& job) { ledger_.save(job, true); }

void Dispatcher::publish(const JobRecord& record, std::string_view state, int attempt) {
  events_.publish(
      {record.id, record.name, record.queue, record.owner, std::string(state), attempt});
}

void Dispatcher::request(const std::string& id, Intent intent, const std::string& reason) {
  const bool is_in_burst = bursts_.note_request(now());
  {
    const std::scoped_lock lock(mutex_);
    std::optional<LedgerJob> job = ledger_.find(id);
    if (!job)
      throw HttpError(409,
                      format("job {} was started by `covey run`, and has no queue to wait in", id));
    if (job->lease) {
      change_leased(leased_.at(job->ticket), intent, reason);
    } else {
      change_parked(std::move(*job), intent, reason);
    }
  }
  wake_();
  sync_ledger(home_);
  bursts_.note_answer(now(), is_in_burst);
}

void Dispatcher::change_leased(Leased& leased, Intent intent, const std::string& reason) {
  const Intent current = leased.job.lease.value().intent;
  if (current >= Intent::kCancel && intent < Intent::kCancel) {
    throw HttpError(409, format("job {} is being cancelled", leased.job.record.id));
  }
  if (intent == Intent::kRun ? current != Intent::kSuspend : intent <= current) return;
  LedgerJob changed = leased.job;
  changed.lease->intent = intent;
  changed.lease->reason = reason;
  try {
    save(changed);
  } catch (const DatabaseError&) {
    // Stopping a job is how a full disk gets mended, and the job's own journal records it too.
    if (intent == Intent::kRun) throw;
  }
  leased.job = std::move(changed);
}

void Dispatcher::change_parked(LedgerJob job, Intent intent, const std::string& reason) {
  const Phase before = job.state.phase;
  if (is_final(before) && intent < Intent::kCancel) {
    throw HttpError(409,
                    format("job {} has already ended: it is {}", job.record.id, name_of(before)));
  }
  Lifecycle lifecycle(job.record.charter, std::move(job.state));
  lifecycle.apply(event_for(intent, reason), now());
  job.state = lifecycle.state();
  if (job.state.phase == before) return;
  save(job);
  if (before == Phase::kQueued) scheduler_for(job.record.target).remove(job.ticket);
  if (job.state.phase == Phase::kQueued) enqueue(job);
  if (is_final(job.state.phase)) ++counts_.ended[job.state.phase];
  publish(job.record, name_of(job.state.phase), job.state.attempt);
}

bool Dispatcher::is_leased(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(leased_,
                             [&](const auto& entry) { return entry.second.job.record.id == id; });
}

Json Dispatcher::explain(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const std::optional<LedgerJob> job = ledger_.find(id);
  if (!job || job->lease || job->state.phase != Phase::kQueued) return nullptr;
  const Explanation why = scheduler_for(job->record.target).explain(job->ticket, now());
  const auto mention = [&](Ticket ticket) {
    const JobRecord other = ledger_.at(ticket).record;
    return Json{{"id", other.id},
                {"name", other.name},
                {"queue", other.queue},
                {"owner", other.owner},
                {"priority", other.priority}};
  };
  Json ahead = Json::array();
  for (const Ticket ticket : why.ahead) ahead.push_back(mention(ticket));
  return {{"obstacle", disk_is_full_ ? "disk" : name_of(why.obstacle)},
          {"message", disk_is_full_ ? "the server's disk is full, so no job starts" : why.text},
          {"queue", job->record.queue},
          {"needs", amount_json(why.needed)},
          {"free", amount_json(why.free)},
          {"short", amount_json(why.lacking)},
          {"aheadCount", why.ahead_count},
          {"ahead", std::move(ahead)},
          {"reservedFor", why.reserved_for ? mention(*why.reserved_for) : Json()}};
}

ServerCounts Dispatcher::counts() {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::vector<LedgerJob> Dispatcher::leased_jobs() {
  const std::scoped_lock lock(mutex_);
  std::vector<LedgerJob> jobs;
  for (const auto& [ticket, leased] : leased_) jobs.push_back(leased.job);
  return jobs;
}

Round Dispatcher::next_round() {
  Round round;
  std::unique_lock lock(mutex_);
  const Instant began = now();
  disk_is_full_ = !has_room(home_);
  std::vector<Ticket> starting;
  std::vector<Decision> decisions;
  for (auto& [target, scheduler] : schedulers_) {
    if (!disk_is_full_) std::ranges::move(scheduler.schedule(now()), std::back_inserter(decisions));
  }
  for (const Decision& decision : decisions) {
    if (const auto* start = std::get_if<StartJob>(&decision)) starting.push_back(start->ticket);

    if (const auto* stop = std::get_if<PreemptJob>(&decision)) {
      // Its victim may be among those just started.
      lease(std::exchange(starting, {}), round);
      stop->ticket < 0 ? recall(*stop, round) : preempt(*stop);
    }
  }
  lease(starting, round);
  if (!disk_is_full_) review_loans(round);
  for (auto& [ticket, leased] : leased_) {
    const Lease& lease = leased.job.lease.value();
    if (std::exchange(leased.told, lease.intent) != lease.intent && lease.intent != Intent::kRun) {
      round.orders.emplace_back(ticket, event_for(lease.intent, lease.reason));
    }
  }
  for (const auto& [target, scheduler] : schedulers_) {
    const auto due = disk_is_full_ ? now() + kDiskRetry : scheduler.deadline();
    if (due) round.deadline = std::min(*due, round.deadline.value_or(*due));
  }
  ++counts_.rounds;
  counts_.round_seconds += to_seconds(now() - began);
  const bool must_sync = std::exchange(has_unsynced_ends_, false) || !round.starts.empty();
  lock.unlock();
  // If this fails, nothing is known of what the disk holds, and the server has to start over.
  if (must_sync) sync_ledger(home_);
  return round;
}

Assignment Dispatcher::assignment_for(LedgerJob job) {
  JobPapers papers = ledger_.papers(job.ticket);
  const Demand demand = decode_demand(papers.claim);
  std::string context = ledger_.context_of(job.ticket);
  return {std::move(job), std::move(papers.secret_spec.empty() ? papers.spec : papers.secret_spec),
          std::move(context), demand.target == "local" ? demand.gpus() : 0};
}

Assignment Dispatcher::reassign(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  Leased& leased = leased_.at(ticket);
  leased.told = Intent::kRun;
  return assignment_for(leased.job);
}

void Dispatcher::lease(const std::vector<Ticket>& tickets, Round& round) {
  if (tickets.empty()) return;
  std::vector<Assignment> starts;
  std::map<Ticket, Leased> leases;
  for (const Ticket ticket : tickets) {
    Assignment start = assignment_for(ledger_.at(ticket));
    start.job.lease = Lease{now(), boot_, take_gpus(start.gpus)};
    Leased& leased = leases[ticket] = {start.job, Intent::kRun, stretch_of(start.job)};
    if (leased.stretch) {
      borrow(leased);
      leased.job.state.room = leased.stretch->held();
      start.job = leased.job;
    }
    starts.push_back(std::move(start));
  }
  try {
    ledger_.database().transact([&] {
      for (const Assignment& start : starts) ledger_.update(start.job);
    });
  } catch (const DatabaseError&) {
    disk_is_full_ = true;
    for (const Assignment& start : starts) {
      Leased& leased = leases.at(start.job.ticket);
      if (leased.stretch) repay(leased, 0);
      release_gpus(leased.job.lease.value());
      scheduler_for(start.job.record.target).remove(start.job.ticket);
      enqueue(start.job);
    }
    return;
  }
  for (Assignment& start : starts) {
    const LedgerJob& job = start.job;
    if (job.state.attempt == 0) {
      ++counts_.started;
      counts_.wait_seconds += std::max(0.0, to_seconds(now() - job.record.created));
    }
    leased_[job.ticket] = std::move(leases.at(job.ticket));
    publish(job.record, name_of(Phase::kStarting), job.state.attempt + 1);
    round.starts.push_back(std::move(start));
  }
}

void Dispatcher::preempt(const PreemptJob& decision) {
  const auto victim = leased_.find(decision.ticket);
  if (victim == leased_.end() || victim->second.job.lease.value().intent != Intent::kRun) return;
  ++counts_.preempted;
  const std::string reason = format("preempted for job {}: {}",
                                    ledger_.at(decision.in_favour_of).record.id, decision.reason);
  if (victim->second.job.record.charter.resumable) {
    change_leased(victim->second, Intent::kPreempt, reason);
  } else {
    change_leased(victim->second, Intent::kSuspend, reason + kLeftToOwner);
  }
}

Strings Dispatcher::take_gpus(int64_t count) {
  Strings taken;
  for (const std::string& gpu : settings_.gpus) {
    if (std::ssize(taken) == count || gpu_users_[gpu] > 0) continue;
    ++gpu_users_[gpu];
    taken.push_back(gpu);
  }
  return taken;
}

void Dispatcher::release_gpus(const Lease& lease) {
  for (const std::string& gpu : lease.gpus) --gpu_users_[gpu];
}

void Dispatcher::note_phase(Ticket ticket, const PhaseChanged& change) {
  const std::scoped_lock lock(mutex_);
  const LedgerJob& job = leased_.at(ticket).job;
  const bool was_said =
      change.phase == name_of(Phase::kStarting) && change.attempt == job.state.attempt + 1;
  if (!was_said) publish(job.record, change.phase, change.attempt);
  note_size(leased_.at(ticket), change);
}

bool Dispatcher::settle(const Ending& ending) {
  const std::scoped_lock lock(mutex_);
  LedgerJob job = leased_.at(ending.ticket).job;
  const Lease lease = std::exchange(job.lease, std::nullopt).value();
  job.state = state_after(job, lease, ending, boot_);
  try {
    // A supervisor has synced the end that it reported.
    ledger_.save(job, !ending.state || !is_final(ending.state->phase));
  } catch (const DatabaseError&) {
    return false;
  }
  has_unsynced_ends_ = true;
  Leased& leased = leased_.at(job.ticket);
  if (leased.stretch) repay(leased, 0);
  release_gpus(leased.job.lease.value());
  leased_.erase(job.ticket);
  scheduler_for(job.record.target).remove(job.ticket);
  if (job.state.phase == Phase::kQueued) enqueue(job);
  if (is_final(job.state.phase)) ++counts_.ended[job.state.phase];
  publish(job.record, name_of(job.state.phase), job.state.attempt);
  return true;
}

}  // namespace covey
