#pragma once

// The keepers of all the nodes that a job's replicas are on.

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "targets/nodes/keeper_link.h"
#include "targets/slurm/slurm_target.h"

namespace covey {

class Keepers {
 public:
  struct Handlers {
    Callback on_change;  // Worth calling muster() again.
    std::function<void(size_t node, const std::string& complaint)> on_lost;
    std::function<void(const std::string& trouble)> on_delay;
    std::function<void(int replicas)> on_room;  // For the elastic role.
  };

  Keepers(EventLoop& loop, const NodeJob& job, const AllocationUse& allocation_use,
          Handlers handlers);
  Keepers(const Keepers&) = delete;
  Keepers& operator=(const Keepers&) = delete;
  // Waits until nothing is left on the nodes.
  ~Keepers();

  // Starts those that are missing. True if all are ready. Throws Error.
  bool muster();
  // The next muster() places the replicas anew, and away from these nodes if it can.
  void rearrange(const Strings& shunned);
  // The next muster() replaces it.
  void give_up(size_t node);

  // Those that srun has reported as failed. Such a node may be back before Slurm can be asked.
  Strings failed_nodes();

  // These two are empty until the first muster() has had an answer from Slurm.
  const NodeLayout& layout() const { return layout_; }
  std::optional<Instant> time_limit() const { return time_limit_; }

  const std::string& key() const { return key_; }
  Dial dial(size_t node) const { return steps_.at(node)->dial(); }

  // The layout, with only the GPUs that are now the job's. Throws Error if others have too many.
  NodeLayout claim_gpus();
  bool claim_port(int port);
  void release_ports();

 private:
  void survey();
  std::set<size_t> nodes_named(const std::set<std::string>& names) const;
  void note_missing_nodes();
  int room_without(const std::set<size_t>& barred) const;
  bool arrange();
  void start(size_t node);
  void review();
  void pause(const std::string& trouble);

  EventLoop& loop_;
  const NodeJob& job_;
  const AllocationUse& allocation_use_;
  Handlers handlers_;
  SlurmClient client_ = SlurmClient::of_this_process();
  std::string key_;
  std::string key_file_;  // Where keepers read it.
  NodeLayout layout_;
  std::optional<Instant> time_limit_;
  std::map<size_t, std::unique_ptr<KeeperStep>> steps_;  // Null where one is missing.
  std::set<std::string> failed_nodes_;
  std::set<std::string> shunned_;
  std::vector<Component> components_;
  std::string refusal_;
  Countdown review_;
  Countdown pause_;
  bool is_paused_ = false;
  bool is_heterogeneous_ = false;
};

}  // namespace covey
