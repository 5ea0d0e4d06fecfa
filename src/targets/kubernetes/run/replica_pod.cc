#include "targets/kubernetes/run/replica_pod.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/overloaded.h"
#include "runtime/link/file_transfer.h"
#include "runtime/link/remote_agent.h"
#include "runtime/logs/log_index.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/run/kueue_groups.h"
#include "targets/kubernetes/run/pod_removal.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// A pod that is still there this long after its grace period is on a node that does not answer.
constexpr Duration kKubeletPatience = 20s;
constexpr Duration kLastLinesPatience = 5s;
constexpr int kMostUploadFailures = 30;

bool is_awaited(const Job& job, const Role& role) {
  return std::ranges::any_of(job.roles, [&](const Role& other) {
    return std::ranges::count(other.depends_on, role.name, &Dependency::role) > 0;
  });
}

}  // namespace

template <typename Work>
auto ReplicaPod::while_alive(const Work& work) {
  return [alive = std::weak_ptr(alive_), work, this](const auto&... arguments) {
    if (alive.expired()) return;
    work(arguments...);
    around_.on_change();
  };
}

ReplicaPod::ReplicaPod(const PodSurroundings& around, const AdoptReplica& start,
                       PodManifest manifest)
    : ForwardingListener(around.listener),
      around_(around),
      run_(start.run),
      role_(around.job.gang.job.roles.at(run_.role)),
      manifest_(std::move(manifest)),
      retry_(around.loop),
      patience_(around.loop),
      removal_(around.loop),
      next_collection_(around.loop),
      start_(start),
      has_agent_(!around.job.options.agent_image.empty()) {}

ReplicaPod::ReplicaPod(const PodSurroundings& around, const ReplicaRun& run, PodManifest manifest)
    : ReplicaPod(around, new_run(run), std::move(manifest)) {
  create();
}

ReplicaPod::ReplicaPod(const PodSurroundings& around, const AdoptReplica& adoption,
                       PodManifest manifest, const Json& pod)
    : ReplicaPod(around, adoption, std::move(manifest)) {
  manifest_.name = name_in(pod);
  manifest_.text = {};
  // A pod's gate ends with an agent that has given up, so one that is there has not lost any.
  start_.may_create = start_.may_launch;
  // Where it is not known to have an agent, another upload does no harm.
  has_agent_ = has_agent_ || adoption.has_started;
  is_launched_ = is_ready_ = adoption.has_started;
  needs_rewind_ = around.access.has_lost_files;
  observe(pod, false);
}

std::string ReplicaPod::path() const { return around_.job.path_of("pods", manifest_.name); }

ProcessId ReplicaPod::id_of(const std::string& container) const {
  if (container != manifest_.container) return {run_.attempt, role_.name, run_.index, container};
  const auto& standing = around_.job.gang.standing_of(role_);
  if (manifest_.launch) return {run_.attempt, role_.name, run_.index};
  return {run_.attempt, role_.name, run_.index, "0",
          standing ? std::optional(standing->first_rank + run_.index) : std::nullopt};
}

void ReplicaPod::remark(const std::string& text) {
  around_.listener.on_output(remarks_of(run_.attempt), text + "\n");
}

void ReplicaPod::create() {
  is_being_created_ = true;
  around_.requests.add(
      [pods = around_.job.path_of("pods"), text = manifest_.text](KubeApi& api) {
        api.create(pods, Json::parse(text));
      },
      while_alive([this](const RequestPool::Result& result) {
        is_being_created_ = false;
        const bool is_over_quota =
            result.status == 403 && contains(result.problem, "exceeded quota");
        // The client starts the first pods while this supervisor's own is starting.
        const bool is_there =
            result.problem.empty() || (result.status == 409 && !contains(result.problem, "quota"));
        // Without an answer there is no telling.
        exists_ = exists_ || is_there || result.status == 0;
        if (is_there) manifest_.text = {};
        if (removal_grace_) {
          remove(*std::exchange(removal_grace_, {}));
        } else if (is_over_quota || (!is_there && (result.status < 400 || result.status == 409 ||
                                                   result.status > 422))) {
          finds_no_room_ = is_over_quota;
          delay_ = {"cannot be created yet: " + result.problem, is_over_quota};
          if (is_over_quota && !around_.access.key.empty())
            delay_.text += "; its supervisor's pod counts too, unless `supervisor` is `client`";
          retry_.set(jittered(4s), [this] { create(); });
        } else if (!is_there) {
          settle(Failure{.cause = Cause::kStartFailed, .detail = result.problem});
        }
      }));
}

