#include "targets/kubernetes/operator/cron_job_step.h"

#include <algorithm>

#include "base/format.h"
#include "core/workflow/workflow.h"
#include "job/formats/batch/cron_job.h"
#include "job/spec/cron.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

void raise_status_time(Json& status, const char* key, std::optional<Instant> time) {
  if (time > parse_api_time(text_in(status, {key}))) status[key] = format_api_time(*time);
}

Json cron_job_status(const Json& cron_job, const std::vector<MemberJob>& jobs) {
  Json status = value_at(cron_job, {"status"});
  if (!status.is_object()) status = Json::object();
  status.erase("active");
  for (const MemberJob& job : jobs) {
    raise_status_time(status, "lastScheduleTime", job.scheduled);
    if (job.phase() == "Completed") {
      raise_status_time(status, "lastSuccessfulTime",
                        parse_api_time(text_in(job.status, {"state", "lastTransitionTime"})));
    }
    if (job.has_ended()) continue;
    // In the API server's order, so that an unchanged list compares as equal.
    status["active"].push_back({{"apiVersion", kVolcanoBatch},
                                {"kind", "Job"},
                                {"name", job.name},
                                {"namespace", text_in(cron_job, {"metadata", "namespace"})},
                                {"uid", job.uid}});
  }
  return status;
}

void trim_history(std::vector<MemberJob> jobs, const char* phase, int64_t limit,
                  WorkflowStep& step) {
  std::erase_if(jobs, [&](const MemberJob& job) { return job.phase() != phase; });
  std::ranges::stable_sort(jobs, {}, &MemberJob::created);
  const int64_t excess = std::max<int64_t>(std::ssize(jobs) - std::max<int64_t>(limit, 0), 0);
  step.remove.insert(step.remove.end(), jobs.begin(), jobs.begin() + excess);
}

Json scheduled_job(const Json& cron_job, const Schedule& schedule, std::chrono::seconds second) {
  const Instant time(second);
  // Volcano names a job after its minute, which has room for one run only.
  const auto next = Cron(schedule.cron, schedule.time_zone).next(time);
  const bool is_frequent = next && *next - time < std::chrono::minutes(1);
  const Json& pattern = value_at(cron_job, {"spec", "jobTemplate"});
  Json job = owned_volcano_job(
      cron_job, format("{}-{}", name_in(cron_job), second.count() / (is_frequent ? 1 : 60)),
      value_at(pattern, {"spec"}));
  for (const char* key : {"labels", "annotations"}) {
    if (const Json& marks = value_at(pattern, {"metadata", key}); marks.is_object())
      job["metadata"][key] = marks;
  }
  job["metadata"]["annotations"][kScheduledFor] =
      format_in_zone(time, schedule.time_zone.empty() ? "UTC" : schedule.time_zone);
  return job;
}

// The schedule begins anew at its last run. So, as under Volcano, a run that was held up by
// `suspend` or by `Forbid` is made up for, unless it is past its deadline.
void advance_schedule(const Json& cron_job, const Schedule& schedule, std::vector<MemberJob> active,
                      WorkflowStep& step, Instant now) {
  std::erase_if(active, std::mem_fn(&MemberJob::has_ended));
  const Instant created =
      parse_api_time(text_in(cron_job, {"metadata", "creationTimestamp"})).value_or(now);
  Workflow runs(SchedulePlan{
      schedule, parse_api_time(text_in(step.status, {"lastScheduleTime"})).value_or(created)});
  // Below zero, no key can be that of a time.
  for (MemberKey key = 0; const MemberJob& job : active)
    runs.add(--key, {WorkflowMember::Stage::kSubmitted, job.name});
  std::ignore = runs.apply(WorkflowOpened{}, now);
  if (runs.heeds(TimeCame{}, now) && schedule.overlap == Overlap::kSkip && !active.empty()) {
    step.notices.push_back(
        {"ForbidConcurrent", "a run is due, but " + active.front().name + " has not ended", true});
  }
  for (const WorkflowEffect& effect : runs.apply(TimeCame{}, now)) {
    const auto* stop = std::get_if<StopMember>(&effect);
    if (stop == nullptr) continue;
    step.remove.push_back(active.at(static_cast<size_t>(-stop->member - 1)));
    std::ignore = runs.apply(MemberEnded{stop->member, Phase::kCancelled}, now);
  }
  for (const WorkflowEffect& effect : runs.outstanding()) {
    const std::chrono::seconds second(std::get<SubmitMember>(effect).member);
    step.create.push_back(scheduled_job(cron_job, schedule, second));
  }
  step.wake_at = runs.deadline();
}

}  // namespace

WorkflowStep plan_cron_job(const Json& cron_job, const std::vector<MemberJob>& jobs, Instant now) {
  const Json& spec = value_at(cron_job, {"spec"});
  Diagnostics diagnostics;
  const Node written = node_from_json(spec);
  const Schedule schedule = read_cron_job_schedule(Field(written, "spec", diagnostics));
  WorkflowStep step{.status = cron_job_status(cron_job, jobs), .notices = notices_of(diagnostics)};
  if (diagnostics.has_errors()) return step;
  trim_history(jobs, "Completed", number_in(spec, {"successfulJobsHistoryLimit"}, 3), step);
  trim_history(jobs, "Failed", number_in(spec, {"failedJobsHistoryLimit"}, 1), step);
  advance_schedule(cron_job, schedule, jobs, step, now);
  return step;
}

}  // namespace covey
