#pragma once

#include <deque>
#include "job/frameworks/planner.h"
#include "runtime/link/agent_table.h"
#include "runtime/supervisor/target.h"
#include "system/os/mailbox.h"
#include "targets/nodes/keepers.h"

namespace covey {

// Runs replicas on a list of machines, each under an agent that its node's keeper starts. A target
// derives from this, and implements NodeAccess.
//
// A run waits until all keepers are ready, and is then launched. Events reach the listener in
// order, though a target may have some held back for a moment. What a later supervisor needs to
// find the keepers and agents is saved in `dir` before any process depends on it.
class NodeTarget : public Target, protected NodeAccess, protected ForwardingListener {
 public:
  // Every node sees `dir`, or has a copy at that path which is_supplied() keeps up.
  NodeTarget(EventLoop& loop, TargetListener& listener, NodeJob job, JobDir dir);

  void open_attempt(const OpenAttempt& opening) override;
  void start(const ReplicaRun& run) override;
  void adopt(const AdoptReplica& adoption) override;
  void stop(const ReplicaRun& run) override { wind_up(run, Terminate{}); }
  void kill(const ReplicaRun& run) override { wind_up(run, Kill{}); }
  int tell_agents(const AgentOrder& order) override { return agents_.tell_all(order); }

 protected:
  // Something has gone wrong on a node. True if the cluster is behind it, and the target has
  // stopped the job for that reason.
  virtual bool is_clusters_doing(bool /*got_sigterm*/) { return false; }
  // Failures are then no news.
  virtual bool is_being_taken_back() const { return false; }
  virtual Duration hold_for(const Event& /*event*/) const { return {}; }
  virtual void fit_order(const NodeSite& /*site*/, const ReplicaRun& /*run*/,
                         const ReplicaPlan& /*plan*/, const View& /*view*/,
                         LaunchReplica& /*launch*/) {}

  // Whether their nodes have the files that these runs start with. If not, the target calls
  // advance_soon() when that may have changed. May throw Error.
  virtual bool is_supplied(const std::set<ReplicaRun>& /*runs*/,
                           const std::string& /*attempt_files*/) {
    return true;
  }
  virtual void on_node_gone(size_t /*node*/) {}
  // See Stranded.
  virtual void on_stranded(const std::string& /*reason*/) {}

  void tell(Event event);
  void advance_soon();
  size_t node_of(const ReplicaRun& run) const;
  bool has_runs_on(size_t node) const { return !agents_.runs_on(node).empty(); }
  // How often the replicas have been placed.
  int layouts() const { return layouts_; }
  void wind_up(const ReplicaRun& run, const AgentOrder& order);
  void lose_node(size_t node, const std::string& detail);
  const NodeJob& job() const { return job_; }
  Keepers& keepers() { return keepers_; }

 private:
  void on_event(Event event) override;
  void name_machine(const ReplicaRun& run, std::string& host) const;
  void in_turn(Callback action, Duration hold = {});
  void release_held();
  void delay(const std::string& reason);

  void advance();
  void forget_layout();
  void open_site(NodeLayout layout);
  void launch(const AdoptReplica& start);
  LaunchReplica order_for(const ReplicaRun& run);
  void report_loss(const ReplicaRun& run, const std::string& detail);

  void save();
  void load();

  EventLoop& loop_;
  NodeJob job_;  // At its present size.
  JobDir dir_;
  Mailbox mailbox_;
  Keepers keepers_;
  std::optional<NodeSite> site_;
  std::optional<Planner> planner_;
  std::optional<size_t> saved_ports_;
  std::set<ReplicaRun> waiting_;
  std::map<ReplicaRun, Countdown> last_words_;
  std::deque<std::pair<Instant, Callback>> held_;
  Countdown advance_{loop_};
  Countdown news_{loop_};
  std::string delay_;
  int attempt_ = 0;
  int layouts_ = 0;
  bool has_launched_ = false;  // In this attempt.
  AgentTable agents_;
};

}  // namespace covey
