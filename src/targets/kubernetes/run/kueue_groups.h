#pragma once

#include <map>
#include <string>
#include <utility>

#include "base/json_fwd.h"
#include "targets/kubernetes/pods/manifests.h"

namespace covey {

// Finds the Kueue pod group for a replica that starts again while the rest of its gang runs on.
//
// Kueue gives back the quota of a pod that has succeeded, so the next pod queues by itself. It
// keeps a failed pod's quota for a replacement in the same group, for as long as that group goes
// on. A pod that queued by itself would then wait behind its own job.
class KueueGroups {
 public:
  void open_attempt(int gang_attempt);
  void observe(const Json& pod, bool is_gone);

  void seat_replacement(PodManifest& manifest) const;
  // The group that it was to join has ended first, and admits nothing more.
  bool is_stranded(const std::string& pod_name) const;

 private:
  struct Member {
    std::string pod_name;
    std::string group;
    std::string count;
    std::string shape;  // Kueue's hash, by which it matches a replacement.
    std::pair<int, int> attempt_and_round;
    bool has_succeeded = false;
    bool is_alive = false;
    bool is_gated = false;
  };

  bool awaits_seat(const Member& member) const;
  bool goes_on(const std::string& group) const;

  std::map<std::string, Member> members_;  // Each replica's latest pod.
  int gang_attempt_ = 0;
};

// Makes the pod a group of its own.
void seat_alone(PodManifest& manifest);

// Why Kueue is ending the pod, or nothing.
std::string kueue_notice_of(const Json& pod);

}  // namespace covey