void ReplicaPod::observe(const Json& pod, bool is_gone) {
  if (is_gone_) return;
  is_gone = is_gone || is_only_held(pod);
  exists_ = true;
  is_node_silent_ = is_node_silent(pod);
  notice_ = kueue_notice_of(pod);
  if (is_scheduled(pod)) node_ = text_in(pod, {"spec", "nodeName"});
  address_ = text_in(pod, {"status", "podIP"});
  finds_no_room_ = is_unschedulable(pod);
  // The kubelet goes back and forth between an error and a shorter word for it.
  if (PodDelay delay = delay_of(pod); delay.text.empty() || !delay_.text.starts_with(delay.text))
    delay_ = std::move(delay);
  const bool is_running = has_started(pod, manifest_.container);
  has_containers_ = is_running || !logs_.empty();
  if (!is_gone) follow_logs(pod);

  std::optional<Failure> failure = failure_of_pod(pod, manifest_.container);
  const bool has_exited = termination_of(pod, manifest_.container).is_object();
  if (!failure && is_gone) failure = {.cause = Cause::kNodeLost, .detail = "its pod was deleted"};
  if (manifest_.launch && has_exited && failure && failure->exit_code == kExitUnavailable &&
      is_at_barrier() && !is_ready_) {
    has_expired_ = agent_has_ended_ = true;
    remove(1s);
  }
  if (has_expired_) {
    if (is_gone) on_gone();
    return;
  }
  if (manifest_.launch && (has_exited || is_gone)) {
    agent_has_ended_ = true;
    if (!failure || failure->cause == Cause::kExit)
      failure = {.cause = is_ready_ ? Cause::kNodeLost : Cause::kStartFailed,
                 .detail = format("its container ended, with exit code {}",
                                  failure ? failure->exit_code : 0)};
    failure->detail += advice_on_missing_shell(failure->detail);
  }
  if (failure && failure->cause == Cause::kNodeLost) {
    settle(failure);
  } else if (failure || has_exited) {
    settle_after_logs(failure, failure && !failure->who.process.empty() ? failure->who.process
                                                                        : manifest_.container);
  } else if (is_running && !is_stopping_ && !manifest_.launch) {
    become_ready();
    passes_probes_ = is_pod_ready(pod);
    report_readiness();
  } else if (is_running && !is_stopping_) {
    deliver_agent();
  }
  if (is_gone) {
    on_gone();
  } else if (is_node_silent_ && removal_grace_) {
    remove_by_force();
  } else if (is_stopping_ && agent_has_ended_) {
    remove_once_collected();
  }
  around_.on_change();
}

bool ReplicaPod::is_stuck_silently() const {
  return is_at_barrier() && is_placed() && !has_containers_ &&
         (delay_.text.empty() || delay_.text == explanation_);
}

void ReplicaPod::explain(std::string problem) {
  if (is_stuck_silently() && !problem.empty()) delay_ = {explanation_ = std::move(problem)};
}

