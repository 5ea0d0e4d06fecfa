#pragma once

// Drives a job's lifecycle from what its pods show, and tells from the lifecycle's state which pods
// to create and delete. It goes by the state and not by the effects, so a request that failed, or
// that a killed operator never sent, is simply asked for again.

#include <optional>
#include <utility>
#include <vector>

#include "core/lifecycle/lifecycle.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/operator/saved_state.h"

namespace covey {

struct PodMoves {
  struct Removal {
    const PodFacts* pod;
    bool is_for_good;  // No pod is about to take its place.
  };
  std::vector<ReplicaRun> create;
  std::vector<Removal> remove;
};

struct FollowedRule {
  size_t role = 0;
  Rule rule;
};

// What is wanted of a gang that has not ended.
enum class Course : uint8_t { kRun, kAwaitQueue, kSuspend };

class PodGang {
 public:
  // A CoveyJob is native: its main containers decide, a change of size restarts it, and its
  // timeout goes on counting after a suspension.
  PodGang(const Charter& charter, bool is_native, const std::optional<SavedState>& saved,
          Instant now);

  void advance(const PodTable& pods, Course course, Instant now);
  void refuse(const std::string& reason, Instant now);
  void cancel(const std::string& reason, Instant now);
  // These two cost no retry. The second is for a job that was cancelled.
  void restart(const std::string& reason, Instant now);
  void revive();

  // When to advance though nothing has happened.
  std::optional<Instant> deadline() const;
  bool has_seen_every_end() const { return undiagnosed_.empty() && !awaits_culprit_until_; }
  // The pods whose logs have to be read before their failures are answered, the earliest first.
  const std::vector<PodKey>& undiagnosed() const { return undiagnosed_; }

  // The state has to be saved before any of these is made.
  PodMoves moves(const PodTable& pods) const;

  // Whether a pod is being replaced. A container that the kubelet restarts does not count.
  bool is_replacing(const PodTable& pods) const;

  const Lifecycle& lifecycle() const { return lifecycle_; }
  SavedState saved() const;
  Strings take_announcements() { return std::exchange(announcements_, {}); }
  std::vector<FollowedRule> take_followed() { return std::exchange(followed_, {}); }
  ActionRecord& actions() { return actions_; }
  const ActionRecord& actions() const { return actions_; }

 private:
  // Returns how many replicas it starts or stops.
  size_t apply(const Event& event);
  void pause(const SuspendRequested& request);
  void steer(Course course);
  void observe_stops_and_starts(const PodTable& pods);
  void observe_ends(const PodTable& pods);
  bool awaits_diagnosis(const std::vector<const PodFacts*>& failed);
  void observe_end(const ReplicaRun& run, const PodFacts* pod);
  void observe_restart_in_place(const ReplicaRun& run, const PodFacts& pod);
  size_t report(const ReplicaRun& run, Failure failure);

  std::vector<ReplicaRun> runs() const;
  const ReplicaState& replica_at(const ReplicaRun& run) const;
  PodKey key_of(const ReplicaRun& run) const;
  // Null unless it is the pod of this very run.
  const PodFacts* pod_of(const ReplicaRun& run, const PodTable& pods) const;
  bool has_succeeded(const PodFacts& pod) const;

  Lifecycle lifecycle_;
  bool is_native_;
  Instant now_;
  bool has_changed_ = false;
  bool is_refitted_ = true;  // The replicas that the job was waiting for may be gone.
  Strings announcements_;
  std::vector<FollowedRule> followed_;
  ActionRecord actions_;
  std::vector<PodKey> undiagnosed_;
  std::optional<Instant> awaits_culprit_until_;
};

}  // namespace covey
