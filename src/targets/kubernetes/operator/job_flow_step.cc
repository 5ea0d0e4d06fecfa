#include "targets/kubernetes/operator/job_flow_step.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "core/workflow/workflow.h"
#include "job/formats/volcano/job_flow.h"
#include "job/formats/volcano/patch.h"
#include "job/spec/commands.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// A job's entries in the flow's `jobStatusList` and `conditions`. Keys are written in the order of
// the alphabet, as the API server returns them, so that an unchanged status compares as equal.
struct FlowJobRecord {
  Json entry;
  Json condition;

  std::string phase() const { return text_in(entry, {"state"}); }
  bool has_failed() const { return is_among(phase(), {"Failed", "Terminated"}); }
  bool has_ended() const { return has_failed() || phase() == "Completed"; }
};
using FlowJobRecords = std::map<std::string, FlowJobRecord>;  // By the job's name.

Json extended_history(Json history, const std::string& phase, Instant now) {
  if (!history.is_array()) history = Json::array();
  if (phase.empty() || (!history.empty() && text_in(history.back(), {"state"}) == phase))
    return history;
  const std::string time = format_api_time(now);
  if (!history.empty()) {
    history.back() = {{"endTimestamp", time},
                      {"startTimestamp", text_in(history.back(), {"startTimestamp"})},
                      {"state", text_in(history.back(), {"state"})}};
  }
  history.push_back({{"startTimestamp", time}, {"state", phase}});
  return history;
}

FlowJobRecord flow_record_of(const MemberJob& job, const Json& old_entry, Instant now) {
  FlowJobRecord record;
  const auto put = [](Json& object, const char* key, const Json& value) {
    const bool is_blank = value.is_string() ? text_in(value, {}).empty() : value.empty();
    if (!is_blank && value != 0) object[key] = value;
  };
  if (job.has_ended())
    put(record.entry, "endTimestamp", value_at(job.status, {"state", "lastTransitionTime"}));
  put(record.entry, "name", job.name);
  put(record.entry, "restartCount", number_in(job.status, {"retryCount"}));
  put(record.entry, "runningHistories",
      extended_history(value_at(old_entry, {"runningHistories"}), job.phase(), now));
  put(record.entry, "startTimestamp", format_api_time(job.created));
  put(record.entry, "state", job.phase());
  put(record.condition, "createTime", format_api_time(job.created));
  put(record.condition, "phase", job.phase());
  for (const char* key : {"runningDuration", "taskStatusCount"})
    put(record.condition, key, value_at(job.status, {key}));
  return record;
}

// The record of a job that has ended outlasts the job, or its step would run again.
FlowJobRecords flow_records(const Json& status, const std::vector<MemberJob>& jobs, Instant now) {
  FlowJobRecords old;
  FlowJobRecords records;
  for (const Json& entry : value_at(status, {"jobStatusList"})) {
    const std::string name = text_in(entry, {"name"});
    old[name] = {entry, value_at(status, {"conditions", name})};
    if (old[name].has_ended()) records[name] = old[name];
  }
  for (const MemberJob& job : jobs)
    records[job.name] = flow_record_of(job, old[job.name].entry, now);
  return records;
}

const char* flow_list_for(const std::string& phase) {
  if (phase == "Pending") return "pendingJobs";
  if (phase == "Running") return "runningJobs";
  if (phase == "Completed") return "completedJobs";
  if (phase == "Failed") return "failedJobs";
  if (phase == "Terminated") return "terminatedJobs";
  return is_among(phase, {"Completing", "Terminating"}) ? nullptr : "unKnowJobs";
}

Json flow_status(const std::string& phase, const FlowJobRecords& records) {
  Json status{{"state", {{"phase", phase}}}};
  for (const auto& [name, record] : records) {
    if (const char* list = flow_list_for(record.phase())) status[list].push_back(name);
    status["jobStatusList"].push_back(record.entry);
    if (!record.condition.is_null()) append(status["conditions"], name, record.condition);
  }
  return status;
}

std::string flow_job_name(const Json& flow, const PipelineStep& step) {
  return format("{}-{}", name_in(flow), step.name);
}

