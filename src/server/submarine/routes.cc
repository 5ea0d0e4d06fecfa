// Apache Submarine's job and experiment routes, for its existing clients.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/submarine/submarine.h"
#include "job/spec/limits.h"
#include "runtime/logs/log_reader.h"
#include "server/rest/named_documents.h"
#include "server/submarine/forms.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

// Submarine has no paging, so its answers are cut to the newest.
constexpr size_t kMostListed = 1000;
constexpr size_t kMostLogLines = 10'000;
constexpr size_t kMostLogBytes = size_t{16} << 20U;  // Of all replicas together.

bool speaks_of_jobs(const ApiCall& call) {
  return call.exchange.path().front() == "submarine" && call.exchange.path().at(3) == "jobs";
}

const char* id_key(const ApiCall& call) { return speaks_of_jobs(call) ? "jobId" : "experimentId"; }

std::string submarine_status(const State& state) {
  if (is_parked(state.phase)) return "Accepted";
  if (state.phase == Phase::kStarting) return "Created";
  if (!is_final(state.phase)) return "Running";
  return state.phase == Phase::kSucceeded ? "Succeeded" : "Failed";
}

// What the job table keeps of the request. A client knows an experiment by the id of its first job,
// also after PATCH has put another in that one's place.
struct Origin {
  std::string id;
  Json spec;
};

Origin origin_of(const ApiCall& call, const JobView& job) {
  const auto row = call.store.job_table()->find(job.record.id);
  const std::string source = row ? call.store.job_table()->documents(row->ticket).source : "";
  Json kept = source.empty() ? Json::object() : Json::parse(source);
  return {kept.value("firstId", job.record.id), std::move(kept["spec"])};
}

// Makes the call's name that of the job which now stands for the experiment.
ApiCall& follow_patches(ApiCall& call) {
  if (call.store.job_table()->has(call.name)) return call;
  const auto rows = call.store.job_table()->database().run(
      "SELECT id FROM jobs WHERE source != '' AND source ->> 'firstId' = ? ORDER BY ticket DESC",
      {call.name});
  if (!rows.empty()) call.name = rows.front().front();
  return call;
}

Json experiment_json(const ApiCall& call, const JobView& job) {
  const Json summary = summary_json(job, now());
  auto [id, spec] = origin_of(call, job);
  if (!call.caller.may_change(job.record.owner)) spec = nullptr;
  if (spec.contains("meta") && spec["meta"].is_object()) spec["meta"]["experimentId"] = id;
  Json json{{id_key(call), id}};
  if (speaks_of_jobs(call)) json["name"] = job.record.name;
  json.update({{"uid", job.record.id},
               {"status", submarine_status(job.state)},
               {"acceptedTime", summary["createdAt"]},
               {"createdTime", summary["startedAt"]},
               {"runningTime", summary["startedAt"]},
               {"finishedTime", summary["endedAt"]},
               {"spec", std::move(spec)}});
  return json;
}

// The caller's jobs that came through these routes, newest first.
std::vector<JobView> experiments_of(const ApiCall& call) {
  std::string status;
  for (const auto& [name, value] : call.exchange.query()) {
    if (name == "status") status = value;
  }
  std::vector<JobView> jobs;
  for (const Strings& row : call.store.job_table()->database().run(
           "SELECT id FROM jobs WHERE source != '' AND (? OR owner = ?) ORDER BY ticket DESC LIMIT "
           "?",
           {call.caller.admin ? "1" : "0", call.caller.user, std::to_string(kMostListed)})) {
    try {
      JobView job = call.store.load(row.front());
      if (status.empty() || equal_ignoring_case(status, submarine_status(job.state)))
        jobs.push_back(std::move(job));
    } catch (const NoSuchJob&) {
      continue;  // Removed in the meantime.
    }
  }
  return jobs;
}

// Takes the image from a stored environment, if the spec names one.
void fill_in_environment(const ApiCall& call, Node& spec) {
  Node* environment = spec.find("environment");
  const std::string name = environment != nullptr ? environment->text_at("name") : "";
  if (name.empty() || !environment->text_at("image").empty()) return;
  const Json stored = Json::parse(NamedDocuments(call, "environment").get(name).value("text", ""));
  environment->at("image") = node_from_json(stored.value("dockerImage", Json()));
}

JobView start_experiment(ApiCall& call, Node spec, const std::string& body,
                         const std::string& first_id = {}) {
  if (!is_submarine(spec) || spec.find("experimentSpec") != nullptr)
    throw HttpError(400, "this is not a Submarine job or experiment spec");
  fill_in_environment(call, spec);
  give_submarine_types(spec);
  Node request = Node::map();
  request.at("spec") = Node::string(dump(node_to_json(spec), 2));
  const QueueTargets targets = call.service.dispatcher.queue_targets();
  request.at("on") = Node::string(targets.contains(kDefaultQueue) ? targets.at(kDefaultQueue)
                                                                  : driver_named({}).name());
  drop_git_credentials(spec);
  Json origin{{"spec", node_to_json(spec)}};
  if (!first_id.empty()) origin["firstId"] = first_id;
  return call.store.load(submit_request(call, request, body, nullptr, dump(origin)).first_id);
}

