#include "targets/local/local_target.h"

#include <unistd.h>

#include <csignal>
#include <map>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/overloaded.h"
#include "job/frameworks/planner.h"
#include "runtime/agent/agent.h"
#include "runtime/protocol/channel.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/container.h"
#include "targets/host/launch_order.h"
#include "targets/host/mounts.h"

namespace covey {
namespace {

// An agent that has not obeyed a Kill by then is stuck itself.
constexpr Duration kAgentPatience = std::chrono::seconds(7);

class LocalTarget final : public Target {
 public:
  LocalTarget(EventLoop& loop, TargetListener& listener, const HostJob& job, JobDir dir,
              ReplicaGroups groups)
      : loop_(loop),
        listener_(listener),
        job_(job),
        dir_(std::move(dir)),
        groups_(std::move(groups)) {
    adopt_orphans();
    raise_open_file_limit();
  }

  ~LocalTarget() override {
    if (has_children()) kill_descendants();
    while (try_reap()) {
    }
  }

  std::optional<int> room() const override { return job_.share.room; }

  void take_gpus(const Strings& gpus) override {
    if (job_.share.gpus) job_.share.gpus = gpus;
  }

  void open_attempt(const OpenAttempt& opening) override {
    const int attempt = opening.attempt;
    planner_.reset();
    forked_roles_.clear();
    if (opening.size > 0) resize(job_.gang, opening.size);
    std::erase_if(idle_, [&](const auto& entry) {
      const bool is_spare = entry.first.second >= job_.gang.job.roles[entry.first.first].replicas;
      if (is_spare) ::kill(entry.second->pid, SIGKILL);
      if (is_spare) wait_for(entry.second->pid);
      return is_spare;
    });
    site_.emplace(job_, attempt, dir_.files(attempt), LocalSite::Mode::kReal);
    try {
      planner_.emplace(job_.gang, *site_, attempt);
      PlannedFiles files = planner_->files();
      if (has_own_mounts()) files["etc/hosts"] = {hosts_file(job_, *site_)};
      write_planned_files(files, dir_.files(attempt));
    } catch (const Error& error) {
      planner_.reset();
      attempt_error_ = error.what();
    }
  }

  void start(const ReplicaRun& run) override {
    const Role& role = job_.gang.job.roles.at(run.role);
    try {
      if (!planner_ || !site_) throw Error(attempt_error_);
      if (forked_roles_.insert(run.role).second) fork_agents_ahead(run);
      ReplicaPlan plan = planner_->plan(role, run.index, run.attempt);
      if (!job_.options.engine) drop_entry_points(plan);
      LaunchReplica launch = launch_order(job_, *site_, run, plan);
      std::vector<Mount> mounts;
      if (has_own_mounts()) {
        View view = mounts_of_replica(job_, *site_, role, run.index, plan);
        if (job_.options.engine) {
          run_in_containers(job_, *site_, plan, view, launch);
          launch.python_directory.clear();
        } else {
          mounts = view.mounts;
          enter_on_host(std::move(view), launch);
        }
      }
      Agent& agent = engage(run);
      agent.cleanup = launch.cleanup;
      agent.mounts = std::move(mounts);
      agent.channel->send(encode(AgentOrder{launch}));
    } catch (const Error& error) {
      listener_.on_event(ReplicaFailed{run,
                                       {.cause = Cause::kStartFailed,
                                        .who = {run.attempt, role.name, run.index},
                                        .host = host_name(),
                                        .at = now(),
                                        .detail = error.what()}});
      listener_.on_event(ReplicaEnded{run});
    }
  }

  void stop(const ReplicaRun& run) override {
    if (const auto agent = agents_.find(run); agent != agents_.end()) {
      agent->second->channel->send(encode(AgentOrder{Terminate{}}));
    }
  }

  void kill(const ReplicaRun& run) override {
    const auto found = agents_.find(run);
    if (found == agents_.end() || found->second->patience) return;
    Agent& agent = *found->second;
    agent.channel->send(encode(AgentOrder{Kill{}}));
    ::kill(agent.pid, SIGCONT);
    agent.patience = std::make_unique<Countdown>(loop_);
    agent.patience->set(kAgentPatience, [pid = agent.pid] { ::kill(pid, SIGKILL); });
  }

  int tell_agents(const AgentOrder& order) override {
    for (auto& [run, agent] : agents_) agent->channel->send(encode(order));
    return static_cast<int>(agents_.size());
  }

 private:
  struct Agent {
    pid_t pid = 0;
    ReplicaRun run;  // Its latest.
    std::unique_ptr<Channel> channel;
    std::unique_ptr<Countdown> patience;
    int64_t earlier_memory_kills = 0;
    Strings cleanup;
    std::vector<Mount> mounts;  // Of its view.
  };

  bool has_own_mounts() const { return job_.share.has_views || job_.options.engine; }

