#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/link/file_transfer.h"
#include "runtime/protocol/channel.h"
#include "runtime/supervisor/mirror.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/kube_deputy.h"
#include "targets/kubernetes/run/pod_removal.h"
#include "targets/kubernetes/run/reach.h"
#include "targets/kubernetes/run/saved_job.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// A supervisor on a node that is said to be silent has this long to answer all the same.
constexpr Duration kAnswerPatience = 5s;
// Files that were collected this recently are not worth waiting for a node that may come back.
constexpr Duration kRecentCollection = 2min;

// Follows a job from one supervisor's pod to the next.
//
// A pod that is stopped hands the job to a successor itself, and the feed goes on where it was. For
// one that is lost without warning, this starts the successor, from the state that was saved in the
// cluster and the files that have got home.
class SupervisorDeputy final : public KubeDeputy {
 public:
  SupervisorDeputy(Supervision supervision, ClusterObjects on_cluster,
                   std::optional<Delivery> first)
      : KubeDeputy(std::move(supervision), std::move(on_cluster)),
        retry_(deputy_.loop()),
        last_resort_(deputy_.loop()),
        answer_limit_(deputy_.loop()),
        is_starting_(first.has_value()) {
    mirror_.emplace(deputy_, is_starting_);
    if (first) delivery_ = std::make_shared<Delivery>(std::move(*first));
    name_ = is_starting_ ? name_in(Json::parse(delivery_->order.supervisor_pod))
                         : on_cluster_.supervisor;
  }

 private:
  ContainerAddress address() const { return {on_cluster_.pods + "/" + name_, "covey"}; }

  void begin() override {
    watch_.emplace(
        cluster_, mailbox_.sender(), on_cluster_.pods,
        by_label(format("{},!{}", on_cluster_.selector, kRoleLabel)),
        ObjectWatch::Handlers{
            .on_change = [this](const Json& pod, bool is_gone) { observe(pod, is_gone); },
            .on_listed =
                [this] {
                  is_listed_ = true;
                  review();
                },
            .on_trouble = [this](const std::string& problem) { note_trouble(problem); }});
    if (!is_starting_) return;
    deputy_.mark_current();
    limit_start([this] { return !is_starting_; });
  }

  void lose(const std::string& what_happened) {
    end_as({Phase::kFailed, is_starting_ ? Cause::kStartFailed : Cause::kNodeLost,
            "its supervisor's pod " + what_happened});
  }

  void observe(const Json& pod, bool is_gone) {
    if (!is_supervisor_pod(name_in(pod))) return;
    generation_ = std::max(generation_, generation_of(pod));
    const auto failure = failure_of_pod(pod, "covey");
    const bool has_ended = is_gone || is_finished(pod) || is_only_held(pod);
    if (name_in(pod) == name_) {
      last_fate_ = is_node_silent(pod) ? silence_of(text_in(pod, {"spec", "nodeName"}))
                   : failure           ? failure->detail
                                       : "it was deleted";
      if (is_node_silent(pod)) collection_.hang_up();
    }
    pods_[name_in(pod)] = pod;
    if (has_ended) pods_.erase(name_in(pod));
    if (is_listed_) review();
  }

  // Only its kubelet would complete the pod's deletion. Until the cluster evicts it, the node may
  // come back, with files that are nowhere else.
  bool seems_lost_with_node() const {
    const auto found = pods_.find(name_);
    if (found == pods_.end()) return false;
    const Json& pod = found->second;
    if (!has_started(pod, "covey"))
      return text_in(condition_in(pod, "DisruptionTarget"), {"reason"}) == "DeletionByTaintManager";
    return is_node_silent(pod) && (is_being_deleted(pod) || !on_cluster_.has_files() ||
                                   now() < last_collected_ + kRecentCollection);
  }

  // Removes the pod unless it answers, and its successor follows from that.
  void check_on_node() {
    if (!seems_lost_with_node() || std::exchange(is_checking_, true)) return;
    const auto has_answered = std::make_shared<bool>();
    mailbox_.in_background(
        [dial = dial_through_api(cluster_, address(), kUsualGatePort), has_answered]() -> Callback {
          try {
            dial();
          } catch (const Error&) {
            return [] {};
          }
          return [has_answered] { *has_answered = true; };
        });
    answer_limit_.set(kAnswerPatience, [this, has_answered, asked = name_] {
      if (!*has_answered && asked == name_ && seems_lost_with_node()) remove_by_force();
      is_checking_ = false;
      review();
    });
  }

  void remove_by_force() {
    mailbox_.in_background([cluster = cluster_, path = address().pod_path]() -> Callback {
      try {
        KubeApi(cluster, {}).remove(path, {0});
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next check tries again.
      }
      return [] {};
    });
  }

