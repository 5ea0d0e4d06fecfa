#include "server/rest/rerun.h"

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/yaml_reader.h"
#include "runtime/results/staging.h"
#include "runtime/store/code_changes.h"
#include "runtime/store/provenance.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/python_path.h"

namespace covey {
namespace {

void refuse_another_users(const ApiCall& call, const std::string& id, const std::string& owner) {
  if (owner.empty() || owner == call.caller.user) return;
  throw HttpError(403, format("the code of job {} would run as {}; only {} can run it again", id,
                              call.caller.user, owner));
}

// The jobs that it waited for have ended for good, so it would only be skipped again.
[[noreturn]] void refuse_skipped(const std::string& id, const std::string& reason) {
  throw HttpError(
      422,
      format("{} was {}; submit its file again, with --after the job that takes that one's place",
             id, reason));
}

// As it is stored. With `pins_code`, it names the commit that its `code` came to.
std::string spec_again(const ApiCall& call, const JobView& job, bool pins_code) {
  Json spec = call.store.spec_of(job.record.id);
  for (const Json& object : spec.value("objects", Json::array())) {
    if (object.value("kind", "") != "Secret") continue;
    throw HttpError(
        409,
        "the job's file had a Secret, whose data was not kept; edit the spec to give it again");
  }
  for (const char* key : {"sweep", "schedule", "after"}) spec.erase(key);
  if (const auto git = git_state_of(job); git && pins_code && spec.contains("code"))
    spec["code"]["ref"] = git->commit;
  return dump(spec, 2);
}

void refuse_changed_directory(const ApiCall& call, const JobView& job, const Node& request) {
  if (request.text_at("directory").empty() || !request.text_at("snapshot").empty()) return;
  const Json spec = call.store.spec_of(job.record.id);
  if (spec.contains("code") || !spec.value("shipWorkdir", true)) return;
  const std::string directory =
      Job{.directory = job.record.directory}.absolute(spec.value("workdir", ""));
  const Strings changed =
      is_directory(directory) ? changes_since(call.store, job, directory) : Strings{"."};
  if (changed.empty()) return;
  throw HttpError(
      409,
      format(
          "job {0} ran in {1}, which has changed since: {2}; `covey rerun --current-code {0}` runs "
          "the code that is there now",
          job.record.id, directory, some_of(changed)));
}

// The same output, unless that was named by the job's id.
void name_output_like(const JobRecord& record, Node& request) {
  const bool is_named_by_id = record.output.ends_with("/" + record.id);
  request.at("output") = Node::string(
      is_named_by_id ? format("{}/{}", parent_of(record.output), kIdToCome) : record.output);
  // One on a cluster is taken only together with its target.
  if (!record.output.starts_with('/')) request.at("on") = Node::string(record.target);
}

Node job_request(const ApiCall& call, const JobView& job) {
  Node request = node_from_json(call.store.origin_of(job.record));
  request.at("file") = Node::string(job.record.file);
  // Or a job that resumed under `--output JOB` would start from nothing.
  if (const std::string& earlier = job.record.workdir_from; !earlier.empty()) {
    if (!call.store.job_table()->find(earlier) && !call.store.is_run(earlier)) {
      throw HttpError(422, format("job {0} started with the files of job {1}, which has been "
                                  "removed; `covey submit --output {0}` carries on from its own",
                                  job.record.id, earlier));
    }
    request.at("workdirFrom") = Node::string(earlier);
    name_output_like(job.record, request);
  }
  if (const auto git = git_state_of(job))
    request.at("git") = node_from_json({{"commit", git->commit}, {"dirty", git->is_dirty}});
  return request;
}

// The steps that have succeeded, and whose jobs are still there. If that is all of them, none.
std::map<std::string, std::string> steps_to_reuse(const Json& pipeline) {
  std::map<std::string, std::string> reused;
  std::set<std::string> redone;
  for (const Json& step : pipeline.value("steps", Json::array())) {
    const auto is_redone = [&](const Json& name) { return redone.contains(name); };
    if (step["state"] == "Succeeded" && std::ranges::none_of(step["after"], is_redone)) {
      reused[step["name"]] = step["id"];
    } else {
      redone.insert(step["name"].get<std::string>());
    }
  }
  if (redone.empty()) reused.clear();
  return reused;
}

// The jobs whose files a step passes on.
std::vector<JobRow> jobs_of_step(JobTable& jobs, const std::string& step) {
  std::vector<JobRow> rows;
  const std::optional<WorkflowRecord> sweep = WorkflowTable(jobs.database()).find(step);
  for (const std::string& id : sweep ? sweep->end.value().results : Strings{step}) {
    if (std::optional<JobRow> job = jobs.find(id)) rows.push_back(std::move(*job));
  }
  return rows;
}

// A submitted job that has had the output of `job` since, and is in no pipeline that has `step`.
std::optional<std::string> later_user_of_output(JobTable& jobs, const JobRow& job,
                                                const std::string& pipeline,
                                                const std::string& step) {
  WorkflowTable workflows(jobs.database());
  Strings family = workflows.pipelines_with(step);
  family.insert(family.end(), {pipeline, step});
  for (const JobRow& other :
       jobs.users_of_output_since(job.record.output, job.state.ended.value())) {
    const std::optional<WorkflowRecord> sweep = workflows.find(other.record.group);
    const bool is_of_family = std::ranges::count(family, other.record.group) > 0 ||
                              (sweep && std::ranges::count(family, sweep->parent) > 0);
    if ((other.state.started || other.grant) && !is_of_family) return other.record.id;
  }
  return std::nullopt;
}

// `sample` gets a job of the group's, if it has any.
Rerun group_again(const ApiCall& call, const WorkflowRecord& group,
                  std::optional<JobView>& sample) {
  refuse_another_users(call, group.id, group.owner);
  if (!group.end) throw HttpError(409, format("{} has not ended", group.id));
  Strings ids = call.store.job_table()->ids_in_group(group.id);
  if (ids.empty()) ids = call.store.jobs_in_group(group.id);
  if (!ids.empty()) sample = call.store.load(ids.front());
  WorkflowTable table(call.store.job_table()->database());
  if (!table.find(group.id)) {
    Node request = job_request(call, sample.value());
    Node& specs = request.at("specs") = Node::list();
    for (const std::string& id : ids)
      specs.items.push_back(Node::string(spec_again(call, call.store.load(id), false)));
    const int64_t ticket = call.store.job_table()->find(ids.front()).value().ticket;
    if (const int parallel =
            decode_demand(call.store.job_table()->documents(ticket).claim).parallel)
      request.at("parallel") = Node::plain(std::to_string(parallel));
    return {std::move(request)};
  }
  const Json origin = table.origin_of(group.id);
  if (origin.is_null()) {
    throw HttpError(409, table.find(group.parent)
                             ? format("{} is a step; run {} again", group.id, group.parent)
                             : "its file had credentials, which were not kept; submit it again");
  }
  if (group.end->cause == Cause::kSkipped) refuse_skipped(group.id, group.end->reason);
  return {node_from_json(origin),
          {.reused = steps_to_reuse(call.store.group_json(group.id, {})), .pipeline = group.id}};
}

// The secrets' files, and the outputs, that a spec names.
void collect_paths(const Node& node, Json& origin) {
  for (const Node& item : node.items) collect_paths(item, origin);
  for (const Node::Entry& entry : node.entries) {
    if (entry.key == "fromFile" && entry.value.is_scalar())
      origin["secretFiles"].push_back(entry.value.text);
    const std::string output =
        entry.value.is_map() ? entry.value.text_at("path") : entry.value.text;
    if (entry.key == "output" && !output.empty()) origin["outputs"].push_back(output);
    collect_paths(entry.value, origin);
  }
}

}  // namespace

Json origin_json(const ApiCall& call) {
  const Node request = request_again(call, node_from_json({{"currentCode", true}})).request;
  const std::optional<WorkflowRecord> group = call.group();
  const Node* variables = request.find("environment");
  Json environment = variables != nullptr ? node_to_json(*variables) : Json::object();
  const Json root = environment.value(kSnapshotOfVariable, Json());
  Json origin{{"directory", group ? group->directory : call.job().record.directory},
              {"environment", std::move(environment)},
              {"snapshotOf", request.text_at("snapshot").empty() ? Json() : root},
              {"secretFiles", Json::array()},
              {"outputs", Json::array()}};
  const Node* specs = request.find("specs");
  const std::string spec = specs != nullptr ? specs->items.at(0).text : request.text_at("spec");
  Diagnostics unreported;
  for (const Node& document : parse_yaml(std::make_shared<Source>(Source{"spec", spec}), unreported)
                                  .value_or(std::vector<Node>()))
    collect_paths(document, origin);
  return origin;
}

// A step's output may be one that its file names, and that other runs of the file write to as well.
void refuse_overwritten_outputs(const ApiCall& call, const Continuation& from) {
  const auto refuse = [](const std::string& job, const std::string& output,
                         const std::string& step) {
    throw HttpError(422, format("job {} has had {}, the output of step {}, since that step ended; "
                                "submit the file again to run all steps",
                                job, output, step));
  };
  JobTable& jobs = *call.store.job_table();
  std::map<std::string, std::pair<std::string, Instant>> steps_by_output;
  Instant first_end = Instant::max();
  for (const auto& [name, step] : from.reused) {
    for (const JobRow& job : jobs_of_step(jobs, step)) {
      if (const auto other = later_user_of_output(jobs, job, from.pipeline, step))
        refuse(*other, job.record.output, name);
      steps_by_output[job.record.output] = {name, job.state.ended.value()};
      first_end = std::min(first_end, job.state.ended.value());
    }
  }
  if (steps_by_output.empty()) return;
  // Those of `covey run` are not in the table.
  call.store.list(
      {},
      [&](const Json& other, const JobCursor& place) {
        const auto step = steps_by_output.find(other.value("output", ""));
        if (step != steps_by_output.end() && place.created > step->second.second &&
            call.store.is_run(place.id))
          refuse(place.id, step->first, step->second.first);
        return place.created > first_end;
      },
      [](const std::string&) {});
}

Rerun request_again(const ApiCall& call, Node changes) {
  const bool takes_current_code = yaml_boolean(changes.text_at("currentCode")).value_or(false);
  changes.erase("currentCode");
  const bool has_own_spec = changes.find("spec") != nullptr;
  Rerun rerun;
  std::optional<JobView> job;
  if (const std::optional<WorkflowRecord> group = call.own_group()) {
    rerun = group_again(call, *group, job);
  } else {
    job = call.own_job();
    refuse_another_users(call, job->record.id, job->record.owner);
    // The label is that of the Python package's covey.run.
    if (job->record.labels.contains("covey.dev/call") && !job->record.is_submitted())
      throw HttpError(409, "its function went with the program that called it; run that again");
    if (!job->record.step.empty() && !job->record.awaits.empty()) {
      throw HttpError(409, format("step {} has not run; `covey rerun {}` goes on with its pipeline",
                                  job->record.step, job->record.group));
    }
    if (const auto& verdict = job->state.verdict; verdict && verdict->cause == Cause::kSkipped)
      refuse_skipped(job->record.id, verdict->reason);
    rerun = {job_request(call, *job), {.like = job->record}};
    for (const EarlierJob& awaited : job->record.after) {
      if (job->record.awaits.empty()) break;
      Node& after = rerun.request.at("after");
      after.kind = Node::Kind::kList;
      after.items.push_back(Node::string(awaited.id));
    }
    if (!has_own_spec && (changes.find("set") != nullptr || changes.find("sweep") != nullptr)) {
      throw HttpError(
          400,
          "the job's parameters were filled in when it was submitted; send a `spec` that has them");
    }
    if (!has_own_spec) {
      rerun.request.at("spec") = Node::string(spec_again(call, *job, !takes_current_code));
      // A step or a trial has only a folder in the `output` that its spec names.
      if (call.store.spec_of(job->record.id).contains("output"))
        name_output_like(job->record, rerun.request);
    }
  }
  // Whoever sends a spec or a snapshot does not expect the same run.
  const bool is_new_code = has_own_spec || changes.find("snapshot") != nullptr;
  if (job && !takes_current_code && !is_new_code) {
    rerun.from.same_code = {job->record.same_code.value_or(SameCode()).commits, job->record.id,
                            now()};
    refuse_changed_directory(call, *job, rerun.request);
  }
  if (takes_current_code) rerun.request.erase("git");
  if (has_own_spec) rerun.request.erase("specs");
  rerun.from.is_once = !has_own_spec;
  for (Node::Entry& change : changes.entries) {
    Node& known = rerun.request.at(change.key);
    if (!change.value.is_map()) {
      known = std::move(change.value);
      continue;
    }
    for (Node::Entry& entry : change.value.entries) known.at(entry.key) = std::move(entry.value);
  }
  return rerun;
}

}  // namespace covey
