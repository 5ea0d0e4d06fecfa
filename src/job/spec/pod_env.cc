#include "job/spec/pod_env.h"

#include <cmath>

#include "base/format.h"
#include "job/spec/expansion.h"
#include "job/spec/objects.h"
#include "job/spec/pod_marks.h"

namespace covey {
namespace {

std::string reference_to(std::string_view name) { return format("$({})", name); }

// Absent if the key is optional and not there.
std::optional<EnvVar> read_key_ref(const Field& field, const char* kind, const Job& job,
                                   EnvVar variable) {
  Fields fields(field, Severity::kWarning);
  const ObjectReference object = read_reference(fields);
  const std::string key = fields.required("key").text().value_or("");
  const auto data = object_data(job, kind, object.name);
  const bool found = data && data->contains(key);
  if (!found && object.optional) return std::nullopt;
  if (data && !found)
    fields["key"].error(format("{} {} has no such key", kind, quote(object.name)));
  // What is not in the file is treated as a secret: the user's own environment stands in for it.
  const bool plain = found && std::string_view(kind) == "ConfigMap";
  variable.source = plain ? EnvSource::kText : EnvSource::kSecret;
  variable.value = plain ? data->at(key) : object.name + "/" + key;
  return variable;
}

std::optional<EnvVar> read_variable(const Field& item, const Field& resources, const Job& job,
                                    const Role& role) {
  Fields fields(item, Severity::kWarning);
  const Field name = fields.required("name");
  EnvVar variable{name.text().value_or("_"), fields["value"].text().value_or(""), EnvSource::kText,
                  name.place()};
  Fields from(fields["valueFrom"], Severity::kWarning);
  from.accept({"secretKeyRef", "configMapKeyRef", "fieldRef", "resourceFieldRef"});
  if (const Field secret = from["secretKeyRef"])
    return read_key_ref(secret, "Secret", job, variable);
  if (const Field map = from["configMapKeyRef"])
    return read_key_ref(map, "ConfigMap", job, variable);
  if (const Field field = from["fieldRef"]) variable.value = read_field_ref(field, job, role);
  if (const Field field = from["resourceFieldRef"]) {
    variable.value = read_resource_ref(field, resources, role);
  }
  variable.expands = has_references(variable.value);
  return variable;
}

void read_env_from(const Field& item, const Job& job, Env& env) {
  Fields fields(item, Severity::kWarning);
  const std::string prefix = fields["prefix"].text().value_or("");
  for (const auto& [key, kind] :
       {std::pair{"configMapRef", "ConfigMap"}, {"secretRef", "Secret"}}) {
    if (!fields[key]) continue;
    Fields reference(fields[key], Severity::kWarning);
    const ObjectReference object = read_reference(reference);
    const auto data = object_data(job, kind, object.name);
    if (!data && !object.optional) {
      fields[key].warning(format("{} {} is not in this file", kind, quote(object.name)),
                          "away from Kubernetes, add it to the file or export its variables");
    }
    for (const auto& [name, value] : data.value_or(ObjectData{})) {
      const bool secret = std::string_view(kind) == "Secret";
      env.push_back({prefix + name, secret ? object.name + "/" + name : value,
                     secret ? EnvSource::kSecret : EnvSource::kText, item.place()});
    }
  }
}

}  // namespace

std::string read_field_ref(const Field& field, const Job& job, const Role& role) {
  Fields fields(field, Severity::kWarning);
  fields.accept({"apiVersion"});
  const std::string path = fields.required("fieldPath").text().value_or("metadata.name");
  if (path == "metadata.name") return reference_to(kPodName);
  if (path == "metadata.namespace") return job.cluster_namespace();
  if (path == "metadata.uid") return reference_to(kPodId);
  if (path == "spec.nodeName") return reference_to(kNodeName);
  if (path.starts_with("status.podIP") || path.starts_with("status.hostIP")) {
    return reference_to(kPodAddress);
  }
  if (path == "spec.serviceAccountName") {
    const Node* spec = role.pod.find("spec");
    const Node* account = spec != nullptr ? spec->find("serviceAccountName") : nullptr;
    return account != nullptr ? account->text : "default";
  }
  if ((path.starts_with("metadata.labels['") || path.starts_with("metadata.annotations['")) &&
      path.ends_with("']") && !path.ends_with("[']")) {
    return mark_at(job, role, path);
  }
  fields["fieldPath"].error(quote(path) + " is not a field that a variable can take");
  return {};
}

std::string read_resource_ref(const Field& field, const Field& resources, const Role& role) {
  Fields fields(field, Severity::kWarning);
  fields.accept({"containerName"});
  const std::string path = fields.required("resource").text().value_or("");
  const std::string name = path.substr(path.find('.') + 1);
  std::optional<double> amount =
      parse_quantity(resources[path.substr(0, path.find('.'))][name].node().text);
  if (!amount && name == "cpu") amount = static_cast<double>(role.resources.cpu_millis) / 1000;
  if (!amount && name == "memory") amount = static_cast<double>(role.resources.memory_bytes);
  const double divisor = parse_quantity(fields["divisor"].node().text).value_or(1);
  return format("{:.0f}", std::ceil(amount.value_or(0) / (divisor > 0 ? divisor : 1)));
}

ObjectReference read_reference(Fields& fields, std::string_view name_key) {
  return {fields.required(name_key).text().value_or(""),
          fields["optional"].boolean().value_or(false)};
}

Env read_container_env(Fields& container, const Job& job, const Role& role) {
  Env env;
  for (const Field& item : container["envFrom"].items()) read_env_from(item, job, env);
  for (const Field& item : container["env"].items()) {
    if (auto variable = read_variable(item, container["resources"], job, role)) {
      env.push_back(std::move(*variable));
    }
  }
  return env;
}

}  // namespace covey
