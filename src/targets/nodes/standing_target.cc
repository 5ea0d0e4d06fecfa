#include "targets/nodes/standing_target.h"

#include <algorithm>

#include "base/format.h"
#include "base/sha256.h"
#include "job/spec/restarts.h"
#include "runtime/logs/log_index.h"
#include "runtime/protocol/link_messages.h"
#include "system/os/system.h"
#include "targets/nodes/node_target.h"

namespace covey {
namespace {

class StandingTarget final : public NodeTarget {
 public:
  StandingTarget(EventLoop& loop, TargetListener& listener, const NodeJob& job,
                 StandingNodes& nodes)
      : NodeTarget(loop, listener, job, nodes.dir().job()),
        nodes_(nodes),
        beat_(nodes.terms().lost_after / kBeatsUntilLost),
        news_(loop),
        next_round_(loop),
        vote_(loop) {
    nodes_.send_beats([this, send = news_.sender()](size_t node, const std::string& why) {
      send([this, node, why] { keepers().lose(node, why); });
    });
  }

  void open_attempt(const OpenAttempt& opening) override {
    // Any node may have had replicas of an earlier supervisor.
    const bool is_first = std::exchange(attempt_, opening.attempt) == 0;
    for (size_t node = 0; is_first && (opening.attempt > 1 || opening.is_adopted) &&
                          node < nodes_.terms().nodes.size();
         ++node)
      nodes_.note_writer(node);
    nodes_.forget_lost_writes();
    NodeTarget::open_attempt(opening);
    if (opening.is_adopted) collect_later();
    if (opening.is_adopted) count_votes();
  }

 private:
  std::vector<NodeShare> list_nodes() override {
    std::vector<NodeShare> shares;
    for (const StandingNode& node : nodes_.terms().nodes)
      shares.push_back({node.name, 0, node.cpus, node.gpus});
    return shares;
  }

  std::optional<StandingKeepers> standing_keepers() const override {
    StandingKeepers standing{nodes_.terms().key};
    for (const StandingNode& node : nodes_.terms().nodes) {
      if (nodes_.has_lost(standing.keepers.size())) standing.lost.push_back(node.name);
      standing.keepers.push_back(node.keeper);
    }
    return standing;
  }

  std::string command_noun() const override { return "keeper"; }
  std::string allocation_id() const override { return sha256_of(nodes_.terms().key); }

  void on_node_gone(size_t node) override {
    if (nodes_.lose(node)) count_votes();
  }

  // The user's machine gets a few beats to say that it knows of the loss.
  void count_votes() {
    vote_.set(3 * beat_, [this] {
      if (nodes_.is_outvoted())
        on_stranded(format("{} is cut off from the other hosts and from the user's machine",
                           nodes_.terms().nodes[nodes_.terms().head].name));
    });
  }

  void on_stranded(const std::string& reason) override {
    if (is_resumable(job().host.gang.job)) {
      tell(SuspendRequested{reason, true, Cause::kNodeLost});
    } else {
      tell(Evicted{reason, Cause::kNodeLost});
    }
  }

  bool is_supplied(const std::set<ReplicaRun>& runs, const std::string& attempt_files) override {
    if (!refusal_.empty()) throw Error(std::exchange(refusal_, {}));
    const bool has_files = !nodes_.has_several_disks() || std::ranges::includes(supplied_, runs);
    supplied_.clear();
    if (has_files) {
      for (const ReplicaRun& run : runs) nodes_.note_writer(node_of(run));
      pause_ = {};
      collect_later();
    } else if (!nodes_.is_in_round() && !is_waiting_) {
      FileRound round{.attempt_files = attempt_files};
      for (const ReplicaRun& run : runs) round.supplied.insert(nodes_.disk_of(node_of(run)));
      begin_round(std::move(round), runs);
    }
    return has_files;
  }

  void collect_later() {
    if (!nodes_.has_several_disks()) return;
    // That tells whether a save is whole.
    is_second_look_ = !is_second_look_ && nodes_.files().is_holding();
    if (!is_second_look_) pause_ = next_collection_pause(pause_, last_round_);
    next_round_.set(is_second_look_ ? std::chrono::seconds(1) : pause_, [this] {
      if (!nodes_.is_in_round()) begin_round({}, {});
    });
  }

  void begin_round(FileRound round, const std::set<ReplicaRun>& runs) {
    for (const size_t disk : nodes_.unsaved()) round.collected[disk] = Writers::kGone;
    for (size_t node = 0; node < nodes_.terms().nodes.size(); ++node) {
      if (has_runs_on(node)) round.collected[nodes_.disk_of(node)] = Writers::kRunning;
    }
    nodes_.begin_round(std::move(round),
                       [this, runs, began = now(), layout = layouts(), send = news_.sender()] {
                         send([=, this] {
                           if (!is_second_look_) last_round_ = now() - began;
                           finish_round(layout == layouts() ? runs : std::set<ReplicaRun>());
                         });
                       });
  }

  void finish_round(const std::set<ReplicaRun>& runs) {
    const RoundOutcome outcome = nodes_.finish_round();
    Strings problems;
    for (const auto& [disk, problem] : outcome.problems) problems.push_back(problem);
    const std::string text =
        "the job's files cannot be moved between its hosts: " + join(problems, "; ");
    Strings remarks = outcome.remarks;
    for (const auto& [disk, some] : outcome.unreadable)
      remarks.insert(remarks.end(), some.begin(), some.end());
    if (!outcome.may_pass) (runs.empty() ? remarks.emplace_back() : refusal_) = text;
    for (const std::string& remark : remarks) {
      if (remarked_.insert(remark).second) on_output(remarks_of(attempt_), remark + "\n");
    }
    if (problems.empty()) supplied_ = runs;
    // A node that does not answer will soon be back, or lost.
    is_waiting_ = !runs.empty() && !problems.empty() && outcome.may_pass;
    if (is_waiting_) {
      next_round_.set(beat_ / 4, [this] {
        is_waiting_ = false;
        advance_soon();
      });
      return;
    }
    collect_later();
    advance_soon();
  }

  StandingNodes& nodes_;
  Duration beat_;
  Mailbox news_;
  Countdown next_round_;
  Countdown vote_;
  Duration pause_{};
  Duration last_round_{};
  std::set<ReplicaRun> supplied_;
  std::set<std::string> remarked_;
  std::string refusal_;
  int attempt_ = 0;
  bool is_waiting_ = false;
  bool is_second_look_ = false;
};

}  // namespace

std::unique_ptr<Target> make_standing_target(EventLoop& loop, TargetListener& listener, NodeJob job,
                                             StandingNodes& nodes) {
  job.hold_time = nodes.terms().lost_after / kBeatsUntilLost * kBeatsInHoldTime;
  return std::make_unique<StandingTarget>(loop, listener, job, nodes);
}

}  // namespace covey
