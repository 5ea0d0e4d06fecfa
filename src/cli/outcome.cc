#include "cli/outcome.h"

#include "base/error.h"
#include "base/format.h"
#include "base/utf8.h"
#include "cli/terminal.h"
#include "os/file.h"

namespace covey {
namespace {

Style style_of(Phase phase) {
  if (phase == Phase::kSucceeded) return Style::kGreen;
  if (phase == Phase::kFailed) return Style::kRed;
  return phase == Phase::kRunning ? Style::kCyan : Style::kYellow;
}

std::string logs_command(const JobView& job, const ProcessId& who) {
  std::string command = "covey logs " + job.record.id;
  command += who.rank ? format(" --rank {}", *who.rank)
                      : format(" --role {} --replica {}", who.role, who.replica);
  if (job.state.attempt > 1) command += format(" --attempt {}", who.attempt);
  return command;
}

}  // namespace

std::string styled_phase(Phase phase, bool colour) {
  return styled(name_of(phase), style_of(phase), colour);
}

std::string format_last_lines(const Failure& failure) {
  if (failure.lines.empty()) return {};
  std::string text = format("Last lines of {}:\n", describe(failure.who));
  for (const std::string& line : failure.lines) text += "  | " + line + "\n";
  return text;
}

std::string closing_message(const JobView& job, bool colour) {
  const State& state = job.state;
  const Duration elapsed =
      state.started && state.ended ? *state.ended - *state.started : Duration{};
  const std::string verb =
      state.phase == Phase::kCancelled ? "was cancelled" : lower(name_of(state.phase));
  std::string text = format("{} ({}) {} after {}", printable(job.record.name), job.record.id,
                            styled(verb, style_of(state.phase), colour), format_elapsed(elapsed));
  if (state.attempt > 1) text += format(" and {} attempts", state.attempt);
  if (const std::string reason = reason_of(state); !reason.empty()) text += ": " + reason;
  if (const Failure* failure = fatal_failure(state);
      failure != nullptr && !failure->lines.empty()) {
    text += format("\n{}All of its output: {}", format_last_lines(*failure),
                   logs_command(job, failure->who));
  }
  if (!list_directory(job.record.output).empty()) text += "\nOutput is in " + job.record.output;
  return text;
}

int exit_code_for(const JobView& job) {
  return job.state.phase == Phase::kSucceeded ? kExitSuccess : kExitJobFailed;
}

}  // namespace covey
