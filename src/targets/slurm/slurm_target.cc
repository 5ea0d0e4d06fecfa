#include "targets/slurm/slurm_target.h"

#include <algorithm>
#include <deque>

#include "base/format.h"
#include "base/overloaded.h"
#include "job/spec/restarts.h"
#include "runtime/link/tether.h"
#include "system/os/system.h"
#include "targets/nodes/keepers.h"
#include "targets/nodes/node_orders.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Slurm signals the ranks as well as Covey, in no order. So news of a rank's end waits a moment,
// lest a preemption be taken for a failure or a success.
constexpr Duration kAfterAnyEnd = 15ms;
constexpr Duration kAfterSigterm = 500ms;
// For the agents of a keeper that has gone to say that they have too.
constexpr Duration kLastWords = 2s;

class SlurmTarget final : public Target {
 public:
  SlurmTarget(EventLoop& loop, TargetListener& listener, const NodeJob& job,
              AllocationUse& allocation_use)
      : loop_(loop),
        listener_(listener),
        job_(job),
        allocation_use_(allocation_use),
        mailbox_(loop),
        keepers_(loop, job_, allocation_use,
                 {[this] { advance_soon(); },
                  [this](size_t node, const std::string& complaint) { on_lost(node, complaint); },
                  [this](const std::string& trouble) { delay(trouble); },
                  [this](int room) {
                    tell(RoomChanged{room, "that is what the allocation has room for"});
                  }}),
        advance_(loop),
        news_(loop),
        time_limit_(loop) {
    raise_open_file_limit();
  }

  void open_attempt(const OpenAttempt& opening) override {
    attempt_ = opening.attempt;
    planner_.reset();
    site_.reset();
    if (opening.size > 0) resize(job_.local.gang, opening.size);
    std::erase_if(idle_, [this](const auto& entry) {
      return entry.first.second >= job_.local.gang.job.roles[entry.first.first].replicas;
    });
    keepers_.rearrange(opening.shunned);
    keepers_.release_ports();
  }

  void start(const ReplicaRun& run) override {
    replicas_.try_emplace(run);
    advance_soon();
  }

  void stop(const ReplicaRun& run) override {
    const int signal = is_warning_ ? job_.options.warning_signal : SIGTERM;
    wind_up(run, signal == SIGTERM ? AgentOrder{Terminate{}} : PassSignal{signal});
  }

  void kill(const ReplicaRun& run) override { wind_up(run, Kill{}); }

  int tell_agents(const AgentOrder& order) override {
    int told = 0;
    for (auto& [run, replica] : replicas_) {
      if (!replica.agent || replica.is_over) continue;
      replica.agent->tether->send(order);
      ++told;
    }
    return told;
  }

  bool take_signal(int signal) override {
    if (signal == SIGTERM) return heed_slurm(true);
    if (signal != SIGUSR1 || !allocation_use_.is_own) return false;
    warn_of_time_limit();
    return true;
  }

 private:
  struct NodeAgent {
    ReplicaRun run;  // Its latest.
    size_t node = 0;
    std::unique_ptr<Tether> tether;
    bool is_idle = false;
    bool has_gone = false;
  };
  struct Replica {
    std::shared_ptr<NodeAgent> agent;
    std::unique_ptr<Countdown> last_words;
    bool is_over = false;
  };

  size_t node_of(const ReplicaRun& run) const {
    return keepers_.layout().places.at(run.role).at(static_cast<size_t>(run.index)).node;
  }

  void advance_soon() {
    advance_.set({}, [this] { advance(); });
  }

  void advance() {
    std::erase_if(replicas_, [](const auto& entry) { return entry.second.is_over; });
    std::vector<ReplicaRun> waiting;
    for (const auto& [run, replica] : replicas_) {
      if (!replica.agent) waiting.push_back(run);
    }
    if (waiting.empty()) return;
    try {
      if (!keepers_.muster()) return;
      delay("");
      if (!planner_) plan();
      for (const ReplicaRun& run : waiting) launch(run);
    } catch (const Error& error) {
      heed_slurm();
      for (const ReplicaRun& run : waiting) {
        if (replicas_.at(run).agent || replicas_.at(run).is_over) continue;
        tell(ReplicaFailed{run, failure_of(run, Cause::kStartFailed, error.what(), now())});
        end(run);
      }
    }
  }

  void plan() {
    site_.emplace(job_, keepers_.claim_gpus(), allocation_use_.dir.files(attempt_), attempt_,
                  [this](int port) { return keepers_.claim_port(port); });
    Planner planner(job_.local.gang, *site_, attempt_);
    write_attempt_files(job_, *site_, planner, keepers_.key());
    planner_.emplace(std::move(planner));
    // Slurm warns only the batch script, and a guest is not that.
    const Duration grace = job_.local.gang.job.grace_period + 5s;
    if (const auto limit = keepers_.time_limit(); !allocation_use_.is_own && limit > now() + grace)
      time_limit_.set(*limit - now() - grace, [this] { warn_of_time_limit(); });
  }