void ReplicaPod::deliver_agent() {
  if (has_agent_) {
    tie();
    return;
  }
  if (std::exchange(is_uploading_, true)) return;
  const auto is_hopeless = std::make_shared<bool>();
  around_.transfers.add(
      [where = ContainerAddress{path(), manifest_.container}, is_hopeless](KubeApi& api) {
        try {
          upload_program(api, where, bytes_of(StaticProgram::kAgent));
        } catch (const UnsuitableImage&) {
          *is_hopeless = true;
          throw;
        }
      },
      while_alive([this, is_hopeless](const RequestPool::Result& result) {
        is_uploading_ = false;
        has_agent_ = result.problem.empty();
        if (is_stopping_) return;
        if (has_agent_) {
          tie();
        } else if (*is_hopeless || result.status == 403 ||
                   ++upload_failures_ == kMostUploadFailures) {
          settle(Failure{.cause = Cause::kStartFailed, .detail = result.problem});
        } else {
          retry_.set(upload_failures_ * 200ms, [this] { deliver_agent(); });
        }
      }));
}

void ReplicaPod::tie() {
  const PodAccess& access = around_.access;
  if (agent_ || address_.empty() || agent_has_ended_) return;
  const int port = around_.site.gate_port(role_, run_.index);
  RemoteAgent agent{.name = manifest_.name, .awaited_host = around_.site.host(role_, run_.index)};
  if (access.key.empty()) {
    dial_ = dial_through_api(access.cluster, {path(), manifest_.container}, port);
    agent.hold_time = 5min;  // An API server may be away that long.
  } else {
    dial_ = [gate = HostPort{address_, port}, key = access.key] { return dial_gate(gate, key); };
  }
  TargetListener& listener = *this;
  agent_ = std::make_unique<AgentLink>(
      around_.loop, listener,
      AgentAddress{dialer_through_gate(around_.loop, around_.mailbox, dial_, agent), role_.name,
                   node_, agent.hold_time},
      start_,
      AgentLink::Handlers{while_alive([this](AgentEnd end) { on_agent_end(end); }),
                          while_alive([this](bool is_launched) { on_agent_ready(is_launched); }),
                          while_alive([this] {
                            was_evicted_ = true;
                            if (is_idle_) remove_once_collected();
                            settle(Failure{.cause = Cause::kNodeLost,
                                           .detail = "its pod was evicted or deleted"});
                          }),
                          while_alive([this] {
                            agent_has_ended_ = true;
                            remove_once_collected();
                          })});
}

void ReplicaPod::on_agent_ready(bool is_launched) {
  if (!is_launched) {
    deliver_files(true);
    return;
  }
  is_launched_ = true;
  become_ready();
  around_.access.files.await(contributor());
  collect(Writers::kRunning);
}

Contributor ReplicaPod::contributor() const {
  const auto& standing = around_.job.gang.standing_of(role_);
  // Ranks come first, and rank 0 before all.
  constexpr int kPastAllRanks = 1'000'000;
  return {(standing ? standing->first_rank : kPastAllRanks) + run_.index,
          format("{}-{}", role_.name, run_.index)};
}

void ReplicaPod::deliver_files(bool is_new) {
  const PodAccess& access = around_.access;
  if (around_.is_collecting()) {
    retry_.set(50ms, [this, is_new] { deliver_files(is_new); });
    return;
  }
  const auto remarks = std::make_shared<Strings>();
  around_.transfers.add(
      [dial = dial_, remarks, code = is_new ? access.code : nullptr, files = access.files,
       who = contributor(), is_new](KubeApi&) {
        const Fd gate = dial();
        if (code) put_archive(gate, code->get(), kPodCode);
        *remarks = files.release();
        for (const std::string& text : files.deliver(gate, who, is_new))
          remarks->push_back(who.name + " " + text);
      },
      while_alive([this, remarks](const RequestPool::Result& result) {
        for (const std::string& text : *remarks) remark(text);
        if (result.problem.empty()) {
          become_ready();
        } else if (++upload_failures_ < 5) {
          retry_.set(2s, [this] { deliver_files(true); });
        } else {
          settle(Failure{.cause = Cause::kStartFailed,
                         .detail = "its code and files did not arrive: " + result.problem});
        }
      }));
}

