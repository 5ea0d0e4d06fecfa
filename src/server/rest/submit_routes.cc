// Uploading code, planning, submitting, and running a job again.

#include <malloc.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/spec/limits.h"
#include "job/spec/search_space.h"
#include "server/rest/api.h"
#include "server/rest/rerun.h"
#include "server/rest/sketch.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr uint64_t kMostEnvelopeBytes = uint64_t{64} << 20U;

// The request and the body that it came in.
std::pair<Node, std::string> read_posted_job(const ApiCall& call) {
  const bool is_envelope = lower(call.exchange.head().header("content-type"))
                               .starts_with("application/vnd.covey.submission+json");
  std::string body = call.exchange.body(is_envelope ? kMostEnvelopeBytes : kMaxSpecBytes);
  Node request = is_envelope ? parse_json_object(body) : Node::map();
  if (!is_envelope) request.at("spec") = Node::string(body);
  return {std::move(request), std::move(body)};
}

void add_submission_query(const ApiCall& call, Node& request) {
  add_query(call.exchange, request);
  for (const auto& [name, value] : call.exchange.query()) {
    if (name == "spec" || name == "specs") throw HttpError(400, "a spec cannot be in the query");
  }
}

// The id of a job or a group of the caller's, whose files a new job is to start with.
std::string own_id(ApiCall& call, const std::string& reference) {
  call.name = reference;
  const std::optional<WorkflowRecord> group = call.own_group();
  return group ? group->id : call.own_job().record.id;
}

// Whoever submits an edited file again may take it to replace the old schedule.
void warn_of_like_schedules(const ApiCall& call, Submission& submission) {
  for (const Json& other : call.service.workflows.schedules()) {
    if (other["owner"] != call.caller.user || other["name"] != submission.name) continue;
    submission.warnings.push_back(
        {Severity::kWarning,
         {{}, "schedule"},
         format("you have another schedule named {}, which goes on", quote(submission.name)),
         format("`covey schedule delete {}` ends it", other["id"].get<std::string>())});
  }
}

void reply_with_receipt(ApiCall& call, const Receipt& receipt, Json warnings) {
  Json json;
  Strings ids{receipt.id};
  const std::optional<WorkflowRecord> group = call.store.find_group(receipt.id);
  if (receipt.id.starts_with(std::string(SchedulePlan::kType) + "-")) {
    // With the keys of a job, for clients that submit files without reading them.
    json = summary_json({}, now());
    json.update(call.service.workflows.schedule(receipt.id));
  } else if (group) {
    json = call.store.group_json(receipt.id, {});
    if (json.value("method", "") == name_of(SearchMethod::kGrid))
      ids = call.store.jobs_in_group(receipt.id);
  } else {
    const JobView job = call.store.load(receipt.id);
    json = summary_json(job, now());
    if (!job.record.group.empty()) ids = call.store.job_table()->ids_in_group(job.record.group);
  }
  json["ids"] = ids;
  json["warnings"] = std::move(warnings);
  call.reply(json, receipt.is_repeat ? 200 : 201);
}

void post_job(ApiCall& call) {
  auto [request, body] = read_posted_job(call);
  reply_submitted(call, std::move(request), body);
}

void post_plan(ApiCall& call) {
  Node request = read_posted_job(call).first;
  add_submission_query(call, request);
  if (const Node* from = request.find("from")) {
    call.name = from->text;
    request.erase("from");
    request.at("currentCode") = Node::plain("true");
    request = request_again(call, std::move(request)).request;
  }
  Dispatcher& dispatcher = call.service.dispatcher;
  Submission submission = read_submission(request, call.caller, call.service.snapshots,
                                          dispatcher.queue_targets(), KeepGang::kYes);
  dispatcher.try_out(submission);
  const JobRecord& first = submission.jobs.at(0).record;
  Json plan = sketch_plan(std::move(submission.first_gang).value_or(Gang()));
  Json steps = Json::array();
  for (const StepDraft& step : submission.steps)
    steps.push_back({{"name", step.name}, {"after", step.after}});
  plan.update(
      {{"jobs", submission.search ? trial_count(*submission.search) : std::ssize(submission.jobs)},
       {"steps", std::move(steps)},
       {"schedule", submission.schedule ? Json(submission.schedule->cron) : Json()},
       {"queue", first.queue},
       {"target", first.target},
       {"params", first.params},
       {"warnings", diagnostics_json(submission.warnings)}});
  call.reply(plan);
}