void create_experiment(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  reply_result(call, experiment_json(call, start_experiment(call, parse_document(body), body)));
}

// The new job is accepted before the old one goes, so a bad spec loses nothing.
void replace_experiment(ApiCall& call) {
  const JobView old = follow_patches(call).own_job();
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const JobView job = start_experiment(call, parse_document(body), body, origin_of(call, old).id);
  remove_job(call, old, true);
  call.store.remove_output(old.record.id, false);
  reply_result(call, experiment_json(call, job));
}

void delete_experiment(ApiCall& call) {
  const JobView job = follow_patches(call).own_job();
  Json json = experiment_json(call, job);
  json["status"] = "Deleted";
  remove_job(call, job, true);
  call.store.remove_output(job.record.id, false);
  reply_result(call, std::move(json));
}

void list_experiments(ApiCall& call) {
  Json list = Json::array();
  for (const JobView& job : experiments_of(call)) list.push_back(experiment_json(call, job));
  reply_result(call, std::move(list));
}

Json pod_lines(const JobView& job, const std::string& role, int replica, size_t most_bytes) {
  LogReader reader(job.logs(), {role, replica});
  reader.seek_last_lines(kMostLogLines);
  reader.stop_at_present_end();
  std::string text;
  const auto keep_end = [&](size_t slack) {
    if (text.size() > most_bytes + slack) text.erase(0, text.size() - most_bytes);
  };
  while (reader.read_some([&](const Output&, std::string_view bytes, Instant) {
    text += bytes;
    keep_end(most_bytes);
  })) {
  }
  keep_end(0);
  if (text.ends_with('\n')) text.pop_back();
  Strings lines = split(text, '\n');
  if (lines.size() > kMostLogLines) lines.erase(lines.begin(), lines.end() - kMostLogLines);
  return lines;
}

Json log_json(const ApiCall& call, const JobView& job, bool with_lines) {
  std::vector<std::pair<std::string, int>> replicas;
  for (const RoleCharter& role : job.record.charter.roles) {
    for (int replica = 0; replica < role.replicas && replicas.size() < kMostListed; ++replica)
      replicas.emplace_back(role.name, replica);
  }
  // The SDK takes the first pod for the master.
  std::ranges::stable_partition(
      replicas, [](const auto& pod) { return pod.first == "master" || pod.first == "chief"; });
  const std::string id = origin_of(call, job).id;
  Json pods = Json::array();
  for (const auto& [role, replica] : replicas) {
    pods.push_back(
        {{"podName", format("{}-{}-{}", id, role, replica)},
         {"podLog", with_lines ? pod_lines(job, role, replica, kMostLogBytes / replicas.size())
                               : Json::array()}});
  }
  return {{id_key(call), id}, {"logContent", std::move(pods)}};
}

void list_logs(ApiCall& call) {
  Json list = Json::array();
  for (const JobView& job : experiments_of(call)) list.push_back(log_json(call, job, false));
  reply_result(call, std::move(list));
}

void run_template(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const Node stored = parse_document(NamedDocuments(call, "template").get(call.name)["text"]);
  if (stored.find("experimentSpec") == nullptr)
    throw HttpError(400, quote(call.name) + " is not a Submarine template");
  const Node request = parse_json_object(body);
  Diagnostics diagnostics;
  Params parameters;
  for (const Field& entry : Field(request, "", diagnostics)["params"].entries()) {
    parameters.emplace_back(entry.key(), entry.text().value_or(""));
  }
  Node spec = fill_template(Field(stored, "", diagnostics), parameters);
  refuse_if_invalid(diagnostics);
  reply_result(call, experiment_json(call, start_experiment(call, std::move(spec), body)));
}

}  // namespace

Routes submarine_routes() {
  Routes routes;
  const auto add = [&](const char* method, std::string path, void (*handle)(ApiCall&)) {
    routes.push_back({method, std::move(path), handle, true});
  };
  for (const std::string base :
       {"/api/v1/experiment", "/submarine/api/v1/experiment", "/submarine/api/v1/jobs"}) {
    add("GET", base + "/ping", [](ApiCall& call) { reply_result(call, "Pong"); });
    add("GET", base + "/logs", list_logs);
    add("GET", base + "/logs/{id}", [](ApiCall& call) {
      reply_result(call, log_json(call, follow_patches(call).own_job(), true));
    });
    add("POST", base, create_experiment);
    add("GET", base, list_experiments);
    add("GET", base + "/{id}", [](ApiCall& call) {
      reply_result(call, experiment_json(call, follow_patches(call).job()));
    });
    add("PATCH", base + "/{id}", replace_experiment);
    add("DELETE", base + "/{id}", delete_experiment);
    if (base.ends_with("experiment")) add("POST", base + "/{id}", run_template);
  }
  return routes;
}

}  // namespace covey