void ReplicaPod::become_ready() {
  is_ready_ = true;
  delay_ = {};
}

void ReplicaPod::launch() {
  is_launched_ = true;
  if (manifest_.launch) {
    agent_->send(*manifest_.launch);
    manifest_.launch->processes = {};
    collection_pause_ = {};
    around_.access.files.await(contributor());
    after_collecting(Writers::kRunning, {});
  } else {
    around_.listener.on_event(ReplicaStarted{run_, node_});
    report_readiness();
  }
}

// For a pod without an agent.
void ReplicaPod::report_readiness() {
  if (is_launched_ && passes_probes_ && is_awaited(around_.job.gang.job, role_))
    around_.listener.on_event(ReplicaObserved{.run = run_, .is_ready = true});
}

// From its agent.
void ReplicaPod::on_event(Event event) {
  if (auto* started = std::get_if<ReplicaStarted>(&event)) started->host = node_;
  const auto* succeeded = std::get_if<ReplicaSucceeded>(&event);
  auto* failed = std::get_if<ReplicaFailed>(&event);
  if (succeeded != nullptr && succeeded->run == run_) {
    // A role that waits for this one starts with its files.
    if (is_awaited(around_.job.gang.job, role_)) collect(Writers::kRunning);
    settle({});
  } else if (failed != nullptr && failed->run == run_) {
    // A helper may fail after the replica has succeeded.
    if (failed->failure.cause != Cause::kNodeLost) has_outcome_ = false;
    settle(std::move(failed->failure));
  } else {
    next_.on_event(std::move(event));
  }
}

void ReplicaPod::on_findings(const Findings& findings) {
  Findings here = findings;
  for (StackSample& sample : here.samples) {
    sample.host = node_;
    if (sample.failure) sample.failure->host = node_;
  }
  next_.on_findings(here);
}

void ReplicaPod::on_agent_end(AgentEnd end) {
  const bool was_stopping = std::exchange(is_stopping_, true);
  is_idle_ = end == AgentEnd::kIdle;
  agent_has_ended_ = !is_idle_;
  if (is_idle_) patience_.set(0s, [] {});
  // What a dead agent's processes had open cannot be told from what they had finished.
  const bool is_in_order = end <= AgentEnd::kFinished || (end == AgentEnd::kDied && has_succeeded_);
  if (is_in_order) collect(Writers::kGone);
  if (end == AgentEnd::kSilent && has_succeeded_) note_lost_output("its pod cannot be reached");
  if (!has_outcome_ && !was_stopping && !is_idle_)
    settle(Failure{.cause = Cause::kNodeLost, .detail = "its agent died"});
  // Until the pod is removed its agent stays, and keeps the gate open for its files.
  if (end == AgentEnd::kSilent) {
    remove(1s);
  } else if (!is_idle_ || has_succeeded_ || was_evicted_) {
    remove_once_collected();
  }
}

void ReplicaPod::collect(Writers writers) {
  if (!is_launched_ || is_gone_ || !dial_) return;
  if (std::exchange(is_collecting_, true)) {
    if (due_collection_ != Writers::kGone) due_collection_ = writers;
    return;
  }
  const auto remarks = std::make_shared<Strings>();
  around_.transfers.add(
      [plain = dial_, line = collection_, files = around_.access.files, who = contributor(),
       writers, remarks, rewinds = needs_rewind_, has_succeeded = has_succeeded_](KubeApi&) {
        const Dial dial = line.over(plain);
        if (rewinds) with_gate(dial, [&](const Fd& gate) { files.rewind(gate); });
        *remarks = files.collect(dial, who, writers);
        // Nobody will write them again, so they have to get home.
        if (has_succeeded) std::ranges::move(files.release(), std::back_inserter(*remarks));
      },
      while_alive([this, writers, remarks, began = now()](const RequestPool::Result& result) {
        needs_rewind_ = needs_rewind_ && !result.problem.empty();
        // While the processes run there is always a next time.
        if (writers == Writers::kGone) {
          const std::string who = describe(id_of(manifest_.container));
          for (const std::string& text : *remarks) remark(who + ": " + text);
          if (!result.problem.empty()) note_lost_output(result.problem);
          is_removal_due_ = is_removal_due_ || !result.problem.empty();
        }
        is_collecting_ = false;
        after_collecting(writers, now() - began);
      }));
}

