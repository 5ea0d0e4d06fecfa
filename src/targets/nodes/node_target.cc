#include "targets/nodes/node_target.h"

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "runtime/link/remote_agent.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/launch_order.h"
#include "targets/host/mounts.h"

namespace covey {

struct SavedNodes {
  std::string allocation;
  std::string key_file;
  int attempt = 0;
  NodeLayout layout;
  std::vector<KeeperReport> claimed;  // With the GPUs that are the job's.
  std::map<std::string, int> ports;
};

COVEY_JSON_MEMBERS(NodeShare, name, component, cpus, gpus, roles, idle_threads)
COVEY_JSON_MEMBERS(NodePlace, node, first_cpu, first_gpu)
COVEY_JSON_MEMBERS(NodeLayout, nodes, keepers, places)
COVEY_JSON_MEMBERS(SavedNodes, allocation, key_file, attempt, layout, claimed, ports)

namespace {

// For the agents of a keeper that has gone to say that they have too.
constexpr Duration kLastWords = std::chrono::seconds(2);

std::string saved_nodes_in(const JobDir& dir) { return parent_of(dir.files(1)) + "/nodes.json"; }

void write_attempt_files(const NodeJob& job, const NodeSite& site, const Planner& planner,
                         const std::string& key) {
  PlannedFiles files = planner.files();
  if (job.host.share.has_views) files["etc/hosts"] = {hosts_file(job.host, site)};
  write_planned_files(files, site.facts().files);
  make_directories(site.facts().files);
  write_file(site.key_path(), key);
  std::string nodes;
  auto node = site.training_nodes().begin();
  for (const Role* role : job.host.gang.trainers()) {
    for (int replica = 0; replica < role->replicas; ++replica, ++node) {
      for (int process = 0; process < role->process_count(); ++process) nodes += *node + "\n";
    }
  }
  write_file(site.rank_file(), nodes);
}

}  // namespace

NodeTarget::NodeTarget(EventLoop& loop, TargetListener& listener, NodeJob job, JobDir dir)
    : ForwardingListener(listener),
      loop_(loop),
      job_(std::move(job)),
      dir_(std::move(dir)),
      mailbox_(loop),
      keepers_(loop, job_, *this, dir_,
               {[this] { advance_soon(); },
                [this](size_t node, const std::string& detail) {
                  is_clusters_doing(false);
                  on_node_gone(node);
                  lose_node(node, detail);
                },
                [this](const std::string& trouble) { delay(trouble); },
                [this](int room) {
                  tell(RoomChanged{room, "that is what the allocation has room for"});
                }}),
      agents_(loop, *this,
              {[this](Callback next) { in_turn(std::move(next)); },
               [this](const AgentLink& agent, AgentEnd end) {
                 if (end == AgentEnd::kSilent) keepers_.give_up(node_of(agent.run()));
               },
               [this](const ReplicaRun& run) {
                 if (!is_clusters_doing(true))
                   report_loss(run, format("its {} got SIGTERM", command_noun()));
               }}) {
  raise_open_file_limit();
}

void NodeTarget::open_attempt(const OpenAttempt& opening) {
  attempt_ = opening.attempt;
  has_launched_ = opening.is_adopted;
  forget_layout();
  last_words_.clear();
  if (opening.size > 0) resize(job_.host.gang, opening.size);
  agents_.dismiss_idle([this](const ReplicaRun& last, size_t) {
    return last.index >= job_.host.gang.job.roles[last.role].replicas;
  });
  if (opening.is_adopted) load();
  if (site_) return;
  keepers_.rearrange(opening.shunned);
  keepers_.release_ports();
}

void NodeTarget::forget_layout() {
  planner_.reset();
  site_.reset();
  saved_ports_.reset();
  ++layouts_;
}

void NodeTarget::load() {
  const Json json = Json::parse(try_read_file(saved_nodes_in(dir_)).value_or(""), nullptr, false);
  if (!json.is_object()) return;
  auto saved = json.get<SavedNodes>();
  if (saved.allocation != allocation_id()) return;
  keepers_.adopt(saved.layout, saved.key_file);
  if (saved.attempt != attempt_ || keepers_.layout().nodes.empty()) return;
  saved.layout.keepers = std::move(saved.claimed);
  keepers_.claim_gpus_again(saved.layout);
  open_site(std::move(saved.layout));
  site_->adopt_ports(std::move(saved.ports));
  try {
    planner_.emplace(job_.host.gang, *site_, attempt_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a run that needs a plan meets it again.
  }
}

void NodeTarget::save() {
  const NodeSite& site = site_.value();
  if (std::exchange(saved_ports_, site.ports().size()) == site.ports().size()) return;
  write_file(saved_nodes_in(dir_),
             dump(SavedNodes{allocation_id(), keepers_.key_file(), attempt_, keepers_.layout(),
                             site.layout().keepers, site.ports()}));
}

void NodeTarget::start(const ReplicaRun& run) {
  waiting_.insert(run);
  advance_soon();
}

void NodeTarget::adopt(const AdoptReplica& adoption) {
  if (site_ && keepers_.has_keeper(node_of(adoption.run))) {
    launch(adoption);
  } else if (adoption.may_create) {
    start(adoption.run);
  } else {
    tell(ReplicaEnded{adoption.run});
  }
}

void NodeTarget::wind_up(const ReplicaRun& run, const AgentOrder& order) {
  if (AgentLink* agent = agents_.find(run)) agent->send(order);
  if (waiting_.erase(run) > 0) tell(ReplicaEnded{run});
}

size_t NodeTarget::node_of(const ReplicaRun& run) const {
  return keepers_.layout().places.at(run.role).at(static_cast<size_t>(run.index)).node;
}

void NodeTarget::advance_soon() {
  advance_.set({}, [this] { advance(); });
}

void NodeTarget::advance() {
  if (waiting_.empty()) return;
  try {
    if (!keepers_.muster()) return;
    delay("");
    saved_ports_.reset();
    if (!planner_) {
      if (!site_) open_site(keepers_.claim_gpus());
      Planner planner(job_.host.gang, *site_, attempt_);
      write_attempt_files(job_, *site_, planner, keepers_.key());
      planner_.emplace(std::move(planner));
    }
    if (!is_supplied(waiting_, dir_.files(attempt_))) return;
    has_launched_ = true;
    for (; !waiting_.empty(); waiting_.erase(waiting_.begin())) launch(new_run(*waiting_.begin()));
  } catch (const Stranded& error) {
    if (has_launched_ || keepers_.layout().places.empty()) {
      on_stranded(error.what());
      return;
    }
    forget_layout();
    keepers_.rearrange({});
    advance_soon();
  } catch (const Error& error) {
    is_clusters_doing(false);
    const NodeLayout& layout = keepers_.layout();
    for (const ReplicaRun& run : std::exchange(waiting_, {})) {
      tell(start_failure(job_.host.gang.job, run,
                         layout.places.empty() ? host_name() : layout.nodes[node_of(run)].name,
                         error.what()));
      tell(ReplicaEnded{run});
    }
  }
}

void NodeTarget::open_site(NodeLayout layout) {
  site_.emplace(job_, std::move(layout), dir_.files(attempt_), attempt_,
                [this](int port) { return keepers_.claim_port(port); });
}

void NodeTarget::launch(const AdoptReplica& start) {
  const ReplicaRun& run = start.run;
  const size_t node = node_of(run);
  const HostJob& job = job_.host;
  LaunchReplica order = start.may_launch && planner_ ? order_for(run) : LaunchReplica();
  const RemoteAgent agent{
      format("{}/{}-{}", sha256_of(keepers_.key_file()).substr(0, 16), run.role, run.index),
      job_.hold_time};
  agents_.start(
      {run, start.may_launch && planner_, start.may_create}, node,
      {dialer_through_gate(loop_, mailbox_, keepers_.dial(node), agent),
       job.gang.job.roles[run.role].name, keepers_.layout().nodes[node].name, agent.hold_time},
      std::move(order));
}

LaunchReplica NodeTarget::order_for(const ReplicaRun& run) {
  NodeSite& site = site_.value();
  const Role& role = job_.host.gang.job.roles.at(run.role);
  ReplicaPlan plan = planner_.value().plan(role, run.index, run.attempt);
  drop_entry_points(plan);
  LaunchReplica launch = launch_order(job_.host, site, run, plan);
  // mpirun may start the ranks of the node's other replicas in this one.
  const bool holds_ranks =
      std::ranges::count(plan.processes, ProcessKind::kHeld, &ProcessPlan::kind) > 0;
  if (holds_ranks || !plan.takes_commands) launch.cpus = site.cpus(role, run.index);
  for (ProcessOrder& process : launch.processes) process.reads_input = false;
  View view;
  if (job_.host.share.has_views) view = mounts_of_replica(job_.host, site, role, run.index, plan);
  fit_order(site, run, plan, view, launch);
  if (job_.host.share.has_views && !job_.contains_processes) enter_on_host(std::move(view), launch);
  save();
  return launch;
}

// An agent knows only its machine's own name, which the user may never have seen.
void NodeTarget::name_machine(const ReplicaRun& run, std::string& host) const {
  if (!site_ || run.attempt < attempt_) return;
  const std::string name = site_->machine(job_.host.gang.job.roles.at(run.role), run.index);
  if (!name.empty()) host = name;
}

void NodeTarget::on_event(Event event) {
  if (auto* started = std::get_if<ReplicaStarted>(&event))
    name_machine(started->run, started->host);
  auto* failed = std::get_if<ReplicaFailed>(&event);
  if (failed != nullptr) name_machine(failed->run, failed->failure.host);
  if (failed == nullptr || failed->failure.cause != Cause::kNodeLost) {
    tell(std::move(event));
  } else if (!last_words_.contains(failed->run) && !is_clusters_doing(false)) {
    next_.on_event(std::move(event));
  }
}

void NodeTarget::tell(Event event) {
  const Duration hold = hold_for(event);
  in_turn(
      [this, event = std::move(event)] {
        if (!std::holds_alternative<ReplicaFailed>(event) || !is_being_taken_back())
          next_.on_event(event);
      },
      hold);
}

void NodeTarget::in_turn(Callback action, Duration hold) {
  held_.emplace_back(now() + hold, std::move(action));
  if (held_.size() == 1) news_.set(hold, [this] { release_held(); });
}

void NodeTarget::release_held() {
  for (; !held_.empty() && held_.front().first <= now(); held_.pop_front()) held_.front().second();
  if (!held_.empty()) news_.set(held_.front().first - now(), [this] { release_held(); });
}

void NodeTarget::delay(const std::string& reason) {
  if (std::exchange(delay_, reason) != reason) tell(Delayed{reason});
}

// It is dated back, since its peers may have failed of it before it was noticed.
void NodeTarget::report_loss(const ReplicaRun& run, const std::string& detail) {
  next_.on_event(
      ReplicaFailed{run,
                    {.cause = Cause::kNodeLost,
                     .who = {run.attempt, job_.host.gang.job.roles[run.role].name, run.index},
                     .host = keepers_.layout().nodes[node_of(run)].name,
                     .at = now() - std::chrono::seconds(1),
                     .detail = detail}});
}

void NodeTarget::lose_node(size_t node, const std::string& detail) {
  agents_.dismiss_idle([node](const ReplicaRun&, size_t machine) { return machine == node; });
  for (const ReplicaRun& run : agents_.runs_on(node)) {
    const auto [words, is_new] = last_words_.try_emplace(run, loop_);
    if (!is_new) continue;
    words->second.set(kLastWords, [this, run] { agents_.abandon(run); });
    report_loss(run, detail);
    wind_up(run, Kill{});
  }
}

}  // namespace covey
