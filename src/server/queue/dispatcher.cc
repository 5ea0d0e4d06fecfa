// How a Dispatcher starts jobs, stops them and records their ends.

#include "server/queue/dispatcher.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "core/lifecycle/lifecycle.h"
#include "runtime/journal/reserve.h"
#include "system/os/disk.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kDiskRetry = std::chrono::seconds(1);
constexpr const char* kLeftToOwner = "; it is not `resumable`, so it waits for `covey resume`";

Event event_for(Intent intent, const std::string& reason, Cause cause = Cause::kCancelled) {
  switch (intent) {
    case Intent::kRun:
      return ResumeRequested{};
    case Intent::kCancel:
      return CancelRequested{reason, std::nullopt, cause};
    case Intent::kKill:
      return CancelRequested{reason, Duration::zero(), cause};
    default:
      return SuspendRequested{reason, intent == Intent::kPreempt};
  }
}

State state_at_end(const JobRow& job, const Grant& grant, const Ending& ending,
                   const std::string& boot) {
  const bool began =
      ending.state && (ending.state->attempt > job.state.attempt || is_final(ending.state->phase));
  Lifecycle lifecycle(job.record.charter, began ? *ending.state : job.state);
  if (!ending.problem.empty()) lifecycle.apply(StartRefused{ending.problem}, now());
  // Only a journal's end is synced. If the machine has stopped, it may lack that the job began.
  const bool surely_unstarted = ending.was_reported || (ending.was_adopted && grant.boot == boot);
  if (began ? !is_parked(lifecycle.state().phase) : !surely_unstarted) {
    lifecycle.apply(grant.boot != boot ? event_after_reboot(job.record.charter) : SupervisorLost{},
                    now());
  }
  lifecycle.apply(event_for(grant.intent == Intent::kPreempt ? Intent::kRun : grant.intent,
                            grant.reason, grant.cause),
                  now());
  return lifecycle.state();
}

}  // namespace

Dispatcher::Dispatcher(std::string home, const ServerSettings& settings, EventLog& events,
                       std::function<void()> wake)
    : home_(std::move(home)),
      paths_(home_),
      settings_(settings),
      events_(events),
      wake_(std::move(wake)),
      boot_(boot_id()),
      job_table_(home_) {
  for (const std::string& target : driver_names())
    schedulers_.try_emplace(target, std::vector{capacity_on(target)}, settings.policy);
  recover();
  reserve_room_for_job_table(home_);
}

void Dispatcher::recover() {
  Database& database = job_table_.database();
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
      const Grant grant = granted_.try_emplace(ticket, Granted{job_table_.at(ticket)})
                              .first->second.job.grant.value();
      size_t replicas = 0;
      for (const Part& part : claim.parts) replicas += static_cast<size_t>(part.count);
      scheduler_for(demand.target).adopt(claim, std::vector<int>(replicas), grant.since);
      for (const std::string& gpu : grant.gpus) ++gpu_users_[gpu];
      adopt_loans(granted_.at(ticket));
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
  for (const Ticket ticket : interrupted) suspend_if_preempted(job_table_.at(ticket));
}

// An earlier release also preempted jobs that cannot resume. They too wait for their owners.
void Dispatcher::suspend_if_preempted(JobRow job) {
  if (job.grant && job.grant->intent == Intent::kPreempt) {
    change_granted(granted_.at(job.ticket), Intent::kSuspend, job.grant->reason + kLeftToOwner);
  } else if (!job.grant && job.state.pause && job.state.pause->requeue) {
    const std::string reason = job.state.pause->reason + kLeftToOwner;
    change_parked(std::move(job), Intent::kSuspend, reason);
  }
}

Demand Dispatcher::stored_demand(Ticket ticket, const std::string& text) {
  Demand demand = decode_demand(text);
  if (!demand.resumable) demand.resumable = job_table_.at(ticket).record.charter.resumable;
  return demand;
}

Claim Dispatcher::claim_of(const Demand& demand, Ticket ticket, const std::string& queue,
                           const std::string& owner, const State& state) {
  return claim_for(demand, ticket, queue, owner, state,
                   capacity_of(queue_named(queue), capacity_on(demand.target)));
}

Amount Dispatcher::capacity_on(const std::string& target) const {
  return capabilities_of(target).uses_this_machine ? settings_.capacity : kClusterCapacity;
}

Scheduler& Dispatcher::scheduler_for(const std::string& target) {
  return schedulers_.at(driver_named(target).name());
}

