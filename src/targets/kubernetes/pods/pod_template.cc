#include "targets/kubernetes/pods/pod_template.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/spec/params.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_secrets.h"
#include "targets/kubernetes/pods/pod_site.h"

namespace covey {
namespace {

Json secret_reference(const std::string& name, const std::string& secret, const std::string& key) {
  return {{"name", name}, {"valueFrom", {{"secretKeyRef", {{"name", secret}, {"key", key}}}}}};
}

}  // namespace

void lay_beneath(Json& own, const Json& site, bool is_containers) {
  if (own.is_null()) {
    own = site;
  } else if (own.is_object() && site.is_object()) {
    for (const auto& [key, value] : site.items()) {
      const bool is_one_value = key == "command" || key == "args";
      if (!is_one_value) lay_beneath(own[key], value, key == "containers");
    }
  } else if (own.is_array() && site.is_array() && !site.empty()) {
    if (is_containers) lay_beneath(own[0], site[0]);
    own.insert(is_containers ? own.end() : own.begin(), site.begin() + (is_containers ? 1 : 0),
               site.end());
  }
}

void add_key(const PodJob& job, Json& pod) {
  pod["spec"]["containers"][0]["env"].push_back(
      secret_reference(kJobKeyVariable, job.terms.base, "key"));
}

std::string secret_key_of(const EnvVar& variable) {
  return format("{}-{}", name_of(variable.source), sha256_of(variable.value).substr(0, 12));
}

Json template_of(const PodJob& job, const Role& role) {
  const Role* stated = job.written.find_role(role.name);
  // A plugin may have added it, as Ray's does its head.
  const Role& written = stated != nullptr ? *stated : role;
  Json pod = write_pod(job.written, written, "main", false);
  Json& first = pod["spec"]["containers"][0];
  for (size_t i = 0; first.contains("env") && i < first["env"].size(); ++i) {
    const std::string value = text_in(first["env"][i], {"value"});
    if (contains(value, kWorkdirMark))
      first["env"][i]["value"] =
          replace_all(value, kWorkdirMark, PodSite(job).code_directory(role));
  }
  Json env = Json::array();
  for (const Env* layer : {&job.written.env, &written.env}) {
    for (const EnvVar& variable : *layer) {
      const bool is_replaced = layer != &written.env &&
                               std::ranges::count(written.env, variable.name, &EnvVar::name) > 0;
      if (variable.is_secret() && variable.source != EnvSource::kSecret && !is_replaced)
        env.push_back(secret_reference(variable.name, job.terms.base, secret_key_of(variable)));
    }
  }
  for (Json& entry : env) pod["spec"]["containers"][0]["env"].push_back(std::move(entry));
  if (job.options.pod.is_map()) lay_beneath(pod, node_to_json(job.options.pod));
  Json& main = pod["spec"]["containers"][0];
  if (stated == nullptr && text_in(main, {"image"}).empty())
    main["image"] = template_of(job, job.written.roles.front())["spec"]["containers"][0]["image"];
  if (text_in(main, {"image"}).empty()) main["image"] = job.options.image;
  return pod;
}

void claim_pod_templates(Json& spec, const PodJob& job) {
  if (!spec.is_structured()) return;
  if (!value_at(spec, {"template", "spec", "containers"}).is_array()) {
    for (Json& part : spec) claim_pod_templates(part, job);
    return;
  }
  lay_beneath(spec["template"], node_to_json(job.options.pod));
  spec["template"]["metadata"]["labels"][kJobLabel] = job.terms.id;
}

bool takes_agent(const PodJob& job, const Role& role) { return !job.gang.lacks_command(role); }

}  // namespace covey
