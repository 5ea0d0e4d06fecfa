#include "server/queue/demand.h"

#include <algorithm>

#include "base/json.h"
#include "job/spec/restarts.h"

namespace covey {

COVEY_JSON_MEMBERS(Amount, cpu_millis, memory_bytes, gpus)
COVEY_JSON_MEMBERS(Part, each, count)
COVEY_JSON_MEMBERS(Demand, parts, processes, priority, time_limit, group, parallel, target,
                   elastic_each, resumable)

int64_t Demand::gpus() const {
  int64_t total = 0;
  for (const Part& part : parts) total += part.each.gpus * part.count;
  return total;
}

Demand demand_of(const Job& job) {
  Demand demand{
      .priority = job.priority, .target = job.target.type, .resumable = is_resumable(job)};
  if (job.timeout) demand.time_limit = *job.timeout + job.grace_period;
  for (const Role& role : job.roles) {
    const bool stretches =
        &role == job.elastic_role() && capabilities_of(job.target.type).uses_this_machine;
    const int replicas = stretches ? role.elastic.value().min : role.replicas;
    demand.processes += int64_t{replicas} * role.process_count();
    const Amount each{role.resources.cpu_millis, role.resources.memory_bytes, role.resources.gpus};
    if (replicas > 0 && each != Amount{}) demand.parts.push_back({each, replicas});
    if (stretches) {
      demand.elastic_each = each != Amount{} ? each : Amount{int64_t{role.process_count()} * 1000};
    }
  }
  return demand;
}

Claim claim_for(const Demand& demand, Ticket ticket, std::string queue, std::string owner,
                const State& state, const Amount& most) {
  const Instant submitted{Duration(ticket)};
  Claim claim{ticket,       std::move(queue), demand.priority,
              submitted,    demand.parts,     demand.time_limit,
              demand.group, demand.parallel,  running_time(state, submitted)};
  claim.owner = std::move(owner);
  claim.resumable = demand.resumable.value_or(false);
  if (claim.time_limit) *claim.time_limit -= claim.served;
  if (claim.parts.empty()) {
    claim.parts.push_back(
        {{.cpu_millis = std::clamp<int64_t>(most.cpu_millis, 1, demand.processes * 1000)}});
  }
  return claim;
}

std::string encode_demand(const Demand& demand) { return dump(demand); }
Demand decode_demand(const std::string& text) { return Json::parse(text).get<Demand>(); }

}  // namespace covey
