#include "server/submarine/forms.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/submarine/submarine.h"
#include "runtime/agent/credentials.h"

namespace covey {
namespace {

// False if it is no object.
bool add_null_keys(Json& object, std::initializer_list<const char*> keys) {
  if (!object.is_object()) return false;
  for (const char* key : keys) object.emplace(key, nullptr);
  return true;
}

void complete_meta(Json& meta) {
  if (!add_null_keys(meta, {"experimentId", "name", "namespace", "framework", "cmd"})) return;
  if (meta["envVars"].is_null()) meta["envVars"] = Json::object();
  Json tags = Json::array();
  // A single value counts as a list of one.
  for (const Json& tag : meta["tags"]) {
    if (tag.is_string()) tags.push_back(tag);
  }
  meta["tags"] = std::move(tags);
}

void complete_task(Json& task) {
  if (task.is_null()) task = Json::object();
  if (!add_null_keys(task, {"replicas", "resources", "name", "image", "cmd", "envVars"})) return;
  if (task["replicas"].is_null()) task["replicas"] = 1;
  auto amounts = submarine_resources(node_from_json(task));
  std::erase_if(amounts, [](const auto& entry) { return entry.second.empty(); });
  task["resourceMap"] = amounts.empty() ? Json() : Json(amounts);
}

// Submarine lists these with a template's own parameters. A client may send the list back, so it
// has only those that would then change nothing.
void add_task_parameters(const std::string& role, const Json& task, Json& parameters) {
  for (const char* path : {"/replicas", "/resourceMap/cpu", "/resourceMap/memory"}) {
    const Json::json_pointer pointer(path);
    if (!task.contains(pointer)) continue;
    const Json& stated = task.at(pointer);
    const std::string value = stated.is_string() ? stated.get<std::string>() : dump(stated);
    const std::string name = format("spec.{}{}", role, replace_all(path, "/", "."));
    const bool is_declared = std::ranges::any_of(parameters, [&](const Json& parameter) {
      return parameter.is_object() && parameter.at("name") == Json(name);
    });
    if (is_declared || contains(value, "{{")) continue;
    parameters.push_back(
        {{"name", name}, {"required", "false"}, {"description", ""}, {"value", value}});
  }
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

void reply_result(const ApiCall& call, Json result) {
  call.reply(submarine_envelope(200, std::move(result)));
}

void give_submarine_types(Node& node, std::string_view key) {
  node.quoted = node.is_scalar() && key != "replicas" && key != "trustCerts";
  for (Node& item : node.items) give_submarine_types(item);
  for (Node::Entry& entry : node.entries)
    give_submarine_types(entry.value, key == "envVars" ? "" : entry.key);
}

void drop_git_credentials(Node& spec) {
  Node* code = spec.find("code");
  if (code == nullptr) return;
  for (Node* holder : {code, code->find("git")}) {
    if (holder == nullptr) continue;
    if (Node* url = holder->find("url")) url->text = without_credentials(url->text);
    if (Node* password = holder->find("password")) *password = {};
  }
}

void complete_experiment(Json& spec) {
  if (!add_null_keys(spec, {"meta", "environment", "spec", "experimentHandlerSpec", "code"}))
    return;
  complete_meta(spec["meta"]);
  complete_environment(spec["environment"]);
  if (spec["spec"].is_object()) std::ranges::for_each(spec["spec"], complete_task);
  if (add_null_keys(spec["code"], {"syncMode", "git"}))
    add_null_keys(spec["code"]["git"], {"url", "branch", "username", "password", "trustCerts"});
}

void complete_environment(Json& spec) {
  if (!add_null_keys(spec, {"name", "dockerImage", "kernelSpec", "description", "image"})) return;
  add_null_keys(spec["kernelSpec"], {"name", "channels", "condaDependencies", "pipDependencies"});
}

void complete_template(Json& spec) {
  constexpr size_t kMostRoles = 5;  // Those of TensorFlow. A template with more cannot be run.
  if (!add_null_keys(spec, {"name", "author", "description", "parameters", "experimentSpec"}))
    return;
  Json& experiment = spec["experimentSpec"];
  Json& parameters = spec["parameters"];
  complete_experiment(experiment);
  if (!parameters.is_array()) parameters = Json::array();
  for (Json& parameter : parameters)
    add_null_keys(parameter, {"name", "required", "description", "value"});
  if (!experiment.is_object() || !experiment["spec"].is_object() ||
      experiment["spec"].size() > kMostRoles) {
    return;
  }
  for (const auto& [role, task] : experiment["spec"].items())
    add_task_parameters(role, task, parameters);
}

Json find_submarine_document(const ApiCall& call, const std::string& kind,
                             const std::string& name) {
  if (auto item = call.documents(kind).get(name)) return std::move(*item);
  throw HttpError(404,
                  kind == "template" ? "ExperimentTemplate not found." : "Environment not found.");
}

}  // namespace covey
