// What an AgentReplica says of its processes: how they ended, and where they are.

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/commands.h"
#include "runtime/agent/replica.h"
#include "system/os/control_group.h"
#include "system/os/file.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kMostFailuresReported = 32;
constexpr Duration kLeastTimeToExit = std::chrono::seconds(2);
constexpr Duration kTimeToFinalize = std::chrono::seconds(1);
constexpr Duration kBatchTime = std::chrono::milliseconds(100);

}  // namespace

void AgentReplica::report(const AgentReport& message) { supervisor_.send(message); }

void AgentReplica::start_probes() {
  if (order_.python_directory.empty()) return;
  const auto hear = [this](Probe& probe, const Strings& words, std::string_view text) {
    if (words.front() == "python") {
      if (probe.child) report_python(text);
      return;
    }
    if (words.front() != "ends") {
      worlds_.value().hear(probe, words, text);
      return;
    }
    held_launchers_.push_back(probe.pid);
    answer_launchers();
  };
  try {
    probes_.emplace(
        loop_, order_.python_directory,
        Probes::Handlers{[this](auto& probe) { await_exit_after_failing(probe); }, hear});
  } catch (const Error&) {
    return;  // The job can do without.
  }
  Worlds::Terms terms{.plan = order_.world, .stall_timeout = order_.stall_timeout};
  for (size_t index = 0; index < children_.size(); ++index) {
    if (is_main(children_[index].order().kind)) terms.copies.insert(index);
  }
  terms.is_under_mpi = has_held_ranks();
  worlds_.emplace(loop_, *probes_, std::move(terms),
                  Worlds::Handlers{[this](size_t index, Failure failure) {
                                     report_wrong_world(index, std::move(failure));
                                   },
                                   [this](const Seat& seat) {
                                     if (observed_.seats.empty())
                                       observing_.set(kBatchTime, [this] { report_observed(); });
                                     observed_.seats.push_back(seat);
                                   },
                                   [this](size_t copy, size_t leader, const std::string& launcher) {
                                     dismiss_copy(copy, leader, launcher);
                                   }});
}

// Killed, so that no trap of its script clears away what the other copy uses.
void AgentReplica::dismiss_copy(size_t copy, size_t leader, const std::string& launcher) {
  if (!children_.at(copy).running() || !dismissed_.insert(copy).second) return;
  if (dismissed_.size() == 1) {
    ProcessId id = children_.at(leader).order().id;
    id.process = "launcher";
    id.rank.reset();
    supervisor_.send(
        Output{id, Stream::kStderr},
        format("{} starts the ranks, so only one copy of the command goes on, and its later steps "
               "are one process; with `launch: perReplica`, the earlier ones are too\n",
               launcher));
  }
  const auto sorted = sort_processes({children_[copy].pid()}, descendants(), nullptr);
  for (const pid_t pid : sorted.front().all) kill(pid, SIGKILL);
}

void AgentReplica::report_wrong_world(size_t index, Failure failure) {
  if (index >= children_.size()) return;
  if (failure.inner_rank == children_[index].order().id.rank) failure.inner_rank.reset();
  failure.at = now();
  report_failure(index, std::move(failure));
}

void AgentReplica::report_observed() {
  if (!observed_.seats.empty() || observed_.swallowed) report(std::exchange(observed_, {}));
}

