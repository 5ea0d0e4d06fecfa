#include "agent/agent.h"

#include <algorithm>
#include <csignal>
#include <deque>
#include <unordered_map>

#include "agent/child.h"
#include "agent/door.h"
#include "base/format.h"
#include "base/json.h"
#include "base/overloaded.h"
#include "os/capture.h"
#include "os/control_group.h"
#include "os/file.h"
#include "os/process_tree.h"
#include "os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// The grace period is for training processes. What they leave behind gets this long.
constexpr Duration kLeftoverGrace = 2s;
// Looking for strays is costly on some kernels, so those that can go at once get time to.
constexpr Duration kSettleTime = 50ms;

bool has_to_succeed(ProcessKind kind) { return is_main(kind) || kind == ProcessKind::kLauncher; }

class Agent {
 public:
  explicit Agent(Fd connection)
      : supervisor_(
            loop_, std::move(connection), [this](const Json& header, auto) { obey(header); },
            [this] { kill_all(); }),
        signals_(loop_, {SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal, int sender) { on_signal(signal, sender); }) {
    supervisor_.on_drained([this] {
      for (Child& child : children_) child.resume_reading();
    });
  }

  void run() {
    loop_.run();
    for (Child& child : children_) child.drain(true);
    if (stopping_ && !cleanup_.empty()) clean_up();
    supervisor_.finish();
  }

 private:
  void clean_up() const {
    remove_containers(cleanup_);
    if (has_children()) kill_descendants();
  }

  void obey(const Json& header) {
    auto order = decode_order(header);
    if (!order) return;
    std::visit(
        Overloaded{[this](LaunchReplica& launch) { prepare(launch); },
                   [this](const Terminate&) { terminate(); }, [this](const Kill&) { kill_all(); },
                   [this](const PassSignal& pass) { pass_signal(pass.signal); }},
        *order);
  }

  void on_signal(int signal, int sender) {
    if (signal == SIGCHLD) {
      reap(sender);
    } else if (signal == SIGTERM) {
      signal_groups(SIGTERM);
    } else {
      pass_signal(signal);
    }
  }

  void prepare(LaunchReplica& launch) {
    for (const std::string& name : launch.secret_variables)
      launch.secrets.push_back(get_env(name).value_or(""));
    for (const std::string& path : launch.secret_files) {
      if (!is_directory(path)) launch.secrets.push_back(try_read_file(path).value_or(""));
      for (const std::string& name : list_directory(path)) {
        if (!is_directory(path + "/" + name))
          launch.secrets.push_back(try_read_file(path + "/" + name).value_or(""));
      }
    }
    if (!launch.cpus.empty()) bind_to_cpus(launch.cpus);
    if (launch.watches_memory) earlier_memory_kills_ = own_memory_kills();
    for (const std::string& secret : launch.secrets) {
      std::ranges::move(forms_of_secret(secret), std::back_inserter(secrets_));
    }
    for (ProcessOrder& order : launch.processes) {
      for (Strings* texts : {&order.argv, &order.environment})
        std::ranges::transform(*texts, texts->begin(), fill_in_deferred);
      if (has_to_succeed(order.kind)) ++mains_left_;
      children_.emplace_back(loop_, supervisor_, std::move(order), secrets_);
    }
    door_address_ = launch.door;
    cleanup_ = launch.cleanup;
    try {
      if (launch.version != kProtocolVersion) {
        throw Error(format("its agent speaks protocol version {}, its supervisor {}",
                           kProtocolVersion, launch.version));
      }
      for (const std::string& directory : launch.directories) make_directories(directory);
      if (launch.view) enter_view(*launch.view);
    } catch (const Error& error) {
      report_start_failure(children_.back(), error);
      return;
    }
    start_next();
  }

