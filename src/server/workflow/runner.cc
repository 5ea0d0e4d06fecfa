// How a WorkflowRunner hears of members, metrics and the time.

#include "server/workflow/runner.h"

#include <unistd.h>

#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/measurements.h"
#include "runtime/store/documents.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// The clock may be set, and a laptop may sleep.
constexpr Duration kLongestSleep = 10s;
constexpr Duration kBetweenLooksAtRuns = 50ms;
constexpr Duration kBetweenSamplerPolls = 2ms;

// The runner's thread lets these go first, or a long pipeline would keep them waiting.
class CallerLock {
 public:
  CallerLock(std::mutex& mutex, std::atomic<int>& waiting) : lock_(mutex, std::defer_lock) {
    ++waiting;
    lock_.lock();
    --waiting;
  }

 private:
  std::unique_lock<std::mutex> lock_;
};

const Sweep* sweep_of(const WorkflowPlan& plan) {
  const auto* search = std::get_if<SearchPlan>(&plan);
  return search != nullptr ? &search->sweep : nullptr;
}

}  // namespace

WorkflowRunner::WorkflowRunner(const std::string& home, Dispatcher& dispatcher,
                               const Snapshots& snapshots, EventLog& events)
    : dispatcher_(dispatcher),
      snapshots_(snapshots),
      events_(events),
      store_(home),
      table_(store_.job_table()->database()) {
  dispatcher_.tell_changes_to(
      [this](const JobRecord& job, bool has_ended) { note_change(job, has_ended); });
}

void WorkflowRunner::note_change(const JobRecord& job, bool has_ended) {
  const std::scoped_lock lock(inbox_mutex_);
  if (has_ended) inbox_.push_back(job.id);
  if (has_ended && !job.group.empty()) inbox_.push_back(job.group);
  is_woken_ = true;
  inbox_filled_.notify_one();
}

void WorkflowRunner::run() {
  std::string last_problem;
  for (;;) {
    Instant due = now() + 1s;
    try {
      for (bool is_busy = true; is_busy;) {
        while (callers_waiting_ > 0) std::this_thread::yield();
        const std::scoped_lock lock(mutex_);
        if (is_stale_) reload();
        is_busy = take_one_step();
      }
      const std::scoped_lock lock(mutex_);
      due = std::min(attend_to_time(), read_metrics());
      if (take_one_step()) continue;
    } catch (const std::exception& error) {
      const std::scoped_lock lock(mutex_);
      is_stale_ = true;
      if (std::exchange(last_problem, error.what()) != error.what())
        write_all(STDERR_FILENO, format("covey: workflows wait: {}\n", error.what()));
      due = now() + 1s;
    }
    std::unique_lock lock(inbox_mutex_);
    inbox_filled_.wait_for(lock, due - now(), [this] { return is_woken_; });
    is_woken_ = false;
  }
}

void WorkflowRunner::reload() {
  open_.clear();
  listeners_.clear();
  runs_.clear();
  trials_.clear();
  to_submit_.clear();
  to_stop_.clear();
  to_finish_.clear();
  for (WorkflowRecord& record : table_.unfinished()) {
    const std::string id = record.id;
    try {
      if (!record.end) load(std::move(record));
    } catch (const DatabaseError&) {
      throw;
    } catch (const std::exception& error) {
      write_all(STDERR_FILENO, format("covey: setting {} aside: {}\n", id, error.what()));
    }
  }
  is_stale_ = false;
}

void WorkflowRunner::load(WorkflowRecord record) {
  const std::string id = record.id;
  WorkflowPlan plan = table_.plan_of(id);
  Workflow workflow(plan);
  table_.replay(id, workflow);
  Open& open = open_.emplace(id, Open{std::move(record), std::move(plan), std::move(workflow)})
                   .first->second;
  if (const auto* pipeline = std::get_if<PipelinePlan>(&open.plan)) {
    for (MemberKey key = 0; const StepPlan& step : pipeline->steps)
      open.step_keys[step.name] = key++;
  }
  for (const auto& [key, member] : open.workflow.members()) {
    if (member.stage == WorkflowMember::Stage::kEnded || member.id.empty()) continue;
    watch(open, key);
    to_look_at_.push_back(member.id);
  }
  queue_effects(open, open.workflow.outstanding());
  if (open.record.parent.empty()) to_open_.push_back(id);
}

