// What an AgentReplica says of its processes: how they ended, and where they are.

#include <algorithm>
#include <csignal>

#include "agent/replica.h"
#include "base/format.h"
#include "base/json.h"
#include "os/control_group.h"
#include "os/system.h"

namespace covey {
namespace {

constexpr size_t kMostFailuresReported = 32;
constexpr Duration kLeastTimeToExit = std::chrono::seconds(2);

}  // namespace

void AgentReplica::report(const AgentReport& message) { supervisor_.send(encode(message)); }

Witness AgentReplica::witness_of(size_t index) const {
  return {children_[index], probes_ ? probes_->of(index) : std::vector<const Probe*>(), secrets_};
}

void AgentReplica::judge(size_t index, const ExitStatus& status, Instant at) {
  const ProcessKind kind = children_[index].order().kind;
  const bool was_leaving = leaving_.erase(index) > 0;
  if (stopping_ && !was_leaving) return;
  Failure failure{.cause = status.signal != 0 ? Cause::kSignal : Cause::kExit,
                  .at = at,
                  .exit_code = status.code,
                  .signal = status.signal};
  if (!status.ok()) {
    if (probes_) probes_->catch_up();
    failure = witness_of(index).explain(std::move(failure));
    // mpirun fails when a rank does.
    if (kind == ProcessKind::kLauncher) failure.guilt = std::max(failure.guilt, Guilt::kSuspect);
    note_memory_kill(failure);
    report_failure(index, std::move(failure));
    return;
  }
  if (is_main(kind) && !early_success_) {
    failure.who = children_[index].order().id;
    failure.host = host_;
    failure.detail = kExitedEarly;
    failure.guilt = Guilt::kSuspect;
    early_success_ = failure;
    if (stopping_) report(ProcessFailed{failure});
  }
  if (stopping_) return;
  if (kind == ProcessKind::kInit) {
    start_next();
  } else if (has_to_succeed(kind) && --mains_left_ == 0 && reported_.empty()) {
    succeeded_ = true;
    report(ProcessesSucceeded{});
  }
}

// MPI and JAX wait for the other ranks as they exit, and those wait for this one.
void AgentReplica::await_exit_after_failing(const Probe& probe) {
  const size_t index = probe.child.value();
  if (index >= children_.size() || (probe.pid != children_[index].pid() && !probe.rank)) return;
  const Duration patience = std::max(order_.grace_period, kLeastTimeToExit);
  lingering_.emplace_back(loop_).set(patience, [this, index, pid = probe.pid] {
    const std::optional<Failure> failure = witness_of(index).pending_failure();
    if (failure && !stopping_ && kill(pid, 0) == 0) report_failure(index, *failure);
  });
}

// The replica is being stopped, perhaps for a failure elsewhere that began here.
void AgentReplica::testify() {
  if (succeeded_) return;
  if (early_success_) report(ProcessFailed{*early_success_});
  if (!probes_) return;
  probes_->catch_up();
  for (size_t index = 0; index < children_.size(); ++index) {
    const ProcessKind kind = children_[index].order().kind;
    if (kind != ProcessKind::kShell && !(is_main(kind) && children_[index].running())) continue;
    const Witness witness = witness_of(index);
    if (std::optional<Failure> failure = witness.pending_failure()) {
      report_failure(index, std::move(*failure));
    } else if (witness.left_at()) {
      leaving_.insert(index);
    }
  }
}

void AgentReplica::note_memory_kill(Failure& failure) const {
  // A data loader's worker may be the one that was killed.
  const bool was_killed =
      failure.shell_code() == 128 + SIGKILL ||
      std::ranges::any_of(failure.lines, [](const std::string& line) {
        return contains(line, "killed by signal: Killed") || contains(line, "(SIGKILL)");
      });
  if (!earlier_memory_kills_ || !was_killed || own_memory_kills() <= *earlier_memory_kills_) return;
  failure.cause = Cause::kOutOfMemory;
  failure.guilt = Guilt::kCulprit;
  failure.detail = "it was OOMKilled at the limit of " + format_size(usable_memory());
}

void AgentReplica::report_start_failure(size_t index, const Error& error) {
  const bool from_spawn = dynamic_cast<const SpawnError*>(&error) != nullptr;
  const int code = from_spawn ? error.exit_code() : 126;
  report_failure(index, {.cause = Cause::kStartFailed,
                         .at = now(),
                         .exit_code = code,
                         .detail = mask_secrets(error.what(), secrets_),
                         .symptom = code == 127 ? Symptom::kMissingCommand : Symptom::kNone});
}

void AgentReplica::report_failure(size_t index, Failure failure) {
  const ProcessOrder& order = children_[index].order();
  failure.who = order.id;
  failure.host = host_;
  if (order.kind == ProcessKind::kSidecar) {
    supervisor_.send(encode(AgentReport{Output{failure.who, Stream::kStderr}}),
                     describe(failure) + "; the job carries on without it\n");
    return;
  }
  const bool has_room =
      reported_.size() < kMostFailuresReported || failure.guilt == Guilt::kCulprit;
  if (has_room && reported_.insert(index).second) report(ProcessFailed{std::move(failure)});
}

void AgentReplica::inquire(const Inquire& inquiry) {
  Findings findings{inquiry.number};
  if (const auto changed = inquiry.quiet ? last_change_in(order_.output) : std::nullopt) {
    findings.output_age = std::max(now() - *changed, Duration());
  }
  const Callback answer = [this, findings]() mutable {
    for (size_t index = 0; index < children_.size(); ++index) {
      const ProcessKind kind = children_[index].order().kind;
      if (!is_main(kind) && kind != ProcessKind::kShell) continue;
      for (Sighting& sighting : witness_of(index).sightings(order_.python_directory + "/")) {
        sighting.host = host_;
        if (sighting.failure) sighting.failure->host = host_;
        findings.sightings.push_back(std::move(sighting));
      }
    }
    report(findings);
  };
  if (findings.output_age && findings.output_age < inquiry.quiet) {
    report(findings);
  } else if (probes_) {
    probes_->take_stacks(answer);
  } else {
    answer();
  }
}

}  // namespace covey
