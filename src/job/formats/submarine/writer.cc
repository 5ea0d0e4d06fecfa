#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/formats/submarine/submarine.h"

namespace covey {
namespace {

Json write_env_vars(const Job& job, const Role& role) {
  Json variables = Json::object();
  for (const Env* env : {&job.env, &role.env}) {
    for (const EnvVar& variable : *env) {
      if (!variable.is_secret()) variables[variable.name] = variable.value;
    }
  }
  return variables;
}

std::string write_resources(const Resources& resources) {
  Strings items;
  if (resources.cpu_millis > 0) items.push_back("cpu=" + format_cpu(resources.cpu_millis));
  if (resources.memory_bytes > 0)
    items.push_back("memory=" + format_memory(resources.memory_bytes));
  if (resources.gpus > 0)
    items.push_back(format("{}={}", resources.gpu_resource(), resources.gpus));
  return join(items, ",");
}

// The first role's image, command and variables are the defaults.
Json write_tasks(const Job& job, const KubeflowKind& kind, Json& defaults) {
  Json tasks = Json::object();
  for (const Role& role : job.roles) {
    const auto type = kind.type_of(role.name);
    if (!type) continue;
    const Json own{{"image", job.image_of(role)},
                   {"cmd", join(job.command_of(role).to_argv(), " ")},
                   {"envVars", write_env_vars(job, role)}};
    if (tasks.empty()) defaults = own;
    Json task{{"replicas", role.replicas}, {"resources", write_resources(role.resources)}};
    for (const auto& [key, value] : own.items()) {
      if (value != defaults[key]) task[key] = value;
    }
    tasks[*type == "PS" ? "Ps" : *type] = std::move(task);
  }
  return tasks;
}

void drop_blanks(Json& object) {
  for (auto item = object.begin(); item != object.end();) {
    item = item->empty() || *item == Json("") ? object.erase(item) : std::next(item);
  }
}

}  // namespace

Json write_submarine(const Job& job) {
  const std::map<std::string, std::string> spellings{
      {"tensorflow", "TensorFlow"}, {"pytorch", "PyTorch"}, {"xgboost", "XGBoost"}};
  if (!spellings.contains(job.framework)) {
    throw Error(
        format("Submarine runs tensorflow, pytorch and xgboost, and the framework of {} is {}",
               quote(job.name), job.framework));
  }
  const KubeflowKind& kind = *kubeflow_kind_for(job.framework);
  Json defaults = Json::object();
  const Json tasks = write_tasks(job, kind, defaults);
  Json kept = kept_for(job, "submarine");
  const std::string& framework = spellings.at(job.framework);
  // Only the generic form can name a submitter or a version, and only an experiment can have code.
  const bool has_submitter =
      job.target.type == kTargetOfManifests || job.target.type == kTargetOfYarn;
  if ((has_submitter || kept.contains("version")) && !job.code) {
    Json library{{"name", framework}, {"version", kept["version"]}};
    library.update(defaults);
    drop_blanks(library);
    Json spec{{"name", job.name}, {"librarySpec", library}};
    if (has_submitter) {
      spec["submitterSpec"] = {{"type", job.target.type == kTargetOfYarn ? "yarn" : "k8s"},
                               {"configPath", kept["configPath"]},
                               {"namespace", job.cluster_namespace()},
                               {"kind", kind.kind},
                               {"apiVersion", "kubeflow.org/v1"}};
    } else {
      spec["namespace"] = job.cluster_namespace();
    }
    spec["taskSpecs"] = tasks;
    return spec;
  }
  Json meta{
      {"name", job.name},       {"namespace", job.cluster_namespace()}, {"framework", framework},
      {"cmd", defaults["cmd"]}, {"envVars", defaults["envVars"]},       {"tags", kept["tags"]}};
  // Submarine sets these itself.
  for (const char* name : {"JOB_ID", "SUBMARINE_TENSORBOARD_LOG_DIR", "CODE_PATH"}) {
    if (meta["envVars"].is_object()) meta["envVars"].erase(name);
  }
  drop_blanks(meta);
  Json experiment{{"meta", meta}, {"environment", {{"image", defaults["image"]}}}, {"spec", tasks}};
  if (job.code) {
    Json git{{"url", job.code->url}, {"branch", job.code->ref}, {"trustCerts", kept["trustCerts"]}};
    drop_blanks(git);
    experiment["code"] = {{"syncMode", "git"}, {"git", git}};
  }
  if (kept.contains("experimentHandlerSpec"))
    experiment["experimentHandlerSpec"] = kept["experimentHandlerSpec"];
  return experiment;
}

}  // namespace covey