  // Planning scatters free blocks over the heap. After each fork, both sides would fault on every
  // page that has one, so a role's agents are all forked before its first replica is planned.
  void fork_agents_ahead(ReplicaRun run) {
    for (; run.index < job_.gang.job.roles[run.role].replicas; ++run.index) {
      if (!idle_.contains({run.role, run.index}))
        idle_.emplace(std::pair(run.role, run.index), fork_agent(run));
    }
  }

  // An idle agent of the replica's, or else a new one.
  Agent& engage(const ReplicaRun& run) {
    auto idle = idle_.extract({run.role, run.index});
    std::unique_ptr<Agent> agent = idle ? std::move(idle.mapped()) : fork_agent(run);
    agent->run = run;
    // In time: it starts nothing before it has its order.
    if (const ControlGroup* group = group_of(run)) {
      group->add(agent->pid);
      agent->earlier_memory_kills = group->memory_kills();
    }
    return *(agents_[run] = std::move(agent));
  }

  std::unique_ptr<Agent> fork_agent(const ReplicaRun& run) {
    const std::string name = format("agent:{}-{}", job_.gang.job.roles[run.role].name, run.index);
    auto [pid, ours] = fork_agent_process(name, {STDIN_FILENO});
    auto agent = std::make_unique<Agent>(Agent{pid, run});
    agent->channel = std::make_unique<Channel>(
        loop_, std::move(ours),
        [this, own = agent.get()](const Json& header, std::string_view payload) {
          hear(own->run, header, payload);
        },
        [this, own = agent.get()] { bury(own->run); });
    return agent;
  }

  const ControlGroup* group_of(const ReplicaRun& run) const {
    const auto found = groups_.find({run.role, run.index});
    return found == groups_.end() ? nullptr : &found->second;
  }

  Failure with_memory_kill(const ReplicaRun& run, Failure failure) const {
    const ControlGroup* group = group_of(run);
    if (group != nullptr && failure.shell_code() == 128 + SIGKILL &&
        group->memory_kills() > agents_.at(run)->earlier_memory_kills) {
      failure.cause = Cause::kOutOfMemory;
      failure.detail = "its replica is limited to " +
                       format_memory(job_.gang.job.roles.at(run.role).resources.memory_bytes);
    }
    return failure;
  }

  void hear(ReplicaRun run, const Json& header, std::string_view payload) {
    const auto report = decode_report(header);
    if (!report) return;
    std::visit(
        Overloaded{[&](const ProcessesStarted& started) {
                     listener_.on_event(ReplicaStarted{run, started.host, started.pids});
                   },
                   [&](const Output& output) { listener_.on_output(output, payload); },
                   [&](const ProcessesSucceeded&) { listener_.on_event(ReplicaSucceeded{run}); },
                   [&](const ProcessesObserved& seen) { listener_.on_event(seen.in(run)); },
                   [&](const Findings& findings) { listener_.on_findings(findings); },
                   [&](const Idle&) {
                     auto& agent = idle_[{run.role, run.index}] =
                         std::move(agents_.extract(run).mapped());
                     agent->patience.reset();
                     listener_.on_event(ReplicaEnded{run});
                   },
                   [&](const ProcessFailed& failed) {
                     listener_.on_event(ReplicaFailed{run, with_memory_kill(run, failed.failure)});
                   }},
        *report);
  }

  // An agent's connection closes only when it exits.
  void bury(ReplicaRun run) {
    if (const auto idle = idle_.extract({run.role, run.index})) {
      wait_for(idle.mapped()->pid);
      return;
    }
    const auto agent = agents_.extract(run);
    const ExitStatus status = wait_for(agent.mapped()->pid);
    if (!status.ok()) {
      remove_containers(agent.mapped()->cleanup);
      std::unordered_set<pid_t> others;
      for (const auto& [other, living] : agents_) others.insert(living->pid);
      for (const auto& [other, living] : idle_) others.insert(living->pid);
      kill_descendants(others);
    }
    remove_mount_points(agent.mapped()->mounts);
    listener_.on_event(ReplicaEnded{run});
  }

  EventLoop& loop_;
  TargetListener& listener_;
  HostJob job_;  // At its present size.
  JobDir dir_;
  ReplicaGroups groups_;
  std::optional<LocalSite> site_;
  std::optional<Planner> planner_;
  std::string attempt_error_;
  std::map<ReplicaRun, std::unique_ptr<Agent>> agents_;
  std::map<std::pair<size_t, int>, std::unique_ptr<Agent>> idle_;
  std::set<size_t> forked_roles_;
};

}  // namespace

std::unique_ptr<Target> make_local_target(EventLoop& loop, TargetListener& listener,
                                          const HostJob& job, JobDir dir, ReplicaGroups groups) {
  return std::make_unique<LocalTarget>(loop, listener, job, std::move(dir), std::move(groups));
}

}  // namespace covey
