#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "base/time.h"

namespace covey {

// One process of one attempt.
struct ProcessId {
  int attempt = 0;
  std::string role;
  int replica = 0;
  std::string process;  // Its index in the replica, or a helper's name. Empty: the whole replica.
  std::optional<int> rank;

  bool operator==(const ProcessId&) const = default;
};

// For log prefixes: `worker:3` for a rank, `ps-0` or `ps-0.1` otherwise, `worker-0/mpirun`.
std::string label_of(const ProcessId& id);

// For sentences: "rank 3 (worker-1)".
std::string describe(const ProcessId& id);

// "rank 3" or "ps-0". `inner_rank` is that of a process which a launcher started.
std::string short_name_of(const ProcessId& id, std::optional<int> inner_rank);
// "ranks 0, 1, 2 and 5 more", given the first of `count` short names.
std::string list_of(const Strings& names, int count);

enum class Cause : uint8_t {
  kUnknown,
  kExit,
  kSignal,
  kStartFailed,
  kNodeLost,
  kOutOfMemory,
  kException,
  kStalled,
  kWrongWorld,
  // The rest are a job's or an attempt's, and never a process's.
  kTimeout,
  kCancelled,
  kPreempted,
  kSuspended,
  kResized,
  kStoppedEarly,
  kSkipped,
  kNone
};
constexpr auto names_of(Cause) {
  return enum_names("unknown", "exit", "signal", "start-failed", "node-lost", "out-of-memory",
                    "exception", "stalled", "wrong-world", "timeout", "cancelled", "preempted",
                    "suspended", "resized", "stopped-early", "skipped", "");
}

// Finer than a cause, and known from what the process said.
enum class Symptom : uint8_t {
  kNone,
  kCudaOutOfMemory,
  kAllocation,
  kSharedMemory,
  kDiskFull,
  kMissingModule,
  kMissingCommand,
  kPortInUse,
  kCuda,
  kNccl,
  kGloo,
  kLostPeer
};
constexpr auto names_of(Symptom) {
  return enum_names("", "cuda-out-of-memory", "allocation-failed", "shared-memory", "disk-full",
                    "missing-module", "missing-command", "port-in-use", "cuda", "nccl", "gloo",
                    "lost-peer");
}

// A victim only says that it lost another process. A suspect went without a complaint of its own.
enum class Guilt : uint8_t { kCulprit, kSuspect, kVictim };
constexpr auto names_of(Guilt) { return enum_names("culprit", "suspect", "victim"); }

inline constexpr size_t kPeersNamed = 8;
// The detail of a process that has no exit code yet.
inline constexpr const char* kLeftEarly = "left its script while the others still needed it";

inline constexpr const char* kExitedEarly = "exited with code 0 while the others still needed it";

// Other processes that showed the same.
struct Peers {
  std::string symptom;
  int count = 0;
  Strings who;  // The first few.
};

struct Failure {
  Cause cause = Cause::kUnknown;
  ProcessId who;
  std::string host;
  Instant at;
  int exit_code = 0;
  int signal = 0;
  std::string detail;  // Where there is no exit status to speak for itself.
  Strings lines;       // The process's last output, its traceback, or all stacks.
  std::optional<int> inner_rank;
  bool is_unclear = false;  // Another process may as well be to blame.
  Symptom symptom = Symptom::kNone;
  Guilt guilt = Guilt::kCulprit;
  std::vector<Peers> peers;
  std::string advice;  // Where more was known than the cause and the symptom say.

  // As a shell reports it: 128+N for signal N.
  int shell_code() const { return signal != 0 ? 128 + signal : exit_code; }
};

// "rank 3 (worker-1) was killed by signal 11 (SIGSEGV, segmentation fault)".
std::string describe(const Failure& failure);

bool takes_blame_from(const Failure& one, const Failure& other);
void add_peer(Failure& blamed, const Failure& peer);
bool may_be_machines_fault(const Failure& failure);

// "rank 3 (worker-1)".
std::string culprit_in(const Failure& failure);

// "SIGSEGV".
std::string signal_name(int signal);

void to_json(Json& json, const Cause& value);
void from_json(const Json& json, Cause& value);
void to_json(Json& json, const ProcessId& value);
void from_json(const Json& json, ProcessId& value);
void to_json(Json& json, const Failure& value);
void from_json(const Json& json, Failure& value);

}  // namespace covey
