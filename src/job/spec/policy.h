#pragma once

// The parts of a job that say when it has succeeded and what to do about a failure.

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.h"
#include "base/time.h"

namespace covey {

inline constexpr int kUnlimited = std::numeric_limits<int>::max();
inline constexpr Duration kDefaultGracePeriod = std::chrono::seconds(10);
inline constexpr Duration kDefaultBackoff = std::chrono::seconds(1);

enum class Completion : uint8_t { kRequired, kService, kFinish };
constexpr auto names_of(Completion) { return enum_names("required", "service", "finish"); }

enum class Milestone : uint8_t { kStarted, kReady, kSucceeded };
constexpr auto names_of(Milestone) { return enum_names("started", "ready", "succeeded"); }

struct Dependency {
  std::string role;
  Milestone until = Milestone::kStarted;
};

struct ExitCodeRange {
  int first = 0;
  int last = 0;
};
using ExitCodes = std::vector<ExitCodeRange>;

enum class RetryScope : uint8_t { kJob, kReplica };
constexpr auto names_of(RetryScope) { return enum_names("job", "replica"); }

struct Retries {
  int max = 0;
  RetryScope scope = RetryScope::kJob;
  ExitCodes on_exit_codes;             // Empty: any.
  Duration backoff = kDefaultBackoff;  // Before the second retry, then doubled for each.
  int infrastructure = 0;              // Further retries, for lost replicas only.
};

enum class Trigger : uint8_t { kFailed, kLost, kSucceeded, kRoleSucceeded, kPending };
constexpr auto names_of(Trigger) {
  return enum_names("failed", "lost", "succeeded", "roleSucceeded", "pending");
}

enum class Action : uint8_t {
  kFail,
  kSucceed,
  kCancel,
  kIgnore,
  kRestartJob,
  kRestartRole,
  kRestartReplica,
};
constexpr auto names_of(Action) {
  return enum_names("fail", "succeed", "cancel", "ignore", "restartJob", "restartRole",
                    "restartReplica");
}

// "When a replica does this, do that." The first rule that matches wins: the role's, then the
// job's, then the ones that `retries` stands for.
struct Rule {
  Trigger when = Trigger::kFailed;
  Action then = Action::kFail;
  ExitCodes exit_codes;        // Empty: any.
  std::optional<int> replica;  // Only the replica with this index.
  // The rule's own allowance, after which it no longer matches. Without one, a restart is paid for
  // from `retries`.
  std::optional<int> max;
  Duration after{};  // Called off if the replica starts meanwhile.
};

struct SuccessPolicy {
  int after = 0;             // Succeed as soon as this many replicas have. 0: wait for all.
  int at_least = 0;          // Once all have ended, fail if fewer than this many succeeded.
  bool lets_finish = false;  // `finish` roles get as long as they take, and not the grace period.
};

}  // namespace covey
