#include "job/formats/batch/cron_job.h"

#include <array>

#include "job/formats/covey_workflow.h"
#include "job/formats/kubernetes/manifest.h"

namespace covey {
namespace {

// The template as a manifest of its own, under the CronJob's name and in its namespace.
Node job_in_cron_job(const Node& cron_job, const Node& pattern) {
  Node job = pattern;
  Node& metadata = job.at("metadata");
  const Node* heading = cron_job.find("metadata");
  for (const char* key : {"name", "generateName", "namespace"}) {
    metadata.erase(key);
    if (const Node* value = heading != nullptr ? heading->find(key) : nullptr)
      metadata.at(key) = *value;
  }
  job.at("kind") = *cron_job.find("kind");
  return job;
}

}  // namespace

Schedule read_cron_job_schedule(const Field& spec) {
  constexpr std::array kOverlaps{Overlap::kAllow, Overlap::kSkip, Overlap::kReplace};
  Fields fields(spec, kLenient);
  fields.accept({"jobTemplate"});
  const Field line = fields.required("schedule", "write it like \"30 2 * * *\"");
  const auto policy = fields["concurrencyPolicy"].one_of({"Allow", "Forbid", "Replace"});
  Schedule schedule{.cron = line.text().value_or("@daily"),
                    .time_zone = fields["timeZone"].text().value_or(""),
                    .overlap = kOverlaps.at(policy.value_or(0)),
                    .paused = fields["suspend"].boolean().value_or(false)};
  if (const auto seconds = fields["startingDeadlineSeconds"].integer(0))
    schedule.catch_up = std::chrono::seconds(*seconds);
  for (const char* key : {"successfulJobsHistoryLimit", "failedJobsHistoryLimit"})
    fields[key].integer(0);
  check_schedule(schedule, line, fields["timeZone"]);
  return schedule;
}

Job read_cron_job(const Field& root, Job (*read_job)(const Field& root)) {
  Fields top(root, kLenient);
  Job job = start_import(top);
  const Field spec = top.required("spec");
  const Field pattern = spec["jobTemplate"];
  if (pattern.is_map()) {
    const Node manifest = job_in_cron_job(root.node(), pattern.node());
    job = read_job(Field(manifest, pattern.place().field, root.diagnostics()));
  } else {
    if (spec) pattern.expected("a job", "write it like {spec: {...}}");
    // A job with no role would get further errors.
    job.roles.push_back({.name = "worker"});
  }
  if (!spec) return job;
  job.schedule = read_cron_job_schedule(spec);
  job.where.record("schedule", spec["schedule"].place());
  return job;
}

}  // namespace covey
