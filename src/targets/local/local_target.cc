#include "targets/local/local_target.h"

#include <csignal>
#include <set>
#include "base/format.h"
#include "base/json.h"
#include "job/frameworks/planner.h"
#include "runtime/agent/agent.h"
#include "runtime/link/agent_table.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/container.h"
#include "targets/host/gpu_share.h"
#include "targets/host/launch_order.h"
#include "targets/host/mounts.h"

namespace covey {

COVEY_JSON_MEMBERS(SiteChoices, ports, scratch)

// What the journal does not say of an attempt. It is saved before any process is told of it.
struct LocalAttempt {
  int attempt = 0;
  SiteChoices choices;
  std::optional<Strings> gpus;
  int gpus_per_process = 0;
};

COVEY_JSON_MEMBERS(LocalAttempt, attempt, choices, gpus, gpus_per_process)

namespace {

// An agent that has not obeyed a Kill by then is stuck itself.
constexpr Duration kAgentPatience = std::chrono::seconds(7);

Duration local_hold_time() {
  return parse_duration(get_env("COVEY_HOLD_TIME").value_or("")).value_or(std::chrono::minutes(5));
}

// Runs each replica under an agent that is a fork of this process.
//
// The agents listen on abstract sockets, where a later supervisor finds them. What an agent that
// dies leaves behind is killed before its run counts as ended.
class LocalTarget final : public Target, ForwardingListener {
 public:
  LocalTarget(EventLoop& loop, TargetListener& listener, const HostJob& job, JobDir dir,
              ReplicaGroups groups, int owner)
      : ForwardingListener(listener),
        loop_(loop),
        job_(job),
        dir_(std::move(dir)),
        groups_(std::move(groups)),
        owner_(owner),
        agents_(loop, *this,
                {.on_gone = [this](const AgentLink& agent, AgentEnd end) { bury(agent, end); }}) {
    adopt_orphans();
    raise_open_file_limit();
  }

  ~LocalTarget() override {
    // An earlier supervisor's idle agents would otherwise wait for another.
    const std::vector<Role>& roles = job_.gang.job.roles;
    for (ReplicaRun run; generation() > 0 && run.role < roles.size(); ++run.role) {
      for (run.index = 0; run.index < roles[run.role].replicas; ++run.index) {
        if (const pid_t pid = peer_process(try_connect(address_of(run)).get()); pid > 0)
          ::kill(pid, SIGKILL);
      }
    }
    if (has_children()) kill_descendants();
    while (try_reap()) {
    }
  }

  std::optional<int> room() const override { return job_.share.room; }

  void take_gpus(const Strings& gpus) override {
    if (job_.share.gpus) job_.share.gpus = gpus;
  }

  void open_attempt(const OpenAttempt& opening) override {
    attempt_ = opening.attempt;
    planner_.reset();
    forked_roles_.clear();
    saved_.reset();
    if (opening.size > 0) resize(job_.gang, opening.size);
    agents_.dismiss_idle([this](const ReplicaRun& last, size_t) {
      return last.index >= job_.gang.job.roles[last.role].replicas;
    });
    site_.emplace(job_, attempt_, dir_.files(attempt_), LocalSite::Mode::kReal);
    if (opening.is_adopted) load_attempt();
    try {
      planner_.emplace(job_.gang, *site_, attempt_);
      PlannedFiles files = planner_->files();
      if (has_own_mounts()) files["etc/hosts"] = {hosts_file(job_, *site_)};
      std::erase_if(files, [&](const auto& file) {
        return opening.is_adopted && exists(dir_.files(attempt_) + "/" + file.first);
      });
      write_planned_files(files, dir_.files(attempt_));
    } catch (const Error& error) {
      planner_.reset();
      attempt_error_ = error.what();
    }
  }

  void start(const ReplicaRun& run) override {
    if (planner_ && forked_roles_.insert(run.role).second && generation() == 0)
      fork_agents_ahead(run);
    adopt(new_run(run));
  }

  void adopt(const AdoptReplica& start) override {
    const ReplicaRun& run = start.run;
    Replica& replica = replicas_[{run.role, run.index}];
    LaunchReplica launch;
    try {
      launch = order_for(run, replica);
    } catch (const Error& error) {
      if (start.may_launch) {
        next_.on_event(start_failure(job_.gang.job, run, host_name(), error.what()));
        next_.on_event(ReplicaEnded{run});
        return;
      }
    }
    if (const ControlGroup* group = group_of(run))
      replica.earlier_memory_kills = group->memory_kills();
    const auto dial = [this, run](bool may_create, const auto& done) {
      done(reach_agent(run, may_create));
    };
    agents_.start(start, 0, {dial, job_.gang.job.roles.at(run.role).name, host_},
                  std::move(launch));
  }

