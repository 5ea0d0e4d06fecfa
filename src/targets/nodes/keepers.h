#pragma once

// The keepers of all the nodes that a job's replicas are on.
//
// Nothing is started until muster() is called, and each call goes as far as it can without waiting.
// A keeper that ends after it was ready is reported as lost, and the next muster() replaces it,
// unless it was a standing one.

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "runtime/job_dir.h"
#include "targets/nodes/keeper_command.h"
#include "targets/nodes/keeper_link.h"

namespace covey {

// The job has lost a node with a standing keeper, and cannot go on as it is placed.
class Stranded : public Error {
 public:
  using Error::Error;
};

class Keepers {
 public:
  struct Handlers {
    Callback on_change;  // Worth calling muster() again.
    std::function<void(size_t node, const std::string& detail)> on_lost;
    std::function<void(const std::string& trouble)> on_delay;
    std::function<void(int replicas)> on_room;  // For the elastic role.
  };

  Keepers(EventLoop& loop, const NodeJob& job, NodeAccess& access, const JobDir& dir,
          Handlers handlers);
  Keepers(const Keepers&) = delete;
  Keepers& operator=(const Keepers&) = delete;
  // Waits until nothing is left on the nodes.
  ~Keepers();

  // Takes on those of an earlier supervisor that are still there.
  void adopt(NodeLayout layout, std::string key_file);
  bool has_keeper(size_t node) const;

  // Starts those that are missing, with a command for each batch. True if all are ready. Throws
  // Error.
  bool muster();
  // The next muster() places the replicas anew, and away from these nodes if it can.
  void rearrange(const Strings& shunned);
  // The next muster() replaces it.
  void give_up(size_t node);
  // For a standing one that is known to be gone or cut off.
  void lose(size_t node, const std::string& why);

  // Those whose commands have reported them as failed. Such a node may be back before the cluster
  // can be asked.
  Strings failed_nodes();

  // Empty until the first muster() has had the list of nodes.
  const NodeLayout& layout() const { return layout_; }
  const std::string& key_file() const { return key_file_; }

  const std::string& key() const { return key_; }
  Dial dial(size_t node) const { return keepers_.at(node).link->dial(); }

  // The layout, with only the GPUs that are now the job's. Throws Error if others have too many.
  NodeLayout claim_gpus();
  // The same for those that an earlier supervisor had.
  void claim_gpus_again(const NodeLayout& claimed);
  bool claim_port(int port);
  void release_ports();

 private:
  struct Keeper {
    std::shared_ptr<KeeperCommand>
        command;                       // Null if it was adopted. It ends with its last keeper.
    std::unique_ptr<KeeperLink> link;  // Null until it has reported.
    std::optional<Instant> gone_since;

    bool is_missing() const { return !command && !link; }
  };

  void survey();
  void note_standing();
  bool is_lost(size_t node) const;
  Stranded stranded() const;
  std::set<size_t> nodes_named(const std::set<std::string>& names) const;
  void note_missing_nodes();
  int room_without(const std::set<size_t>& barred) const;
  bool arrange();
  void start_missing();
  void start(const std::vector<size_t>& nodes);
  std::unique_ptr<KeeperLink> link_to(const KeeperReport& report);
  bool is_gone(size_t node) const;
  void review();
  void write_off(size_t node);
  Callback review_soon();
  void pause(const std::string& trouble);

  EventLoop& loop_;
  const NodeJob& job_;
  NodeAccess& access_;
  Handlers handlers_;

  bool are_standing_ = false;
  std::string key_;
  std::string key_file_;  // Where keepers read it.
  NodeLayout layout_;

  Mailbox mailbox_;
  std::map<size_t, Keeper> keepers_;
  std::set<std::string> failed_nodes_;
  std::set<std::string> shunned_;

  std::string refusal_;
  Countdown review_;
  Countdown late_review_;
  Countdown pause_;
  bool is_paused_ = false;
};

}  // namespace covey
