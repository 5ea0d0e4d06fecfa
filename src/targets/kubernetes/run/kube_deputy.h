#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/supervisor/deputy.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/run/cluster_objects.h"
#include "targets/kubernetes/run/pod_files.h"
#include "targets/kubernetes/run/pod_order.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {

// What the deputies of jobs on Kubernetes share: finding the cluster, and leaving it clean.
class KubeDeputy {
 public:
  KubeDeputy(Supervision supervision, ClusterObjects on_cluster);
  KubeDeputy(const KubeDeputy&) = delete;
  KubeDeputy& operator=(const KubeDeputy&) = delete;
  virtual ~KubeDeputy() = default;

  void run(const Strings& remarks = {});

  // Clears the cluster, and then records the end.
  void end_as(const GangEnded& end, bool at_once = true);

 protected:
  // Called once there is a cluster. By default the job is taken to be lost.
  virtual void begin();
  virtual void serve(const ControlRequest& request);

  // If it `collects` the job's files from the supervisor and that fails, nothing is cleared.
  void end_with(State state, bool at_once, bool collects = false);
  // From now on, so that little is lost with the supervisor's pod.
  void keep_collecting(Duration last_pause = {}, Duration last_collection = {});
  // If a replica has finished since the last call. Nobody else has its files any more.
  void hurry_collection();
  // Differs whenever the set of replicas that have succeeded and gone does. Empty for none.
  static std::string finished_replicas(const State& state);
  // With the charter's startTimeout, for what comes before a supervisor.
  void limit_start(std::function<bool()> has_started);
  void note_trouble(const std::string& problem);

  Deputy deputy_;
  Mailbox mailbox_;
  ClusterObjects on_cluster_;
  SharedCluster cluster_;
  FileExchange files_;
  Hangup collection_;
  Instant last_collected_;  // When the files at home were last up to date.
  bool is_ending_ = false;

 private:
  void find_cluster();
  void note_at_home(const std::string& finished);

  Countdown pause_;
  Countdown start_limit_;
  Countdown next_collection_;
  std::shared_ptr<std::mutex> collecting_ = std::make_shared<std::mutex>();
  std::string finished_seen_;
  bool is_fetching_ = false;
  bool has_trouble_ = false;
};

// For a job that is supervised in a pod. With `first`, that pod is still to be given its order.
struct Delivery {
  PodOrder order;
  std::shared_ptr<Fd> code;  // May be null.
};
std::unique_ptr<KubeDeputy> deputy_of_supervisor(Supervision supervision, ClusterObjects on_cluster,
                                                 std::optional<Delivery> first);
// For a job that another operator runs.
std::unique_ptr<KubeDeputy> deputy_of_operator(Supervision supervision, ClusterObjects on_cluster);

}  // namespace covey
