#pragma once

// A supervisor's hold on nodes that have standing keepers, and that need share no disk.

#include <future>
#include <map>
#include <set>

#include "runtime/link/file_exchange.h"
#include "targets/nodes/keeper.h"
#include "targets/nodes/node_dir.h"

namespace covey {

struct StandingNode {
  std::string name;
  int cpus = 0;
  int gpus = 0;
  KeeperReport keeper;
  std::string disk;  // Nodes with the same one share the job's directory.
};

struct StandingTerms {
  std::string key;
  Duration lost_after{};
  std::vector<StandingNode> nodes;
  size_t head = 0;           // The supervisor's.
  bool is_relaunch = false;  // Hosts that had replicas may be missing.
  bool keeps_copy = false;   // Of the collected files, on a second disk.
};

// Whether this many of a job's nodes, together with the user's machine, outvote the rest. The
// user's machine then starts the job again on them, so a supervisor that has lost them has to stop.
constexpr bool is_majority(size_t nodes, size_t of) { return 2 * (nodes + 1) > of + 1; }

// A supervisor lists the nodes that it has lost in the first. The second has those of which the
// user's machine knows, and which no longer have a vote.
std::string lost_nodes_file(const JobDir& dir);
std::string known_losses_file(const JobDir& dir);
// The nodes that may have files which the collection lacks. Until the job is wound up, that is all.
std::string unsaved_nodes_file(const JobDir& dir);

// One movement of files. Each disk is named by the first node that has it.
struct FileRound {
  std::map<size_t, Writers> collected;
  std::set<size_t> supplied;
  std::string attempt_files;  // They go to those too.
};

struct RoundOutcome {
  std::map<size_t, std::string> problems;  // By disk.
  bool may_pass = true;
  std::map<size_t, Strings> unreadable;
  Strings remarks;
};

class StandingNodes {
 public:
  // `dir` is the job's directory by the path that all nodes have.
  StandingNodes(StandingTerms terms, NodeDir dir, JobDir supervisor);
  StandingNodes(const StandingNodes&) = delete;
  StandingNodes& operator=(const StandingNodes&) = delete;

  const StandingTerms& terms() const { return terms_; }
  const NodeDir& dir() const { return dir_; }
  const FileExchange& files() const { return files_; }
  size_t disk_of(size_t node) const { return disks_.at(node); }
  bool has_several_disks() const { return !files_.empty(); }

  // From now on each keeper gets its beats. `on_silence` is called on another thread.
  void send_beats(const std::function<void(size_t node, const std::string& why)>& on_silence);
  // False if it was lost before. Its keeper gets no more beats.
  bool lose(size_t node);
  bool has_lost(size_t node) const;
  bool is_outvoted() const;

  // Replicas may write to that node's disk from now on.
  void note_writer(size_t node);
  const std::set<size_t>& unsaved() const { return unsaved_; }
  // The gang starts again from what has been collected.
  void forget_lost_writes();

  // On a thread of its own, after the last one has been finished. `done` is called on that thread.
  void begin_round(FileRound round, std::function<void()> done);
  bool is_in_round() const { return outcome_.valid(); }
  RoundOutcome finish_round();

  // Collects what is left, and ends the keepers. With `clears`, nodes keep only what is unsaved.
  void wind_up(bool clears);

 private:
  struct Shared;

  void list_unsaved(const std::set<size_t>& disks) const;
  RoundOutcome exchange(const FileRound& round);
  Contributor contributor(size_t disk) const;
  std::optional<size_t> way_to(size_t disk) const;
  void visit(size_t node, const std::function<void(const Fd& gate)>& work) const;

  StandingTerms terms_;
  NodeDir dir_;
  JobDir supervisor_;
  std::vector<size_t> disks_;
  FileExchange files_;
  FileExchange copy_;
  std::shared_ptr<Shared> shared_;
  std::vector<uint8_t> has_files_;  // By disk.
  std::optional<size_t> copy_disk_;
  std::set<size_t> unsaved_;
  FileRound round_;
  std::future<RoundOutcome> outcome_;
};

void to_json(Json& json, const StandingTerms& value);
void from_json(const Json& json, StandingTerms& value);

}  // namespace covey
