#include "targets/kubernetes/run/kube_deputy.h"

#include "base/format.h"
#include "system/os/system.h"
#include "targets/host/job_files.h"
#include "targets/kubernetes/run/leftovers.h"

namespace covey {

KubeDeputy::KubeDeputy(Supervision supervision, ClusterObjects on_cluster)
    : deputy_(std::move(supervision)),
      mailbox_(deputy_.loop()),
      on_cluster_(std::move(on_cluster)),
      files_(files_of_supervisor(deputy_.dir(), on_cluster_)),
      pause_(deputy_.loop()),
      start_limit_(deputy_.loop()),
      next_collection_(deputy_.loop()) {}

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
    cluster_ = on_cluster_.cluster();
  } catch (const Error& error) {
    note_trouble(error.what());
    pause_.set(std::chrono::seconds(5), [this] { find_cluster(); });
    return;
  }
  begin();
}

void KubeDeputy::begin() {
  end_as({Phase::kFailed, Cause::kUnknown,
          deputy_.state().attempt > 0
              ? "its supervisor, which ran on this machine, was killed"
              : "Covey was killed on this machine before the cluster had taken the job over"});
}

void KubeDeputy::serve(const ControlRequest& request) {
  if (const auto* cancel = std::get_if<CancelRequested>(&request))
    end_as({Phase::kCancelled, cancel->cause, cancel->reason}, cancel->grace == Duration::zero());
  if (std::holds_alternative<SuspendRequested>(request))
    end_with(deputy_.state_after(stop_from_afar(request)), false);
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
    end_as({Phase::kFailed, Cause::kStartFailed,
            format("it had not started within the startTimeout of {}{}", format_duration(*limit),
                   delay.empty() ? "" : ": " + delay)});
  });
}

void KubeDeputy::keep_collecting(Duration last_pause, Duration last_collection) {
  if (!on_cluster_.has_files()) return;
  const Duration pause = next_collection_pause(last_pause, last_collection);
  next_collection_.set(pause, [this, pause] {
    if (is_ending_) return;
    is_fetching_ = true;
    mailbox_.in_background([this, pause, on_cluster = on_cluster_, files = files_,
                            turn = collecting_, line = collection_,
                            finished = finished_replicas(deputy_.state())]() -> Callback {
      const Instant began = now();
      bool is_complete = false;
      try {
        const std::scoped_lock lock(*turn);
        files.collect(line.over(dial_supervisor(on_cluster)), {}, Writers::kRunning);
        is_complete = true;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the last one reports.
      }
      return [this, pause, is_complete, finished, began, taken = now() - began] {
        is_fetching_ = false;
        if (is_ending_) return;
        if (is_complete) {
          last_collected_ = began;
          note_at_home(finished);
        }
        keep_collecting(finished == finished_replicas(deputy_.state()) ? pause : Duration(), taken);
      };
    });
  });
}

void KubeDeputy::hurry_collection() {
  const std::string finished = finished_replicas(deputy_.state());
  if (std::exchange(finished_seen_, finished) != finished && !is_fetching_) keep_collecting();
}

void KubeDeputy::note_at_home(const std::string& finished) {
  try {
    if (std::exchange(on_cluster_.finished_at_home, finished) != finished)
      on_cluster_.save(deputy_.dir());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a later deputy then assumes the worst.
  }
}

std::string KubeDeputy::finished_replicas(const State& state) {
  int count = 0;
  for (const RoleState& role : state.roles) {
    for (const ReplicaState& replica : role.replicas)
      count += replica.stage == Stage::kEnded && replica.outcome == Outcome::kSucceeded ? 1 : 0;
  }
  return count == 0 ? "" : format("{}/{}", state.gang_attempt, count);
}

void KubeDeputy::end_as(const GangEnded& end, bool at_once) {
  end_with(deputy_.state_after(end), at_once);
}

void KubeDeputy::end_with(State state, bool at_once, bool collects) {
  if (std::exchange(is_ending_, true)) return;
  mailbox_.in_background([this, dir = deputy_.dir(), on_cluster = on_cluster_, files = files_,
                          turn = collecting_, line = collection_, state = std::move(state), at_once,
                          collects]() -> Callback {
    Troubles troubles;
    Strings remarks;
    try {
      if (collects && on_cluster.has_files()) {
        const std::scoped_lock lock(*turn);
        remarks = files.collect(line.over(dial_supervisor(on_cluster)), {}, Writers::kGone);
      }
      troubles = keep_results(dir, on_cluster.collected, state);
      std::ranges::move(clear_or_note(dir, on_cluster, at_once), std::back_inserter(troubles));
    } catch (const Error& error) {
      note_leftovers(dir, on_cluster);
      troubles.push_back(
          {format("its files are still in the cluster, until `covey cp` can fetch them: {}",
                  error.what()),
           true});
    }
    return [this, state, troubles, remarks] {
      for (const std::string& text : remarks) deputy_.remark(text);
      deputy_.adopt(state);
      for (const WindUpFailed& trouble : troubles) {
        if (state.verdict) deputy_.apply(trouble);
      }
      deputy_.leave();
    };
  });
}

}  // namespace covey