  // Starts processes in order, up to and including the next init process.
  void start_next() {
    while (next_ < children_.size()) {
      Child& child = children_[next_++];
      const ProcessKind kind = child.order().kind;
      if (kind == ProcessKind::kHeld || kind == ProcessKind::kShell) continue;
      const bool started = start(child);
      if (kind == ProcessKind::kInit || (!started && kind != ProcessKind::kSidecar)) return;
    }
    try {
      if (!door_address_.empty()) open_door();
    } catch (const Error& error) {
      report_start_failure(children_.back(), error);
      return;
    }
    ProcessesStarted started{host_};
    for (const Child& child : children_) {
      if (child.order().kind == ProcessKind::kMain) started.pids.push_back(child.pid());
    }
    report(started);
  }

  void open_door() {
    door_.emplace(loop_, door_address_, [this](const auto& request, const auto& descriptors) {
      return std::visit([&](const auto& wish) { return open_for(wish, descriptors); }, request);
    });
  }

  bool start(Child& child, const Strings& extra = {}, int third_descriptor = -1) {
    try {
      child.start(extra, third_descriptor);
      by_pid_[child.pid()] = &child;
      return true;
    } catch (const Error& error) {
      report_start_failure(child, error);
      return false;
    }
  }

  pid_t open_for(const RunCommand& request, const std::vector<Fd>& descriptors) {
    if (stopping_ || descriptors.size() != 3) throw Error("the replica takes no more commands");
    auto setting = std::ranges::find_if(children_, [](const Child& child) {
      return is_main(child.order().kind) || child.order().kind == ProcessKind::kShell;
    });
    Program program = setting->shell_program(request.script);
    program.descriptors = {descriptors[0].get(), descriptors[1].get(), descriptors[2].get()};
    return spawn(program);
  }

  pid_t open_for(const ReleaseRank& request, const std::vector<Fd>& descriptors) {
    const auto child = std::ranges::find_if(children_, [&](const Child& candidate) {
      return candidate.order().kind == ProcessKind::kHeld && candidate.pid() == 0 &&
             candidate.order().id.rank == request.rank;
    });
    if (stopping_ || child == children_.end() ||
        !start(*child, request.environment, descriptors.empty() ? -1 : descriptors[0].get())) {
      throw Error(format("rank {} was not started", request.rank));
    }
    return child->pid();
  }

  // `first` ended before the others, and so has to be reported before them.
  void reap(pid_t first) {
    if (const auto process = first > 0 ? try_reap(first) : std::nullopt) on_exit(*process);
    while (const auto process = try_reap()) on_exit(*process);
    end_if_empty();
  }

  void on_exit(const Reaped& process) {
    const Instant at = now();
    if (const auto found = by_pid_.find(process.pid); found != by_pid_.end()) {
      Child& child = *found->second;
      by_pid_.erase(found);
      child.mark_ended();
      judge(child, process.status, at);
    }
    if (door_) door_->process_ended(process);
  }

  void judge(const Child& child, const ExitStatus& status, Instant at) {
    const ProcessKind kind = child.order().kind;
    if (stopping_) return;
    if (!status.ok()) {
      report_failure(child, {.cause = status.signal != 0 ? Cause::kSignal : Cause::kExit,
                             .at = at,
                             .exit_code = status.code,
                             .signal = status.signal});
    } else if (kind == ProcessKind::kInit) {
      start_next();
    } else if (has_to_succeed(kind) && --mains_left_ == 0 && !failed_) {
      succeeded_ = true;
      report(ProcessesSucceeded{});
    }
  }

  void report_start_failure(const Child& child, const Error& error) {
    const bool from_spawn = dynamic_cast<const SpawnError*>(&error) != nullptr;
    report_failure(child, {.cause = Cause::kStartFailed,
                           .at = now(),
                           .exit_code = from_spawn ? error.exit_code() : 126,
                           .detail = error.what()});
  }

