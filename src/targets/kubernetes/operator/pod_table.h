#pragma once

// The little that the operator remembers of a job's pods.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "core/lifecycle/failure.h"
#include "targets/kubernetes/operator/quantities.h"

namespace covey {

enum class PodPhase : uint8_t { kPending, kRunning, kSucceeded, kFailed, kUnknown };
constexpr auto names_of(PodPhase) {
  return enum_names("Pending", "Running", "Succeeded", "Failed", "Unknown");
}

// A role's name and an index.
using PodKey = std::pair<std::string, int>;

struct PodFacts {
  PodKey key;
  int attempt = 0;  // With which it was created. Each restart in place is one more.
  std::string name;
  std::string uid;
  PodPhase phase = PodPhase::kPending;
  bool is_phase_early = false;  // Its containers have ended, and the kubelet has yet to say so.
  std::string main_container;
  bool is_confirmed = false;  // The watch has seen it.
  bool is_deleting = false;
  bool is_gone = false;
  Quantities requests;  // Only for a Volcano job's.
  bool is_scheduled = false;
  std::string obstacle;        // Why it is not, if the scheduler has given up for now.
  bool has_preempted = false;  // The scheduler has evicted other pods for it.
  bool has_address = false;
  bool has_started = false;
  bool is_ready = false;
  bool main_has_succeeded = false;
  std::optional<Failure> failure;  // One that the kubelet will not mend.

  bool restarts_in_place = false;
  int restarts = 0;
  int runs_ended = 0;                   // One more than `restarts` while a container is down.
  std::optional<Failure> last_failure;  // Of those runs. Absent if the last one succeeded.

  // What its log said of the latest failure, and of how many runs that was the last.
  struct Diagnosis {
    int runs = 0;
    Failure failure;
    Instant at;
  };
  std::optional<Diagnosis> diagnosis;

  // For telling what happened first: the kubelet's time, to the second, and then ours.
  Instant ended;
  Instant end_seen;

  bool is_finished() const { return phase == PodPhase::kSucceeded || phase == PodPhase::kFailed; }
  bool is_leaving() const { return is_deleting || is_gone; }
  bool is_lost() const { return failure && failure->cause == Cause::kNodeLost; }
  int runs_over() const { return runs_ended + (failure ? 1 : 0); }
  bool is_diagnosed() const { return diagnosis && diagnosis->runs == runs_over(); }
};

// The value of kReplicaAnnotation.
std::string replica_mark(const PodKey& key, int attempt, const std::string& main_container);

// Absent for a pod without that annotation.
std::optional<PodFacts> facts_of_pod(const Json& pod, Instant now);

class PodTable {
 public:
  const std::map<PodKey, PodFacts>& all() const { return pods_; }
  const PodFacts* find(const PodKey& key) const;

  // From the watch. How a pod first ended stands, whatever its deletion does to it.
  void note(PodFacts facts);
  void note_gone(const PodKey& key, const std::string& uid, Instant now);

  // Our own requests, for the time until the watch reports them.
  void note_created(const PodFacts& facts);
  void note_deleted(const PodKey& key, const std::string& uid, Instant now);

  void note_diagnosis(const PodKey& key, const std::string& uid, PodFacts::Diagnosis diagnosis);

  // A pod that has gone stays until this, so that its end is not missed.
  void forget_gone();
  // After a new list, which has nothing to say of a pod that came and went before it.
  bool forget_unconfirmed();

 private:
  std::map<PodKey, PodFacts> pods_;
};

}  // namespace covey
