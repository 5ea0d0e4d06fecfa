// The operator decides what happens to the job. Its state here is a translation of that object's
// status and of its pods'.

#include <sys/stat.h>

#include <map>

#include "base/format.h"
#include "base/json.h"
#include "runtime/agent/last_lines.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/run/kube_deputy.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

struct ForeignPhase {
  Phase phase = Phase::kStarting;
  std::string message;
};

ForeignPhase phase_of_foreign(const Json& job) {
  if (const Json& state = value_at(job, {"status", "state"}); state.is_object()) {
    const std::string word = text_in(state, {"phase"});
    const std::string message = text_in(state, {"message"});
    if (word == "Completed") return {Phase::kSucceeded};
    if (word == "Failed") return {Phase::kFailed, message};
    if (word == "Aborted" || word == "Terminated")
      return {Phase::kCancelled, "Volcano says " + word};
    if (word == "Restarting") return {Phase::kRestarting, message};
    return {word == "Pending" || word.empty() ? Phase::kStarting : Phase::kRunning};
  }
  for (const Phase phase :
       {Phase::kFailed, Phase::kSucceeded, Phase::kRestarting, Phase::kRunning}) {
    if (has_condition(job, name_of(phase)))
      return {phase, text_in(condition_in(job, name_of(phase)), {"message"})};
  }
  if (has_condition(job, "Suspended"))
    return {Phase::kStarting, "it is suspended, perhaps by a queue"};
  return {Phase::kStarting,
          value_at(job, {"status"}).empty() ? "no operator has taken it up yet" : ""};
}

class OperatorDeputy final : public KubeDeputy {
 public:
  OperatorDeputy(Supervision supervision, ClusterObjects on_cluster)
      : KubeDeputy(std::move(supervision), std::move(on_cluster)),

        review_(deputy_.loop()),
        last_lines_(deputy_.loop()) {
    struct stat index{};
    if (stat((deputy_.dir().logs() + "/index").c_str(), &index) == 0 &&
        !is_parked(deputy_.state().phase))
      logged_until_ = Instant(std::chrono::seconds(index.st_mtim.tv_sec) +
                              Duration(index.st_mtim.tv_nsec / 1000));
    const State& state = deputy_.state();
    attempt_ = state.attempt + (is_parked(state.phase) ? 1 : 0);
    if (!is_parked(state.phase)) status_.phase = state.phase;
    for (const RoleState& role : state.roles) {
      std::vector<MirroredReplica>& replicas = status_.roles.emplace_back();
      for (const ReplicaState& replica : role.replicas)
        replicas.push_back(is_parked(state.phase)
                               ? MirroredReplica()
                               : MirroredReplica{replica.stage, replica.outcome, replica.host});
    }
  }

 private:
  struct Log {
    LastLines last_lines;
    std::unique_ptr<LogFollower> follower;
  };

  void begin() override {
    const std::string& path = on_cluster_.foreign_job;
    const size_t slash = path.rfind('/');
    job_watch_.emplace(
        cluster_, mailbox_.sender(), path.substr(0, slash), by_name(path.substr(slash + 1)),
        ObjectWatch::Handlers{
            .on_change = [this](const Json& job, bool is_gone) { observe_job(job, is_gone); },
            .on_listed =
                [this] {
                  if (!pod_watch_) observe_job({}, true);
                },
            .on_trouble = [this](const std::string& problem) { note_trouble(problem); }});
    limit_start([this] { return status_.phase != Phase::kStarting; });
  }

  void observe_job(const Json& job, bool is_gone) {
    is_gone = is_gone || uid_in(job) != on_cluster_.foreign_uid;
    if (is_gone && !is_final(foreign_.phase)) {
      end_as({Phase::kCancelled, Cause::kCancelled, "its object was deleted from the cluster"});
      return;
    }
    if (!is_gone) foreign_ = phase_of_foreign(job);
    if (!pod_watch_) {
      pod_watch_.emplace(
          cluster_, mailbox_.sender(), on_cluster_.pods, by_label(on_cluster_.selector),
          ObjectWatch::Handlers{
              .on_change = [this](const Json& pod, bool gone) { observe_pod(pod, gone); },
              .on_listed = [this] { review_soon(); }});
    } else {
      review_soon();
    }
  }

  // The operators name a pod JOB-ROLE-INDEX, but a launcher JOB-launcher with perhaps more.
  std::optional<ReplicaRun> run_of(const std::string& pod) const {
    const std::string& path = on_cluster_.foreign_job;
    const std::string rest = pod.substr(std::min(pod.size(), path.size() - path.rfind('/'))) + "-";
    std::optional<ReplicaRun> run;
    for (size_t role = 0; role < deputy_.charter().roles.size(); ++role) {
      const RoleCharter& known = deputy_.charter().roles[role];
      if (!rest.starts_with(dns_label(known.name) + "-") || known.replicas == 0) continue;
      const auto index = parse_integer(pod.substr(pod.rfind('-') + 1)).value_or(0);
      const bool is_exact = rest == format("{}-{}-", dns_label(known.name), index);
      if (index < known.replicas && (is_exact || !run))
        run = {role, static_cast<int>(index), attempt_};
    }
    return run;
  }

