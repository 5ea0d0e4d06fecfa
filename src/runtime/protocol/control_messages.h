#pragma once

// What a client and a job's supervisor say to each other.

#include <optional>
#include <variant>

#include "core/lifecycle/events.h"
#include "core/lifecycle/state.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

// Asks for LogsGrew and Output.
struct FollowLogs {
  static constexpr const char* kType = "follow";
};
// Asks for PhaseChanged.
struct FollowPhases {
  static constexpr const char* kType = "followPhases";
};
// The answer is in the journal, as StacksTaken.
struct TakeStacks {
  static constexpr const char* kType = "takeStacks";
  std::string request;
};
using ControlRequest = std::variant<FollowLogs, FollowPhases, CancelRequested, SuspendRequested,
                                    PassSignal, ScaleRequested, RoomChanged, TakeStacks>;

inline bool is_stop(const ControlRequest& request) {
  return std::holds_alternative<CancelRequested>(request) ||
         std::holds_alternative<SuspendRequested>(request);
}

struct LogsGrew {
  static constexpr const char* kType = "logsGrew";
};
struct PhaseChanged {
  static constexpr const char* kType = "phase";
  std::string phase;
  int attempt = 0;
  // Of the elastic role, or 0.
  int size = 0;
  int wanted = 0;
  int room = 0;
};
// The last message, also of a job that is parked. It carries the state because the journal may be
// on a full disk.
struct JobEnded {
  static constexpr const char* kType = "ended";
  State state;
};
// An Output here is one that could not be stored.
using ControlNotice = std::variant<LogsGrew, Output, PhaseChanged, JobEnded>;

Json encode_request(const ControlRequest& message);
Json encode_notice(const ControlNotice& message);
std::optional<ControlRequest> decode_request(const Json& header);
std::optional<ControlNotice> decode_notice(const Json& header);

}  // namespace covey
