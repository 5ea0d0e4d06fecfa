#include "base/format.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/formats/submarine/submarine.h"

namespace covey {
namespace {

// Submarine cuts a command at each space.
Command read_cmd(const Field& field) {
  const std::string text = field.text().value_or("");
  if (text.find_first_of("'\"|&;$") != std::string::npos) {
    field.warning("Submarine cuts this at each space: quotes and shell syntax are plain text");
  }
  Command command{.argv = split(trim(text), ' ')};
  std::erase(command.argv, "");
  return command;
}

Env read_env_vars(const Field& field) {
  Env env;
  for (const Field& entry : field.entries()) {
    env.push_back({entry.key(), entry.text().value_or(""), EnvSource::kText, entry.key_place()});
  }
  return env;
}

Resources read_task_resources(Fields& task) {
  task.accept({"resourceMap", "cpu", "memory", "gpu"});
  const Field stated = task["resources"];
  Node amounts = stated.node();
  amounts.text = replace_all(replace_all(amounts.text, "vcores", "cpu"), "yarn.io/gpu", "gpu");
  if (!stated) {
    for (auto& [name, amount] : submarine_resources(task.field().node()))
      amounts.at(name) = Node::string(std::move(amount), task.field().node().location);
  }
  return read_resources(Field(amounts, stated.place().field, stated.diagnostics()));
}

const KubeflowKind* read_framework(const Field& field) {
  const Strings names{"tensorflow", "pytorch", "xgboost"};
  const auto index = field.one_of(names);
  return index ? kubeflow_kind_for(names[*index]) : nullptr;
}

// Submarine hands its jobs to Kubeflow's operator, with every role restarting on failure.
void read_tasks(const Field& tasks, const KubeflowKind* kind, const Env& defaults,
                KubeflowPolicy policy, Job& job) {
  job.where.record("roles", tasks.place());
  if (tasks.is_map() && tasks.node().is_blank()) tasks.error("is empty");
  for (const Field& entry : tasks.entries()) {
    if (kind != nullptr && !kind->type_of(entry.key())) {
      entry.diagnostics().error(entry.key_place(), format("{} has no such role", kind->framework),
                                suggest(entry.key(), split(kind->types, ' ')));
    }
    Fields task(entry, kLenient);
    task.accept({"name"});
    Role& role = add_role(job, entry.key(), entry, task["replicas"], 1);
    role.image = task["image"].text().value_or("");
    role.command = read_cmd(task["cmd"]);
    role.env = task["envVars"] ? read_env_vars(task["envVars"]) : defaults;
    role.resources = read_task_resources(task);
    job.where.record("roles." + role.name + ".resources", task["resources"].place());
    policy.restarts[role.name] = RestartPolicy::kOnFailure;
  }
  if (kind != nullptr) behave_like_kubeflow(job, *kind, policy);
}

void set_namespace(const Field& field, Job& job) {
  if (const auto name = field.text()) job.cluster.at("namespace") = Node::string(*name);
}

void read_generic(Fields& root, Job& job) {
  job.name = root["name"].text().value_or("");
  job.where.record("name", root["name"].place());
  set_namespace(root["namespace"], job);
  keep(job, "submarine", root["projects"]);
  Fields library(root.required("librarySpec"), kLenient);
  keep(job, "submarine", library["version"]);
  job.image = library["image"].text().value_or("");
  job.command = read_cmd(library["cmd"]);

  Fields submitter(root["submitterSpec"], kLenient);
  if (const auto type = submitter["type"].one_of({"k8s", "yarn", "yarnservice"})) {
    job.target.type = *type == 0 ? kTargetOfManifests : kTargetOfYarn;
    job.where.record("target", job.target.place = submitter["type"].place());
  }
  set_namespace(submitter["namespace"], job);
  submitter.accept({"kind", "apiVersion"});  // Which kind follows from the framework.
  if (submitter["kind"] && job.target.type == kTargetOfManifests)
    job.target.options.at("via") = Node::plain("kubeflow");
  keep(job, "submarine", submitter["configPath"]);
  read_tasks(root.required("taskSpecs"), read_framework(library.required("name")),
             read_env_vars(library["envVars"]), {}, job);
}

void read_code(const Field& field, Job& job) {
  if (!field) return;
  Fields code(field, kLenient);
  const std::string mode = lower(code["syncMode"].text().value_or("git"));
  Fields git(code["git"], kLenient);
  if (mode == "hdfs" || mode == "nfs" || mode == "s3") {
    code["syncMode"].warning("Submarine fetches nothing for this mode, and neither does Covey");
    git.accept({"url", "branch"});
    return;
  }
  const Field url = code["url"] ? code["url"] : git.required("url");
  job.code = {url.text().value_or(""), git["branch"].text().value_or(""), "/code/current"};
  job.where.record("code", url.place());
  job.env.push_back({"CODE_PATH", "/code"});
  keep(job, "submarine", git["trustCerts"]);
  git.accept({"username", "password"});
  if (git["username"] || git["password"]) {
    field.warning("its username and password are dropped, since Covey stores no secrets",
                  "git's own credentials on this machine are used");
  }
}

void read_environment(const Field& field, Job& job) {
  Fields environment(field, kLenient);
  environment.accept({"description"});
  job.image = environment["image"].text().value_or(environment["dockerImage"].text().value_or(""));
  const Field name = environment["name"];
  if (name && job.image.empty()) {
    name.warning("only a server's Submarine routes look up a stored environment",
                 "write its image here");
  }
  // Under Submarine too, the training container has only what its image brings.
  const Field kernel = environment["kernelSpec"];
  for (const char* key : {"condaDependencies", "pipDependencies"}) {
    const Node* packages = kernel.node().find(key);
    if (packages != nullptr && !packages->is_blank())
      kernel[key].warning("these are not installed; the image has to bring them");
  }
}

void read_experiment(Fields& root, Job& job) {
  Fields meta(root.required("meta"), kLenient);
  meta.accept({"experimentId"});
  job.name = lower(meta["name"].text().value_or(""));
  job.where.record("name", meta["name"].place());
  set_namespace(meta["namespace"], job);
  keep(job, "submarine", meta["tags"]);
  job.command = read_cmd(meta["cmd"]);
  read_environment(root["environment"], job);
  if (const Field handler = root["experimentHandlerSpec"]; !handler.node().is_blank()) {
    handler.warning("Covey copies no data from HDFS");
    keep(job, "submarine", handler);
  }
  job.env = {{"JOB_ID", job.name}, {"SUBMARINE_TENSORBOARD_LOG_DIR", "/logs/mylog"}};
  plugin_options(job, "env").at("submarine") = Node::plain("true");
  read_code(root["code"], job);
  const KubeflowKind* kind = read_framework(meta.required("framework"));
  KubeflowPolicy policy;
  if (kind != nullptr && kind->framework == "tensorflow") policy.backoff_limit = 3;
  read_tasks(root.required("spec"), kind, read_env_vars(meta["envVars"]), policy, job);
}

}  // namespace

bool is_submarine(const Node& document) {
  const auto has = [&](const char* key) { return document.find(key) != nullptr; };
  return !has("kind") && (has("librarySpec") || has("taskSpecs") || has("experimentSpec") ||
                          (has("meta") && (has("spec") || has("environment"))));
}

Job read_submarine(const Node& document, const Params& parameters, Diagnostics& diagnostics) {
  const bool is_template = document.find("experimentSpec") != nullptr;
  const Node spec =
      is_template ? fill_template(Field(document, "", diagnostics), parameters) : document;
  Job job;
  job.ship_workdir = false;
  job.where.record("", {document.location});
  Fields root(Field(spec, is_template ? "experimentSpec" : "", diagnostics), kLenient);
  if (is_template || spec.find("meta") != nullptr) {
    read_experiment(root, job);
  } else {
    read_generic(root, job);
  }
  return job;
}

}  // namespace covey