ProcessEvidence AgentReplica::evidence_of(size_t index) const {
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
  if (probes_) probes_->catch_up();
  if (!status.ok()) failure = evidence_of(index).explain(std::move(failure));
  // With any other failure there is no telling whether the right world was still to come.
  const std::optional<Failure> wrong =
      worlds_ ? worlds_->note_exit(index, status.ok()) : std::nullopt;
  if (wrong && !dismissed_.contains(index) &&
      (status.ok() || failure.symptom == Symptom::kPortInUse)) {
    report_wrong_world(index, *wrong);
    return;
  }
  const Probe* crashed = probes_ && is_main(kind) ? probes_->first_to_raise(index) : nullptr;
  const auto script = strict_script_in(children_[index].order().argv);
  if (crashed != nullptr && status.ok()) {
    Failure crash = evidence_of(index).with_failure_of(*crashed, {.host = host_});
    // `set -e` lets a failure pass before `&&`, or in the background.
    if (script && crashed->parent == children_[index].pid() && !may_handle_failures(*script)) {
      report_failure(index, std::move(crash));
      return;
    }
    observed_.swallowed = std::move(crash);
  }
  if (script && !status.ok() && (failure.exit_code == 128 + SIGPIPE || failure.lines.empty()) &&
      failure.cause == Cause::kExit) {
    failure.advice =
        "a command stops at the first line or part of a pipe that fails, such as a "
        "grep that finds nothing; write `|| true` after one that may";
  }
  report_observed();
  if (!status.ok()) {
    // mpirun fails when a rank does.
    if (kind == ProcessKind::kLauncher) failure.guilt = std::max(failure.guilt, Guilt::kSuspect);
    note_memory_kill(failure);
    report_failure(index, std::move(failure));
    return;
  }
  if (is_main(kind) && !early_success_ && !dismissed_.contains(index)) {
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
  const bool waits_for_peers =
      probe.is_finalizing && probe.world && probe.world->library != "torch.distributed";
  const Duration patience =
      waits_for_peers ? kTimeToFinalize : std::max(order_.grace_period, kLeastTimeToExit);
  lingering_.emplace_back(loop_).set(patience, [this, index, pid = probe.pid] {
    const std::optional<Failure> failure = evidence_of(index).pending_failure();
    if (failure && !stopping_ && kill(pid, 0) == 0) report_failure(index, *failure);
  });
}

// The replica is being stopped, perhaps for a failure elsewhere that began here.
void AgentReplica::report_pending_failures() {
  if (succeeded_) return;
  if (early_success_) report(ProcessFailed{*early_success_});
  if (!probes_) return;
  probes_->catch_up();
  report_observed();
  for (size_t index = 0; index < children_.size(); ++index) {
    const ProcessKind kind = children_[index].order().kind;
    if (kind != ProcessKind::kShell && !(is_main(kind) && children_[index].running())) continue;
    const ProcessEvidence evidence = evidence_of(index);
    if (std::optional<Failure> failure = evidence.pending_failure()) {
      report_failure(index, std::move(*failure));
    } else if (evidence.left_at()) {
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
    supervisor_.send(Output{failure.who, Stream::kStderr},
                     describe(failure) + "; the job carries on without it\n");
    return;
  }
  const bool has_room =
      reported_.size() < kMostFailuresReported || failure.guilt == Guilt::kCulprit;
  if (has_room && reported_.insert(index).second) report(ProcessFailed{std::move(failure)});
}

void AgentReplica::inquire(const Inquire& inquiry) {
  Findings findings{inquiry.number};
  std::set<std::string> directories{order_.output};
  for (const Child& child : children_) {
    const std::string& workdir = child.order().workdir;
    if (is_main(child.order().kind)) directories.insert(workdir.empty() ? "." : workdir);
  }
  std::optional<Instant> alive = probes_ ? probes_->last_collective() : std::nullopt;
  for (const std::string& directory : inquiry.quiet ? directories : std::set<std::string>()) {
    // An image's root has /proc in it, where something always changes.
    if (!exists(directory + "/proc/self")) alive = std::max(alive, last_change_in(directory));
  }
  if (alive && inquiry.quiet) findings.output_age = std::max(now() - *alive, Duration());
  const Callback answer = [this, findings]() mutable {
    for (size_t index = 0; index < children_.size(); ++index) {
      const ProcessKind kind = children_[index].order().kind;
      if (!is_main(kind) && kind != ProcessKind::kShell) continue;
      for (StackSample& sample : evidence_of(index).samples(order_.python_directory + "/")) {
        sample.host = host_;
        if (sample.failure) sample.failure->host = host_;
        findings.samples.push_back(std::move(sample));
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
