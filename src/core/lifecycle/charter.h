#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "job/spec/policy.h"

namespace covey {

// The grace period is for training processes. What they leave behind gets this long.
inline constexpr Duration kLeftoverGrace = std::chrono::seconds(2);

struct Job;

struct RoleCharter {
  std::string name;
  int replicas = 0;
  Completion completion = Completion::kRequired;
  int min_succeeded = 0;
  std::vector<Dependency> depends_on;
  std::vector<Rule> rules;
  std::optional<int> ready_port;
};

struct ElasticRole {
  size_t role = 0;
  int min = 0;
  int max = 0;
  int initial = 0;
};

// All that the lifecycle needs to know of a job, with no default left open. It is stored beside
// the journal, so that a replay does not depend on what a framework's defaults are today.
struct Charter {
  std::vector<RoleCharter> roles;
  Retries retries;
  std::vector<Rule> rules;
  SuccessPolicy success;
  std::optional<Duration> timeout;
  std::optional<Duration> start_timeout;
  Duration grace_period = kDefaultGracePeriod;
  std::optional<Duration> stall_timeout;
  std::optional<ElasticRole> elastic;
  // The training roles in the order of their ranks, with the ranks in each replica.
  std::vector<std::pair<std::string, int>> trainers;
  std::vector<std::string> metrics;  // For whoever stores the logs, who is given no more than this.
  bool resumable = false;
};

Charter charter_of(const Job& job);

void to_json(Json& json, const Charter& value);
void from_json(const Json& json, Charter& value);

}  // namespace covey