  void observe_pod(const Json& pod, bool is_gone) {
    const auto run = run_of(name_in(pod));
    delays_.erase(name_in(pod));
    if (!run || is_ending_ || !pod.contains("spec")) return;
    const std::string main = text_in(pod["spec"]["containers"][0], {"name"});
    const ProcessId id{run->attempt, deputy_.charter().roles[run->role].name, run->index, "0"};
    MirroredReplica& replica = status_.roles[run->role].at(static_cast<size_t>(run->index));
    const bool has_ended = is_gone || is_finished(pod);
    replica = {.stage = has_ended                ? Stage::kEnded
                        : has_started(pod, main) ? Stage::kRunning
                                                 : Stage::kStarting,
               .outcome = text_in(pod, {"status", "phase"}) == "Succeeded" ? Outcome::kSucceeded
                          : has_ended                                      ? Outcome::kStopped
                                                                           : Outcome::kOpen,
               .host = text_in(pod, {"spec", "nodeName"})};
    if (const PodDelay delay = delay_of(pod); !delay.text.empty() && !has_ended)
      delays_[name_in(pod)] = describe(id) + " " + delay.text;
    const std::string key =
        format("{} {}", uid_in(pod), number_in(status_of_container(pod, main), {"restartCount"}));
    if (!is_gone && has_started(pod, main) && !logs_.contains(key)) follow(pod, main, id, key);
    if (auto failure = failure_of_pod(pod, main); failure && !is_being_deleted(pod) && !is_gone) {
      replica.outcome = Outcome::kFailed;
      failure->who = id;
      failure->at = now();
      if (!failure_ || foreign_.phase == Phase::kRestarting) failure_ = {std::move(*failure), key};
    }
    review_soon();
  }

  void follow(const Json& pod, const std::string& container, const ProcessId& id,
              const std::string& key) {
    Log& log = logs_[key];
    // A container that restarts in place is still being followed.
    if (const auto last = following_.find(uid_in(pod));
        last != following_.end() && last->second->follower)
      return;
    following_[uid_in(pod)] = &log;
    log.follower = std::make_unique<LogFollower>(
        cluster_, mailbox_.sender(), on_cluster_.pods + "/" + name_in(pod), container,
        [this, &log, id](std::string_view bytes, Instant at) {
          log.last_lines.add(bytes);
          deputy_.store({id}, bytes, bytes.empty() ? now() : at);
          if (!bytes.empty()) return;
          log.follower.reset();
          review_soon();
        },
        logged_until_);
  }

  void review_soon() {
    if (!std::exchange(is_review_due_, true)) review_.set(50ms, [this] { review(); });
  }

  void review() {
    is_review_due_ = false;
    if (is_ending_) return;
    if (is_final(foreign_.phase)) {
      const bool is_reading = std::ranges::any_of(
          logs_, [](const auto& entry) { return entry.second.follower != nullptr; });
      // Parameter servers and the like never end.
      if (!is_reading) conclude();
      if (!std::exchange(is_concluding_, true)) last_lines_.set(2s, [this] { conclude(); });
      return;
    }
    const bool begins = foreign_.phase == Phase::kRunning && !std::exchange(has_run_, true);
    status_.restarts_clock = begins && status_.phase == Phase::kStarting;
    status_.phase = foreign_.phase;
    status_.delay = !delays_.empty()                    ? delays_.begin()->second
                    : foreign_.phase == Phase::kRunning ? ""
                                                        : foreign_.message;
    if (!delays_.empty() && status_.delay != deputy_.state().delay) deputy_.remark(status_.delay);
    publish();
    if (begins) limit_running_time();
    deputy_.mark_current();
  }

  void publish() {
    if (is_parked(deputy_.state().phase)) deputy_.apply(Admitted{});
    if (published_ != status_) deputy_.apply(status_);
    status_.restarts_clock = false;
    published_ = status_;
  }

  // Volcano has no deadline of its own.
  void limit_running_time() {
    const std::optional<Duration> limit = deputy_.charter().timeout;
    if (!limit) return;
    deadline_.set(*limit - running_time(deputy_.state(), now()), [this, limit] {
      end_as({Phase::kFailed, Cause::kTimeout,
              "it ran past its timeout of " + format_duration(*limit)},
             false);
    });
  }

  void conclude() {
    if (is_ending_) return;
    GangEnded end{foreign_.phase};
    if (foreign_.phase != Phase::kSucceeded)
      end = {foreign_.phase, foreign_.phase == Phase::kFailed ? Cause::kUnknown : Cause::kCancelled,
             foreign_.message};
    if (foreign_.phase == Phase::kFailed && failure_) {
      end.failure = failure_->first;
      if (const auto log = logs_.find(failure_->second); log != logs_.end())
        end.failure->lines = log->second.last_lines.lines();
    }
    publish();
    end_as(end);
  }

  int attempt_ = 0;
  StatusMirrored status_;
  std::optional<StatusMirrored> published_;
  ForeignPhase foreign_;
  Instant logged_until_;
  std::map<std::string, Log> logs_;  // By pod and restart.
  std::map<std::string, Log*> following_;
  std::map<std::string, std::string> delays_;
  std::optional<std::pair<Failure, std::string>> failure_;  // With the key of its log.
  std::optional<ObjectWatch> job_watch_;
  std::optional<ObjectWatch> pod_watch_;
  Countdown review_;
  Countdown last_lines_;
  Countdown deadline_{deputy_.loop()};
  bool has_run_ = false;
  bool is_review_due_ = false;
  bool is_concluding_ = false;
};

}  // namespace

std::unique_ptr<KubeDeputy> deputy_of_operator(Supervision supervision, ClusterObjects on_cluster) {
  return std::make_unique<OperatorDeputy>(std::move(supervision), std::move(on_cluster));
}

}  // namespace covey
