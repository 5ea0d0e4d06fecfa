#include "targets/kubernetes/operator/pod_site.h"

#include "base/error.h"
#include "base/format.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/spec/commands.h"
#include "job/spec/pod.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/object_reader.h"

namespace covey {
namespace {

class OperatorSite final : public Site {
 public:
  explicit OperatorSite(const Blueprint& blueprint)
      : blueprint_(blueprint), facts_{.job_id = blueprint.head.name, .files = kPluginFiles} {
    const Job& job = blueprint.job();
    if (!job.output.path.empty() || !job.output.claim.empty()) facts_.output = kOutputMount;
    if (const Node* interface = job.target.options.find("interface"))
      facts_.interface = interface->text;
    if (blueprint.head.kind->kind == "TFJob") {
      const std::string& domain = blueprint.settings.cluster_domain;
      suffix_ =
          format(".{}.svc{}{}", blueprint.head.in_namespace, domain.empty() ? "" : ".", domain);
    }
    if (blueprint.head.family != Family::kKubeflow) return;
    for (const Role& role : job.roles) {
      ports_[role.name] =
          named_port(role, blueprint.kubeflow->port_name).value_or(blueprint.kubeflow->port);
    }
  }

  const Facts& facts() const override { return facts_; }

  std::string host(const Role& role, int replica) const override {
    return blueprint_.job().hostname_of(role, replica) + suffix_;
  }

  std::optional<std::string> deferred(std::string_view name) const override {
    return blueprint_.has_agent ? std::optional(deferred_value(name)) : std::nullopt;
  }

  // Under Kubeflow, each replica type has a port of its own. A process's is "ROLE-REPLICA.PROCESS".
  int port(const std::string& name, PortWish wish) override {
    const auto own = ports_.find(name == "lightgbm" ? "worker" : name.substr(0, name.rfind('-')));
    return own != ports_.end() ? own->second : wish.usual;
  }

  std::optional<Strings> gpus(const Role& /*role*/, int /*replica*/) const override { return {}; }

  bool may_see_accelerators(const Role& role) const override { return asks_for_devices(role); }

  int cpus_per_process(const Role& role) const override {
    if (role.resources.cpu_millis == 0 && role.process_count() == 1) return 0;
    return std::max(static_cast<int>(role.resources.cpu_millis / 1000) / role.process_count(), 1);
  }

  // What a pod claims to inherit, the plugins leave alone. Another system's jobs get none of
  // Covey's suggestions.
  std::optional<std::string> inherited(const std::string& name) const override {
    const JobHead& head = blueprint_.head;
    const bool is_wanted = head.family == Family::kCovey ||
                           (name == "PYTHONUNBUFFERED" && head.family == Family::kKubeflow &&
                            !is_among(head.kind->kind, {"TFJob", "MXJob"}));
    return is_wanted ? std::nullopt : std::optional(std::string());
  }

  std::string command_socket(const Role& /*role*/, int /*replica*/) const override { return {}; }
  std::string scratch() override { return "/tmp"; }

  Json call_plugin(const std::string& name, const Json& /*request*/) override {
    throw Error(format("spec.plugins.{}: the operator runs only Covey's built-in plugins", name));
  }

 private:
  const Blueprint& blueprint_;
  Facts facts_;
  std::string suffix_;
  std::map<std::string, int> ports_;
};

}  // namespace

std::unique_ptr<Site> make_pod_site(const Blueprint& blueprint) {
  return std::make_unique<OperatorSite>(blueprint);
}

}  // namespace covey
