#include "job/frameworks/external.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/spec/field.h"
#include "job/spec/validate.h"

namespace covey {
namespace {

Json make_request(const std::string& name, const Gang& gang, const Site& site, int attempt) {
  const Job& job = gang.job;
  const Node& options = std::ranges::find(job.plugins, name, &PluginChoice::name)->options;
  return {{"version", 1},
          {"options", options.is_map() ? node_to_json(options) : Json::object()},
          {"job",
           {{"id", site.facts().job_id},
            {"name", job.name},
            {"framework", job.framework},
            {"attempt", attempt},
            {"worldSize", gang.world_size},
            {"output", site.facts().output},
            {"files", site.facts().files}}}};
}

// A plugin may send back the entries it was given. They hold variables that it may not change.
void drop_echoed_variables(const Json& given, Json& reply) {
  if (!reply.contains("processes") || !reply["processes"].is_array()) return;
  const auto key_of = [](const Json& process) {
    return dump(Json::array({process.value("role", Json()), process.value("replica", Json()),
                             process.value("process", Json())}));
  };
  std::map<std::string, const Json*> given_env;
  for (const Json& process : given) given_env[key_of(process)] = &process.at("env");
  for (Json& process : reply["processes"]) {
    if (!process.contains("env") || !process["env"].is_object()) continue;
    const auto before = given_env.find(key_of(process));
    if (before == given_env.end()) continue;
    for (const auto& variable : before->second->items()) {
      const std::string& name = variable.key();
      if (is_reserved_variable(name) && process["env"].value(name, Json()) == variable.value()) {
        process["env"].erase(name);
      }
    }
  }
}

ExternalAnswer::Change read_change(Fields& fields) {
  ExternalAnswer::Change change;
  for (const Field& entry : fields["env"].entries()) {
    if (!is_variable_name(entry.key()) || is_reserved_variable(entry.key())) {
      entry.error("is not a variable that a plugin may set");
    }
    change.env.emplace_back(entry.key(), entry.text().value_or(""));
  }
  if (const Field command = fields["command"]) {
    change.command = command.is_list() ? Command{.argv = command.texts()}
                                       : Command{.script = command.text().value_or("")};
    if (change.command->empty()) command.error("is empty");
  }
  return change;
}

void read_answer(const Field& root, const Job& job, ExternalAnswer& answer, PlannedFiles& files) {
  Fields fields(root);
  answer.for_all = read_change(fields);
  for (const Field& item : fields["processes"].items()) {
    Fields target(item);
    // So that a plugin may send back the entries it was given.
    target.accept({"kind", "host", "workdir", "image", "entryArguments", "setBy"});
    if (target["rank"] && !target["process"]) {
      target["rank"].error("selects no process; use role, replica and process");
    }
    const Field role = target["role"];
    if (role && job.find_role(role.node().text) == nullptr) role.error("the job has no such role");
    std::tuple key(role.text().value_or(""), target["replica"].integer(0).value_or(-1),
                   target["process"].text().value_or(""));
    answer.for_some.emplace(std::move(key), read_change(target));
  }
  for (const Field& file : fields["files"].entries()) {
    const Strings steps = split(file.key(), '/');
    if (steps.empty() || std::ranges::any_of(steps, [](const std::string& step) {
          return step.empty() || step == "." || step == "..";
        })) {
      file.error("a file's name must be a relative path without '..'");
    }
    files[file.key()] = {file.text().value_or("")};
  }
}

}  // namespace

ExternalAnswer ask_external(const std::string& name, const Gang& gang, Site& site, int attempt,
                            Json processes, PlannedFiles& files) {
  Json request = make_request(name, gang, site, attempt);
  request["processes"] = std::move(processes);
  Json changes = site.call_plugin(name, request);
  drop_echoed_variables(request["processes"], changes);
  const Node reply = node_from_json(changes);
  ExternalAnswer answer{name};
  Diagnostics diagnostics;
  read_answer(Field(reply, "", diagnostics), gang.job, answer, files);
  if (!diagnostics.has_errors()) return answer;
  const Diagnostic first = diagnostics.sorted().front();
  throw Error(format("covey-plugin-{} gave a wrong answer: {}{}{}{}", name, first.place.field,
                     first.place.field.empty() ? "" : ": ", first.message,
                     first.hint.empty() ? "" : "; " + first.hint));
}

void ExternalAnswer::apply(Wiring& wiring) const {
  wiring.begin(plugin);
  for (ProcessPlan& process : wiring.mains()) {
    const auto make = [&](const Change& change) {
      for (const auto& [name, value] : change.env) {
        const auto before = std::ranges::find(process.env, name, &Setting::name);
        if (before == process.env.end() || before->value != value) wiring.set(process, name, value);
      }
      // A script that comes back as it was shown stays a script.
      if (change.command && change.command->to_argv() != process.command.to_argv()) {
        process.command = *change.command;
      }
    };
    make(for_all);
    // From the general to the particular.
    for (const std::string& role : {std::string(), wiring.role.name}) {
      for (const int replica : {-1, wiring.replica}) {
        for (const std::string& name : {std::string(), process.name}) {
          const auto [first, last] = for_some.equal_range({role, replica, name});
          std::for_each(first, last, [&](const auto& entry) { make(entry.second); });
        }
      }
    }
  }
}

}  // namespace covey