  void review() {
    if (is_ending_ || is_replacing_) return;
    if (!pods_.contains(name_) && !move_on()) return;
    check_on_node();
    const Json& pod = pods_.at(name_);
    if (is_starting_) {
      const Json& crash = value_at(status_of_container(pod, "covey"), {"lastState", "terminated"});
      // One that has tired of waiting for its program starts again.
      const bool has_crashed =
          crash.is_object() && number_in(crash, {"exitCode"}) != kExitUnavailable;
      const auto failure = failure_of_pod(pod, "covey");
      if (has_crashed || (failure && failure->exit_code != kExitUnavailable)) {
        const std::string detail = failure ? failure->detail : text_in(crash, {"message"});
        lose("could not start: " + detail + advice_on_missing_shell(detail));
        return;
      }
      const std::string reason = "its supervisor " + delay_of(pod).text;
      if (!delay_of(pod).text.empty() && !deputy_.state().delay.starts_with(reason))
        deputy_.apply(Delayed{
            reason + (is_unschedulable(pod) ? "; `supervisorPod` can send it elsewhere" : "")});
    }
    if (has_started(pod, "covey") && !std::exchange(is_running_, true)) connect();
    if (!is_running_ && !is_starting_) deputy_.mark_current();
  }

  // False if there is no pod to move on to yet.
  bool move_on() {
    channel_.reset();
    collection_.hang_up();
    is_running_ = false;
    ++connection_;
    if (is_starting_) {
      lose("could not start: " + last_fate_ + advice_on_missing_shell(last_fate_));
      return false;
    }
    if (pods_.empty()) {
      replace();
      return false;
    }
    name_ = std::ranges::min_element(pods_, {}, [](const auto& pod) {
              return generation_of(pod.second);
            })->first;
    delivery_.reset();
    return true;
  }

  // Also for a successor that its predecessor has left without an order.
  void replace() {
    is_replacing_ = true;
    mailbox_.in_background([this, cluster = cluster_, dir = deputy_.dir(),
                            generation = generation_ + 1, needs_pod = pods_.empty()]() -> Callback {
      std::shared_ptr<Delivery> delivery;
      try {
        PodOrder order = kept_pod_order(dir);
        std::shared_ptr<Fd> code = kept_code(dir, order);
        delivery = std::make_shared<Delivery>(Delivery{std::move(order), std::move(code)});
        const PodJob job = delivery->order.job();
        KubeApi api(cluster, 10min);
        const std::optional<SavedJob> saved = fetch_saved_job(api, job);
        Json pod;
        if (saved && needs_pod && !is_final(saved->state.phase) && !is_parked(saved->state.phase))
          pod = api.create(
              job.path_of("pods"),
              successor_of(Json::parse(delivery->order.supervisor_pod), job, generation));
        return [this, delivery, saved, pod] { carry_on(delivery, saved, pod); };
      } catch (const Error& error) {
        return [this, problem = std::string(error.what())] {
          lose(format("was lost: {}; no other could be started: {}", last_fate_, problem));
        };
      }
    });
  }

  void carry_on(const std::shared_ptr<Delivery>& delivery, const std::optional<SavedJob>& saved,
                const Json& new_pod) {
    is_replacing_ = false;
    if (is_ending_) return;
    if (!saved) {
      lose("is gone, with the job's outcome: it was lost, deleted, or kept past `keepFor`");
      return;
    }
    if (saved->at > deputy_.last_event() || is_final(saved->state.phase))
      deputy_.adopt(saved->state);
    const State& state = deputy_.state();
    const std::string finished = finished_replicas(state);
    const bool has_finished_files =
        saved->has_files && !finished.empty() && finished != on_cluster_.finished_at_home;
    deputy_.remark(format(
        "its supervisor's pod was lost, and with it any output that had not been copied here: {}",
        last_fate_));
    if (has_finished_files)
      deputy_.apply(WindUpFailed{
          "the last files of a finished replica had not got home when its supervisor's pod was "
          "lost; `covey cp` has the rest, and an output on a claim cannot be lost so",
          true});
    if (is_final(state.phase) || is_parked(state.phase)) {
      end_with(state, true);
      return;
    }
    delivery->order.state = state;
    delivery->order.is_after_loss = true;
    delivery->order.stored_at_home = stream_sizes(deputy_.dir());
    mirror_.emplace(deputy_, true);
    if (!new_pod.is_null()) pods_.try_emplace(name_ = name_in(new_pod), new_pod);
    delivery_ = delivery;
    is_running_ = false;
    review();
  }

  // On another thread.
  static void deliver(const SharedCluster& cluster, const ContainerAddress& where, const Dial& dial,
                      const FileExchange& files, const Delivery& delivery) {
    if (delivery.order.job().options.agent_image.empty()) {
      KubeApi api(cluster, {});
      upload_program(api, where, bytes_of(StaticProgram::kSupervisor));
    }
    const Fd gate = dial();
    if (delivery.code) put_file(gate, delivery.code->get(), kSupervisorCode);
    files.deliver(gate, {}, true);
    put_file(gate, memory_file(dump(delivery.order)).get(), kSupervisorOrder);
  }

