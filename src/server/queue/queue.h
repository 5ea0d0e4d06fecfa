#pragma once

#include <string>

#include "base/json_fwd.h"
#include "core/scheduler/scheduler.h"
#include "job/spec/field.h"
#include "job/spec/job.h"
#include "targets/registry.h"

namespace covey {

inline constexpr const char* kDefaultQueue = "default";

struct Queue {
  QueueTerms terms;
  // Of jobs that name none. A queue on a cluster takes no others.
  std::string target = driver_named({}).name();

  bool uses_this_machine() const { return capabilities_of(target).uses_this_machine; }
  bool open = true;  // A closed queue takes no new jobs, and runs those that it has.
};

// `cpu=8,memory=32Gi,gpu=4` or a map. What it does not name is as in `rest`.
Amount read_amount(const Field& field, Amount rest);

// `cpu` in CPUs, `memory` in bytes, and `gpu`; null for no limit.
Json amount_json(const Amount& amount);

// Changes what `fields` names. The result is checked against the target's capacity.
void change_queue(Queue& queue, const Field& fields, const Amount& capacity);

// The form in which a queue is both stored and shown.
Json queue_json(const Queue& queue);
Queue queue_from_json(const Json& json);

// A cluster decides for itself what fits, so only ceilings hold jobs back there.
inline constexpr Amount kClusterCapacity{int64_t{1} << 32, int64_t{1} << 54, int64_t{1} << 22};

// The most that the queue can have of a target.
Amount capacity_of(const Queue& queue, const Amount& target);

}  // namespace covey