// A pod can be lost without warning, so its files are collected now and then while it runs.
void ReplicaPod::after_collecting(Writers writers, Duration taken) {
  if (const std::optional<Writers> due = std::exchange(due_collection_, {})) {
    collect(*due);
  } else if (is_removal_due_) {
    remove(1s);
  } else if (writers == Writers::kRunning) {
    collection_pause_ = next_collection_pause(collection_pause_, taken);
    next_collection_.set(collection_pause_ + jittered(collection_pause_ / 4), [this] {
      if (!is_stopping_ && !agent_has_ended_) collect(Writers::kRunning);
    });
  }
}

void ReplicaPod::remove_once_collected() {
  is_removal_due_ = true;
  if (!is_collecting_) {
    remove(1s);
  } else if (is_node_silent_ && !agent_has_ended_ && !is_idle_) {
    collection_.hang_up();
  }
}

void ReplicaPod::note_lost_output(const std::string& problem) {
  const std::string text = format("the last files of {} were not saved: {}",
                                  describe(id_of(manifest_.container)), problem);
  remark(text);
  if (has_succeeded_) next_.on_event(WindUpFailed{text, true});
}

// All but the agent's own container, whose output comes over its link.
void ReplicaPod::follow_logs(const Json& pod) {
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : value_at(pod, {"spec", list})) {
      const std::string name = text_in(container, {"name"});
      const bool is_agents =
          name == "covey-agent" || (manifest_.launch && name == manifest_.container);
      const bool has_failed = number_in(termination_of(pod, name), {"exitCode"}) != 0;
      if (logs_.contains(name) || !has_started(pod, name) ||
          (is_agents && (!has_failed || is_stopping_)))
        continue;
      ++open_logs_;
      Log& log = logs_[name];
      log.follower = std::make_unique<LogFollower>(
          around_.access.cluster, around_.mailbox.sender(), path(), name,
          [this, &log, source = Output{id_of(name)}](std::string_view bytes, Instant) {
            log.last_lines.add(bytes);
            next_.on_output_at(source, std::exchange(log.size, log.size + bytes.size()), bytes);
            if (!bytes.empty()) return;
            --open_logs_;
            log.follower.reset();
            if (log.on_end) log.on_end();
            around_.on_change();
          });
    }
  }
}

void ReplicaPod::settle_after_logs(std::optional<Failure> failure, const std::string& container) {
  if (std::exchange(is_settling_, true)) return;
  if (failure) failure->at = now();
  Log& log = logs_[container];
  log.on_end = [this, &log, failure]() mutable {
    if (failure) failure->lines = log.last_lines.lines();
    if (!failure && !is_launched_ && !is_stopping_) launch();
    settle(failure);
    remove(1s);
  };
  patience_.set(log.follower ? kLastLinesPatience : 0s, while_alive([&log] { log.on_end(); }));
}

void ReplicaPod::settle(std::optional<Failure> failure) {
  // What follows from being stopped is no news. An agent knows better what came first.
  const bool is_from_agent =
      failure && failure->who.attempt != 0 && failure->cause != Cause::kNodeLost;
  // Its peers may have noticed first, and be why it is stopping.
  const bool is_lost = failure && failure->cause == Cause::kNodeLost && is_launched_ && !is_idle_ &&
                       !removal_grace_ && !start_.is_settled;
  if (std::exchange(has_outcome_, true) || (is_stopping_ && !is_from_agent && !is_lost)) return;
  has_told_outcome_ = true;
  has_succeeded_ = !failure;
  if (!failure) {
    around_.listener.on_event(ReplicaSucceeded{run_});
    return;
  }
  if (!is_from_agent)
    failure->who = id_of(failure->who.process.empty() ? manifest_.container : failure->who.process);
  if (failure->at == Instant()) failure->at = now();
  failure->host = node_;
  if (failure->cause == Cause::kNodeLost) failure->detail = account_of_loss(failure->detail);
  around_.listener.on_event(ReplicaFailed{run_, *failure});
}

