#include "targets/kubernetes/run/pod_supervisor.h"

#include <fcntl.h>
#include <unistd.h>
#include <csignal>
#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/feed.h"
#include "runtime/link/gate.h"
#include "runtime/logs/log_cap.h"
#include "runtime/supervisor/supervision.h"
#include "system/http/tcp.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/job_files.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/handover.h"
#include "targets/kubernetes/run/pod_entry.h"
#include "targets/kubernetes/run/pod_target.h"
#include "targets/kubernetes/run/saved_job.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOrderPatience = 30min;
constexpr Duration kUsualKeeping = 7 * 24h;

// The one that came, or 0.
int await_signal(std::initializer_list<int> signals, Duration duration) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  const timespec time{duration / 1s, duration % 1s * 1000 / 1us};
  return std::max(sigtimedwait(&set, nullptr, &time), 0);
}

// The pod's first process, which does little, and so outlasts the supervisors that it forks.
class SupervisorPod {
 public:
  int run() {
    make_directories(kSupervisorOutput);
    make_directories(kSupervisorWorkdir);
    fork_process("covey-gate", {STDERR_FILENO}, [this] { return keep_own_gate(); });
    bool is_evicted = await_signal({SIGTERM, SIGCHLD}, {}) == SIGTERM;
    fork_process("covey-watch", {STDERR_FILENO}, [this] { return signal_own_deletion(); });
    // A successor's job exists already, and may be on its way here or at another successor.
    const Instant give_up = now() + (is_successor() ? kUsualKeeping : kOrderPatience);
    for (Backoff pause(2ms, 1s, 1.002); !exists(kSupervisorOrder);) {
      if (now() > give_up) return remove_everything();
      is_evicted = await_signal({SIGTERM, SIGCHLD}, pause.next()) == SIGTERM || is_evicted;
      if (is_evicted && !is_successor()) return kExitSuccess;
    }
    // Its predecessor cannot tell, so it has taken the job all the same, and hands it on.
    if (is_evicted) kill(getpid(), SIGTERM);
    order_ = Json::parse(read_file(kSupervisorOrder)).get<PodOrder>();
    job_ = order_.job();
    if (!exists(kHasJob)) begin_journal();
    // The kubelet evicts a pod that passes its limit. The rest is for the job's code and files.
    if (const auto disk = parse_integer(get_env(kDiskLimitVariable).value_or("")).value_or(0))
      cap_logs(dir_, static_cast<uint64_t>(disk) / 4);
    if (!is_feed_over(dir_)) {
      keep_supervised([this](bool) { return run_supervisor(); });
      if (is_leaving_) return kExitSuccess;
      wind_up();
    }
    for (Duration wait = job_.options.keep_for.value_or(kUsualKeeping);
         !await_signal({SIGTERM}, wait); wait = 24h) {
      // Unless the user has set a limit, this may be the only copy of a result.
      if (job_.options.keep_for || !(has_uncollected_files({kSupervisorOutput}) ||
                                     has_uncollected_files({kSupervisorWorkdir})))
        return remove_everything();
    }
    leave([] {});
    return kExitSuccess;
  }

 private:
  static bool is_successor() {
    return get_env("COVEY_POD") != get_env("COVEY_ROOT").value_or("") + "-supervisor";
  }

  int keep_own_gate() const {
    HostPort address{"", kUsualGatePort};
    return keep_gate(listen_tcp(address),
                     {.key = key_, .serve_other = [this](const Fd& visitor, const Json& request) {
                        serve_feed(visitor, request, dir_);
                        return kExitSuccess;
                      }});
  }

  // The kubelet signals only once, and Linux drops what a container's first process is not yet
  // ready for. An image may also name another stop signal.
  int signal_own_deletion() const {
    EventLoop loop;
    const Mailbox mailbox(loop);
    const auto on_change = [&](const Json& pod, bool is_gone) {
      if (is_gone || is_being_deleted(pod)) loop.stop();
    };
    const ObjectWatch watch(cluster_, mailbox.sender(), own_collection("pods"),
                            by_name(get_env("COVEY_POD").value_or("")), {.on_change = on_change});
    loop.run();
    kill(getppid(), SIGTERM);
    return kExitSuccess;
  }

  std::string own_collection(const std::string& resource) const {
    return collection_path("v1", resource, cluster_->config().default_namespace);
  }