void Dispatcher::enqueue(const JobRow& job) {
  scheduler_for(job.record.target)
      .enqueue(claim_of(stored_demand(job.ticket, job_table_.documents(job.ticket).claim),
                        job.ticket, job.record.queue, job.record.owner, job.state));
}

void Dispatcher::save(const JobRow& job) { job_table_.save(job, true); }

void Dispatcher::publish(const JobRecord& record, std::string_view state, int attempt) {
  events_.publish(
      {record.id, record.name, record.queue, record.owner, std::string(state), attempt});
  const auto phase = enum_named<Phase>(state);
  if (observer_ && phase != Phase::kQueued) observer_(record, phase && is_final(*phase));
}

void Dispatcher::request(const std::string& id, Intent intent, const std::string& reason) {
  const bool is_in_burst = bursts_.note_request(now());
  {
    const std::scoped_lock lock(mutex_);
    std::optional<JobRow> job = job_table_.find(id);
    if (!job)
      throw HttpError(409,
                      format("job {} was started by `covey run`, and has no queue to wait in", id));
    if (job->grant) {
      change_granted(granted_.at(job->ticket), intent, reason);
    } else {
      change_parked(std::move(*job), intent, reason);
    }
  }
  wake_();
  sync_job_table(home_);
  bursts_.note_answer(now(), is_in_burst);
}

void Dispatcher::change_granted(Granted& granted, Intent intent, const std::string& reason,
                                Cause cause) {
  const Intent current = granted.job.grant.value().intent;
  if (current >= Intent::kCancel && intent < Intent::kCancel) {
    throw HttpError(409, format("job {} is being cancelled", granted.job.record.id));
  }
  if (intent == Intent::kRun ? current != Intent::kSuspend : intent <= current) return;
  JobRow changed = granted.job;
  changed.grant->intent = intent;
  changed.grant->reason = reason;
  changed.grant->cause = cause;
  try {
    save(changed);
  } catch (const DatabaseError&) {
    // Stopping a job is how a full disk gets mended, and the job's own journal records it too.
    if (intent == Intent::kRun) throw;
  }
  granted.job = std::move(changed);
}

void Dispatcher::change_parked(JobRow job, Intent intent, const std::string& reason) {
  const Phase before = job.state.phase;
  if (is_final(before) && intent < Intent::kCancel) {
    throw HttpError(409,
                    format("job {} has already ended: it is {}", job.record.id, name_of(before)));
  }
  const bool was_in_queue = job.is_in_queue();
  Lifecycle lifecycle(job.record.charter, std::move(job.state));
  lifecycle.apply(event_for(intent, reason), now());
  job.state = lifecycle.state();
  if (job.state.phase == before) return;
  save(job);
  if (was_in_queue) scheduler_for(job.record.target).remove(job.ticket);
  if (job.is_in_queue()) enqueue(job);
  if (is_final(job.state.phase)) ++counts_.ended[job.state.phase];
  publish(job.record, name_of(job.state.phase), job.state.attempt);
}

bool Dispatcher::is_granted(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(granted_,
                             [&](const auto& entry) { return entry.second.job.record.id == id; });
}

Json Dispatcher::explain(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const std::optional<JobRow> job = job_table_.find(id);
  if (!job || !job->is_in_queue()) return nullptr;
  const Explanation why = scheduler_for(job->record.target).explain(job->ticket, now());
  const auto mention = [&](Ticket ticket) {
    const JobRecord other = job_table_.at(ticket).record;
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
          {"usesThisMachine", capabilities_of(job->record.target).uses_this_machine},
          {"short", amount_json(why.lacking)},
          {"aheadCount", why.ahead_count},
          {"ahead", std::move(ahead)},
          {"reservedFor", why.reserved_for ? mention(*why.reserved_for) : Json()}};
}

