#include "targets/kubernetes/operator/operator.h"

#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/lease.h"
#include "targets/kubernetes/operator/workflow_kinds.h"

namespace covey {
namespace {

bool lists_resource(const Json& discovery, std::string_view plural) {
  return has_entry(value_at(discovery, {"resources"}), "name", std::string(plural));
}

Error missing_crd(std::string_view kind) {
  return Error(
      format("the cluster has no CRD for {}; create the one in deploy/crds, or upstream's", kind),
      kExitUnavailable);
}

// A CRD that comes later is not noticed: watching for one would take cluster-wide rights.
std::vector<ServedKind> find_served_kinds(KubeApi& api, const Strings& wanted) {
  std::map<std::string, Json> resources;
  std::vector<ServedKind> found;
  for (const JobKind& kind : job_kinds()) {
    if (!wanted.empty() && std::ranges::count(wanted, kind.name) == 0) continue;
    ServedKind served{&kind};
    for (const std::string& version : split(kind.versions, ' ')) {
      const std::string api_version = format("{}/{}", kind.group, version);
      if (!resources.contains(api_version))
        resources[api_version] = api.find("/apis/" + api_version);
      if (lists_resource(resources[api_version], kind.plural))
        served.api_versions.push_back(api_version);
    }
    if (!served.api_versions.empty()) {
      found.push_back(std::move(served));
    } else if (!wanted.empty()) {
      throw missing_crd(kind.name);
    }
  }
  if (found.empty())
    throw Error("the cluster has no CRD for any kind of job; create those in deploy/crds",
                kExitUnavailable);
  return found;
}

void find_volcanos_other_kinds(KubeApi& api, OperatorSettings& settings, const OperatorLog& log) {
  const Json scheduling = api.find(format("/apis/{}", kVolcanoScheduling));
  settings.pods.has_pod_groups = lists_resource(scheduling, "podgroups");
  settings.has_commands = lists_resource(api.find(format("/apis/{}", kVolcanoBus)), "commands");
  settings.pods.has_queues = lists_resource(scheduling, "queues") &&
                             api.may("watch", "queues", "", "scheduling.volcano.sh") &&
                             api.may("watch", "priorityclasses", "", "scheduling.k8s.io");
  if (!settings.pods.has_queues) {
    log("Volcano's jobs will not wait in queues: that takes the Queue CRD in deploy/crds, and the "
        "cluster-wide rights in deploy/rbac.yaml");
  }
}

void find_workflow_kinds(KubeApi& api, OperatorSettings& settings, const OperatorLog& log) {
  // These have no `managedBy`.
  if (std::ranges::count(settings.managers, kNoManager) == 0) return;
  const std::string in_namespace = settings.namespaces.empty() ? "" : settings.namespaces.front();
  std::map<std::string_view, std::string> problems;
  for (const WorkflowKind* kind : kWorkflowKinds) {
    const bool is_named = std::ranges::count(settings.kinds, kind->name) > 0;
    if (!is_named && !settings.kinds.empty()) continue;
    const std::string_view group = kind->api_version.substr(0, kind->api_version.find('/'));
    if (!lists_resource(api.find(format("/apis/{}", kind->api_version)), kind->plural)) {
      if (is_named) throw missing_crd(kind->kind);
      problems.emplace(kind->name, "");
    } else if (!is_named && !api.may("watch", kind->plural, in_namespace, group)) {
      // A watch that never lists would hold up the other kinds.
      problems[kind->name] =
          format("{}s will not run: that takes the rights in deploy/rbac.yaml", kind->name);
    }
    settings.workflow_kinds.push_back(kind);
  }
  std::erase_if(settings.workflow_kinds,
                [&](const WorkflowKind* kind) { return problems.contains(kind->name); });
  for (const auto& [name, problem] : problems) {
    if (!problem.empty()) log(problem);
  }
}

// Runs a Controller for as long as it holds the lease.
class Candidate {
 public:
  Candidate(const SharedCluster& cluster, const OperatorSettings& settings, const OperatorLog& log)
      : cluster_(cluster),
        settings_(settings),
        log_(log),
        lease_(std::make_shared<LeaderLease>(cluster, settings.lease_namespace, settings.lease,
                                             settings.lease_duration)) {
    KubeApi api(cluster, std::chrono::seconds(10));
    kinds_ = find_served_kinds(api, settings.kinds);
    const auto is_volcano = [](const ServedKind& one) {
      return one.kind->family == Family::kVolcano;
    };
    if (std::ranges::none_of(kinds_, is_volcano)) return;
    find_volcanos_other_kinds(api, settings_, log);
    find_workflow_kinds(api, settings_, log);
  }

