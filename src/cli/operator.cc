#include "targets/kubernetes/operator/operator.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "job/spec/diagnostics.h"
#include "system/os/system.h"
#include "targets/kubernetes/operator/workflow_kinds.h"

namespace covey {
namespace {

// A flag may be repeated, and may list several.
Strings listed_values(const Strings& given) {
  Strings values;
  for (const std::string& value : split(join(given, ","), ',')) {
    const std::string word(trim(value));
    if (!word.empty() && std::ranges::count(values, word) == 0) values.push_back(word);
  }
  return values;
}

std::string kind_called(const std::string& word) {
  Strings names;
  for (const JobKind& kind : job_kinds()) {
    const bool is_alias = kind.family == Family::kVolcano && (word == "vcjob" || word == "volcano");
    if (is_alias || equal_ignoring_case(word, kind.name) || word == kind.plural)
      return std::string(kind.name);
    names.emplace_back(kind.name);
  }
  for (const WorkflowKind* kind : {&kJobFlowKind, &kCronJobKind}) {
    if (equal_ignoring_case(word, kind->name) || equal_ignoring_case(word, kind->kind) ||
        word == kind->plural)
      return std::string(kind->name);
    names.emplace_back(kind->name);
  }
  throw Error(format("--kinds: unknown kind {}; {}", quote(word), suggest(word, names)));
}

class OperatorCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    PodSettings& pods = settings_.pods;
    return {
        {"--kinds", &kinds_, "Only these, like TFJob,VolcanoJob (default: all that have a CRD)",
         "LIST"},
        {"--namespaces", &namespaces_, "Only these (default: all)", "LIST"},
        {"--managed-by", &managers_,
         "Only jobs with one of these as `managedBy` (default: unset,covey.dev/operator)", "LIST"},
        {"--gang-scheduler", &pods.gang_scheduler,
         "Give each job a PodGroup: `volcano`, or the name of a scheduler with scheduler-plugins",
         "NAME"},
        {"--agent-image", &pods.agent_image, "An image with covey, for jobs that ask for an agent",
         "IMAGE"},
        {"--kubectl-image", &pods.kubectl_image,
         "An image with sh and kubectl, for MPIJobs of kubeflow.org/v1", "IMAGE"},
        {"--cluster-domain", &pods.cluster_domain, "Ends the host names in TF_CONFIG", "DOMAIN"},
        {"--lease", &settings_.lease, "The Lease that elects the leader (default: covey-operator)",
         "NAME"},
        {"--lease-namespace", &settings_.lease_namespace, "Its namespace (default: the context's)",
         "NAME"},
        {"--lease-duration", &lease_duration_, "How long a dead leader holds it (default: 15s)",
         "TIME"},
        {"--kubeconfig", &cluster_.kubeconfig, "As for kubectl (default in a pod: its account)",
         "FILE"},
        {"--context", &cluster_.context, "As for kubectl", "NAME"}};
  }

  int run() override {
    for (const std::string& word : listed_values(kinds_))
      settings_.kinds.push_back(kind_called(word));
    for (const WorkflowKind* kind : kWorkflowKinds) {
      if (std::ranges::count(settings_.kinds, kind->name) > 0 &&
          std::ranges::count(settings_.kinds, "VolcanoJob") == 0)
        throw Error(format("--kinds: {} makes Volcano's jobs, so add VolcanoJob", kind->name));
    }
    settings_.namespaces = listed_values(namespaces_);
    for (const std::string& name : settings_.namespaces) {
      if (name != dns_label(name))
        throw Error(format("--namespaces: {} cannot name a namespace", quote(name)));
    }
    // An empty shell variable must not widen the operator to the whole cluster.
    if (!namespaces_.empty() && settings_.namespaces.empty()) throw Error("--namespaces is empty");
    if (!kinds_.empty() && settings_.kinds.empty()) throw Error("--kinds is empty");
    settings_.managers =
        managers_.empty() ? Strings{kNoManager, kOperatorName} : listed_values(managers_);
    settings_.lease_duration = parse_duration(lease_duration_).value_or(Duration::zero());
    if (settings_.lease_duration < std::chrono::seconds(1) ||
        settings_.lease_duration > std::chrono::hours(1)) {
      throw Error("--lease-duration expects a time from 1s to 1h, found " + quote(lease_duration_));
    }
    const auto cluster = std::make_shared<Cluster>(read_kubeconfig(cluster_));
    settings_.lease_namespace = cluster->config().namespace_for(settings_.lease_namespace);
    int code = kExitSuccess;
    try {
      operate(cluster, settings_, [](const std::string& line) {
        print_remark(format("{} {}", format_instant(now()), printable(line)));
      });
    } catch (const Error& error) {
      print_remark(error.what());
      code = error.exit_code();
    }
    // Threads may still be inside OpenSSL, which an ordinary exit would tear down under them.
    _exit(code);
  }

 private:
  OperatorSettings settings_{.lease = "covey-operator",
                             .pods = {.kubectl_image = "kubeflow/kubectl-delivery:latest"}};
  ClusterChoice cluster_;
  Strings kinds_;
  Strings namespaces_;
  Strings managers_;
  std::string lease_duration_ = "15s";
};

}  // namespace

const CommandEntry kOperatorCommand{
    "operator", "Run Kubeflow, Volcano and Covey jobs that are applied to a Kubernetes cluster",
    "  covey operator\n"
    "  covey operator --kinds PyTorchJob,TFJob --namespaces research",
    make_command<OperatorCommand>};

}  // namespace covey