void WorkflowRunner::watch(const Open& open, MemberKey key) {
  const WorkflowMember& member = open.workflow.members().at(key);
  listeners_.emplace(member.id, Listener(open.record.id, key));
  if (member.is_foreign && store_.is_run(member.id)) runs_.insert(member.id);
}

void WorkflowRunner::record(Open& open, const WorkflowEvent& event) {
  const Instant at = now();
  if (!open.workflow.heeds(event, at)) return;
  // A schedule with no open run needs only the last time that has passed.
  const bool starts_over = std::holds_alternative<TimeCame>(event) && open.workflow.unended() == 0;
  dispatcher_.write([&](Database& database) {
    WorkflowTable table(database);
    if (starts_over) {
      auto& plan = std::get<SchedulePlan>(open.plan);
      plan.since = open.workflow.since().value();
      plan.schedule.paused = false;
      table.add(open.record, plan);
      table.clear_journal(open.record.id);
      table.append(open.record.id, WorkflowOpened{}, at);
    }
    table.append(open.record.id, event, at);
    if (!std::holds_alternative<WorkflowOpened>(event)) return;
    open.record.awaits.clear();
    table.save(open.record);
  });
  queue_effects(open, open.workflow.apply(event, at));
}

void WorkflowRunner::queue_effects(const Open& open, const std::vector<WorkflowEffect>& effects) {
  for (const WorkflowEffect& effect : effects) {
    if (const auto* stop = std::get_if<StopMember>(&effect)) {
      to_stop_.push_back({open.workflow.members().at(stop->member).id, stop->how});
    } else {
      to_submit_.emplace_back(open.record.id, std::get<SubmitMember>(effect).member);
    }
  }
  if (open.workflow.end()) to_finish_.push_back(open.record.id);
}

// Stops go first, so that a trial runs no longer than it has to.
bool WorkflowRunner::take_one_step() {
  {
    const std::scoped_lock lock(inbox_mutex_);
    std::ranges::move(std::exchange(inbox_, {}), std::back_inserter(to_look_at_));
  }
  const auto take = [](auto& queue) {
    auto first = std::move(queue.front());
    queue.pop_front();
    return first;
  };
  if (!to_stop_.empty()) {
    stop_members();
  } else if (!to_finish_.empty()) {
    if (const auto found = open_.find(take(to_finish_)); found != open_.end())
      finish(found->second);
  } else if (!to_open_.empty()) {
    if (const auto found = open_.find(take(to_open_)); found != open_.end())
      record(found->second, WorkflowOpened{});
  } else if (!to_submit_.empty()) {
    const auto [id, key] = take(to_submit_);
    if (const auto found = open_.find(id); found != open_.end()) submit_member(found->second, key);
  } else if (!to_look_at_.empty()) {
    look_at(take(to_look_at_));
  } else {
    return false;
  }
  return true;
}

void WorkflowRunner::stop_members() {
  std::vector<Halt> jobs;
  for (Halt& halt : std::exchange(to_stop_, {})) {
    if (const auto nested = open_.find(halt.id); nested != open_.end()) {
      record(nested->second, halt.how);
    } else if (!is_group_id(halt.id)) {
      jobs.push_back(std::move(halt));
    } else if (!table_.find(halt.id)) {
      for (std::string& id : store_.job_table()->ids_in_group(halt.id))
        jobs.push_back({std::move(id), halt.how});
    }
  }
  dispatcher_.halt(jobs);
}

void WorkflowRunner::finish(Open& open) {
  WorkflowRecord record = open.record;
  record.end = open.workflow.end();
  // Whoever reads that it has ended may rely on it.
  dispatcher_.write(
      [&](Database& database) {
        WorkflowTable table(database);
        if (record.sweep) {
          // Its values may be many, and its trials have those that were used.
          table.add(record, SearchPlan{*record.sweep});
        } else {
          table.save(record);
        }
        table.clear_journal(record.id);
        if (record.root == record.id) table.forget_recipe(record.id);
        if (record.is_hidden) table.remove(record.id);
      },
      Durability::kAtOnce);
  open_.erase(record.id);
  to_look_at_.push_front(record.id);
  if (!record.is_hidden) {
    events_.publish({record.id, record.name, record.queue, record.owner,
                     std::string(name_of(record.end.value().phase))});
  }
}