  void stop(const ReplicaRun& run) override {
    if (AgentLink* agent = agents_.find(run)) agent->send(Terminate{});
  }

  void kill(const ReplicaRun& run) override {
    AgentLink* agent = agents_.find(run);
    Replica& replica = replicas_[{run.role, run.index}];
    if (agent == nullptr || std::exchange(replica.killed, run.attempt) == run.attempt) return;
    agent->send(Kill{});
    const auto signal_agent = [this, run, &replica](int signal) {
      if (agents_.find(run) != nullptr && replica.pid > 0) ::kill(replica.pid, signal);
    };
    signal_agent(SIGCONT);
    replica.patience.emplace(loop_).set(kAgentPatience, [signal_agent] { signal_agent(SIGKILL); });
  }

  int tell_agents(const AgentOrder& order) override { return agents_.tell_all(order); }

 private:
  struct Replica {
    pid_t pid = 0;  // Of its agent.
    bool is_own_child = false;
    Fd unused;       // The connection to an agent that was forked ahead.
    int killed = 0;  // The attempt.
    std::optional<Countdown> patience;
    int64_t earlier_memory_kills = 0;
    Strings cleanup;
    std::vector<Mount> mounts;  // Of its view.
  };

  bool has_own_mounts() const { return job_.share.has_views || job_.options.engine; }
  std::string attempt_file() const { return parent_of(dir_.files(1)) + "/attempt.json"; }

  void load_attempt() {
    const Json json = Json::parse(try_read_file(attempt_file()).value_or(""), nullptr, false);
    if (!json.is_object()) return;
    auto saved = json.get<LocalAttempt>();
    if (saved.attempt == attempt_) site_->adopt(std::move(saved.choices));
    if (job_.options.allotment) return;
    job_.share.gpus = saved.gpus;
    job_.share.gpus_per_process = saved.gpus_per_process;
    if (saved.gpus && !saved.gpus->empty()) claim_allotted_gpus(job_.share);
  }

  void save_attempt() {
    const SiteChoices& choices = site_.value().choices();
    if (saved_ ? choices == *saved_ : choices == SiteChoices() && !job_.share.gpus) return;
    saved_ = choices;
    try {
      make_directories(parent_of(attempt_file()));
      write_file(attempt_file(), dump(LocalAttempt{attempt_, choices, job_.share.gpus,
                                                   job_.share.gpus_per_process}));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full disk does not stop a job.
    }
  }

  LaunchReplica order_for(const ReplicaRun& run, Replica& replica) {
    if (!planner_ || !site_) throw Error(attempt_error_);
    const Role& role = job_.gang.job.roles.at(run.role);
    ReplicaPlan plan = planner_->plan(role, run.index, run.attempt);
    if (!job_.options.engine) drop_entry_points(plan);
    LaunchReplica launch = launch_order(job_, *site_, run, plan);
    if (has_own_mounts()) {
      View view = mounts_of_replica(job_, *site_, role, run.index, plan);
      if (job_.options.engine) {
        run_in_containers(job_, *site_, plan, view, launch);
        launch.python_directory.clear();
      } else {
        replica.mounts = view.mounts;
        enter_on_host(std::move(view), launch);
      }
    }
    replica.cleanup = launch.cleanup;
    save_attempt();
    return launch;
  }

  std::string address_of(const ReplicaRun& run) const {
    return format("@covey/agent/{}/{}-{}", job_.id, run.role, run.index);
  }

  // Planning scatters free blocks over the heap. After each fork, both sides would fault on every
  // page that has one, so a role's agents are all forked before its first replica is planned.
  void fork_agents_ahead(ReplicaRun run) {
    try {
      for (; run.index < job_.gang.job.roles[run.role].replicas; ++run.index) fork_agent(run);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the replica's own start meets it too.
    }
  }

