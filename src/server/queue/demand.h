#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/lifecycle/state.h"
#include "core/scheduler/scheduler.h"
#include "job/spec/job.h"
#include "targets/registry.h"

namespace covey {

// What scheduling needs to know of a job. The job table has it in a short column of its own, so
// that a server with a long queue starts quickly.
struct Demand {
  std::vector<Part> parts;  // Empty for a job that names no resource at all.
  int64_t processes = 0;
  int priority = 0;
  std::optional<Duration> time_limit;  // Its timeout and its grace period.
  int64_t group = 0;
  int parallel = 0;
  std::string target = driver_named({}).name();
  // For each further replica of a local job's elastic role. The rest is for its least size.
  std::optional<Amount> elastic_each;
  std::optional<bool> resumable;  // Absent if it was stored before jobs could say.

  int64_t gpus() const;
};

Demand demand_of(const Job& job);

// A job that names no resource counts as a CPU for each process, up to all of `most`. Otherwise
// any number of them would start at once.
Claim claim_for(const Demand& demand, Ticket ticket, std::string queue, std::string owner,
                const State& state, const Amount& most);

std::string encode_demand(const Demand& demand);
Demand decode_demand(const std::string& text);

}  // namespace covey
