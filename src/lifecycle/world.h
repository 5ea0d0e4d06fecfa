#pragma once

// The world that a job's processes are to form, and what is wrong with one that they did form.

#include <optional>
#include <string>

#include "lifecycle/failure.h"

namespace covey {

// As one replica needs to know it.
struct WorldPlan {
  int size = 0;  // 0: the user's own mpirun decides.
  int nodes = 1;
  int node = 0;
  int processes = 1;
  std::string address;  // Where launchers meet, if the framework has such a place.
  int port = 0;
  bool is_exact = true;  // False for a manifest, where a launcher's flags have the last word.
  bool is_per_replica = false;  // The command runs once in the replica.
  bool names_launcher = false;  // And it was seen to have a launcher.

  // Whether a launcher may start another number of processes. One is also what "not stated" is.
  bool is_open() const { return processes == 1 || !is_exact; }
};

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
