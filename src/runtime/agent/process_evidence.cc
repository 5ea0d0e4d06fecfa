#include "runtime/agent/process_evidence.h"

#include <sys/stat.h>

#include <algorithm>
#include <queue>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// A Python that a shell started may have failed long before the shell did, and for another reason.
constexpr Duration kLongestAftermath = std::chrono::minutes(1);
constexpr size_t kMostFilesLookedAt = 20'000;

char state_of_process(pid_t pid) {
  const std::string stat = try_read_file(format("/proc/{}/stat", pid)).value_or("");
  const size_t end = stat.rfind(") ");
  return end == std::string::npos ? 'X' : stat[end + 2];
}

std::string source_line(const std::string& file, int line) {
  if (!file.starts_with('/') || line <= 0) return {};
  const Strings lines = split(try_read_file(file, size_t{4} << 20U).value_or(""), '\n');
  return line <= std::ssize(lines) ? lines[static_cast<size_t>(line - 1)] : "";
}

}  // namespace

std::string ProcessEvidence::masked(std::string_view text) const {
  return mask_secrets(text, secrets_);
}

std::optional<int> ProcessEvidence::inner_rank_of(const Probe& probe) const {
  return probe.rank != child_.order().id.rank ? probe.rank : std::nullopt;
}

Failure ProcessEvidence::with_failure_of(const Probe& probe, Failure failure) const {
  failure.who = child_.order().id;
  failure.inner_rank = inner_rank_of(probe);
  failure.at = probe.ended_at.value();
  if (probe.raised) {
    // Which Python will give, once it gets to exit.
    if (failure.shell_code() == 0) failure.exit_code = 1;
    diagnose(failure, Raised{masked(probe.raised->type), masked(probe.raised->traceback)});
  } else {
    failure.cause = Cause::kExit;
    failure.exit_code = probe.exit_code;
    failure.lines = child_.last_lines();
    diagnose(failure, probe.exit_code == 1 ? traceback_in(child_.last_output()) : std::nullopt);
  }
  return failure;
}

bool ProcessEvidence::is_hearsay(const Probe& teller, const Failure& failure) const {
  return !teller.rank && failure.inner_rank &&
         std::ranges::any_of(probes_, [&](const Probe* probe) {
           return probe->rank == failure.inner_rank && probe->has_failed();
         });
}

Failure ProcessEvidence::explain(Failure failure) const {
  failure.who = child_.order().id;
  failure.lines = child_.last_lines();
  std::optional<Failure> best;
  for (const Probe* probe : probes_) {
    const bool is_own = probe->pid == child_.pid();
    const bool is_passed_on = failure.signal == 0 && (probe->rank || failure.exit_code == 1) &&
                              probe->ended_at > failure.at - kLongestAftermath;
    const bool adds_news = probe->raised || (probe->exit_code != 0 && probe->rank && !is_own);
    if (!adds_news || !(is_own || is_passed_on)) continue;
    Failure candidate = with_failure_of(*probe, failure);
    if (is_hearsay(*probe, candidate)) continue;
    if (!best || takes_blame_from(candidate, *best)) best = std::move(candidate);
  }
  if (best) return *best;
  failure.at = left_at().value_or(failure.at);
  diagnose(failure, failure.exit_code == 1 ? traceback_in(child_.last_output()) : std::nullopt);
  return failure;
}

std::optional<Failure> ProcessEvidence::pending_failure() const {
  std::optional<Failure> best;
  for (const Probe* probe : probes_) {
    const bool is_recent = probe->raised && probe->ended_at > now() - kLongestAftermath;
    const bool is_rank = probe->pid == child_.pid() || probe->rank;
    if (!is_recent && !(probe->connection && (probe->raised || (probe->exit_code != 0 && is_rank))))
      continue;
    Failure candidate = with_failure_of(*probe, {});
    if (is_hearsay(*probe, candidate)) continue;
    if (!best || takes_blame_from(candidate, *best)) best = std::move(candidate);
  }
  return best;
}

std::optional<Instant> ProcessEvidence::left_at() const {
  const auto own = std::ranges::find(probes_, child_.pid(), &Probe::pid);
  return own == probes_.end() || (*own)->raised ? std::nullopt : (*own)->ended_at;
}

std::vector<StackSample> ProcessEvidence::samples(const std::string& hidden_directory) const {
  using Condition = StackSample::Condition;
  const auto note_state = [](pid_t pid, StackSample& sample) {
    const char state = state_of_process(pid);
    if (state == 'T' || state == 't') sample.condition = Condition::kStopped;
    if (state == 'D' && sample.frames.empty()) sample.condition = Condition::kInKernel;
  };
  const bool has_ranks = std::ranges::any_of(
      probes_, [](const Probe* probe) { return probe->rank && probe->connection; });
  std::vector<StackSample> found;
  for (const Probe* probe : probes_) {
    if (!probe->connection || (has_ranks && !probe->rank)) continue;
    if (probe->is_wrapper && !probe->is_launcher && probes_.size() > 1) continue;
    StackSample& sample = found.emplace_back(StackSample{child_.order().id, inner_rank_of(*probe)});
    // Before the line is cut to length, which could leave the start of a secret.
    const auto masked_line = [this](const std::string& file, int line) {
      return masked(source_line(file, line));
    };
    read_stack(probe->dump, hidden_directory, masked_line, sample);
    for (std::string& frame : sample.frames) frame = masked(frame);
    if (probe->ended_at) sample.condition = Condition::kLeaving;
    if (probe->has_failed()) sample.failure = with_failure_of(*probe, {});
    note_state(probe->pid, sample);
  }
  if (found.empty() && child_.running() && is_main(child_.order().kind)) {
    note_state(child_.pid(), found.emplace_back(StackSample{.who = child_.order().id,
                                                            .condition = Condition::kNoPython}));
  }
  return found;
}

std::optional<Instant> last_change_in(const std::string& directory) {
  std::optional<Instant> last;
  // The newest directory first, so that a large data set does not use up the looks.
  std::priority_queue<std::pair<Instant, std::string>> folders;
  const auto look_at = [&](const std::string& path) {
    struct stat facts{};
    if (lstat(path.c_str(), &facts) != 0) return;
    const Instant changed(std::chrono::seconds(facts.st_ctim.tv_sec) +
                          Duration(facts.st_ctim.tv_nsec / 1000));
    // In a store, the record of what the job uses grows even while it hangs.
    if (S_ISDIR(facts.st_mode) && exists(path + "/format") && exists(path + "/jobs")) return;
    last = std::max(last.value_or(changed), changed);
    if (S_ISDIR(facts.st_mode)) folders.emplace(changed, path);
  };
  if (!directory.empty()) look_at(directory + "/.");
  for (size_t seen = 0; !folders.empty() && seen < kMostFilesLookedAt;) {
    const std::string folder = folders.top().second;
    folders.pop();
    for (const std::string& name : list_directory(folder)) {
      if (!name.starts_with('.') && ++seen <= kMostFilesLookedAt) look_at(folder + "/" + name);
    }
  }
  return last;
}

}  // namespace covey