void WorkflowRunner::look_at(const std::string& id) {
  const auto [first, last] = listeners_.equal_range(id);
  std::optional<MemberEnded> ended = first != last ? end_of(id) : std::nullopt;
  if (!ended) return;
  const std::vector<std::pair<std::string, Listener>> listeners(first, last);
  for (const auto& [member, listener] : listeners) {
    const auto found = open_.find(listener.first);
    if (found == open_.end()) continue;
    MemberEnded event = *ended;
    event.member = listener.second;
    if (const Sweep* sweep = sweep_of(found->second.plan); sweep != nullptr && sweep->goal) {
      if (const auto job = store_.job_table()->find(id)) {
        const GoalProgress& progress =
            read_trial(found->second, listener.second, job->record).progress;
        if (progress.best()) event.value = progress.best()->value;
        event.has_diverged = progress.has_diverged();
      }
    }
    record(found->second, event);
  }
  listeners_.erase(id);
  runs_.erase(id);
  trials_.erase(id);
}

// What has been removed cannot be shown to have succeeded.
std::optional<MemberEnded> WorkflowRunner::end_of(const std::string& id) {
  if (is_group_id(id)) {
    if (open_.contains(id)) return std::nullopt;
    const std::optional<WorkflowRecord> group = store_.find_group(id);
    if (group && !group->end) return std::nullopt;
    return group ? MemberEnded{.phase = group->end->phase, .results = group->end->results}
                 : MemberEnded{.phase = Phase::kFailed};
  }
  Phase phase = Phase::kFailed;
  if (const auto job = store_.job_table()->find(id)) {
    phase = job->grant ? Phase::kRunning : job->state.phase;
  } else if (store_.is_run(id)) {
    try {
      phase = store_.load(id).state.phase;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): damaged, or removed just now.
    }
  }
  return is_final(phase) ? std::optional(MemberEnded{.phase = phase, .results = {id}})
                         : std::nullopt;
}

Instant WorkflowRunner::attend_to_time() {
  Instant due = now() + (runs_.empty() ? kLongestSleep : kBetweenLooksAtRuns);
  for (const std::string& id : std::set(runs_)) look_at(id);
  for (auto& [id, open] : open_) {
    record(open, TimeCame{});
    due = std::min(due, open.workflow.deadline().value_or(due));
    if (open.unsampled.empty()) continue;
    submit_member(open, open.unsampled.extract(open.unsampled.begin()).value());
    due = std::min(due, now() + kBetweenSamplerPolls);
  }
  return due;
}

// A trial that is to be stopped runs on for at most a two-hundredth of its time so far.
Instant WorkflowRunner::read_metrics() {
  Instant due = Instant::max();
  const auto stops_early = [](const Open& open) {
    const Sweep* sweep = sweep_of(open.plan);
    return sweep != nullptr && sweep->early_stop;
  };
  if (std::ranges::none_of(open_, [&](const auto& entry) { return stops_early(entry.second); }))
    return due;
  const std::vector<JobRow> running = dispatcher_.granted_jobs();
  // A trial is judged against all that the trials before it have reported.
  if (const std::scoped_lock lock(inbox_mutex_); !inbox_.empty()) return now();
  for (const JobRow& job : running) {
    const auto search = open_.find(job.record.group);
    if (search == open_.end() || !stops_early(search->second)) continue;
    for (auto [listener, last] = listeners_.equal_range(job.record.id); listener != last;
         ++listener) {
      if (listener->second.first == job.record.group)
        read_trial(search->second, listener->second.second, job.record);
    }
    due = std::min(due,
                   now() + std::clamp<Duration>((now() - job.grant.value().since) / 200, 5ms, 1s));
  }
  return due;
}

const WorkflowRunner::Trial& WorkflowRunner::read_trial(Open& search, MemberKey key,
                                                        const JobRecord& job) {
  const Goal& goal = sweep_of(search.plan)->goal.value();
  Trial& trial = trials_.try_emplace(job.id, Trial{GoalProgress(goal)}).first->second;
  const LogFolder logs{store_.dir_of(job.id), job.uid, job.gid};
  trial.offset = each_metric_row(logs, trial.offset, [&](const MetricRow& row) {
    const GoalProgress& progress = trial.progress;
    if (!trial.progress.take(row)) return;
    record(search,
           MemberReported{key, progress.latest().value().step,
                          progress.has_diverged() ? std::nullopt
                                                  : std::optional(progress.best().value().value)});
  });
  return trial;
}