  void launch(const ReplicaRun& run) {
    const LaunchReplica order = order_for_node(job_, site_.value(), planner_.value(), run);
    const auto idle = idle_.extract({run.role, run.index});
    const bool is_there = idle && !idle.mapped()->has_gone && idle.mapped()->node == node_of(run);
    NodeAgent& agent = *(replicas_.at(run).agent = is_there ? idle.mapped() : summon(run));
    agent.run = run;
    agent.is_idle = false;
    agent.tether->send(order);
  }

  std::shared_ptr<NodeAgent> summon(const ReplicaRun& run) {
    const auto agent = std::make_shared<NodeAgent>(NodeAgent{run, node_of(run)});
    NodeAgent* own = agent.get();
    agent->tether = std::make_unique<Tether>(
        loop_, mailbox_, keepers_.dial(node_of(run)),
        TetherTerms{format("{}/{}-{}-{}", random_hex(4), run.role, run.index, run.attempt)},
        Tether::Handlers{
            .on_ready = [] {},
            .on_report = [this, own](const AgentReport& report,
                                     std::string_view payload) { hear(own->run, report, payload); },
            .on_evicted =
                [this, own] {
                  if (!own->is_idle) on_evicted(own->run);
                },
            .on_end =
                [this, own](const std::string& problem) {
                  own->has_gone = true;
                  if (!own->is_idle) on_end(own->run, problem);
                }});
    return agent;
  }

  void hear(const ReplicaRun& run, const AgentReport& report, std::string_view payload) {
    std::visit(
        Overloaded{[&](const ProcessesStarted& started) {
                     tell(ReplicaStarted{run, started.host, started.pids});
                   },
                   [&](const Output& output) { listener_.on_output(output, payload); },
                   [&](const ProcessesSucceeded&) { tell(ReplicaSucceeded{run}, kAfterAnyEnd); },
                   [&](const ProcessesObserved& seen) { tell(seen.in(run)); },
                   [&](const Findings& findings) { listener_.on_findings(findings); },
                   [&](const Idle&) {
                     (idle_[{run.role, run.index}] = replicas_.at(run).agent)->is_idle = true;
                     end(run);
                   },
                   [&](const ProcessFailed& failed) {
                     const bool was_terminated = failed.failure.shell_code() == 128 + SIGTERM;
                     tell(ReplicaFailed{run, failed.failure},
                          was_terminated ? kAfterSigterm : kAfterAnyEnd);
                   }},
        report);
  }

  // In the order of the calls.
  void tell(Event event, Duration hold = {}) {
    held_.emplace_back(now() + hold, std::move(event));
    if (held_.size() == 1) news_.set(hold, [this] { release_news(); });
  }

  void release_news() {
    while (!held_.empty() && held_.front().first <= now()) {
      const Event& event = held_.front().second;
      const bool is_slurms_doing = allocation_use_.notice.kind != Notice::Kind::kNone &&
                                   std::holds_alternative<ReplicaFailed>(event);
      if (!is_slurms_doing) listener_.on_event(event);
      held_.pop_front();
    }
    if (!held_.empty()) news_.set(held_.front().first - now(), [this] { release_news(); });
  }

  void delay(const std::string& reason) {
    if (std::exchange(delay_, reason) != reason) tell(Delayed{reason});
  }

  void wind_up(const ReplicaRun& run, const AgentOrder& order) {
    const auto found = replicas_.find(run);
    if (found == replicas_.end() || found->second.is_over) return;
    if (found->second.agent) {
      found->second.agent->tether->send(order);
    } else {
      end(run);
    }
  }

  void end(const ReplicaRun& run) {
    if (std::exchange(replicas_.at(run).is_over, true)) return;
    tell(ReplicaEnded{run});
    advance_soon();
  }

  Failure failure_of(const ReplicaRun& run, Cause cause, std::string detail, Instant at) const {
    const NodeLayout& layout = keepers_.layout();
    return {.cause = cause,
            .who = {run.attempt, job_.local.gang.job.roles[run.role].name, run.index},
            .host = layout.places.empty() ? host_name() : layout.nodes[node_of(run)].name,
            .at = at,
            .detail = std::move(detail)};
  }

  // It is dated back, since its peers may have failed of it before it was noticed.
  void report_loss(const ReplicaRun& run, const std::string& detail, Duration age = 1s) {
    listener_.on_event(ReplicaFailed{run, failure_of(run, Cause::kNodeLost, detail, now() - age)});
  }

