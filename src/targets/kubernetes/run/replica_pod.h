#pragma once

// One pod of one replica, from its creation until it has gone.

#include <map>
#include <memory>

#include "runtime/agent/last_lines.h"
#include "runtime/link/agent_link.h"
#include "system/os/mailbox.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/api/request_pool.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/pods/manifests.h"
#include "targets/kubernetes/run/pod_target.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {

struct PodSurroundings {
  EventLoop& loop;
  const Mailbox& mailbox;
  RequestPool& requests;
  RequestPool& transfers;
  TargetListener& listener;
  const PodJob& job;
  const PodSite& site;
  const PodAccess& access;
  Callback on_change;                   // It must not act at once.
  std::function<bool()> is_collecting;  // From a pod whose processes have ended.
};

// A pod is created, given its agent and files, and then waits at the barrier until launch(). It has
// one outcome at most, from its agent or its status. It is removed only once its files are
// collected, and is over when it has gone and its logs are read.
class ReplicaPod final : ForwardingListener {
 public:
  ReplicaPod(const PodSurroundings& around, const ReplicaRun& run, PodManifest manifest);
  // For one that an earlier supervisor has created.
  ReplicaPod(const PodSurroundings& around, const AdoptReplica& adoption, PodManifest manifest,
             const Json& pod);

  // What the watch says of it.
  void observe(const Json& pod, bool is_gone);
  // What its events say, for a pod that is placed and does not start.
  void explain(std::string problem);

  // Lets it past the barrier.
  void launch();
  void stop();
  void kill();
  // Brings an idle pod back to the barrier, for another run.
  void reuse(const ReplicaRun& run, LaunchReplica launch);
  // False if it has no agent at work.
  bool tell_agent(const AgentOrder& order);

  const ReplicaRun& run() const { return run_; }
  const std::string& node() const { return node_; }
  const std::string& name() const { return manifest_.name; }
  std::string path() const;
  const PodDelay& delay() const { return delay_; }
  bool is_placed() const { return !node_.empty(); }
  bool finds_no_room() const { return finds_no_room_; }
  // It has a node and no container, and its status does not say why.
  bool is_stuck_silently() const;
  bool is_ready() const { return is_ready_; }
  bool is_at_barrier() const { return !is_launched_ && !is_stopping_ && !has_outcome_; }
  // Its run is over, and its agent waits for another with the job's `preload` imported.
  bool is_idle() const {
    return is_idle_ && !agent_has_ended_ && !removal_grace_ && !is_collecting_;
  }
  bool holds_up_deliveries() const { return is_collecting_ && has_outcome_; }
  // It gave up waiting for a supervisor before it had started anything, and another is needed.
  bool has_expired() const { return has_expired_; }
  bool is_over() const { return is_gone_ && !is_collecting_ && open_logs_ == 0; }

 private:
  template <typename Work>
  auto while_alive(const Work& work);

  ReplicaPod(const PodSurroundings& around, const AdoptReplica& start, PodManifest manifest);

  void create();
  void deliver_agent();
  void tie();
  void deliver_files(bool is_new);
  void become_ready();
  void report_readiness();
  void on_agent_ready(bool is_launched);
  void on_event(Event event) override;
  void on_findings(const Findings& findings) override;
  void on_agent_end(AgentEnd end);
  bool has_agent_at_work() const { return is_launched_ && agent_ && !agent_has_ended_; }
  void collect(Writers writers);
  void after_collecting(Writers writers, Duration taken);
  void remove_once_collected();
  Contributor contributor() const;
  void note_lost_output(const std::string& problem);
  void follow_logs(const Json& pod);
  void settle(std::optional<Failure> failure);
  void settle_after_logs(std::optional<Failure> failure, const std::string& container);
  std::string account_of_loss(const std::string& detail) const;
  void remove(Duration grace);
  void remove_by_force();
  void on_gone();
  void remark(const std::string& text);
  ProcessId id_of(const std::string& container) const;

  struct Log {
    std::unique_ptr<LogFollower> follower;
    LastLines last_lines;
    uint64_t size = 0;
    Callback on_end;
  };

  const PodSurroundings& around_;
  ReplicaRun run_;
  const Role& role_;
  PodManifest manifest_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  Countdown retry_;
  Countdown patience_;
  Countdown removal_;
  Countdown next_collection_;
  Duration collection_pause_{};
  std::optional<Writers> due_collection_;  // Asked for during another.
  std::unique_ptr<AgentLink> agent_;
  AdoptReplica start_;
  Dial dial_;
  Hangup collection_;
  std::map<std::string, Log> logs_;
  PodDelay delay_;
  std::string node_;
  std::string address_;
  std::string notice_;  // From Kueue.
  std::optional<Duration> removal_grace_;
  int open_logs_ = 0;
  int upload_failures_ = 0;
  bool is_being_created_ = false;
  bool exists_ = false;
  bool finds_no_room_ = false;
  std::string explanation_;  // From its events.
  bool has_containers_ = false;
  bool is_uploading_ = false;
  bool has_agent_ = false;
  bool is_ready_ = false;
  bool is_launched_ = false;
  bool passes_probes_ = false;
  bool is_stopping_ = false;
  bool agent_has_ended_ = false;
  bool is_settling_ = false;
  bool has_outcome_ = false;
  bool has_told_outcome_ = false;
  bool has_succeeded_ = false;
  bool is_collecting_ = false;
  bool is_removal_due_ = false;
  bool is_idle_ = false;
  bool was_evicted_ = false;
  bool is_node_silent_ = false;
  bool is_gone_ = false;
  bool has_expired_ = false;
  bool needs_rewind_ = false;
};

}  // namespace covey