  void run() {
    const SignalWatch signals(loop_, {SIGTERM, SIGINT}, [this](int, int) { resign(); });
    campaign();
    loop_.run();
  }

 private:
  void campaign() {
    is_asking_ = true;
    mailbox_.in_background([this, lease = lease_, asked = now()]() -> Callback {
      try {
        return [this, asked, holds = lease->try_to_hold()] { hear(holds, asked); };
      } catch (const Error& error) {
        const auto* refusal = dynamic_cast<const KubeError*>(&error);
        const bool is_fatal = refusal != nullptr && refusal->status() < 429;
        return [this, is_fatal, text = std::string(error.what())] { hear_trouble(text, is_fatal); };
      }
    });
  }

  void hear(bool holds, Instant asked) {
    if (!holds && controller_) throw lost();
    if (!holds) say("standing by, while " + lease_->holder() + " holds the lease");
    // Well before another may take over, so that requests on their way have landed by then.
    if (holds) expiry_.set(asked + settings_.lease_duration * 2 / 3 - now(), [] { throw lost(); });
    if (holds && !controller_ && !is_resigning_) lead();
    carry_on();
  }

  void hear_trouble(const std::string& problem, bool is_fatal) {
    const std::string text = format("cannot hold the lease {}/{}: {}", settings_.lease_namespace,
                                    settings_.lease, problem);
    if (is_fatal) throw Error(text, kExitUnavailable);
    say(text);
    carry_on();
  }

  void carry_on() {
    is_asking_ = false;
    if (is_resigning_) {
      resign();
    } else {
      next_.set(settings_.lease_duration / 5, [this] { campaign(); });
    }
  }

  void lead() {
    Strings names;
    for (const ServedKind& served : kinds_) names.emplace_back(served.kind->name);
    for (const WorkflowKind* kind : settings_.workflow_kinds) {
      if (kind != &kJobTemplateKind) names.emplace_back(kind->name);
    }
    say(format("leading: running {} in {}", join(names, ", "),
               settings_.namespaces.empty() ? "all namespaces" : join(settings_.namespaces, ", ")));
    controller_.emplace(loop_, mailbox_.sender(), cluster_, settings_, kinds_, log_);
  }

  // The lease is only given up once nothing of ours is on its way. Otherwise it runs out.
  void resign() {
    is_resigning_ = true;
    if (controller_) controller_->stop();
    if (is_asking_) return;
    if (controller_ && controller_->is_busy()) {
      next_.set(std::chrono::milliseconds(20), [this] { resign(); });
      return;
    }
    loop_.stop();
    lease_->release();
  }

  void say(const std::string& line) {
    if (std::exchange(last_said_, line) != line) log_(line);
  }

  static Error lost() {
    return Error("lost the lease, so another operator may be running the jobs", kExitUnavailable);
  }

  SharedCluster cluster_;
  OperatorSettings settings_;
  const OperatorLog& log_;
  std::shared_ptr<LeaderLease> lease_;
  std::vector<ServedKind> kinds_;
  EventLoop loop_;
  Mailbox mailbox_{loop_};
  Countdown next_{loop_};
  Countdown expiry_{loop_};
  std::optional<Controller> controller_;
  bool is_asking_ = false;
  bool is_resigning_ = false;
  std::string last_said_;
};

}  // namespace

void operate(const SharedCluster& cluster, const OperatorSettings& settings,
             const OperatorLog& log) {
  // Each thread would otherwise keep the memory of the largest list that it ever parsed.
  mallopt(M_ARENA_MAX, 1);
  Candidate(cluster, settings, log).run();
}

}  // namespace covey