  void on_evicted(const ReplicaRun& run) {
    if (!heed_slurm(true)) report_loss(run, "its Slurm step got SIGTERM");
  }

  void on_end(const ReplicaRun& run, const std::string& problem) {
    if (!problem.empty() && !heed_slurm()) {
      const bool was_silent = contains(problem, "cannot be reached");
      report_loss(run, problem, was_silent ? TetherTerms().patience : Duration(1s));
      if (was_silent) keepers_.give_up(node_of(run));
    }
    end(run);
  }

  void on_lost(size_t node, const std::string& complaint) {
    heed_slurm();
    lose_node(node, "its Slurm step ended" + (complaint.empty() ? "" : ": " + complaint));
  }

  void lose_node(size_t node, const std::string& detail) {
    for (auto& [place, agent] : idle_) agent->has_gone = agent->has_gone || agent->node == node;
    for (auto& [run, replica] : replicas_) {
      if (!replica.agent || replica.is_over || replica.last_words || node_of(run) != node) continue;
      replica.last_words = std::make_unique<Countdown>(loop_);
      replica.last_words->set(kLastWords, [this, lost = run] { end(lost); });
      report_loss(run, detail);
      replica.agent->tether->send(Kill{});
    }
  }

  // True if Slurm is taking the allocation back. The job is then stopped for that reason.
  bool heed_slurm(bool got_sigterm = false) {
    if (allocation_use_.notice.kind != Notice::Kind::kNone) return true;
    Strings names;
    for (const NodeShare& node : keepers_.layout().nodes) names.push_back(node.name);
    Notice notice = ask_for_notice(SlurmClient::of_this_process(), allocation_use_.slurm_job, names,
                                   own_restart_count());
    if (notice.kind == Notice::Kind::kNone ||
        (notice.kind == Notice::Kind::kUnknown && !got_sigterm))
      return false;
    if (notice.failed_nodes.empty() && !notice.is_running)
      notice.failed_nodes = keepers_.failed_nodes();
    if (!notice.failed_nodes.empty()) notice.kind = Notice::Kind::kNodeFailed;
    for (size_t node = 0; node < names.size(); ++node) {
      if (std::ranges::count(notice.failed_nodes, names[node]) > 0)
        lose_node(node, format("node {} has failed", names[node]));
    }
    leave(notice);
    return true;
  }

  void warn_of_time_limit() {
    if (allocation_use_.notice.kind != Notice::Kind::kNone) return;
    is_warning_ = true;
    leave({.kind = Notice::Kind::kTimeLimit, .is_running = true});
  }

  void leave(const Notice& notice) {
    allocation_use_.notice = notice;
    const std::string reason = notice.text(allocation_use_.slurm_job);
    if (notice.kind == Notice::Kind::kCancelled) {
      listener_.on_event(CancelRequested{reason});
    } else if (!allocation_use_.is_own) {
      listener_.on_event(Evicted{reason, notice.cause()});
    } else if (const auto objection = objection_to_requeue(job_, notice)) {
      listener_.on_event(Evicted{reason + "; " + *objection, notice.cause()});
    } else {
      listener_.on_event(SuspendRequested{reason, true});
    }
  }

  EventLoop& loop_;
  TargetListener& listener_;
  NodeJob job_;  // At its present size.
  AllocationUse& allocation_use_;
  Mailbox mailbox_;
  Keepers keepers_;
  std::optional<NodeSite> site_;
  std::optional<Planner> planner_;
  std::map<ReplicaRun, Replica> replicas_;
  std::map<std::pair<size_t, int>, std::shared_ptr<NodeAgent>> idle_;
  std::deque<std::pair<Instant, Event>> held_;
  Countdown advance_;
  Countdown news_;
  Countdown time_limit_;
  std::string delay_;
  int attempt_ = 0;
  bool is_warning_ = false;
};

}  // namespace

std::optional<std::string> objection_to_requeue(const NodeJob& job, const Notice& notice) {
  if (!is_resumable(job.local.gang.job)) return "only a `resumable` job is requeued";
  if (!job.options.requeue) return "`requeue` is false";
  // A program that saves no checkpoint would start afresh for ever.
  if (notice.kind == Notice::Kind::kTimeLimit && own_restart_count() >= job.options.max_requeues)
    return format("`maxRequeues` is {}", job.options.max_requeues);
  return std::nullopt;
}

std::unique_ptr<Target> make_slurm_target(EventLoop& loop, TargetListener& listener,
                                          const NodeJob& job, AllocationUse& allocation_use) {
  return std::make_unique<SlurmTarget>(loop, listener, job, allocation_use);
}

}  // namespace covey