Workflow replayed_pipeline(const Json& flow, const std::vector<PipelineStep>& steps,
                           const FlowJobRecords& records, Instant now) {
  std::map<std::string, MemberKey> keys;
  for (const PipelineStep& step : steps) keys.emplace(step.name, std::ssize(keys));
  PipelinePlan plan;
  for (const PipelineStep& step : steps) {
    plan.steps.push_back({step.name, flow_job_name(flow, step)});
    for (const std::string& earlier : step.after)
      plan.steps.back().after.push_back(keys.at(earlier));
  }
  Workflow pipeline(plan);
  const auto replay = [&](const WorkflowEvent& event) { std::ignore = pipeline.apply(event, now); };
  for (const auto& [name, key] : keys) {
    const auto record = records.find(pipeline.members().at(key).id);
    if (record == records.end() || !record->second.has_ended()) continue;
    replay(MemberEnded{key, record->second.has_failed() ? Phase::kFailed : Phase::kSucceeded});
  }
  replay(WorkflowOpened{});
  for (const auto& [name, key] : keys) {
    const std::string job = pipeline.members().at(key).id;
    if (records.contains(job)) replay(MemberSubmitted{key, job});
  }
  return pipeline;
}

Json flow_job(const Json& flow, const PipelineStep& step, const Json& pattern) {
  // Volcano's CRD writes these defaults into every patch, and they must not undo the template's.
  Node patch = step.document;
  if (patch.text_at("queue") == "default") patch.erase("queue");
  if (patch.text_at("maxRetry") == "3") patch.erase("maxRetry");
  Node spec = node_from_json(value_at(pattern, {"spec"}));
  patch_volcano_spec(spec, patch);
  Json job = owned_volcano_job(flow, flow_job_name(flow, step), node_to_json(spec));
  for (const auto& [key, name] :
       {std::pair{kMadeByFlow, name_in(flow)}, {kMadeByTemplate, step.name}}) {
    const std::string value = format("{}.{}", text_in(flow, {"metadata", "namespace"}), name);
    job["metadata"]["annotations"][key] = value;
    if (is_legal_label(key, value)) job["metadata"]["labels"][key] = value;
  }
  return job;
}

// Plans the jobs whose turn it is, and returns the flow's next phase.
std::string advance_flow(const Json& flow, const FlowGraph& graph, const FlowJobRecords& records,
                         const TemplateLookup& templates, WorkflowStep& step, Instant now) {
  const Workflow pipeline = replayed_pipeline(flow, graph.steps, records, now);
  // Unlike a pipeline, it starts nothing more after a failure, not even on another branch.
  for (const auto& [key, member] : pipeline.members()) {
    if (member.phase == Phase::kFailed) return "Failed";
  }
  if (pipeline.end() && !graph.steps.empty()) return "Succeed";
  for (const WorkflowEffect& effect : pipeline.outstanding()) {
    const PipelineStep& next =
        graph.steps.at(static_cast<size_t>(std::get<SubmitMember>(effect).member));
    if (const Json* pattern = templates(next.name)) {
      step.create.push_back(flow_job(flow, next, *pattern));
    } else {
      step.notices.push_back(
          {"MissingTemplate", "waiting for the JobTemplate " + quote(next.name), true});
    }
  }
  const bool has_run = std::ranges::any_of(records, [](const auto& record) {
    return is_among(record.second.phase(), {"Running", "Completed"});
  });
  return has_run || text_in(flow, {"status", "state", "phase"}) == "Running" ? "Running"
                                                                             : "Pending";
}

}  // namespace

WorkflowStep plan_job_flow(const Json& flow, const std::vector<MemberJob>& jobs,
                           const TemplateLookup& templates, Instant now) {
  Diagnostics diagnostics;
  const Node spec = node_from_json(value_at(flow, {"spec"}));
  const FlowGraph graph = read_flow_graph(Field(spec, "spec", diagnostics));
  const FlowJobRecords records = flow_records(value_at(flow, {"status"}), jobs, now);
  std::string phase = text_in(flow, {"status", "state", "phase"});
  WorkflowStep step;
  if (!is_among(phase, {"Succeed", "Failed", "Terminating"})) {
    step.notices = notices_of(diagnostics);
    if (!diagnostics.has_errors()) {
      phase = advance_flow(flow, graph, records, templates, step, now);
    } else if (records.empty()) {
      // Once it has jobs, a slip in an edit only holds it up.
      phase = "Failed";
    }
  }
  step.status = flow_status(phase.empty() ? "Pending" : phase, records);
  if (phase == "Succeed" && graph.deletes_jobs) step.remove = jobs;
  return step;
}

WorkflowStep plan_job_template(const std::vector<MemberJob>& jobs) {
  WorkflowStep step;
  // As under Volcano, the last list stays when its jobs have gone.
  for (const MemberJob& job : jobs) step.status["jobDependsOnList"].push_back(job.name);
  return step;
}

}  // namespace covey
