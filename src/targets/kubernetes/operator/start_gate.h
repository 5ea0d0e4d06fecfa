#pragma once

// Keeps pods from starting until their job is ready for them. Such a pod mounts a key of a
// ConfigMap that is only written then, and the kubelet waits for it. Unlike an init container, that
// needs no image and nothing inside one.

#include <optional>
#include <string>

#include "base/backoff.h"
#include "base/json_fwd.h"

namespace covey {

class PodTable;
struct Blueprint;
struct State;

// Where the pods of the present attempt are with Kubernetes' scheduler.
struct GangPlacement {
  int pods = 0;  // Also those that are leaving.
  int placed = 0;
  int started = 0;
  bool has_preempted = false;
  bool has_enough = false;  // Of those that start at once.
  std::string obstacle;     // What the scheduler says of a pod that it has no room for.
};
GangPlacement placement_of(const Blueprint& blueprint, const State& state, const PodTable& pods);

// What the operator's gangs have in common.
struct GangTraffic {
  bool may_create = true;
  // Until then, the room that one gang's rollback makes may still be enough for another.
  Instant calm_from;
};

class StartGate {
 public:
  // The ConfigMap to write, if the time has come. Otherwise null.
  Json opening(const Blueprint& blueprint, const State& state, const PodTable& pods,
               const GangPlacement& placement, bool adds_pods);
  void note_opened(int attempt) { opened_ = attempt; }

  // Makes a pod wait, if it has to.
  void hold(const Blueprint& blueprint, const State& state, size_t role, Json& pod) const;

  // Whether the job's pods are a gang that has yet to be placed.
  bool holds_gang(const Blueprint& blueprint, const State& state) const;

  // A gang that is placed only in part gives its nodes back after a while, and tries again later.
  // `is_refused` says that its other pods cannot even be created.
  void watch_placement(const Blueprint& blueprint, const State& state,
                       const GangPlacement& placement, bool is_refused, GangTraffic& traffic,
                       Instant now);
  bool is_rolled_back() const { return is_making_room_ || retry_at_; }
  std::optional<Instant> deadline() const { return retry_at_ ? retry_at_ : roll_back_at_; }

 private:
  int opened_ = 0;  // The attempt.
  int most_placed_ = 0;
  bool is_making_room_ = false;
  std::optional<Instant> roll_back_at_;
  std::optional<Instant> retry_at_;
  Backoff pause_{std::chrono::seconds(15), std::chrono::minutes(2)};
};

}  // namespace covey
