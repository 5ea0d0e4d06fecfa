#include "launch/kubernetes/kube_deputy.h"

#include "base/format.h"
#include "os/system.h"

namespace covey {

KubeDeputy::KubeDeputy(Supervision supervision, Footprint footprint)
    : deputy_(std::move(supervision)),
      mailbox_(deputy_.loop()),
      footprint_(std::move(footprint)),
      pause_(deputy_.loop()),
      start_limit_(deputy_.loop()) {}

void KubeDeputy::run(const Strings& remarks) {
  for (const std::string& text : remarks) deputy_.remark(text);
  deputy_.loop().post([this] { find_cluster(); });
  deputy_.run([this](const ControlRequest& request) {
    if (!is_ending_) serve(request);
  });
}

void KubeDeputy::find_cluster() {
  if (is_ending_) return;
  try {
    cluster_ = footprint_.cluster();
  } catch (const Error& error) {
    note_trouble(error.what());
    pause_.set(std::chrono::seconds(5), [this] { find_cluster(); });
    return;
  }
  begin();
}

void KubeDeputy::begin() {
  end_as({Phase::kFailed, "unknown", "its supervisor, which ran on this machine, was killed"});
}

void KubeDeputy::serve(const ControlRequest& request) {
  if (const auto* cancel = std::get_if<CancelRequested>(&request))
    end_as({Phase::kCancelled, "cancelled", cancel->reason}, cancel->grace == Duration::zero());
  if (const auto* suspend = std::get_if<SuspendRequested>(&request)) {
    Lifecycle lifecycle(deputy_.charter(), deputy_.state());
    lifecycle.apply(*suspend, now());
    const State running = lifecycle.state();
    for (size_t role = 0; role < running.roles.size(); ++role) {
      for (int index = 0; const ReplicaState& replica : running.roles[role].replicas)
        lifecycle.apply(ReplicaEnded{{role, index++, replica.attempt}}, now());
    }
    end_with(lifecycle.state(), false);
  }
}

void KubeDeputy::note_trouble(const std::string& problem) {
  if (std::exchange(has_trouble_, !problem.empty()) || problem.empty()) return;
  deputy_.remark(problem + "; the job does not depend on this machine, which keeps trying");
  deputy_.mark_current();
}

void KubeDeputy::limit_start(std::function<bool()> has_started) {
  const std::optional<Duration> limit = deputy_.charter().start_timeout;
  if (!limit) return;
  start_limit_.set(*limit, [this, limit, has_started = std::move(has_started)] {
    if (has_started()) return;
    const std::string& delay = deputy_.state().delay;
    end_as({Phase::kFailed, "start-failed",
            format("it had not started within the startTimeout of {}{}", format_duration(*limit),
                   delay.empty() ? "" : ": " + delay)});
  });
}

void KubeDeputy::end_as(Verdict verdict, bool at_once) {
  end_with(ended_from_afar(deputy_.charter(), deputy_.state(), std::move(verdict)), at_once);
}

void KubeDeputy::end_with(State state, bool at_once, std::function<void()> first) {
  if (std::exchange(is_ending_, true)) return;
  mailbox_.in_background([this, footprint = footprint_, state = std::move(state), at_once,
                          first = std::move(first)]() -> Callback {
    std::string problem;
    try {
      if (first) first();
      KubeApi api(footprint.cluster(), std::chrono::seconds(15));
      footprint.clear(api, at_once);
    } catch (const Error& error) {
      problem = error.what();
    }
    return [this, state, problem] {
      if (!problem.empty() && !footprint_.objects.empty()) {
        const std::string& root = footprint_.objects.front();
        deputy_.remark(format("{}; `kubectl delete configmap {}` removes what the job has left",
                              problem, root.substr(root.rfind('/') + 1)));
      }
      deputy_.adopt(state);
      deputy_.leave();
    };
  });
}

}  // namespace covey
