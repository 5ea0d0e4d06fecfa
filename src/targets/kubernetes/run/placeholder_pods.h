#pragma once

// The pods that an elastic job would have if there were room. They run none of its processes: that
// one is given a node is the news that the job can grow.

#include <map>

#include "targets/kubernetes/run/replica_pod.h"

namespace covey {

class PlaceholderPods final : ForwardingListener {
 public:
  explicit PlaceholderPods(const PodSurroundings& around);

  // The round in their names and labels, from which on a pod is no real one.
  static constexpr int kFirstRound = 1000;

  // Once for each attempt, and none if it has all that it wants.
  void send_out(const OpenAttempt& opening);
  void recall(int attempt);

  void observe(const Json& pod, bool is_gone);
  void review();

 private:
  void on_event(Event /*event*/) override {}
  void on_output(const Output& /*source*/, std::string_view /*bytes*/) override {}
  void on_findings(const Findings& /*findings*/) override {}

  PodSurroundings around_;
  std::map<std::string, ReplicaPod> pods_;
  OpenAttempt opening_;
  Countdown patience_;
  int placed_ = 0;
};

}  // namespace covey