  Charter charter() const { return charter_of(job_.gang.job); }

  void begin_journal() {
    // A pod that was handing over may have been lost halfway.
    for (const std::string& path : {dir_.journal(), dir_.logs(), dir_.path + "/over"})
      try_remove_tree(path);
    Journal(dir_).checkpoint(order_.state);
    write_file(kHasJob, "");
    is_first_ = !order_.is_after_loss;
  }

  ExitStatus run_supervisor() {
    const pid_t supervisor =
        fork_process("covey", {STDERR_FILENO}, [this] { return supervise_pods(); });
    is_first_ = false;
    for (;;) {
      if (const auto ended = try_reap(supervisor)) return ended->status;
      if (await_signal({SIGTERM, SIGCHLD}, 1h) != SIGTERM) continue;
      leave([pid = supervisor]() mutable {
        if (pid == 0) return;
        kill(pid, SIGKILL);
        wait_for(std::exchange(pid, 0));
      });
      return {};
    }
  }

  int supervise_pods() const {
    const JournalReading reading = read_journal(dir_, charter());
    const bool was_parked =
        is_parked(reading.state.phase) && reading.state.attempt > job_.terms.earlier_attempts;
    if (reading.complete || was_parked) return kExitSuccess;
    unlink(dir_.control().c_str());
    Supervision supervision{dir_, Lifecycle(charter(), order_.state), Journal(dir_),
                            try_listen(dir_.control())};
    if (!is_first_) supervision.take_over();
    supervision.stored_elsewhere = order_.stored_at_home;
    // It uses the supervisor's loop, so it goes before that does.
    std::optional<JobSaver> saver;
    FileExchange files;
    supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
      PodAccess access{std::make_shared<Cluster>(in_cluster_config()), key_};
      saver.emplace(loop, access.cluster, job_);
      if (job_.terms.ships_code)
        access.code = std::make_shared<Fd>(open_file(kSupervisorCode, O_RDONLY));
      if (job_.terms.keeps_files) files.add(pod_workdir(job_.gang.job), kSupervisorWorkdir);
      if (job_.terms.output_is_fleeting()) files.add({kPodOutput}, kSupervisorOutput);
      files.keep_notes_in(dir_.path);
      files.hold_saves(dir_.path);
      access.files = files;
      access.has_lost_files = order_.is_after_loss;
      return make_pod_target(loop, listener, job_, std::move(access));
    };
    supervision.on_change = [&](const State& state) {
      if (saver) saver->note_change(state);
    };
    supervision.wind_up = [&](const State& state) {
      saver.reset();
      return release_saves(files, state);
    };
    supervise(std::move(supervision));
    return kExitSuccess;
  }

  void wind_up() const {
    KubeApi api(cluster_, 10min);
    State state = read_journal(dir_, charter()).state;
    if (!is_final(state.phase) && !(is_parked(state.phase) && state.pause)) {
      api.list(job_.path_of("pods"),
               by_label(format("{}={},{}", kJobLabel, job_.terms.id, kRoleLabel)),
               [&](const Json& pod) { api.remove(job_.path_of("pods", name_in(pod))); });
      state = replay_journal(dir_, charter()).state;
    }
    mark_feed_over(dir_, state);
    try {
      save_job(api, job_, state);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a deputy has cleared it, or it is not
                              // allowed.
    }
  }

  void leave(const std::function<void()>& stop_supervisor) {
    is_leaving_ = true;
    try {
      hand_over(cluster_, order_, key_, stop_supervisor);
    } catch (const Error& error) {
      write_all(STDERR_FILENO, format("covey: cannot hand the job over: {}\n", error.what()));
    }
  }

  int remove_everything() const {
    KubeApi(cluster_, 24h)
        .remove(own_collection("configmaps") + "/" + get_env("COVEY_ROOT").value_or(""));
    await_signal({SIGTERM}, 1h);
    return kExitSuccess;
  }

  JobDir dir_{parent_of(kSupervisorOrder)};
  std::string key_ = take_job_key();
  SharedCluster cluster_ = std::make_shared<Cluster>(in_cluster_config());
  PodOrder order_;
  PodJob job_;
  bool is_first_ = false;
  bool is_leaving_ = false;
};

}  // namespace

int supervise_in_pod() { return SupervisorPod().run(); }

}  // namespace covey