Receipt WorkflowRunner::submit(Submission submission, LayoutTerms terms) {
  Receipt receipt;
  {
    const CallerLock lock(mutex_, callers_waiting_);
    if (is_stale_) reload();
    receipt = admit(std::move(submission), std::move(terms));
  }
  note_change({}, false);
  return receipt;
}

void WorkflowRunner::cancel(const std::string& id, const WorkflowCancelled& how) {
  {
    const CallerLock lock(mutex_, callers_waiting_);
    if (is_stale_) reload();
    to_stop_.push_back({id, how});
    is_stale_ = true;  // If this fails halfway.
    // A second time for its members.
    while (!to_stop_.empty()) stop_members();
    is_stale_ = false;
  }
  note_change({}, false);
  sync_job_table(store_.home());
}

WorkflowRunner::Open& WorkflowRunner::schedule_named(const std::string& id) {
  if (is_stale_) reload();
  const auto found = open_.find(id);
  if (found == open_.end() || !std::holds_alternative<SchedulePlan>(found->second.plan))
    throw HttpError(404, format("there is no schedule {}", quote(id)));
  return found->second;
}

Json WorkflowRunner::schedule_json(const Open& open) {
  const Schedule& schedule = std::get<SchedulePlan>(open.plan).schedule;
  const auto time = [](std::optional<Instant> at) {
    return at ? Json(format_instant(*at)) : Json();
  };
  Json last;
  Strings active;
  for (const auto& [key, run] : open.workflow.members()) {
    const bool has_ended = run.stage == WorkflowMember::Stage::kEnded;
    if (!has_ended && !run.id.empty()) active.push_back(run.id);
    last = {{"id", run.id.empty() ? Json() : Json(run.id)},
            {"scheduledFor", time(Instant(std::chrono::seconds(key)))},
            {"outcome", has_ended ? Json(name_of(run.phase)) : Json()},
            {"problem", run.refusal.empty() ? Json() : Json(run.refusal)}};
  }
  return {{"id", open.record.id},
          {"name", open.record.name},
          {"owner", open.record.owner},
          {"queue", open.record.queue},
          {"createdAt", time(open.record.created)},
          {"cron", schedule.cron},
          {"timeZone", schedule.time_zone.empty() ? Json() : Json(schedule.time_zone)},
          {"overlap", name_of(schedule.overlap)},
          {"paused", open.workflow.is_paused()},
          {"nextRunAt", time(open.workflow.deadline())},
          {"lastRun", std::move(last)},
          {"active", active}};
}

Json WorkflowRunner::schedules() {
  const CallerLock lock(mutex_, callers_waiting_);
  if (is_stale_) reload();
  Json all = Json::array();
  for (auto& [id, open] : open_) {
    if (!std::holds_alternative<SchedulePlan>(open.plan)) continue;
    record(open, WorkflowOpened{});
    all.push_back(schedule_json(open));
  }
  return all;
}

Json WorkflowRunner::schedule(const std::string& id) {
  const CallerLock lock(mutex_, callers_waiting_);
  Open& open = schedule_named(id);
  record(open, WorkflowOpened{});
  return schedule_json(open);
}

Json WorkflowRunner::pause_schedule(const std::string& id, bool is_paused) {
  const CallerLock lock(mutex_, callers_waiting_);
  Open& open = schedule_named(id);
  record(open, WorkflowPaused{is_paused});
  note_change({}, false);
  sync_job_table(store_.home());
  return schedule_json(open);
}

Json WorkflowRunner::delete_schedule(const std::string& id) {
  const CallerLock lock(mutex_, callers_waiting_);
  Json schedule = schedule_json(schedule_named(id));
  dispatcher_.write(
      [&](Database& database) {
        WorkflowTable table(database);
        table.clear_journal(id);
        table.forget_recipe(id);
        table.remove(id);
      },
      Durability::kAtOnce);
  open_.erase(id);
  return schedule;
}

}  // namespace covey
