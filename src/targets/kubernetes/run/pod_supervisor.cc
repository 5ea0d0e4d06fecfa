#include "targets/kubernetes/run/pod_supervisor.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "runtime/link/feed.h"
#include "runtime/link/gate.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/leftovers.h"
#include "targets/kubernetes/run/pod_checks.h"
#include "targets/kubernetes/run/pod_entry.h"
#include "targets/kubernetes/run/pod_target.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kOrderPatience = 30min;
constexpr Duration kUsualKeeping = 7 * 24h;

// True if the signal came.
bool sleep_unless(int signal, Duration duration) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  const timespec time{duration / 1s, duration % 1s * 1000 / 1us};
  return sigtimedwait(&set, nullptr, &time) == signal;
}

PodJob job_in(const Json& order) {
  Diagnostics diagnostics;
  Job job = read_covey(node_from_json(Json::parse(text_in(order, {"spec"}))), {}, diagnostics);
  for (const Diagnostic& problem : diagnostics.sorted()) {
    if (problem.severity == Severity::kError)
      throw Error(
          format("a supervisor could not read {}: {}", problem.place.field, problem.message),
          kExitFault);
  }
  job.directory = order.at("directory");
  PodJob pods = assemble_for_pods(
      std::move(job), order.at("entryPoint").get<std::optional<std::string>>(), diagnostics);
  pods.terms = order.at("terms").get<PodTerms>();
  return pods;
}

int supervise_pods(const JobDir& dir, const PodJob& job, const State& state,
                   const std::string& key) {
  Supervision supervision{dir, Lifecycle(charter_of(job.gang.job), state), Journal(dir),
                          try_listen(dir.control())};
  supervision.journal.checkpoint(state);
  std::string lost_output;
  supervision.wind_up = [&](State& ending) {
    add_to_verdict(ending, lost_output, true);
    // Nobody but the kubelet signals it.
    if (ending.verdict && ending.verdict->reason.starts_with("its supervisor got")) {
      ending.phase = Phase::kFailed;
      ending.verdict = {Phase::kFailed, "node-lost", "its supervisor's pod was evicted or deleted"};
    }
  };
  supervision.make_target = [&](EventLoop& loop, TargetListener& listener) {
    PodAccess access{
        std::make_shared<Cluster>(in_cluster_config()), key, nullptr, {}, &lost_output};
    if (job.terms.ships_code)
      access.code = std::make_shared<Fd>(open_file(kSupervisorCode, O_RDONLY));
    if (job.terms.keeps_files) access.files.add(pod_workdir(job.gang.job), kSupervisorWorkdir);
    if (job.terms.output_is_fleeting()) access.files.add({kPodOutput}, kSupervisorOutput);
    return make_pod_target(loop, listener, job, std::move(access));
  };
  supervise(std::move(supervision));
  return kExitSuccess;
}

// False if this pod is being stopped.
bool await_supervisor(pid_t supervisor) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGCHLD);
  bool stays = true;
  while (!try_reap(supervisor)) {
    if (sigwaitinfo(&set, nullptr) != SIGTERM) continue;
    stays = false;
    kill(supervisor, SIGTERM);
  }
  return stays;
}

State clear_up(const JobDir& dir, const PodJob& job, KubeApi& api) {
  const Charter charter = charter_of(job.gang.job);
  const JournalReading reading = read_journal(dir, charter);
  if (is_final(reading.state.phase) || (is_parked(reading.state.phase) && reading.state.pause))
    return reading.state;
  api.list(job.path_of("pods"), by_label(format("{}={},{}", kJobLabel, job.terms.id, kRoleLabel)),
           [&](const Json& pod) { api.remove(job.path_of("pods", name_in(pod))); });
  return replay_journal(dir, charter).state;
}

}  // namespace

std::string supervisor_order_for(const PodJob& job, const std::optional<std::string>& entry_point,
                                 const State& state) {
  Job spec = job.written;
  std::erase_if(spec.objects, [](const Node& object) {
    return text_in(node_to_json(object), {"kind"}) == "Secret";
  });
  // The checkout has become its workdir.
  if (spec.code && spec.code->mount_path.empty()) spec.code.reset();
  const Json order{{"spec", stored_form_of(std::move(spec))},
                   {"directory", job.written.directory},
                   {"entryPoint", entry_point},
                   {"terms", job.terms},
                   {"state", state}};
  job_in(order);  // In the pod, nobody would hear of a fault.
  return dump(order);
}

int supervise_in_pod() {
  const JobDir dir{parent_of(kSupervisorOrder)};
  make_directories(kSupervisorOutput);
  make_directories(kSupervisorWorkdir);
  const std::string key = take_job_key();
  fork_process("covey-gate", {STDERR_FILENO}, [&] {
    HostPort address{"127.0.0.1", kUsualGatePort};
    return keep_gate(listen_tcp(address),
                     {.key = key, .serve_other = [&](const Fd& visitor, const Json& request) {
                        serve_feed(visitor, request, dir);
                      }});
  });
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGTERM);
  sigaddset(&held, SIGCHLD);
  sigprocmask(SIG_BLOCK, &held, nullptr);

  const auto cluster = std::make_shared<Cluster>(in_cluster_config());
  const std::string name = get_env("COVEY_ROOT").value_or("");
  const auto remove_everything = [&] {
    KubeApi(cluster, 24h)
        .remove(collection_path("v1", "configmaps", cluster->config().default_namespace) + "/" +
                name);
    sleep_unless(SIGTERM, 1h);
    return kExitSuccess;
  };
  for (const Instant give_up = now() + kOrderPatience; !exists(kSupervisorOrder);) {
    if (now() > give_up) return remove_everything();
    if (sleep_unless(SIGTERM, 2ms)) return kExitSuccess;
  }
  const Json order = Json::parse(read_file(kSupervisorOrder));
  const PodJob job = job_in(order);
  // With a journal there already, this container has crashed and been started again.
  const bool stays =
      exists(dir.journal()) || await_supervisor(fork_process("covey", {STDERR_FILENO}, [&] {
        return supervise_pods(dir, job, order.at("state").get<State>(), key);
      }));
  KubeApi api(cluster, 10min);
  mark_feed_over(dir, clear_up(dir, job, api));
  if (!stays) sleep_unless(SIGTERM, 2s);
  if (!stays || sleep_unless(SIGTERM, job.options.keep_for.value_or(kUsualKeeping)))
    return kExitSuccess;
  // Unless the user has set a limit, this may be the only copy of a result.
  while (!job.options.keep_for && (has_uncollected_files({kSupervisorOutput}) ||
                                   has_uncollected_files({kSupervisorWorkdir}))) {
    if (sleep_unless(SIGTERM, 24h)) return kExitSuccess;
  }
  return remove_everything();
}

}  // namespace covey
