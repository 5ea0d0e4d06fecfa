// Uploading code, planning, submitting, and running a job again.

#include <malloc.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/spec/limits.h"
#include "server/rest/api.h"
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

// What a stored spec cannot be run with, unless the caller sends another.
void refuse_to_repeat(const Json& spec, const Node& changes) {
  if (changes.find("set") != nullptr || changes.find("sweep") != nullptr)
    throw HttpError(
        400,
        "the job's parameters were filled in when it was submitted; send a `spec` that has them");
  for (const Json& object : spec.value("objects", Json::array())) {
    if (object.value("kind", "") != "Secret") continue;
    throw HttpError(
        409,
        "the job's file had a Secret, whose data was not kept; edit the spec to give it again");
  }
}

// The submission of the job that `call` names, with `changes` on top.
Node request_again(const ApiCall& call, Node changes) {
  const JobRecord record = call.own_job().record;
  if (record.is_submitted() && record.owner != call.caller.user) {
    throw HttpError(403, format("the code of job {} would run as {}; only {} can run it again",
                                record.id, call.caller.user, record.owner));
  }
  Node request = node_from_json(call.store.origin_of(record));
  request.at("file") = Node::string(record.file);
  if (changes.find("spec") == nullptr) {
    Json spec = call.store.spec_of(record.id);
    refuse_to_repeat(spec, changes);
    spec.erase("sweep");
    request.at("spec") = Node::string(dump(spec, 2));
  }
  for (Node::Entry& change : changes.entries) {
    Node& known = request.at(change.key);
    if (!change.value.is_map()) {
      known = std::move(change.value);
      continue;
    }
    for (Node::Entry& entry : change.value.entries) known.at(entry.key) = std::move(entry.value);
  }
  return request;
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
    request = request_again(call, std::move(request));
  }
  Dispatcher& dispatcher = call.service.dispatcher;
  Submission submission = read_submission(request, call.caller, call.service.snapshots,
                                          dispatcher.queue_targets(), KeepGang::kYes);
  dispatcher.try_out(submission);
  const JobRecord& first = submission.jobs.at(0).record;
  Json plan = sketch_plan(std::move(submission.first_gang).value_or(Gang()));
  plan.update({{"jobs", submission.jobs.size()},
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
  reply_submitted(call, request_again(call, std::move(changes)), body);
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

Receipt submit_request(ApiCall& call, const Node& request, const std::string& body, Json* warnings,
                       const std::string& source) {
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
    for (Applicant& job : submission.jobs) job.record.workdir_from = id;
  }
  submission.key = key;
  submission.digest = digest;
  submission.jobs.front().documents.source = source;
  if (warnings != nullptr) *warnings = diagnostics_json(submission.warnings);
  const bool is_large = submission.jobs.size() >= kManyJobs;
  Receipt receipt = dispatcher.submit(std::move(submission));
  if (is_large) malloc_trim(0);
  return receipt;
}

void reply_submitted(ApiCall& call, Node request, const std::string& body) {
  add_submission_query(call, request);
  Json warnings = Json::array();
  const Receipt receipt = submit_request(call, request, body, &warnings);
  const JobView job = call.store.load(receipt.first_id);
  Json json = summary_json(job, now());
  json["ids"] = job.record.group.empty() ? Strings{job.record.id}
                                         : call.store.job_table()->ids_in_group(job.record.group);
  json["warnings"] = std::move(warnings);
  call.reply(json, receipt.is_repeat ? 200 : 201);
}

Routes submit_routes() {
  return {{"POST", "/api/v1/jobs", post_job},
          {"POST", "/api/v1/plan", post_plan},
          {"POST", "/api/v1/jobs/{job}/rerun", post_rerun},
          {"GET", "/api/v1/snapshots/{digest}", get_snapshot},
          {"PUT", "/api/v1/snapshots/{digest}", put_snapshot}};
}

}  // namespace covey
