#include "lifecycle/failure.h"

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "base/json.h"

namespace covey {
namespace {

struct Signal {
  int number;
  std::string_view name;
  std::string_view meaning;
};
constexpr std::array<Signal, 16> kSignals{{
    {SIGHUP, "SIGHUP", "hang-up"},
    {SIGINT, "SIGINT", "interrupt"},
    {SIGQUIT, "SIGQUIT", "quit"},
    {SIGILL, "SIGILL", "illegal instruction"},
    {SIGTRAP, "SIGTRAP", "breakpoint"},
    {SIGABRT, "SIGABRT", "abort"},
    {SIGBUS, "SIGBUS", "bus error, often a full /dev/shm"},
    {SIGFPE, "SIGFPE", "arithmetic error"},
    {SIGKILL, "SIGKILL", "often sent when memory runs out"},
    {SIGUSR1, "SIGUSR1", "which it does not handle"},
    {SIGSEGV, "SIGSEGV", "segmentation fault"},
    {SIGUSR2, "SIGUSR2", "which it does not handle"},
    {SIGPIPE, "SIGPIPE", "broken pipe"},
    {SIGALRM, "SIGALRM", "alarm"},
    {SIGTERM, "SIGTERM", "terminated"},
    {SIGXFSZ, "SIGXFSZ", "file size limit"},
}};

const Signal* find_signal(int number) {
  const auto* found = std::ranges::find(kSignals, number, &Signal::number);
  return found == kSignals.end() ? nullptr : found;
}

std::string explain_exit_code(int code) {
  if (code == 126) return " (command not executable)";
  if (code == 127) return " (command not found)";
  const Signal* signal = find_signal(code - 128);
  return signal != nullptr ? format(" (how a shell reports {})", signal->name) : "";
}

std::string replica_label(const ProcessId& id) {
  std::string replica = format("{}-{}", id.role, id.replica);
  if (id.process.empty() || id.process == "0") return replica;
  return format("{}{}{}", replica, parse_integer(id.process) ? '.' : '/', id.process);
}

}  // namespace

std::string label_of(const ProcessId& id) {
  return id.rank ? format("{}:{}", id.role, *id.rank) : replica_label(id);
}

std::string describe(const ProcessId& id) {
  return id.rank ? format("rank {} ({}-{})", *id.rank, id.role, id.replica) : replica_label(id);
}

std::string signal_name(int signal) {
  const Signal* known = find_signal(signal);
  return known != nullptr ? std::string(known->name) : format("signal {}", signal);
}

std::string describe(const Failure& failure) {
  const std::string who = describe(failure.who);
  switch (failure.cause) {
    case Cause::kExit:
      return format("{} exited with code {}{}", who, failure.exit_code,
                    explain_exit_code(failure.exit_code));
    case Cause::kSignal: {
      const Signal* known = find_signal(failure.signal);
      return format("{} was killed by signal {}{}", who, failure.signal,
                    known != nullptr ? format(" ({}, {})", known->name, known->meaning) : "");
    }
    case Cause::kStartFailed:
      return format("{} could not start: {}", who, failure.detail);
    case Cause::kNodeLost:
      return format("{} was lost: {}", who, failure.detail);
    case Cause::kOutOfMemory:
      return format("{} ran out of memory: {}", who, failure.detail);
    default:
      return format("{} failed: {}", who, failure.detail);
  }
}

COVEY_JSON_ENUM(Cause)
COVEY_JSON_MEMBERS(ProcessId, attempt, role, replica, process, rank)
COVEY_JSON_MEMBERS(Failure, cause, who, host, at, exit_code, signal, detail, lines)

}  // namespace covey
