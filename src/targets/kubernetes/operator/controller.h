#pragma once

// Watches jobs and their pods, and gives each job's Reconciler its turns.

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "targets/kubernetes/api/request_pool.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/operator/command_table.h"
#include "targets/kubernetes/operator/kinds.h"
#include "targets/kubernetes/operator/placement_turns.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/operator/settings.h"
#include "targets/kubernetes/operator/start_gate.h"

namespace covey {

class QueueController;
class WorkflowController;

using OperatorLog = std::function<void(const std::string& line)>;

struct ServedKind {
  const JobKind* kind;
  Strings api_versions;  // The first is watched.
};

class Controller {
 public:
  Controller(EventLoop& loop, Mailbox::Sender post, SharedCluster cluster,
             const OperatorSettings& settings, std::vector<ServedKind> kinds, OperatorLog log);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

  // Begins no further step.
  void stop();
  bool is_busy() const;

 private:
  struct Entry;

  void watch_pods(const std::string& in_namespace);
  void watch_jobs(const std::string& in_namespace);
  void watch(const std::string& collection, std::string query, ObjectWatch::Handlers handlers);
  void hear_of_pod(const Json& pod, bool is_gone);
  void hear_of_job(const JobKind& kind, const Json& object, bool is_gone);
  void hear_of_command(const Json& command, bool is_gone);
  Entry& entry_for(const std::string& id);
  void poke(const std::string& id);
  void give_turns();
  void drop_if_unused(const std::string& id);
  void take_turn(const std::string& id);
  void send(const std::string& id, Step step);
  void finish(const std::string& id, const Step& step, const StepResult& result);

  EventLoop& loop_;
  Mailbox::Sender post_;
  SharedCluster cluster_;
  const OperatorSettings& settings_;
  std::vector<ServedKind> kinds_;
  OperatorLog log_;
  std::unordered_map<std::string, std::unique_ptr<Entry>> jobs_;  // By id: NAMESPACE/UID.
  // A pod's job and place, by its uid, which may be all that is known of one that has gone.
  std::unordered_map<std::string, std::pair<std::string, PodKey>> pods_;
  std::deque<std::string> waiting_;  // For a turn.
  int steps_in_flight_ = 0;
  bool is_stopped_ = false;
  RequestPool requests_;
  PlacementTurns turns_{loop_, [this](const std::string& id) { poke(id); }};
  GangTraffic traffic_;
  CommandTable commands_;
  std::unique_ptr<QueueController> queues_;        // Null where the cluster has none.
  std::unique_ptr<WorkflowController> workflows_;  // Likewise.
  std::vector<std::unique_ptr<ObjectWatch>> watches_;
};

}  // namespace covey
