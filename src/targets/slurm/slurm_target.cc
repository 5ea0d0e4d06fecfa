#include "targets/slurm/slurm_target.h"

#include <csignal>
#include "base/format.h"
#include "job/spec/restarts.h"
#include "system/os/file.h"
#include "targets/host/static_programs.h"
#include "targets/nodes/node_target.h"
#include "targets/slurm/node_orders.h"
#include "targets/slurm/request.h"
#include "targets/slurm/shield.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Slurm signals the ranks as well as Covey, in no order. So news of a rank's end waits a moment,
// lest a preemption be taken for a failure or a success.
constexpr Duration kAfterAnyEnd = 15ms;
constexpr Duration kAfterSigterm = 500ms;

// After SLURM_. They describe the keeper's step.
constexpr std::array kStepVariables{
    "NTASKS",    "NPROCS",    "PROCID",        "LOCALID",        "NODEID",
    "GTIDS",     "NNODES",    "JOB_NUM_NODES", "TASKS_PER_NODE", "CPUS_PER_",
    "CPU_BIND",  "STEP_NUM_", "MEM_PER_",      "STEP_NODELIST",  "STEP_TASKS_",
    "TRES_PER_", "MPI_TYPE",  "DISTRIBUTION",  "PTY_PORT"};

constexpr std::string_view kNodeFailure = "Node failure on ";

// The nodes of one allocation, reached with as few srun commands as Slurm allows.
//
// Before a SIGTERM or a lost node is blamed on a replica, Slurm is asked whether it is taking the
// allocation back. If it is, the job is parked or ended, and failures of ranks no longer count.
class SlurmTarget final : public NodeTarget {
 public:
  SlurmTarget(EventLoop& loop, TargetListener& listener, const SlurmNodeJob& job,
              AllocationUse& use)
      : NodeTarget(loop, listener, job, use.dir),
        options_(job.options),
        use_(use),
        time_limit_(loop) {}

  void open_attempt(const OpenAttempt& opening) override {
    NodeTarget::open_attempt(opening);
    try {
      if (opening.is_adopted) list_nodes();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what runs does not depend on it.
    }
  }

  void stop(const ReplicaRun& run) override {
    const int signal = is_warning_ ? options_.warning_signal : SIGTERM;
    wind_up(run, signal == SIGTERM ? AgentOrder{Terminate{}} : PassSignal{signal});
  }

  bool take_signal(int signal) override {
    if (signal == SIGTERM) return is_clusters_doing(true);
    if (signal != SIGUSR1 || !use_.is_own) return false;
    // With PreemptParameters=send_user_signal, the same warning announces a preemption.
    if (is_being_taken_back()) return true;
    is_warning_ = true;
    if (!is_clusters_doing(false)) warn_of_time_limit();
    return true;
  }

  // A guest's `covey run` is among the processes that Slurm signals, and passes that on as a
  // cancel.
  void before_cancel(const CancelRequested& cancel) override {
    if (!use_.is_own && cancel.reason.ends_with(signal_name(SIGTERM))) is_clusters_doing(false);
  }

 private:
  std::vector<NodeShare> list_nodes() override {
    Allocation allocation;
    try {
      allocation = client_.allocation(use_.slurm_job);
    } catch (const SlurmError& error) {
      if (error.may_pass()) throw PassingError(error.what());
      throw;
    }
    keep_usable_cpus(allocation);
    if (std::exchange(has_surveyed_, true) && !keepers().layout().nodes.empty())
      return allocation.nodes;
    if (allocation.nodes.empty())
      throw Error(format("scontrol shows no nodes for Slurm job {}", use_.slurm_job));
    const Job& spec = job().host.gang.job;
    is_heterogeneous_ = allocation.components > 1;
    if (use_.is_own) {
      Diagnostics reported_before;
      const SlurmRequest request = request_for_job(spec, options_, reported_before);
      for (NodeShare& node : allocation.nodes)
        node.roles = request.components.at(node.component).roles;
    }
    // An image has no reason to have the libraries of this program.
    if (options_.container == ImageRunner::kPyxis) {
      make_directories(parent_of(job().executable));
      write_file(job().executable, bytes_of(StaticProgram::kAgent), 0755);
    }
    // Slurm warns only the batch script, and a guest is not that.
    if (const Duration grace = spec.grace_period + 5s; !use_.is_own && allocation.time_left > grace)
      time_limit_.set(*allocation.time_left - grace, [this] { warn_of_time_limit(); });
    return allocation.nodes;
  }

  Strings options_for(const NodeLayout& layout, size_t node) const {
    return step_options(job(), options_, layout, node, is_heterogeneous_,
                        parent_of(use_.dir.files(1)));
  }

  // A step asks for the same number of GPUs on each of its nodes.
  std::string batch_of(const NodeLayout& layout, size_t node) const override {
    const NodeShare& share = layout.nodes[node];
    // Slurm 22.05 refuses that if as many of the job's nodes have fewer as the step has nodes.
    const auto poorer = std::ranges::count_if(layout.nodes, [&](const NodeShare& other) {
      return other.component == share.component && other.gpus < share.gpus;
    });
    if (poorer > 1) return std::to_string(node);
    return format("{} {}", share.gpus, join(options_for(layout, node), " "));
  }

