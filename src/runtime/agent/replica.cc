#include "runtime/agent/replica.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/protocol/frame.h"
#include "system/os/control_group.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

AgentReplica::AgentReplica(EventLoop& loop, Uplink& supervisor, std::optional<WarmParent>& warm,
                           Callback on_empty)
    : loop_(loop),
      supervisor_(supervisor),
      warm_(warm),
      on_empty_(std::move(on_empty)),
      host_(host_name()) {}

AgentReplica::~AgentReplica() {
  if (warm_) warm_->when_settled({});
}

void AgentReplica::launch(LaunchReplica launch) {
  learn_secrets(launch);
  if (!launch.cpus.empty()) bind_to_cpus(launch.cpus);
  if (launch.watches_memory) earlier_memory_kills_ = own_memory_kills();
  for (ProcessOrder& order : std::exchange(launch.processes, {})) {
    for (Strings* texts : {&order.argv, &order.environment})
      std::ranges::transform(*texts, texts->begin(), fill_in_deferred);
    if (has_to_succeed(order.kind)) ++mains_left_;
    children_.emplace_back(loop_, supervisor_, std::move(order), secrets_, launch.metric_patterns);
  }
  order_ = std::move(launch);
  try {
    if (order_.version != kProtocolVersion) {
      throw Error(format("its agent speaks protocol version {}, its supervisor {}",
                         kProtocolVersion, order_.version));
    }
    for (const std::string& directory : order_.directories) make_directories(directory);
    if (order_.view) enter_view(*order_.view);
  } catch (const Error& error) {
    report_start_failure(children_.size() - 1, error);
    return;
  }
  start_probes();
  start_next();
  report_environment();
  if (!children_.empty()) start_metering();
}

// Starts processes in order, up to and including the next init process.
void AgentReplica::start_next() {
  while (next_ < children_.size()) {
    if (awaits_warmth(next_) || awaits_peer(next_)) return;
    const size_t index = next_++;
    const ProcessKind kind = children_[index].order().kind;
    if (kind == ProcessKind::kHeld || kind == ProcessKind::kShell) continue;
    const bool started = start(index);
    signal_when_listening(index);
    if (kind == ProcessKind::kInit || (!started && kind != ProcessKind::kSidecar)) return;
  }
  try {
    if (!order_.command_socket.empty()) {
      command_socket_.emplace(
          loop_, order_.command_socket, [this](const auto& request, const auto& descriptors) {
            return std::visit([&](const auto& wish) { return open_for(wish, descriptors); },
                              request);
          });
    }
  } catch (const Error& error) {
    report_start_failure(children_.size() - 1, error);
    return;
  }
  ProcessesStarted started{host_};
  for (const Child& child : children_) {
    if (child.order().kind == ProcessKind::kMain) started.pids.push_back(child.pid());
  }
  report(started);
  report_when_ready();
}

// True if start_next() will be called again, once the modules are loaded.
bool AgentReplica::awaits_warmth(size_t index) {
  const ProcessOrder& order = children_[index].order();
  if (order_.preload.empty() || !is_main(order.kind) || std::exchange(is_warm_, true)) return false;
  if (!warm_) {
    warm_.emplace(loop_, supervisor_, order.id, program_of(index), mains_left_, order_.preload,
                  order_.python_directory, secrets_);
  }
  warm_->when_settled([this] {
    if (!stopping_) start_next();
  });
  return true;
}

bool AgentReplica::has_held_ranks() const {
  return std::ranges::any_of(
      children_, [](const Child& child) { return child.order().kind == ProcessKind::kHeld; });
}

Program AgentReplica::program_of(size_t index, const Strings& extra) const {
  Program program = children_[index].program(extra);
  list_secret_variables(program.environment);
  bypass_proxies(program.environment);
  if (probes_) probes_->plant_in(program.environment, index, worlds_ && worlds_->has_copies());
  return program;
}

bool AgentReplica::start(size_t index, const Strings& extra, int third_descriptor) {
  Child& child = children_[index];
  try {
    child.start(program_of(index, extra), third_descriptor, [&](const Program& program, Fd& kept) {
      return warm_ && is_main(child.order().kind) ? warm_->fork(program, child.order().id, kept)
                                                  : 0;
    });
    by_pid_[child.pid()] = index;
    return true;
  } catch (const Error& error) {
    report_start_failure(index, error);
    return false;
  }
}

pid_t AgentReplica::open_for(const RunCommand& request, const std::vector<Fd>& descriptors) {
  if (stopping_ || descriptors.size() != 3) throw Error("the replica takes no more commands");
  const auto setting = std::ranges::find_if(children_, [](const Child& child) {
    return is_main(child.order().kind) || child.order().kind == ProcessKind::kShell;
  });
  Program program = setting->shell_program(request.script);
  bypass_proxies(program.environment);
  if (probes_)
    probes_->plant_in(program.environment, static_cast<size_t>(setting - children_.begin()), false);
  program.descriptors = {descriptors[0].get(), descriptors[1].get(), descriptors[2].get()};
  return spawn(program);
}

pid_t AgentReplica::open_for(const ReleaseRank& request, const std::vector<Fd>& descriptors) {
  const auto child = std::ranges::find_if(children_, [&](const Child& candidate) {
    return candidate.order().kind == ProcessKind::kHeld && candidate.pid() == 0 &&
           candidate.order().id.rank == request.rank;
  });
  if (stopping_ || child == children_.end() ||
      !start(static_cast<size_t>(child - children_.begin()), request.environment,
             descriptors.empty() ? -1 : descriptors[0].get())) {
    throw Error(format("rank {} was not started", request.rank));
  }
  return child->pid();
}

void AgentReplica::reap(pid_t first) {
  const auto on_exit = [this](Reaped process) {
    const Instant at = now();
    if (const auto found = by_pid_.extract(process.pid)) {
      children_[found.mapped()].mark_ended();
      if (dismissed_.contains(found.mapped())) process.status = {};
      judge(found.mapped(), process.status, at);
    }
    if (command_socket_) command_socket_->process_ended(process);
    if (warm_) warm_->note_exit(process.pid);
  };
  if (const auto process = first > 0 ? try_reap(first) : std::nullopt) on_exit(*process);
  while (const auto process = try_reap()) on_exit(*process);
  stop_.review();
  end_if_empty();
}

void AgentReplica::resume_reading() {
  for (Child& child : children_) child.resume_reading();
}

}  // namespace covey