void post_rerun(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  Node changes = parse_json_object(body);
  add_submission_query(call, changes);
  Rerun rerun = request_again(call, std::move(changes));
  refuse_overwritten_outputs(call, rerun.from);
  Json warnings = Json::array();
  const Receipt receipt =
      submit_request(call, std::move(rerun.request), body, &warnings, {}, rerun.from);
  reply_with_receipt(call, receipt, std::move(warnings));
}

void get_snapshot(ApiCall& call) {
  if (!call.service.snapshots.renew(Snapshots::name_for(call.caller.user, call.name))) {
    throw HttpError(404, "there is no such snapshot");
  }
  call.reply({{"digest", call.name}});
}

void put_snapshot(ApiCall& call) {
  account_for(call.caller);
  call.service.snapshots.receive(Snapshots::name_for(call.caller.user, call.name), call.exchange);
  call.reply({{"digest", call.name}}, 201);
}

}  // namespace

Receipt submit_request(ApiCall& call, Node request, const std::string& body, Json* warnings,
                       const std::string& source, const Continuation& from) {
  constexpr size_t kLongestKey = 255;
  constexpr size_t kManyJobs = 1000;
  const std::string key = call.exchange.head().header("idempotency-key");
  if (key.size() > kLongestKey)
    throw HttpError(400, "an Idempotency-Key has at most 255 characters");
  Dispatcher& dispatcher = call.service.dispatcher;
  std::string digest;
  if (!key.empty()) {
    // A client that repeats itself need not spell the address the same way.
    auto query = call.exchange.query();
    std::ranges::sort(query);
    digest = sha256_of(dump(Json::array({call.exchange.path(), query, sha256_of(body)})));
    if (auto receipt = dispatcher.find_receipt(call.caller.user, key, digest)) return *receipt;
  }
  const Node* snapshot = request.find("snapshot");
  const Snapshots::Hold held =
      call.service.snapshots.hold(call.caller.user, snapshot != nullptr ? snapshot->text : "");
  call.service.snapshots.make_room();
  Submission submission = read_submission(request, call.caller, call.service.snapshots,
                                          call.service.dispatcher.queue_targets());
  call.confirm_caller();
  if (const std::string earlier = submission.jobs.front().record.workdir_from; !earlier.empty()) {
    call.name = earlier;
    const std::string id = call.own_job().record.id;
    request.at("workdirFrom") = Node::string(id);
    for (Applicant& job : submission.jobs) job.record.workdir_from = id;
  }
  for (Applicant& job : submission.jobs) {
    // One that was never released has no files to go by.
    if (!from.like || !from.like->awaits.empty()) break;
    job.record.after = from.like->after;
    job.record.inputs = from.like->inputs;
  }
  if (from.same_code) {
    for (Applicant& job : submission.jobs) job.record.same_code = from.same_code;
  }
  if (from.is_once) submission.schedule.reset();
  if (submission.schedule) warn_of_like_schedules(call, submission);
  Strings after;
  for (const std::string& reference : submission.after) {
    if (std::string id = own_id(call, reference); std::ranges::count(after, id) == 0)
      after.push_back(std::move(id));
  }
  submission.key = key;
  submission.digest = digest;
  submission.jobs.front().documents.source = source;
  if (warnings != nullptr) *warnings = diagnostics_json(submission.warnings);
  const bool is_large = submission.jobs.size() >= kManyJobs;
  Receipt receipt = submission.is_workflow()
                        ? call.service.workflows.submit(
                              std::move(submission), {call.caller, std::move(request),
                                                      std::move(after), from.reused, from.pipeline})
                        : dispatcher.submit(std::move(submission));
  if (is_large) malloc_trim(0);
  return receipt;
}

void reply_submitted(ApiCall& call, Node request, const std::string& body) {
  add_submission_query(call, request);
  Json warnings = Json::array();
  const Receipt receipt = submit_request(call, std::move(request), body, &warnings);
  reply_with_receipt(call, receipt, std::move(warnings));
}

Routes submit_routes() {
  return {
      {"POST", "/api/v1/jobs", post_job},
      {"POST", "/api/v1/plan", post_plan},
      {"POST", "/api/v1/jobs/{job}/rerun", post_rerun},
      {"GET", "/api/v1/jobs/{job}/origin", [](ApiCall& call) { call.reply(origin_json(call)); }},
      {"GET", "/api/v1/snapshots/{digest}", get_snapshot},
      {"PUT", "/api/v1/snapshots/{digest}", put_snapshot}};
}

}  // namespace covey
