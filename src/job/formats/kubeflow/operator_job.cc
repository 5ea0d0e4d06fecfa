#include <algorithm>

#include "base/format.h"
#include "job/formats/kubeflow/readers.h"

namespace covey {
namespace {

void read_policy_fields(Fields& fields, Job& job, KubeflowPolicy& policy) {
  if (const auto limit = fields["backoffLimit"].integer(0)) policy.backoff_limit = limit;
  if (const auto deadline = read_seconds(fields["activeDeadlineSeconds"])) job.timeout = deadline;
  for (const char* key :
       {"cleanPodPolicy", "ttlSecondsAfterFinished", "suspend", "managedBy", "schedulingPolicy"}) {
    keep(job, "runPolicy", fields[key]);
  }
  Fields scheduling(fields["schedulingPolicy"], kLenient);
  scheduling.accept({"minAvailable", "minResources", "priorityClass", "scheduleTimeoutSeconds"});
  if (const auto queue = scheduling["queue"].text()) job.queue = *queue;
}

// The list of the first generations, in which one replica, the chief, decides.
void read_replica_list(Fields& spec, const KubeflowKind& kind, Job& job, KubeflowPolicy& policy) {
  const bool is_tf = kind.framework == "tensorflow";
  const std::string default_image = spec[is_tf ? "tfImage" : "pytorchImage"].text().value_or(
      is_tf ? "tensorflow/tensorflow:1.3.0" : "");
  job.where.record("roles", spec["replicaSpecs"].place());
  Node& options = plugin_options(job, std::string(kind.framework));
  for (const Field& item : spec["replicaSpecs"].items()) {
    Fields fields(item, kLenient);
    fields.accept({"IsDefaultPS", "isDefaultPS"});
    const std::string type =
        fields[is_tf ? "tfReplicaType" : "replicaType"].text().value_or("master");
    Role& role = add_role(job, type, item, fields["replicas"], 1);
    if (const auto port = fields[is_tf ? "tfPort" : "masterPort"].integer(1, 65535);
        port && port != kind.port) {
      options.at("preferredPort") = Node::plain(std::to_string(*port));
    }
    if (is_tf && !fields["template"] && role.name == "ps") {
      // The operator supplied a plain server for a parameter server without a template.
      role.image = default_image;
      role.command.argv = {
          "python", "-c",
          "import json, os, tensorflow as tf; c = json.loads(os.environ['TF_CONFIG']); "
          "server = getattr(getattr(tf, 'distribute', None), 'Server', None) or tf.train.Server; "
          "server(tf.train.ClusterSpec(c['cluster']), 'ps', c['task']['index']).join()"};
      policy.restarts[role.name] = RestartPolicy::kOnFailure;
      continue;
    }
    policy.restarts[role.name] =
        import_pod(fields["template"], kind.container, job, role).value_or(RestartPolicy::kNever);
  }
  const Field chief = spec["terminationPolicy"][is_tf ? "chief" : "master"];
  policy.leader = lower(chief["replicaName"].text().value_or(""));
  policy.leader_index = chief["replicaIndex"].integer(0).value_or(0);
  if (chief["replicaName"] && job.find_role(policy.leader) == nullptr) {
    chief["replicaName"].error("the job has no such replica type");
  }
  if (is_tf) options.at("alsoAlone") = Node::plain("true");
  spec.accept({"RuntimeId", "runtimeId"});
  keep(job, "kubeflow", spec["schedulerName"]);
  if (const Field cleanup = spec["cleanupPodPolicy"])
    job.cluster.at("runPolicy").at("cleanPodPolicy") = cleanup.node();
  if (const Field board = spec["tensorboard"]) {
    board.warning("Covey starts no TensorBoard", "point one at the job's logDir");
    keep(job, "kubeflow", board);
  }
}

void read_tensorflow(Fields& spec, Job& job, KubeflowPolicy& policy) {
  const Field success = spec["successPolicy"];
  policy.all_workers = !success.node().text.empty() && success.one_of({"AllWorkers"}).has_value();
  if (spec["enableDynamicWorker"].boolean().value_or(false)) {
    policy.tolerate_workers = true;
    plugin_options(job, "tensorflow").at("sparse") = Node::plain("true");
  }
}

void read_pytorch(Fields& spec, Job& job, KubeflowPolicy& policy) {
  const Field elastic = spec["elasticPolicy"];
  const Field processes = spec["nprocPerNode"] ? spec["nprocPerNode"] : elastic["nProcPerNode"];
  if (spec["nprocPerNode"] && elastic["nProcPerNode"]) {
    elastic["nProcPerNode"].error("does not go with spec.nprocPerNode", "keep that one");
  }
  Node& options = plugin_options(job, "pytorch");
  const std::string word = lower(processes.node().text);
  if (word == "cpu" || word == "gpu" || word == "auto") {
    if (word != "auto") options.at("nprocPerNode") = Node::plain(word);
  } else if (const auto count = processes.integer(1)) {
    for (Role& role : job.roles) role.processes = *count;
    if (*count == 1) options.at("nprocPerNode") = Node::plain("1");
  }
  if (!elastic) return;
  policy.any_worker = true;
  options.at("elasticPolicy") = elastic.node();
  options.at("elasticPolicy").erase("nProcPerNode");
  Role* worker = job.find_role("worker");
  if (worker == nullptr) {
    elastic.error("needs a Worker");
    return;
  }
  const auto least = elastic["minReplicas"].integer(1);
  const auto most = elastic["maxReplicas"].integer(1);
  if (least && most && *least <= worker->replicas && worker->replicas <= *most) {
    worker->elastic = {*least, *most};
    job.where.record("roles.worker.elastic", elastic.place());
  }
}

}  // namespace

void read_run_policy(Fields& spec, Job& job, KubeflowPolicy& policy) {
  read_policy_fields(spec, job, policy);
  Fields nested(spec["runPolicy"], kLenient);
  read_policy_fields(nested, job, policy);
}

void read_replica_map(Fields& spec, const KubeflowKind& kind, std::string_view container, Job& job,
                      KubeflowPolicy& policy) {
  const Field map =
      spec.required(kind.replica_map, "it lists the job's replica types, like Worker");
  job.where.record("roles", map.place());
  if (map.is_map() && map.node().is_blank()) map.error("is empty");
  for (const Field& entry : map.entries()) {
    if (!entry) continue;  // Jsonnet and Helm leave a null for a role that is switched off.
    // A TFJob may have types of its own. A scalar there is a field in the wrong place.
    std::string type = entry.key();
    if (!kind.type_of(type) && !(kind.framework == "tensorflow" && entry["template"])) {
      const Strings types = split(kind.types, ' ');
      if (!entry["template"]) {
        entry.diagnostics().warning(entry.key_place(),
                                    "is not a replica type, and has no effect here");
        continue;
      }
      entry.diagnostics().error(entry.key_place(), format("{} has no such replica type", kind.kind),
                                suggest(type, types));
      // Read as what was meant, so that no error follows from its absence.
      type = nearest(type, types).value_or("Worker");
      if (map[type] || job.find_role(lower(type)) != nullptr) continue;
    }
    Fields fields(entry, kLenient);
    fields.redirect({"spec", "containers"}, "this goes under `template`");
    const bool optional = kind.framework == "mpi" && lower(type) == "worker";
    Role& role = add_role(job, type, entry, fields["replicas"], optional ? 0 : 1);
    const auto in_template = import_pod(fields["template"], container, job, role);
    const auto stated =
        fields["restartPolicy"].node().text.empty() && !fields["restartPolicy"].is_map()
            ? std::nullopt
            : fields["restartPolicy"].choice<RestartPolicy>();
    if (stated || in_template) policy.restarts[role.name] = stated ? *stated : *in_template;
  }
}

Job read_operator_job(const Field& root, const KubeflowKind& kind) {
  Fields top(root, kLenient);
  Job job = start_import(top);
  Fields spec(top.required("spec"), kLenient);
  KubeflowPolicy policy;
  read_run_policy(spec, job, policy);
  if (spec.field()["replicaSpecs"].is_list()) {
    read_replica_list(spec, kind, job, policy);
  } else {
    read_replica_map(spec, kind, kind.container, job, policy);
  }
  for (const Role& role : job.roles) policy.restarts.emplace(role.name, kind.restart_policy);
  if (kind.framework == "tensorflow") read_tensorflow(spec, job, policy);
  if (kind.framework == "pytorch") read_pytorch(spec, job, policy);
  if (kind.framework == "paddle") keep(job, "kubeflow", spec["elasticPolicy"]);
  if (kind.framework == "mxnet") keep(job, "kubeflow", spec["jobMode"]);
  behave_like_kubeflow(job, kind, policy);
  return job;
}

}  // namespace covey
