#include "core/lifecycle/failure.h"

#include <algorithm>
#include <csignal>
#include <tuple>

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

// An exception's message is left out: this is shown to people who may not read the job's output.
std::string fate_of(const Failure& failure) {
  switch (failure.cause) {
    case Cause::kExit:
      if (!failure.detail.empty()) return failure.detail;
      return format("exited with code {}{}", failure.exit_code,
                    explain_exit_code(failure.exit_code));
    case Cause::kSignal: {
      const Signal* known = find_signal(failure.signal);
      return format("was killed by signal {}{}", failure.signal,
                    known != nullptr ? format(" ({}, {})", known->name, known->meaning) : "");
    }
    case Cause::kException:
      return format("raised {}{}", failure.detail,
                    failure.guilt == Guilt::kVictim ? " on losing a peer" : "");
    case Cause::kStartFailed:
      return "could not start: " + failure.detail;
    case Cause::kNodeLost:
      return "was lost: " + failure.detail;
    case Cause::kOutOfMemory:
      return "ran out of memory: " + failure.detail;
    case Cause::kStalled:
      return "stalled: " + failure.detail;
    case Cause::kWrongWorld:
      return "is not in the planned world: " + failure.detail;
    default:
      return "failed: " + failure.detail;
  }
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

std::string short_name_of(const ProcessId& id, std::optional<int> inner_rank) {
  const std::optional<int> rank = inner_rank ? inner_rank : id.rank;
  return rank ? format("rank {}", *rank) : replica_label(id);
}

std::string list_of(const Strings& names, int count) {
  std::string list = join(names, ", ");
  const auto is_rank = [](const std::string& name) { return name.starts_with("rank "); };
  if (names.size() > 1 && std::ranges::all_of(names, is_rank)) {
    list = "ranks " + replace_all(list, "rank ", "");
  }
  return count > std::ssize(names) ? format("{} and {} more", list, count - std::ssize(names))
                                   : list;
}

std::string culprit_in(const Failure& failure) {
  if (!failure.inner_rank) return describe(failure.who);
  return format("rank {} (under {})", *failure.inner_rank, replica_label(failure.who));
}

std::string describe(const Failure& failure) {
  return culprit_in(failure) + " " + fate_of(failure);
}

bool takes_blame_from(const Failure& one, const Failure& other) {
  // What else goes wrong in a wrong world, such as a port in use, follows from it.
  const auto weight = [](const Failure& failure) {
    return std::tuple(failure.cause != Cause::kWrongWorld, failure.guilt, failure.at);
  };
  return weight(one) < weight(other);
}

void add_peer(Failure& blamed, const Failure& peer) {
  constexpr size_t kSymptomsKept = 8;
  const bool is_same = peer.who == blamed.who && peer.inner_rank == blamed.inner_rank;
  if (is_same || peer.guilt == Guilt::kSuspect) return;
  const std::string symptom = fate_of(peer);
  auto alike = std::ranges::find(blamed.peers, symptom, &Peers::symptom);
  if (alike == blamed.peers.end()) {
    if (blamed.peers.size() >= kSymptomsKept) return;
    alike = blamed.peers.insert(alike, {symptom});
  }
  std::string name = short_name_of(peer.who, peer.inner_rank);
  // An agent repeats its reports to a new supervisor.
  if (std::ranges::count(alike->who, name) > 0) return;
  ++alike->count;
  if (alike->who.size() == kPeersNamed) return;
  alike->who.push_back(std::move(name));
  std::ranges::sort(alike->who, {},
                    [](const std::string& who) { return std::pair(who.size(), who); });
}

bool may_be_machines_fault(const Failure& failure) {
  const bool is_programs = failure.cause == Cause::kException || failure.cause == Cause::kExit ||
                           failure.cause == Cause::kOutOfMemory ||
                           failure.cause == Cause::kWrongWorld;
  const bool is_of_hardware = failure.symptom == Symptom::kCuda ||
                              failure.symptom == Symptom::kNccl ||
                              failure.symptom == Symptom::kDiskFull;
  return failure.guilt == Guilt::kCulprit && !failure.is_unclear &&
         (!is_programs || is_of_hardware);
}

COVEY_JSON_ENUM(Cause)
COVEY_JSON_MEMBERS(ProcessId, attempt, role, replica, process, rank)
COVEY_JSON_ENUM(Symptom)
COVEY_JSON_ENUM(Guilt)
COVEY_JSON_MEMBERS(Peers, symptom, count, who)
COVEY_JSON_MEMBERS(Failure, cause, who, host, at, exit_code, signal, detail, lines, inner_rank,
                   is_unclear, symptom, guilt, peers, advice)

}  // namespace covey
