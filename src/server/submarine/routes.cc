// Apache Submarine's job and experiment routes, for its existing clients.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/submarine/submarine.h"
#include "job/spec/limits.h"
#include "runtime/logs/log_reader.h"
#include "runtime/results/file_list.h"
#include "server/submarine/forms.h"
#include "system/os/system.h"
#include "system/os/user.h"
#include "targets/registry.h"

namespace covey {
namespace {

// Submarine has no paging, so its answers are cut to the newest.
constexpr size_t kMostListed = 1000;
constexpr size_t kMostLogLines = 200'000;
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

// The job that now stands for the experiment. Only its owner or an admin gets it, unless `is_read`.
JobView find_experiment(ApiCall& call, bool is_read = false) {
  if (!call.store.job_table()->has(call.name)) {
    const auto rows = call.store.job_table()->database().run(
        "SELECT id FROM jobs WHERE source != '' AND source ->> 'firstId' = ? ORDER BY ticket DESC",
        {call.name});
    if (!rows.empty()) call.name = rows.front().front();
  }
  try {
    return is_read ? call.job() : call.own_job();
  } catch (const AmbiguousJob&) {
    throw;
  } catch (const NoSuchJob&) {
    throw HttpError(404, speaks_of_jobs(call) ? "Not found job." : "Not found experiment.");
  }
}

Json experiment_json(const ApiCall& call, const JobView& job) {
  const Json summary = summary_json(job, now());
  auto [id, spec] = origin_of(call, job);
  if (!call.caller.may_change(job.record.owner)) spec = nullptr;
  if (spec.contains("meta") && spec["meta"].is_object()) {
    complete_experiment(spec);
    spec["meta"]["experimentId"] = id;
    spec["meta"]["name"] = job.record.name;
  }
  Json json{{id_key(call), id}};
  if (speaks_of_jobs(call)) json["name"] = job.record.name;
  json.update({{"uid", job.record.id},
               {"status", submarine_status(job.state)},
               {"acceptedTime", summary["createdAt"]},
               {"createdTime", summary["createdAt"]},
               {"runningTime", summary["startedAt"]},
               {"finishedTime", summary["endedAt"]},
               {"spec", std::move(spec)}});
  return json;
}

// As it was when it was accepted, however far it has come since.
void reply_accepted(const ApiCall& call, const JobView& job) {
  Json json = experiment_json(call, job);
  json.update({{"status", "Accepted"}, {"runningTime", nullptr}, {"finishedTime", nullptr}});
  reply_result(call, std::move(json));
}

// The caller's jobs that came through these routes, newest first. A client that lists experiments
// cannot read a generic job.
std::vector<JobView> experiments_of(const ApiCall& call) {
  std::string status;
  for (const auto& [name, value] : call.exchange.query()) {
    if (name == "status") status = value;
  }
  std::vector<JobView> jobs;
  for (const Strings& row : call.store.job_table()->database().run(
           "SELECT id FROM jobs WHERE source != '' AND (? OR owner = ?) AND "
           "(? OR source ->> '$.spec.meta' IS NOT NULL) ORDER BY ticket DESC LIMIT ?",
           {call.caller.admin ? "1" : "0", call.caller.user, speaks_of_jobs(call) ? "1" : "0",
            std::to_string(kMostListed)})) {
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

// Takes from a stored environment, if the spec names one, what the spec does not say itself.
void fill_in_environment(const ApiCall& call, Node& spec) {
  Node* environment = spec.find("environment");
  const std::string name = environment != nullptr ? environment->text_at("name") : "";
  if (name.empty() || !environment->text_at("image").empty()) return;
  const Node stored = node_from_json(
      Json::parse(find_submarine_document(call, "environment", name).value("text", "")));
  for (const char* key : {"image", "dockerImage", "kernelSpec"}) {
    Node& own = environment->at(key);
    if (!own.is_blank() && !(own.is_scalar() && own.text.empty())) continue;
    const Node* value = stored.find(key);
    own = value != nullptr ? *value : Node();
  }
}

// JOB_ID is the experiment's id, whatever the spec says. That is the job's own, unless `first_id`
// is given.
void pin_job_id(Node& spec, const std::string& first_id) {
  const auto pin = [&](Node* variables) {
    if (variables == nullptr || !variables->is_map()) return;
    variables->erase("JOB_ID");
    if (!first_id.empty()) variables->at("JOB_ID") = Node::string(first_id);
  };
  Node* meta = spec.find("meta");
  Node* tasks = spec.find("spec");
  if (meta == nullptr || !meta->is_map() || tasks == nullptr) return;
  if (meta->at("envVars").is_null()) meta->at("envVars") = Node::map();
  pin(meta->find("envVars"));
  for (Node::Entry& task : tasks->entries) pin(task.value.find("envVars"));
}

JobView start_experiment(ApiCall& call, Node spec, const std::string& body,
                         const std::string& first_id = {}) {
  if (!is_submarine(spec) || spec.find("experimentSpec") != nullptr)
    throw HttpError(400, "this is not a Submarine job or experiment spec");
  give_submarine_types(spec);
  Node to_run = spec;
  fill_in_environment(call, to_run);
  pin_job_id(to_run, first_id);
  Node request = Node::map();
  request.at("spec") = Node::string(dump(node_to_json(to_run), 2));
  const QueueTargets targets = call.service.dispatcher.queue_targets();
  request.at("on") = Node::string(targets.contains(kDefaultQueue) ? targets.at(kDefaultQueue)
                                                                  : driver_named({}).name());
  drop_git_credentials(spec);
  Json origin{{"spec", node_to_json(spec)}};
  if (!first_id.empty()) origin["firstId"] = first_id;
  return call.store.load(submit_request(call, request, body, nullptr, dump(origin)).id);
}

void create_experiment(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  reply_accepted(call, start_experiment(call, parse_document(body), body));
}

// The new job is accepted before the old one goes, so a bad spec loses nothing.
void replace_experiment(ApiCall& call) {
  const JobView old = find_experiment(call);
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const JobView job = start_experiment(call, parse_document(body), body, origin_of(call, old).id);
  remove_job(call, old, true);
  call.store.remove_output(old.record.id, false);
  reply_result(call, experiment_json(call, job));
}

void delete_experiment(ApiCall& call) {
  const JobView job = find_experiment(call);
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

// What is directly in the job's output directory, if that is on this machine.
void list_artifacts(ApiCall& call) {
  const JobRecord record = find_experiment(call).record;
  Strings names;
  if (record.is_submitted() && record.output.starts_with('/')) {
    const FileIdentity identity(record.uid, record.gid);
    const FileList files = list_files_where(
        record.output, [](const std::string& path, bool) { return !contains(path, "/"); });
    for (const FileEntry& entry : files.entries)
      names.push_back(entry.path + (entry.is_directory() ? "/" : ""));
  }
  std::ranges::sort(names);
  reply_result(call, names);
}

void reply_not_available(ApiCall& call) {
  reply_result(call, {{"available", false}, {"url", nullptr}});
}

void run_template(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const Node stored = parse_document(find_submarine_document(call, "template", call.name)["text"]);
  if (stored.find("experimentSpec") == nullptr)
    throw HttpError(400, quote(call.name) + " is not a Submarine template");
  const Node request = trim(body).empty() ? Node::map() : parse_document(body);
  Diagnostics diagnostics;
  Params parameters;
  for (const Field& entry : Field(request, "", diagnostics)["params"].entries()) {
    if (auto value = entry.text()) parameters.emplace_back(entry.key(), std::move(*value));
  }
  Node spec = fill_template(Field(stored, "", diagnostics), parameters);
  refuse_if_invalid(diagnostics);
  reply_accepted(call, start_experiment(call, std::move(spec), body));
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
    add("GET", base + "/logs/{id}",
        [](ApiCall& call) { reply_result(call, log_json(call, find_experiment(call), true)); });
    if (base.ends_with("experiment")) {
      add("GET", base + "/artifacts/{id}", list_artifacts);
      add("GET", base + "/tensorboard", reply_not_available);
      add("GET", base + "/mlflow", reply_not_available);
      add("POST", base + "/{id}", run_template);
    }
    add("POST", base, create_experiment);
    add("GET", base, list_experiments);
    add("GET", base + "/{id}", [](ApiCall& call) {
      reply_result(call, experiment_json(call, find_experiment(call, true)));
    });
    add("PATCH", base + "/{id}", replace_experiment);
    add("DELETE", base + "/{id}", delete_experiment);
  }
  return routes;
}

}  // namespace covey
