// How a Store shows and removes pipelines and sweeps. A grid with no goal has no workflow, and is
// known only from its jobs.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/measurements.h"
#include "runtime/store/store.h"
#include "system/os/system.h"

namespace covey {
namespace {

WorkflowEnd end_of_grid(const std::map<Phase, int64_t>& counts) {
  int64_t all = 0;
  for (const auto& [phase, count] : counts) all += count;
  for (const Phase phase : {Phase::kFailed, Phase::kCancelled}) {
    if (!counts.contains(phase)) continue;
    return {phase, format("{} of {} {}", counts.at(phase), counted(all, "trial"),
                          phase == Phase::kFailed ? "failed" : "did not run to the end")};
  }
  return {};
}

// What the members of a group add up to.
struct Tally {
  std::map<Phase, int64_t> counts;
  std::optional<Instant> started;
  std::optional<Instant> ended;

  void add(const State& state) {
    ++counts[state.phase];
    if (state.started) started = std::min(*state.started, started.value_or(*state.started));
    ended = std::max(ended, state.ended);
  }

  Phase open_phase() const {
    const auto has = [this](Phase phase) { return counts.contains(phase); };
    if (has(Phase::kStarting) || has(Phase::kRunning) || has(Phase::kRestarting))
      return Phase::kRunning;
    if (has(Phase::kSuspended)) return Phase::kSuspended;
    return started ? Phase::kRunning : Phase::kQueued;
  }
};

Json goal_json(const std::optional<Goal>& goal) {
  return goal ? Json{{goal->maximizes ? "maximize" : "minimize", goal->metric}} : Json();
}

Json member_json(const Json& summary) {
  Json json;
  for (const char* key : {"id", "state", "cause", "reason", "elapsedSeconds"})
    json[key] = summary.at(key);
  return json;
}

// As a job's, so that a client can read either.
JobView view_of_group(const WorkflowRecord& group, const Tally& tally) {
  JobView view;
  view.record = {.id = group.id,
                 .name = group.name,
                 .framework = group.framework,
                 .target = group.target,
                 .file = group.file,
                 .directory = group.directory,
                 .created = group.created,
                 .labels = group.labels,
                 .params = group.params,
                 .queue = group.queue,
                 .priority = group.priority,
                 .owner = group.owner,
                 .group = group.id,
                 .awaits = group.awaits};
  view.state.phase = group.end ? group.end->phase : tally.open_phase();
  view.state.started = tally.started;
  view.state.attempt = tally.started ? 1 : 0;
  if (group.end) {
    view.state.verdict = {group.end->phase, group.end->cause, group.end->reason};
    view.state.ended = tally.ended.value_or(group.end->at);
  }
  return view;
}

struct RankedTrial {
  std::pair<int, double> order;
  Json json;
};

RankedTrial rank_trial(const JobView& job, const std::optional<Goal>& goal) {
  RankedTrial trial{{}, member_json(summary_json(job, now()))};
  GoalProgress progress(goal.value_or(Goal()));
  std::optional<int64_t> step;
  if (goal && job.state.attempt > 0) {
    each_metric_row(job.logs(), 0, [&](const MetricRow& row) {
      if (progress.take(row)) step = std::max(step, std::optional(progress.latest().value().step));
      step = std::max(step, row.reading.step);
    });
  } else if (job.state.attempt > 0) {
    const LatestValues latest = read_latest_values(job.logs());
    for (const auto& [name, row] : latest.rows()) step = std::max(step, row.reading.step);
  }
  if (goal) trial.order = trial_order(*goal, progress, job.state.phase == Phase::kFailed);
  const std::optional<CurvePoint>& best = progress.best();
  trial.json.update({{"params", job.record.params},
                     {"value", best ? Json(best->value) : Json()},
                     {"valueStep", best ? Json(best->step) : Json()},
                     {"step", step},
                     {"diverged", progress.has_diverged()}});
  return trial;
}

// One that was stopped may lack the files that a later step needs.
Json best_of(const Json& trials) {
  for (const Json& trial : trials) {
    if (trial["value"].is_null() || trial["diverged"] == true || trial["state"] == "Failed") break;
    if (trial["state"] != "Cancelled")
      return {{"id", trial["id"]}, {"params", trial["params"]}, {"value", trial["value"]}};
  }
  return nullptr;
}

}  // namespace

std::optional<WorkflowRecord> Store::find_group(const std::string& id) {
  if (!is_group_id(id) || job_table() == nullptr) return std::nullopt;
  if (auto group = WorkflowTable(job_table()->database()).find(id))
    return group->is_hidden ? std::nullopt : group;
  const std::vector<JobRow> newest = job_table()->page({.group = id}, 1);
  if (newest.empty()) return std::nullopt;
  WorkflowRecord grid = workflow_record_for(newest.front().record);
  grid.id = id;
  if (!job_table()->has_open_job_in(id)) grid.end = end_of_grid(job_table()->count_group(id));
  return grid;
}

WorkflowRecord Store::load_group(const std::string& id) {
  if (auto group = find_group(id)) return *group;
  throw NoSuchJob(format("{} has been removed", id));
}

Json Store::group_json(const std::string& id, const std::optional<Goal>& by) {
  const WorkflowRecord group = load_group(id);
  Tally tally;
  std::map<std::string, JobView> jobs;
  std::optional<Goal> goal = group.sweep ? group.sweep->goal : std::nullopt;
  if (by && (!goal || by->metric != goal->metric || by->maximizes)) goal = by;
  const bool is_pipeline = group.kind() == PipelinePlan::kType;
  std::vector<RankedTrial> trials;
  for (JobRow& row : job_table()->rows_in_group(id)) {
    JobView job = view_of(std::move(row));
    if (is_pipeline) {
      jobs.try_emplace(job.record.id, std::move(job));
    } else {
      tally.add(job.state);
      trials.push_back(rank_trial(job, goal));
    }
  }
  Json more{{"kind", group.kind()}};
  if (is_pipeline) {
    more["steps"] = Json::array();
    const WorkflowPlan plan = WorkflowTable(job_table()->database()).plan_of(id);
    for (const StepPlan& step : std::get<PipelinePlan>(plan).steps) {
      if (step.name.empty()) continue;
      Json json{{"name", step.name}, {"id", step.id}, {"state", nullptr}};
      const auto own = jobs.find(step.id);
      if (const auto job = own != jobs.end() ? own->second : try_view_of_member(step.id)) {
        json.update(member_json(summary_json(*job, now())));
        if (!step.is_foreign) tally.add(job->state);
        if (is_group_id(step.id)) json["best"] = group_json(step.id, {})["best"];
      }
      json["reused"] = step.is_foreign;
      json["shared"] = WorkflowTable(job_table()->database()).is_in_another(step.id, id);
      json["after"] = Json::array();
      for (const MemberKey key : step.after) {
        const StepPlan& earlier = std::get<PipelinePlan>(plan).steps.at(static_cast<size_t>(key));
        json["after"].push_back(earlier.name.empty() ? earlier.id : earlier.name);
      }
      more["steps"].push_back(std::move(json));
    }
  } else {
    std::ranges::stable_sort(trials, {}, &RankedTrial::order);
    Json ranked = Json::array();
    for (RankedTrial& trial : trials) ranked.push_back(std::move(trial.json));
    const bool is_random = group.sweep && group.sweep->method != SearchMethod::kGrid;
    more.update({{"goal", goal_json(goal)},
                 {"method", name_of(group.sweep ? group.sweep->method : SearchMethod::kGrid)},
                 {"seed", is_random ? group.sweep->seed : std::nullopt},
                 {"planned", group.sweep ? group.sweep->trials : std::ssize(ranked)},
                 {"best", best_of(ranked)}});
    more["trials"] = std::move(ranked);
  }
  Json json = summary_json(view_of_group(group, tally), now());
  json["file"] = group.file.empty() ? Json() : Json(group.file);
  json["directory"] = group.directory;
  json.update(more);
  return json;
}

std::optional<JobView> Store::try_view_of_member(const std::string& id) {
  if (auto row = job_table()->find(id)) return view_of(std::move(*row));
  const std::optional<WorkflowRecord> group = find_group(id);
  if (!group) return std::nullopt;
  Tally tally;
  for (JobRow& row : job_table()->rows_in_group(id)) tally.add(view_of(std::move(row)).state);
  return view_of_group(*group, tally);
}

Strings Store::jobs_in_group(const std::string& id) {
  if (load_group(id).kind() != PipelinePlan::kType) return job_table()->ids_in_group(id);
  Strings ids;
  const WorkflowPlan plan = WorkflowTable(job_table()->database()).plan_of(id);
  for (const StepPlan& step : std::get<PipelinePlan>(plan).steps) {
    if (step.name.empty() || WorkflowTable(job_table()->database()).is_in_another(step.id, id))
      continue;
    if (job_table()->has(step.id)) ids.push_back(step.id);
    std::ranges::move(job_table()->ids_in_group(step.id), std::back_inserter(ids));
  }
  return ids;
}

void Store::remove_group(const std::string& id) {
  const std::optional<WorkflowRecord> group = find_group(id);
  if (!group) return;
  if (!group->end) throw Error(format("{} has not ended", id));
  refuse_to_remove_from_open_group(id, id);
  if (!jobs_in_group(id).empty()) throw Error(format("{} still has jobs; remove them first", id));
  Database& database = job_table()->database();
  database.transact([&] { WorkflowTable(database).remove(id); });
}

// Later steps need their files, and a search their metrics.
void Store::refuse_to_remove_from_open_group(const std::string& id, const std::string& group_id) {
  if (group_id.empty()) return;
  WorkflowTable workflows(job_table()->database());
  Strings holders = workflows.pipelines_with(id);
  std::ranges::move(workflows.pipelines_with(group_id), std::back_inserter(holders));
  holders.push_back(group_id);
  if (const auto group = workflows.find(group_id)) holders.push_back(group->root);
  for (const std::string& holder : holders) {
    const std::optional<WorkflowRecord> group = workflows.find(holder);
    if (group && !group->end && !group->is_hidden)
      throw Error(
          format("{0} has not ended, and needs its jobs; `covey cancel {0}` ends it", holder));
  }
}

WorkflowRecord workflow_record_for(const JobRecord& job) {
  return {.name = job.name,
          .owner = job.owner,
          .queue = job.queue,
          .target = job.target,
          .framework = job.framework,
          .file = job.file,
          .directory = job.directory,
          .priority = job.priority,
          .labels = job.labels,
          .created = job.created,
          .same_code = job.same_code};
}

}  // namespace covey
