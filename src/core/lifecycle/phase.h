#pragma once

// Where a job stands, and where one of its replicas does.

#include <cstdint>
#include "base/enum_names.h"

namespace covey {

enum class Phase : uint8_t {
  kQueued,
  kStarting,
  kRunning,
  kRestarting,
  kSuspended,
  kSucceeded,
  kFailed,
  kCancelled,
};
constexpr auto names_of(Phase) {
  return enum_names("Queued", "Starting", "Running", "Restarting", "Suspended", "Succeeded",
                    "Failed", "Cancelled");
}
constexpr bool is_final(Phase phase) { return phase >= Phase::kSucceeded; }
// It has not ended, and holds nothing.
constexpr bool is_parked(Phase phase) {
  return phase == Phase::kQueued || phase == Phase::kSuspended;
}

// Whether a replica has processes. What became of them is its Outcome.
enum class Stage : uint8_t { kWaiting, kStarting, kRunning, kStopping, kEnded };
constexpr auto names_of(Stage) {
  return enum_names("Waiting", "Starting", "Running", "Stopping", "Ended");
}
constexpr bool is_live(Stage stage) { return stage != Stage::kWaiting && stage != Stage::kEnded; }

enum class Outcome : uint8_t { kOpen, kSucceeded, kFailed, kStopped };
constexpr auto names_of(Outcome) { return enum_names("Open", "Succeeded", "Failed", "Stopped"); }

}  // namespace covey
