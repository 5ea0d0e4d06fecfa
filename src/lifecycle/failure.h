#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

enum class Cause : uint8_t { kUnknown, kExit, kSignal, kStartFailed, kNodeLost, kOutOfMemory };
constexpr auto names_of(Cause) {
  return enum_names("unknown", "exit", "signal", "start-failed", "node-lost", "out-of-memory");
}

struct Failure {
  Cause cause = Cause::kUnknown;
  ProcessId who;
  std::string host;
  Instant at;
  int exit_code = 0;
  int signal = 0;
  std::string detail;  // Where there is no exit status to speak for itself.
  Strings lines;       // The process's last output.

  // As a shell reports it: 128+N for signal N.
  int shell_code() const { return signal != 0 ? 128 + signal : exit_code; }
};

// "rank 3 (worker-1) was killed by signal 11 (SIGSEGV, segmentation fault)".
std::string describe(const Failure& failure);

// "SIGSEGV".
std::string signal_name(int signal);

void to_json(Json& json, const ProcessId& value);
void from_json(const Json& json, ProcessId& value);
void to_json(Json& json, const Failure& value);
void from_json(const Json& json, Failure& value);

}  // namespace covey
