#pragma once

// What is wrong with the world that a job's processes have formed.

#include <optional>
#include <string>

#include "core/lifecycle/failure.h"
#include "job/spec/world_plan.h"

namespace covey {

// A process's place in the world that it joins.
struct Membership {
  std::string library;
  int rank = 0;
  int size = 0;
  int told_size = 0;            // What the variables of whoever started it say, or 0.
  bool is_launched = false;     // By another of the replica's processes.
  bool is_vouched_for = false;  // Its launcher has a rendezvous of its own, and sizes the world.
};

// False where only a world of one can be wrong.
bool is_held_to_plan(const WorldPlan& plan, const Membership& member);

// These have a cause, a detail and advice. Who it was is for the caller to add.
std::optional<Failure> objection_to(const WorldPlan& plan, const Membership& member);
Failure peer_never_came();
Failure rank_taken_twice(const std::string& library, int rank, const std::string& other);

}  // namespace covey