ServerCounts Dispatcher::counts() {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::vector<JobRow> Dispatcher::granted_jobs() {
  const std::scoped_lock lock(mutex_);
  std::vector<JobRow> jobs;
  for (const auto& [ticket, granted] : granted_) jobs.push_back(granted.job);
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
      grant(std::exchange(starting, {}), round);
      stop->ticket < 0 ? recall(*stop, round) : preempt(*stop);
    }
  }
  grant(starting, round);
  if (!disk_is_full_) review_loans(round);
  for (auto& [ticket, granted] : granted_) {
    const Grant& grant = granted.job.grant.value();
    if (std::exchange(granted.told, grant.intent) != grant.intent && grant.intent != Intent::kRun) {
      round.orders.emplace_back(ticket, event_for(grant.intent, grant.reason, grant.cause));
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
  if (must_sync) sync_job_table(home_);
  return round;
}

Assignment Dispatcher::assignment_for(JobRow job) {
  JobDocuments documents = job_table_.documents(job.ticket);
  const Demand demand = decode_demand(documents.claim);
  std::string context = job_table_.context_of(job.ticket);
  return {std::move(job),
          std::move(documents.secret_spec.empty() ? documents.spec : documents.secret_spec),
          std::move(context), capabilities_of(demand.target).uses_this_machine ? demand.gpus() : 0};
}

Assignment Dispatcher::reassign(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  Granted& granted = granted_.at(ticket);
  granted.told = Intent::kRun;
  return assignment_for(granted.job);
}

void Dispatcher::grant(const std::vector<Ticket>& tickets, Round& round) {
  if (tickets.empty()) return;
  std::vector<Assignment> starts;
  std::map<Ticket, Granted> grants;
  for (const Ticket ticket : tickets) {
    Assignment start = assignment_for(job_table_.at(ticket));
    start.job.grant = Grant{now(), boot_, take_gpus(start.gpus)};
    Granted& granted = grants[ticket] = {start.job, Intent::kRun, share_of(start.job)};
    if (granted.share) {
      borrow(granted);
      granted.job.state.room = granted.share->held();
      start.job = granted.job;
    }
    starts.push_back(std::move(start));
  }
  try {
    job_table_.database().transact([&] {
      for (const Assignment& start : starts) job_table_.update(start.job);
    });
  } catch (const DatabaseError&) {
    disk_is_full_ = true;
    for (const Assignment& start : starts) {
      Granted& granted = grants.at(start.job.ticket);
      if (granted.share) repay(granted, 0);
      release_gpus(granted.job.grant.value());
      scheduler_for(start.job.record.target).remove(start.job.ticket);
      enqueue(start.job);
    }
    return;
  }
  for (Assignment& start : starts) {
    const JobRow& job = start.job;
    if (job.state.attempt == 0) {
      ++counts_.started;
      counts_.wait_seconds += std::max(0.0, to_seconds(now() - job.record.created));
    }
    granted_[job.ticket] = std::move(grants.at(job.ticket));
    publish(job.record, name_of(Phase::kStarting), job.state.attempt + 1);
    round.starts.push_back(std::move(start));
  }
}

void Dispatcher::preempt(const PreemptJob& decision) {
  const auto victim = granted_.find(decision.ticket);
  if (victim == granted_.end() || victim->second.job.grant.value().intent != Intent::kRun) return;
  ++counts_.preempted;
  const std::string reason = format(
      "preempted for job {}: {}", job_table_.at(decision.in_favour_of).record.id, decision.reason);
  if (victim->second.job.record.charter.resumable) {
    change_granted(victim->second, Intent::kPreempt, reason);
  } else {
    change_granted(victim->second, Intent::kSuspend, reason + kLeftToOwner);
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

void Dispatcher::release_gpus(const Grant& grant) {
  for (const std::string& gpu : grant.gpus) --gpu_users_[gpu];
}

void Dispatcher::note_phase(Ticket ticket, const PhaseChanged& change) {
  const std::scoped_lock lock(mutex_);
  const JobRow& job = granted_.at(ticket).job;
  const bool was_said =
      change.phase == name_of(Phase::kStarting) && change.attempt == job.state.attempt + 1;
  if (!was_said) publish(job.record, change.phase, change.attempt);
  note_size(granted_.at(ticket), change);
}

bool Dispatcher::settle(const Ending& ending) {
  const std::scoped_lock lock(mutex_);
  JobRow job = granted_.at(ending.ticket).job;
  const Grant grant = std::exchange(job.grant, std::nullopt).value();
  job.state = state_at_end(job, grant, ending, boot_);
  try {
    // A supervisor has synced the end that it reported.
    job_table_.save(job, !ending.state || !is_final(ending.state->phase));
  } catch (const DatabaseError&) {
    return false;
  }
  has_unsynced_ends_ = true;
  Granted& granted = granted_.at(job.ticket);
  if (granted.share) repay(granted, 0);
  release_gpus(granted.job.grant.value());
  granted_.erase(job.ticket);
  scheduler_for(job.record.target).remove(job.ticket);
  if (job.state.phase == Phase::kQueued) enqueue(job);
  if (is_final(job.state.phase)) ++counts_.ended[job.state.phase];
  publish(job.record, name_of(job.state.phase), job.state.attempt);
  return true;
}

}  // namespace covey
