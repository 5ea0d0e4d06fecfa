// Apache Submarine's job, experiment, template and environment routes, for its existing clients.

#include "base/format.h"
#include "base/json.h"

#include "formats/submarine/submarine.h"
#include "os/system.h"
#include "server/shelf.h"
#include "spec/limits.h"
#include "store/log_reader.h"

namespace covey {
namespace {

// Submarine has no paging, so its answers are cut to the newest.
constexpr size_t kMostListed = 1000;
constexpr size_t kMostLogLines = 10'000;

void reply_result(const ApiCall& call, Json result) {
  call.reply(submarine_envelope(200, std::move(result)));
}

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

std::string source_of(const ApiCall& call, const std::string& id) {
  const auto job = call.store.ledger()->find(id);
  return job ? call.store.ledger()->papers(job->ticket).source : "";
}

Json experiment_json(const ApiCall& call, const JobView& job) {
  const Json summary = summary_json(job, now());
  const std::string source =
      call.caller.may_change(job.record.owner) ? source_of(call, job.record.id) : "";
  Json json{{id_key(call), job.record.id}};
  if (speaks_of_jobs(call)) json["name"] = job.record.name;
  json.update({{"uid", job.record.id},
               {"status", submarine_status(job.state)},
               {"acceptedTime", summary["createdAt"]},
               {"createdTime", summary["startedAt"]},
               {"runningTime", summary["startedAt"]},
               {"finishedTime", summary["endedAt"]},
               {"spec", source.empty() ? Json() : Json::parse(source)}});
  return json;
}

// The caller's jobs that came through these routes, newest first.
std::vector<JobView> experiments_of(const ApiCall& call) {
  std::string status;
  for (const auto& [name, value] : call.exchange.query()) {
    if (name == "status") status = value;
  }
  std::vector<JobView> jobs;
  for (const Strings& row : call.store.ledger()->database().run(
           "SELECT id FROM jobs WHERE source != '' AND (? OR owner = ?) ORDER BY ticket DESC LIMIT "
           "?",
           {call.caller.admin ? "1" : "0", call.caller.user, std::to_string(kMostListed)})) {
    JobView job = call.store.load(row.front());
    if (status.empty() || equal_ignoring_case(status, submarine_status(job.state)))
      jobs.push_back(std::move(job));
  }
  return jobs;
}

// Takes the image from a stored environment, if the spec names one.
void fill_in_environment(const ApiCall& call, Node& spec) {
  Node* environment = spec.find("environment");
  const Node* name = environment != nullptr ? environment->find("name") : nullptr;
  const Node* image = environment != nullptr ? environment->find("image") : nullptr;
  if (name == nullptr || name->text.empty() || (image != nullptr && !image->text.empty())) return;
  const Json stored = Json::parse(Shelf(call, "environment").get(name->text).value("text", ""));
  environment->at("image") = node_from_json(stored.value("dockerImage", Json()));
}

// So that `1.10` and `007` stay as they were typed.
void quote_scalars(Node& node) {
  node.quoted = node.is_scalar();
  for (Node& item : node.items) quote_scalars(item);
  for (Node::Entry& entry : node.entries) quote_scalars(entry.value);
}

JobView start_experiment(ApiCall& call, Node spec, const std::string& body) {
  if (!is_submarine(spec)) throw HttpError(400, "this is not a Submarine job or experiment spec");
  fill_in_environment(call, spec);
  if (Node* code = spec.find("code"); code != nullptr && code->find("git") != nullptr)
    code->at("git").erase("password");
  const std::string text = dump(node_to_json(spec));
  quote_scalars(spec);
  Node request = Node::map();
  request.at("spec") = Node::string(dump(node_to_json(spec)));
  request.at("on") = Node::string("local");
  return call.store.load(submit_request(call, request, body, nullptr, text).first_id);
}

void create_experiment(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  reply_result(call, experiment_json(call, start_experiment(call, parse_document(body), body)));
}

// The new job is accepted before the old one goes, so a bad spec loses nothing.
void replace_experiment(ApiCall& call) {
  const JobView old = call.own_job();
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const JobView job = start_experiment(call, parse_document(body), body);
  remove_job(call, old, true);
  reply_result(call, experiment_json(call, job));
}

void delete_experiment(ApiCall& call) {
  const JobView job = call.own_job();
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

Json pod_lines(const JobView& job, const std::string& role, int replica) {
  constexpr size_t kMostBytes = size_t{4} << 20U;
  LogReader reader(job.dir, {role, replica}, job.record.uid, job.record.gid);
  reader.seek_last_lines(kMostLogLines);
  std::string text;
  while (reader.read_some([&](const Output&, std::string_view bytes, Instant) {
    if (text.size() > 2 * kMostBytes) text.erase(0, kMostBytes);
    text += bytes;
  })) {
  }
  if (text.ends_with('\n')) text.pop_back();
  return split(text, '\n');
}

Json log_json(const ApiCall& call, const JobView& job, bool with_lines) {
  Json pods = Json::array();
  for (const RoleCharter& role : job.record.charter.roles) {
    for (int replica = 0; replica < role.replicas && pods.size() < kMostListed; ++replica) {
      pods.push_back({{"podName", format("{}-{}-{}", job.record.id, role.name, replica)},
                      {"podLog", with_lines ? pod_lines(job, role.name, replica) : Json::array()}});
    }
  }
  return {{id_key(call), job.record.id}, {"logContent", std::move(pods)}};
}

void list_logs(ApiCall& call) {
  Json list = Json::array();
  for (const JobView& job : experiments_of(call)) list.push_back(log_json(call, job, false));
  reply_result(call, std::move(list));
}

void run_template(ApiCall& call) {
  const std::string body = call.exchange.body(kMaxSpecBytes);
  const Node stored = parse_document(Shelf(call, "template").get(call.name)["text"]);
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

// "template" or "environment".
std::string shelf_kind(const ApiCall& call) {
  return call.exchange.path().at(call.exchange.path().front() == "api" ? 2 : 3);
}

// Null for a template in another format.
Json stored_json(const ApiCall& call, const Json& item) {
  const Json spec = Json::parse(item.value("text", ""), nullptr, false);
  if (shelf_kind(call) == "environment")
    return {{"environmentId", item["name"]}, {"environmentSpec", spec}};
  if (!spec.contains("experimentSpec")) return nullptr;
  return {{"experimentTemplateId", item["name"]}, {"experimentTemplateSpec", spec}};
}

void write_stored(ApiCall& call) {
  const std::string kind = shelf_kind(call);
  const Node spec = parse_document(call.exchange.body(kMaxSpecBytes));
  Shelf shelf(call, kind);
  const bool is_new = call.exchange.head().method == "POST";
  if (is_new) call.name = spec.find("name") != nullptr ? spec.find("name")->text : "";
  if (is_new && shelf.has(call.name))
    throw HttpError(409, format("there is a {} {} already", kind, call.name));
  if (!is_new) shelf.get(call.name);
  if (kind == "template" && spec.find("experimentSpec") == nullptr)
    throw HttpError(400, "a template needs an experimentSpec");
  const std::string text = dump(node_to_json(spec));
  reply_result(call, stored_json(call, kind == "template" ? store_template(call, call.name, text)
                                                          : shelf.put(call.name, text, nullptr)));
}

void list_stored(ApiCall& call) {
  Json list = Json::array();
  for (const Json& item : Shelf(call, shelf_kind(call)).all()) {
    if (Json json = stored_json(call, item); !json.is_null()) list.push_back(std::move(json));
  }
  reply_result(call, std::move(list));
}

void get_stored(ApiCall& call) {
  reply_result(call, stored_json(call, Shelf(call, shelf_kind(call)).get(call.name)));
}

void delete_stored(ApiCall& call) {
  reply_result(call, stored_json(call, Shelf(call, shelf_kind(call)).remove(call.name)));
}

}  // namespace

Json submarine_envelope(int status, Json result, const std::string& message) {
  const bool worked = status < 400;
  return {{"status", upper(replace_all(reason_phrase(status), " ", "_"))},
          {"code", status},
          {"success", worked ? Json(true) : Json()},
          {"message", worked ? Json() : Json(message)},
          {"result", std::move(result)},
          {"attributes", Json::object()}};
}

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
        [](ApiCall& call) { reply_result(call, log_json(call, call.own_job(), true)); });
    add("POST", base, create_experiment);
    add("GET", base, list_experiments);
    add("GET", base + "/{id}",
        [](ApiCall& call) { reply_result(call, experiment_json(call, call.job())); });
    add("PATCH", base + "/{id}", replace_experiment);
    add("DELETE", base + "/{id}", delete_experiment);
    if (base.ends_with("experiment")) add("POST", base + "/{id}", run_template);
  }
  for (const std::string base : {"/api/v1/template", "/api/v1/environment",
                                 "/submarine/api/v1/template", "/submarine/api/v1/environment"}) {
    add("POST", base, write_stored);
    add("GET", base, list_stored);
    add("GET", base + "/{name}", get_stored);
    add("PATCH", base + "/{name}", write_stored);
    add("DELETE", base + "/{name}", delete_stored);
  }
  return routes;
}

}  // namespace covey
