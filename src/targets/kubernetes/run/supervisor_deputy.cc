#include "base/format.h"
#include "base/json.h"
#include "runtime/link/file_transfer.h"
#include "runtime/supervisor/mirror.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/kube_deputy.h"
#include "targets/kubernetes/run/pod_supervisor.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

class SupervisorDeputy final : public KubeDeputy {
 public:
  SupervisorDeputy(Supervision supervision, ClusterObjects on_cluster,
                   std::optional<Delivery> delivery)
      : KubeDeputy(std::move(supervision), std::move(on_cluster)),
        mirror_(deputy_, delivery.has_value()),
        name_(delivery ? delivery->pod : on_cluster_.supervisor),
        retry_(deputy_.loop()),
        last_resort_(deputy_.loop()) {
    if (delivery) delivery_ = std::make_shared<Delivery>(std::move(*delivery));
  }

 private:
  ContainerAddress address() const { return {on_cluster_.pods + "/" + name_, "covey"}; }

  void begin() override {
    dial_ = dial_through_api(cluster_, address(), kUsualGatePort);
    watch_.emplace(
        cluster_, mailbox_.sender(), on_cluster_.pods, by_name(name_),
        ObjectWatch::Handlers{
            .on_change = [this](const Json& pod, bool is_gone) { observe(pod, is_gone); },
            .on_listed =
                [this] {
                  if (!was_seen_)
                    lose(
                        "is gone, with the job's outcome: it was lost, deleted, or kept past "
                        "`keepFor`");
                },
            .on_trouble = [this](const std::string& problem) { note_trouble(problem); }});
    if (!delivery_) return;
    deputy_.mark_current();
    limit_start([this] { return !delivery_; });
  }

  void lose(const std::string& what_happened) {
    end_as({Phase::kFailed, delivery_ ? "start-failed" : "node-lost",
            "its supervisor's pod " + what_happened});
  }

  void observe(const Json& pod, bool is_gone) {
    was_seen_ = true;
    if (is_ending_) return;
    auto failure = failure_of_pod(pod, "covey");
    if (const Json& crash =
            value_at(status_of_container(pod, "covey"), {"lastState", "terminated"});
        delivery_ && !failure && crash.is_object()) {
      failure = {.detail = text_in(crash, {"message"})};
    }
    if (is_gone || is_finished(pod) || (failure && delivery_)) {
      const std::string detail = failure ? failure->detail : "it was deleted";
      lose(format("{}: {}{}", delivery_ ? "could not start" : "was lost", detail,
                  advice_on_missing_shell(detail)));
      return;
    }
    if (const PodDelay delay = delay_of(pod); delivery_ && !delay.text.empty()) {
      const std::string reason = "its supervisor " + delay.text;
      if (!deputy_.state().delay.starts_with(reason)) deputy_.apply(Delayed{reason});
    }
    if (has_started(pod, "covey") && !std::exchange(is_running_, true)) connect();
  }

  // On another thread. What has been done is not done again.
  static void deliver(const SharedCluster& cluster, const ContainerAddress& where, const Dial& dial,
                      const PodFiles& files, Delivery& delivery) {
    if (delivery.uploads) {
      KubeApi api(cluster, {});
      upload_program(api, where, StaticProgram::kSupervisor);
      delivery.uploads = false;
    }
    const Fd gate = dial();
    if (delivery.code) put_file(gate, delivery.code->get(), kSupervisorCode);
    delivery.code.reset();
    if (!delivery.has_files) files.deliver(gate, {}, true);
    delivery.has_files = true;
    put_file(gate, memory_file(delivery.order).get(), kSupervisorOrder);
  }

  void connect() {
    channel_.reset();
    if (is_ending_) return;
    mailbox_.in_background([this, cluster = cluster_, where = address(), dial = dial_,
                            files = files_, delivery = delivery_]() -> Callback {
      try {
        if (delivery) deliver(cluster, where, dial, files, *delivery);
        return [this, socket = std::make_shared<Fd>(dial())] { follow(std::move(*socket)); };
      } catch (const UnsuitableImage& error) {
        return [this, problem = std::string(error.what())] { lose("could not start: " + problem); };
      } catch (const UndeliverableFiles& error) {
        return [this, problem = std::string(error.what())] {
          lose("could not be given the job's files: " + problem);
        };
      } catch (const Error& error) {
        return [this, problem = std::string(error.what())] { try_again(problem); };
      }
    });
  }

  void try_again(const std::string& problem) {
    constexpr int kQuietFailures = 10;
    if (++failures_ == kQuietFailures)
      note_trouble("cannot reach the job's supervisor: " + problem);
    retry_.set(std::min<Duration>(failures_ * failures_ * 10ms, 3s), [this] { connect(); });
  }

  void follow(Fd socket) {
    if (is_ending_) return;
    failures_ = 0;
    if (std::exchange(delivery_, {})) {
      on_cluster_.supervisor = name_;
      on_cluster_.save(deputy_.dir());
    }
    if (!std::exchange(is_collecting_, true)) keep_collecting();
    channel_ = std::make_unique<Channel>(
        deputy_.loop(), std::move(socket),
        [this](const Json& header, std::string_view payload) {
          if (is_ending_) return;
          mirror_.take(header, payload);
          if (const auto& ending = mirror_.ending()) end_with(*ending, true, ending->attempt > 0);
        },
        [this] {
          channel_.reset();
          try_again("the connection was closed");
        });
    channel_->send({{"type", "feed"}, {"from", mirror_.restart()}});
    for (const ControlRequest& request : stops_) channel_->send(encode_request(request));
  }

  void serve(const ControlRequest& request) override {
    if (delivery_) {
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

  Mirror mirror_;
  std::string name_;
  std::shared_ptr<Delivery> delivery_;
  Dial dial_;
  std::optional<ObjectWatch> watch_;
  std::unique_ptr<Channel> channel_;
  std::vector<ControlRequest> stops_;  // Said again on each new connection.
  Countdown retry_;
  Countdown last_resort_;
  int failures_ = 0;
  bool was_seen_ = false;
  bool is_running_ = false;
  bool is_collecting_ = false;
};

}  // namespace

std::unique_ptr<KubeDeputy> deputy_of_supervisor(Supervision supervision, ClusterObjects on_cluster,
                                                 std::optional<Delivery> delivery) {
  return std::make_unique<SupervisorDeputy>(std::move(supervision), std::move(on_cluster),
                                            std::move(delivery));
}

}  // namespace covey