  Program command_on(const NodeLayout& layout, const std::vector<size_t>& nodes,
                     const Strings& argv) override {
    Program srun{shielded("/proc/self/exe",
                          step_command(layout, nodes, options_for(layout, nodes.front()), argv)),
                 client_.environment(), "/"};
    srun.environment.push_back("SLURM_JOB_ID=" + use_.slurm_job);
    // Without this, srun kills the whole step when its connection to one node breaks, in spite of
    // --no-kill.
    if (nodes.size() > 1) srun.environment.emplace_back("SLURM_PTY_PORT=0");
    return srun;
  }

  std::string node_variable() const override { return "SLURMD_NODENAME"; }
  std::string command_noun() const override { return "Slurm step"; }
  std::string allocation_id() const override {
    return format("{}/{}", use_.slurm_job, own_restart_count());
  }

  KeeperOrder keeper_order() const override {
    // Under control groups, the GPUs of every allocation count from 0.
    KeeperOrder order{.scope = use_.slurm_job};
    for (const char* name : kStepVariables)
      order.dropped_variables.push_back(format("SLURM_{}", name));
    return order;
  }

  Line classify(std::string_view line) const override {
    if (contains(line, "lacks support for cpu binding")) return Line::kNoise;
    if (contains(line, kNodeFailure)) return Line::kNodeFailed;
    return is_passing_trouble(line) ? Line::kPassingTrouble : Line::kComplaint;
  }

  // `srun: error: Node failure on node2`, or `srun: error: node[1-2]: tasks 0-1: Killed`.
  Strings nodes_ended_in(std::string_view line) const override {
    if (const size_t at = line.find(kNodeFailure); at != std::string_view::npos)
      return expand_hostlist(trim(line.substr(at + kNodeFailure.size())));
    const size_t end = std::min(line.find(": task "), line.find(": tasks "));
    if (end == std::string_view::npos) return {};
    const size_t start = line.rfind(' ', end) + 1;
    if (!line.substr(0, start).ends_with("error: ")) return {};
    return expand_hostlist(line.substr(start, end - start));
  }

  void fit_order(const NodeSite& site, const ReplicaRun& run, const ReplicaPlan& plan,
                 const View& view, LaunchReplica& launch) override {
    fit_to_slurm(job(), site, run, plan, view.mounts, launch);
  }

  Duration hold_for(const Event& event) const override {
    if (const auto* failed = std::get_if<ReplicaFailed>(&event))
      return failed->failure.shell_code() == 128 + SIGTERM ? kAfterSigterm : kAfterAnyEnd;
    return std::holds_alternative<ReplicaSucceeded>(event) ? kAfterAnyEnd : Duration();
  }

  bool is_being_taken_back() const override { return use_.notice.kind != Notice::Kind::kNone; }

  bool is_clusters_doing(bool got_sigterm) override {
    if (is_being_taken_back()) return true;
    Strings names;
    for (const NodeShare& node : keepers().layout().nodes) names.push_back(node.name);
    Notice notice = ask_for_notice(client_, use_.slurm_job, names, own_restart_count());
    if (notice.kind == Notice::Kind::kNone ||
        (notice.kind == Notice::Kind::kUnknown && !got_sigterm))
      return false;
    if (notice.failed_nodes.empty() && !notice.is_running)
      notice.failed_nodes = keepers().failed_nodes();
    if (!notice.failed_nodes.empty()) notice.kind = Notice::Kind::kNodeFailed;
    for (size_t node = 0; node < names.size(); ++node) {
      if (std::ranges::count(notice.failed_nodes, names[node]) > 0)
        lose_node(node, format("node {} has failed", names[node]));
    }
    leave(notice);
    return true;
  }

  void warn_of_time_limit() {
    if (is_being_taken_back()) return;
    is_warning_ = true;
    leave({.kind = Notice::Kind::kTimeLimit, .is_running = true});
  }

  void leave(const Notice& notice) {
    use_.notice = notice;
    const std::string reason = notice.text(use_.slurm_job);
    if (notice.kind == Notice::Kind::kCancelled) {
      next_.on_event(CancelRequested{reason});
    } else if (!use_.is_own) {
      next_.on_event(Evicted{reason, notice.cause()});
    } else if (const auto objection = objection_to_requeue(job().host.gang.job, options_, notice)) {
      next_.on_event(Evicted{reason + "; " + *objection, notice.cause()});
    } else {
      next_.on_event(notice.pause(use_.slurm_job));
    }
  }

  SlurmOptions options_;
  AllocationUse& use_;
  SlurmClient client_ = SlurmClient::of_this_process();
  Countdown time_limit_;
  bool has_surveyed_ = false;
  bool is_heterogeneous_ = false;
  bool is_warning_ = false;
};

}  // namespace

std::optional<std::string> objection_to_requeue(const Job& job, const SlurmOptions& options,
                                                const Notice& notice) {
  if (!is_resumable(job)) return "only a `resumable` job is requeued";
  if (!options.requeue) return "`requeue` is false";
  // A program that saves no checkpoint would start afresh for ever.
  if (notice.kind == Notice::Kind::kTimeLimit && own_restart_count() >= options.max_requeues)
    return format("`maxRequeues` is {}", options.max_requeues);
  return std::nullopt;
}

std::unique_ptr<Target> make_slurm_target(EventLoop& loop, TargetListener& listener,
                                          const SlurmNodeJob& job, AllocationUse& allocation_use) {
  return std::make_unique<SlurmTarget>(loop, listener, job, allocation_use);
}

}  // namespace covey