  void connect() {
    channel_.reset();
    if (is_ending_) return;
    // A successor that was never given its program cannot be asked.
    const bool is_successor = name_ != on_cluster_.supervisor && !delivery_;
    if (is_successor && failures_ >= kQuietFailures) {
      failures_ = 0;
      replace();
      return;
    }
    mailbox_.in_background([this, cluster = cluster_, where = address(), files = files_,
                            delivery = delivery_, is_successor,
                            number = ++connection_]() -> Callback {
      Callback next;
      try {
        const Dial dial = dial_through_api(cluster, where, kUsualGatePort);
        if (delivery) deliver(cluster, where, dial, files, *delivery);
        if (is_successor) get_files(dial(), kSupervisorOrder, [](std::string_view) {});
        next = [this, socket = std::make_shared<Fd>(dial())] { follow(std::move(*socket)); };
      } catch (const NoSuchPath&) {
        next = [this] { replace(); };
      } catch (const UnsuitableImage& error) {
        next = [this, problem = std::string(error.what())] { lose("could not start: " + problem); };
      } catch (const UndeliverableFiles& error) {
        next = [this, problem = std::string(error.what())] {
          lose("could not be given the job's files: " + problem);
        };
      } catch (const Error& error) {
        next = [this, problem = std::string(error.what())] { try_again(problem); };
      }
      return [this, number, next] {
        if (number == connection_) next();
      };
    });
  }

  void try_again(const std::string& problem) {
    if (++failures_ == kQuietFailures)
      note_trouble("cannot reach the job's supervisor: " + problem);
    retry_.set(pause_.next(), [this, number = connection_] {
      if (number == connection_) connect();
    });
  }

  void follow(Fd socket) {
    if (is_ending_) return;
    failures_ = 0;
    pause_.reset();
    const std::shared_ptr<Delivery> delivered = std::exchange(delivery_, {});
    if (delivered) last_collected_ = now();
    if (std::exchange(on_cluster_.supervisor, name_) != name_) on_cluster_.save(deputy_.dir());
    if (!std::exchange(is_collecting_, true)) keep_collecting();
    channel_ = std::make_unique<Channel>(
        deputy_.loop(), std::move(socket),
        [this](const Json& header, std::string_view payload) {
          if (is_ending_) return;
          mirror_->take(header, payload);
          if (payload.empty()) hurry_collection();
          if (const auto& ending = mirror_->ending()) end_with(*ending, true, ending->attempt > 0);
        },
        [this] {
          channel_.reset();
          try_again("the connection was closed");
        });
    channel_->send({{"type", "feed"}, {"from", mirror_->restart()}});
    for (const ControlRequest& request : stops_) channel_->send(encode_request(request));
    try {
      if (std::exchange(is_starting_, false))
        keep_pod_order(deputy_.dir(), delivered->order, delivered->code);
    } catch (const Error& error) {
      deputy_.remark(
          format("{}; the job would end if its supervisor's pod were lost", error.what()));
    }
  }

  void serve(const ControlRequest& request) override {
    if (is_starting_) {
      KubeDeputy::serve(request);
      return;
    }
    if (channel_) channel_->send(encode_request(request));
    if (is_stop(request)) stops_.push_back(request);
    // Whoever insists is not kept waiting for a supervisor that does not answer.
    const auto* cancel = std::get_if<CancelRequested>(&request);
    if (cancel != nullptr && cancel->grace == Duration::zero())
      last_resort_.set(channel_ ? 15s : 2s, [this, request] { KubeDeputy::serve(request); });
  }

  static constexpr int kQuietFailures = 10;

  std::optional<Mirror> mirror_;
  std::map<std::string, Json> pods_;  // The supervisors' that have not ended.
  std::string name_;                  // Of the one that is followed.
  std::string last_fate_ = "it was deleted";
  std::shared_ptr<Delivery> delivery_;  // What that one is still to be given.
  std::optional<ObjectWatch> watch_;
  std::unique_ptr<Channel> channel_;
  std::vector<ControlRequest> stops_;  // Said again on each new connection.
  Countdown retry_;
  Countdown last_resort_;
  Countdown answer_limit_;
  Backoff pause_{10ms, 3s, 1.7};
  int generation_ = 0;
  int connection_ = 0;  // Counts the tries, so that one for an earlier pod comes to nothing.
  int failures_ = 0;
  bool is_starting_;
  bool is_listed_ = false;
  bool is_running_ = false;
  bool is_replacing_ = false;
  bool is_checking_ = false;
  bool is_collecting_ = false;
};

}  // namespace

std::unique_ptr<KubeDeputy> deputy_of_supervisor(Supervision supervision, ClusterObjects on_cluster,
                                                 std::optional<Delivery> first) {
  return std::make_unique<SupervisorDeputy>(std::move(supervision), std::move(on_cluster),
                                            std::move(first));
}

}  // namespace covey