  void report_failure(const Child& child, Failure failure) {
    failure.who = child.order().id;
    if (child.order().kind == ProcessKind::kSidecar) {
      supervisor_.send(encode(AgentReport{Output{failure.who, Stream::kStderr}}),
                       describe(failure) + "; the job carries on without it\n");
      return;
    }
    if (std::exchange(failed_, true)) return;
    if (earlier_memory_kills_ && failure.shell_code() == 128 + SIGKILL &&
        own_memory_kills() > *earlier_memory_kills_) {
      failure.cause = Cause::kOutOfMemory;
      failure.detail = "it was OOMKilled at the limit of " + format_size(usable_memory());
    }
    failure.host = host_;
    failure.lines = child.last_lines();
    report(ProcessFailed{std::move(failure)});
  }

  void report(const AgentReport& message) { supervisor_.send(encode(message)); }

  void pass_signal(int signal) const {
    for (const Child& child : children_) {
      if (is_main(child.order().kind)) child.pass_signal(signal);
    }
  }

  // A group outlives its leader: a shell dies of SIGTERM at once, and its program needs the grace.
  void signal_groups(int signal) {
    for (const Child& child : children_) {
      if (!child.running()) continue;
      kill(-child.pid(), signal);
      kill(-child.pid(), SIGCONT);
      signalled_groups_.insert(child.pid());
    }
  }

  void terminate() {
    reap(0);
    if (std::exchange(stopping_, true)) return;
    signal_groups(SIGTERM);
    countdown_.set(kSettleTime, [this] { terminate_strays(); });
    end_if_empty();
  }

  void terminate_strays() {
    // A container engine passes the signal on, and hangs if its monitor is stopped under it.
    for (const Descendant& process : cleanup_.empty() ? descendants() : std::vector<Descendant>()) {
      if (!signalled_groups_.contains(process.group)) kill(process.pid, SIGTERM);
    }
    await_leftovers();
  }

  void await_leftovers() {
    const bool training = std::ranges::any_of(children_, [this](const Child& child) {
      const bool is_training = is_main(child.order().kind);
      return is_training && signalled_groups_.contains(child.pid()) && kill(-child.pid(), 0) == 0;
    });
    // Under a remote shell, the training processes are among the strays.
    if (!succeeded_ && (training || door_)) {
      countdown_.set(200ms, [this] { await_leftovers(); });
    } else {
      countdown_.set(kLeftoverGrace, [this] { kill_all(); });
    }
  }

  void kill_all() {
    stopping_ = true;
    signal_groups(SIGKILL);
    remove_containers(std::exchange(cleanup_, {}));
    // Usually that was everything, and SIGCHLD ends the loop first.
    countdown_.set(kSettleTime, [this] {
      kill_descendants();
      reap(0);
      loop_.stop();
    });
    end_if_empty();
  }

  void end_if_empty() {
    if ((stopping_ || succeeded_) && !has_children()) loop_.stop();
  }

  EventLoop loop_;
  Channel supervisor_;
  SignalWatch signals_;
  Countdown countdown_{loop_};
  std::optional<Door> door_;
  std::string door_address_;
  std::string host_ = host_name();  // The machine's, whatever the replica comes to be called.
  Strings cleanup_;
  Strings secrets_;
  std::deque<Child> children_;
  std::unordered_map<pid_t, Child*> by_pid_;
  std::unordered_set<pid_t> signalled_groups_;
  std::optional<int64_t> earlier_memory_kills_;
  size_t next_ = 0;
  int mains_left_ = 0;
  bool succeeded_ = false;
  bool failed_ = false;
  bool stopping_ = false;
};

}  // namespace

void remove_containers(const Strings& cleanup) {
  if (cleanup.empty()) return;
  try {
    capture({cleanup, current_environment()}, {}, {30s, size_t{1} << 20U});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // There is nothing further to try.
  }
}

int run_agent(Fd supervisor) {
  adopt_orphans();
  Agent(std::move(supervisor)).run();
  return kExitSuccess;
}

}  // namespace covey