  // Unless the replica has one.
  void fork_agent(const ReplicaRun& run) {
    Fd listener = try_listen(address_of(run));
    if (!listener && errno == EADDRINUSE) return;
    if (!listener) throw_errno("cannot start its agent");
    auto [ours, theirs] = make_socket_pair();
    Replica& replica = replicas_[{run.role, run.index}];
    replica.pid =
        fork_agent_process(format("agent:{}-{}", job_.gang.job.roles[run.role].name, run.index),
                           std::move(theirs), {{hold_time_}, std::move(listener), owner_, true});
    replica.is_own_child = true;
    replica.unused = std::move(ours);
    // In time: it starts nothing before it has its order.
    if (const ControlGroup* group = group_of(run)) group->add(replica.pid);
  }

  Dialled reach_agent(const ReplicaRun& run, bool may_create) {
    Replica& replica = replicas_[{run.role, run.index}];
    try {
      if (may_create && !replica.unused) fork_agent(run);
      if (replica.unused)
        return {.wire = wire_to_agent(loop_, std::move(replica.unused)), .is_new = true};
      if (Fd connection = try_connect(address_of(run))) {
        const pid_t pid = peer_process(connection.get());
        replica.is_own_child = std::exchange(replica.pid, pid) == pid && replica.is_own_child;
        return {wire_to_agent(loop_, std::move(connection))};
      }
      if (errno != ECONNREFUSED) throw_errno("cannot reach its agent");
      return {.is_absent = !may_create};
    } catch (const Error& error) {
      if (!may_create) return {.problem = error.what()};
      next_.on_event(start_failure(job_.gang.job, run, host_, error.what()));
      return {.is_absent = true};
    }
  }

  const ControlGroup* group_of(const ReplicaRun& run) const {
    const auto found = groups_.find({run.role, run.index});
    return found == groups_.end() ? nullptr : &found->second;
  }

  void on_event(Event event) override {
    auto* failed = std::get_if<ReplicaFailed>(&event);
    const ControlGroup* group = failed != nullptr ? group_of(failed->run) : nullptr;
    if (group != nullptr && failed->failure.shell_code() == 128 + SIGKILL &&
        group->memory_kills() >
            replicas_[{failed->run.role, failed->run.index}].earlier_memory_kills) {
      failed->failure.cause = Cause::kOutOfMemory;
      failed->failure.detail =
          "its replica is limited to " +
          format_memory(job_.gang.job.roles.at(failed->run.role).resources.memory_bytes);
    }
    next_.on_event(std::move(event));
  }

  void bury(const AgentLink& agent, AgentEnd end) {
    const ReplicaRun& run = agent.run();
    Replica& replica = replicas_[{run.role, run.index}];
    // The replica may have its next agent already.
    if (agent.pid() != 0 && agent.pid() != replica.pid) return;
    const pid_t pid = std::exchange(replica.pid, 0);
    const bool was_own_child = std::exchange(replica.is_own_child, false);
    const bool has_crashed = was_own_child ? !wait_for(pid).ok() : end == AgentEnd::kDied;
    if (has_crashed) {
      remove_containers(replica.cleanup);
      std::unordered_set<pid_t> others;
      for (const auto& [place, other] : replicas_) others.insert(other.pid);
      kill_descendants(others);
    }
    // What an earlier supervisor's agent leaves behind is no descendant of this process.
    if (has_crashed && !was_own_child) {
      kill_processes_marked({"COVEY_JOB=" + job_.id,
                             "COVEY_ROLE=" + job_.gang.job.roles[run.role].name,
                             format("COVEY_REPLICA={}", run.index)});
    }
    remove_mount_points(std::exchange(replica.mounts, {}));
  }

  EventLoop& loop_;
  HostJob job_;  // At its present size.
  JobDir dir_;
  ReplicaGroups groups_;
  int owner_;
  std::string host_ = host_name();
  Duration hold_time_ = local_hold_time();
  int attempt_ = 0;
  std::optional<LocalSite> site_;
  std::optional<SiteChoices> saved_;
  std::optional<Planner> planner_;
  std::string attempt_error_;
  std::map<std::pair<size_t, int>, Replica> replicas_;
  std::set<size_t> forked_roles_;
  AgentTable agents_;
};

}  // namespace

std::unique_ptr<Target> make_local_target(EventLoop& loop, TargetListener& listener,
                                          const HostJob& job, JobDir dir, ReplicaGroups groups,
                                          int owner) {
  return std::make_unique<LocalTarget>(loop, listener, job, std::move(dir), std::move(groups),
                                       owner);
}

}  // namespace covey
