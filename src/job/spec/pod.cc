#include "job/spec/pod.h"

#include <algorithm>

#include "job/spec/expansion.h"
#include "job/spec/field.h"
#include "job/spec/pod_env.h"
#include "job/spec/pod_volumes.h"
#include "job/spec/validate.h"

namespace covey {
namespace {

constexpr Severity kLenient = Severity::kWarning;

void accept_pod_fields(Fields& spec) {
  spec.accept({"activeDeadlineSeconds",
               "affinity",
               "automountServiceAccountToken",
               "dnsConfig",
               "dnsPolicy",
               "enableServiceLinks",
               "ephemeralContainers",
               "hostIPC",
               "hostNetwork",
               "hostPID",
               "hostUsers",
               "hostname",
               "hostnameOverride",
               "imagePullSecrets",
               "nodeName",
               "nodeSelector",
               "os",
               "overhead",
               "preemptionPolicy",
               "priority",
               "priorityClassName",
               "readinessGates",
               "resourceClaims",
               "resources",
               "restartPolicy",
               "runtimeClassName",
               "schedulerName",
               "schedulingGates",
               "securityContext",
               "serviceAccount",
               "serviceAccountName",
               "setHostnameAsFQDN",
               "shareProcessNamespace",
               "subdomain",
               "terminationGracePeriodSeconds",
               "tolerations",
               "topologySpreadConstraints"});
  spec.redirect({"image", "command", "args", "env", "volumeMounts", "workingDir", "ports"},
                "this goes in a container");
  spec.redirect({"replicas"}, "this goes beside `template`");
}

void accept_container_fields(Fields& container) {
  container.accept({"imagePullPolicy", "lifecycle", "livenessProbe", "readinessProbe",
                    "resizePolicy", "restartPolicyRules", "securityContext", "startupProbe",
                    "stdin", "stdinOnce", "terminationMessagePath", "terminationMessagePolicy",
                    "tty", "volumeDevices"});
  container.redirect({"volumes", "nodeSelector", "tolerations", "affinity", "imagePullSecrets"},
                     "this goes in the pod's `spec`, beside `containers`");
  container.redirect({"limits", "requests"}, "this goes under `resources`");
  for (const Field& port : container["ports"].items()) {
    Fields(port, kLenient).accept({"name", "containerPort", "hostPort", "hostIP", "protocol"});
  }
}

Command read_words(Strings words) {
  const bool expands = std::ranges::any_of(words, has_references);
  return {.argv = std::move(words), .expands = expands};
}

class PodReader {
 public:
  PodReader(const Job& job, Role& role, Fields& spec)
      : job_(job), role_(role), volumes_(read_pod_volumes(spec["volumes"], job, role)) {}

  Companion read_container(const Field& item, ProcessKind kind) {
    Fields fields(item, kLenient);
    accept_container_fields(fields);
    Companion container{.name = fields["name"].text().value_or(""),
                        .kind = kind,
                        .image = fields["image"].text().value_or(""),
                        .working_dir = fields["workingDir"].text().value_or(""),
                        .env = read_container_env(fields, job_, role_),
                        .place = item.place()};
    if (fields["restartPolicy"].text() == "Always") container.kind = ProcessKind::kSidecar;
    Strings words = fields["command"].texts();
    const Strings arguments = fields["args"].texts();
    const bool has_program = !words.empty();
    words.insert(words.end(), arguments.begin(), arguments.end());
    (has_program ? container.command : container.entry_arguments) = read_words(std::move(words));
    read_container_resources(fields["resources"]);
    read_volume_mounts(fields["volumeMounts"], volumes_, role_.setup.volumes);
    check_env(container.env, item.diagnostics());
    return container;
  }

  void adopt_main(const Field& item) {
    Companion main = read_container(item, ProcessKind::kMain);
    if (job_.image_of(role_).empty()) role_.image = main.image;
    if (job_.command_of(role_).empty()) role_.command = main.command;
    role_.setup.entry_arguments = main.entry_arguments;
    role_.setup.working_dir = main.working_dir;
    role_.env.insert(role_.env.end(), main.env.begin(), main.env.end());
  }

  // Its name labels its logs, so it must be a word, and no process's index.
  void add_companion(const Field& item, ProcessKind kind) {
    Companion companion = read_container(item, kind);
    std::vector<Companion>& all = role_.setup.companions;
    companion.name = dns_label(companion.name);
    if (is_digit(companion.name.front()) ||
        std::ranges::count(all, companion.name, &Companion::name) > 0) {
      companion.name = "c" + std::to_string(all.size()) + "-" + companion.name;
    }
    all.push_back(std::move(companion));
  }

 private:
  const Job& job_;
  Role& role_;
  std::vector<Volume> volumes_;
};

void erase_field(Node& node, const std::string& path, const std::string& unwanted) {
  if (!unwanted.starts_with(path)) return;
  std::erase_if(node.entries,
                [&](const Node::Entry& entry) { return path + "." + entry.key == unwanted; });
  for (Node::Entry& entry : node.entries)
    erase_field(entry.value, path + "." + entry.key, unwanted);
  for (size_t i = 0; i < node.items.size(); ++i)
    erase_field(node.items[i], path + "[" + std::to_string(i) + "]", unwanted);
}

}  // namespace

void drop_unknown_pod_fields(Job& job, Strings& notes) {
  for (Role& role : job.roles) {
    Diagnostics diagnostics;
    Role scratch = role;
    adopt_pod(job, scratch, diagnostics);
    for (const Diagnostic& problem : diagnostics.sorted()) {
      if (!problem.message.starts_with("unknown field")) continue;
      erase_field(role.pod, job.where_in(role, "pod").field, problem.place.field);
      notes.push_back(problem.place.field + " is left out, as pods have no such field");
    }
  }
}

void adopt_pod(const Job& job, Role& role, Diagnostics& diagnostics) {
  if (role.pod.is_null()) return;
  Fields pod(Field(role.pod, job.where_in(role, "pod").field, diagnostics), kLenient);
  pod.redirect({"containers", "volumes", "restartPolicy"}, "this goes under `spec`");
  Fields(pod["metadata"], kLenient)
      .accept({"name", "generateName", "namespace", "labels", "annotations", "creationTimestamp",
               "finalizers"});
  Fields spec(pod["spec"], kLenient);
  accept_pod_fields(spec);
  PodReader reader(job, role, spec);
  const std::vector<Field> containers = spec["containers"].items();
  if (!containers.empty()) reader.adopt_main(containers.front());
  for (const Field& item : spec["initContainers"].items()) {
    reader.add_companion(item, ProcessKind::kInit);
  }
  for (size_t i = 1; i < containers.size(); ++i) {
    reader.add_companion(containers[i], ProcessKind::kSidecar);
  }
  for (const Field& alias : spec["hostAliases"].items()) {
    for (const std::string& name : alias["hostnames"].texts()) {
      role.setup.host_aliases.emplace_back(alias["ip"].text().value_or(""), name);
    }
  }
}

bool asks_for_devices(const Role& role) {
  const Node* spec = role.pod.find("spec");
  return role.resources.gpus > 0 || !role.resources.extended.empty() ||
         (spec != nullptr && spec->find("resourceClaims") != nullptr);
}

}  // namespace covey