// The agent and the pod's deletion tell only that it is lost. Its status may tell why.
std::string ReplicaPod::account_of_loss(const std::string& detail) const {
  if (is_node_silent_) return silence_of(node_);
  return notice_.empty() ? detail : notice_;
}

void ReplicaPod::stop() {
  is_stopping_ = true;
  has_expired_ = false;
  if (is_idle_) return;
  if (has_agent_at_work()) {
    agent_->send(Terminate{});
  } else if (manifest_.launch) {
    remove_once_collected();
  } else {
    remove(around_.job.gang.job.grace_period);
  }
}

void ReplicaPod::reuse(const ReplicaRun& run, LaunchReplica launch) {
  run_ = run;
  start_ = new_run(run);
  agent_->reuse(run);
  manifest_.launch = std::move(launch);
  is_idle_ = is_launched_ = is_stopping_ = has_outcome_ = has_told_outcome_ = is_ready_ = false;
  deliver_files(false);
  around_.on_change();
}

void ReplicaPod::kill() {
  is_stopping_ = true;
  has_expired_ = false;
  if (has_agent_at_work() && !is_idle_) {
    agent_->send(Kill{});
    patience_.set(5s, [this] { remove_once_collected(); });
  } else {
    remove_once_collected();
  }
}

bool ReplicaPod::tell_agent(const AgentOrder& order) {
  if (has_agent_at_work()) agent_->send(order);
  return has_agent_at_work();
}

// Never at once, while its node answers: the next pod could find its GPUs still taken.
void ReplicaPod::remove(Duration grace) {
  is_stopping_ = true;
  if (is_gone_ || (removal_grace_ && *removal_grace_ <= grace)) return;
  removal_grace_ = grace;
  if (agent_) agent_->release();
  retry_.set(0s, [] {});
  if (is_being_created_) return;
  if (!exists_) {
    on_gone();
    return;
  }
  const auto was_there = std::make_shared<bool>(true);
  around_.requests.add(
      [path = path(), grace, was_there](KubeApi& api) {
        *was_there = api.remove(path, {std::chrono::ceil<std::chrono::seconds>(grace).count()});
      },
      while_alive([this, grace, was_there](const RequestPool::Result& result) {
        if (!*was_there || result.status == 401 || result.status == 403 ||
            (grace == 0s && result.problem.empty())) {
          on_gone();
          return;
        }
        if (result.problem.empty()) {
          removal_.set(grace + kKubeletPatience, [this] { remove_by_force(); });
          return;
        }
        removal_.set(2s, [this, grace] {
          removal_grace_.reset();
          remove(grace);
        });
      }));
}

void ReplicaPod::remove_by_force() {
  // Neither its agent nor its kubelet has answered, which may be what its peers failed of.
  if (has_agent_at_work() && !is_idle_ && !has_told_outcome_) {
    has_outcome_ = false;
    removal_grace_.reset();
    settle(Failure{.cause = Cause::kNodeLost, .detail = silence_of(node_)});
  }
  remove(0s);
}

void ReplicaPod::on_gone() {
  if (is_node_silent_ || removal_grace_ == 0s) collection_.hang_up();
  is_gone_ = true;
  agent_has_ended_ = true;
  removal_.set(2s, while_alive([this] {
                 open_logs_ = 0;
                 if (std::exchange(is_collecting_, false)) note_lost_output("its pod is gone");
                 for (auto& [name, log] : logs_) log.follower.reset();
               }));
  around_.on_change();
}

}  // namespace covey
