#include "runtime/supervisor/supervisor.h"

#include <unistd.h>

#include <csignal>
#include <deque>

#include "base/error.h"
#include "base/overloaded.h"
#include "runtime/supervisor/clients.h"
#include "runtime/supervisor/forked_task.h"
#include "runtime/supervisor/log_keeper.h"
#include "runtime/supervisor/stall_watch.h"
#include "system/os/system.h"

namespace covey {
namespace {

// With its `covey run` gone nobody is waiting for a job, and nobody could hurry it along.
constexpr Duration kOrphanGrace = std::chrono::seconds(1);
// A stop that takes longer is explained.
constexpr Duration kQuietStop = std::chrono::seconds(1);

class Supervisor final : public TargetListener {
 public:
  explicit Supervisor(Supervision supervision)
      : dir_(supervision.dir),
        journal_(std::move(supervision.journal)),
        lifecycle_(std::move(supervision.lifecycle)),
        clients_(loop_, std::move(supervision.listener),
                 [this](const ControlRequest& request) { serve(request); }),
        logs_(loop_, dir_, lifecycle_.charter().metrics, clients_),
        signals_(loop_, {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2},
                 [this](int signal, int) { on_signal(signal); }),
        make_target_(std::move(supervision.make_target)),
        wind_up_(std::move(supervision.wind_up)) {
    journal_.open_directories(dir_);
    if (supervision.prepare) {
      preparation_.emplace(loop_, supervision.prepare, supervision.needed_to_prepare,
                           [this](const std::string& problem) {
                             if (problem.empty()) {
                               admit();
                             } else {
                               refuse(problem);
                             }
                           });
    }
    if (!supervision.lifeline) return;
    clients_.add(std::move(supervision.lifeline),
                 [this] { on_event(CancelRequested{"its `covey run` was killed", kOrphanGrace}); });
  }

  void run() {
    if (!preparation_) admit();
    loop_.run();
    preparation_.reset();
    stall_watch_.reset();
    target_.reset();
    State state = lifecycle_.state();
    if (wind_up_) wind_up_(state);
    unlink(dir_.control().c_str());
    logs_.before_outcome();
    if (!journal_.finish(state)) add_to_verdict(state, kOutcomeNotSaved, false);
    logs_.after_outcome();
    clients_.tell_ended(state);
  }

  // An effect may cause an event. It waits its turn, so the journal has the order that was applied.
  void on_event(Event event) override {
    // A job that has not begun stops at once, and whoever reads that expects no process to remain.
    if (std::holds_alternative<CancelRequested>(event) ||
        std::holds_alternative<SuspendRequested>(event)) {
      preparation_.reset();
    }
    events_.push_back(std::move(event));
    if (events_.size() > 1) return;
    for (; !events_.empty(); events_.pop_front()) {
      if (over_) continue;
      const State& state = lifecycle_.state();
      const auto standing = [&] {
        return std::tuple(state.phase, state.attempt, state.wanted, state.room);
      };
      const auto before = standing();
      const Instant at = now();
      const std::vector<Effect> effects = lifecycle_.apply(events_.front(), at);
      over_ = is_final(state.phase) || is_parked(state.phase);
      // Whoever reads the journal must not find the job ended before it has been wound up.
      if (is_final(state.phase)) {
        journal_.append_at_finish(events_.front(), at);
      } else {
        journal_.append(events_.front(), at);
      }
      for (const Effect& effect : effects) carry_out(effect);
      if (!over_ && before != standing()) clients_.tell_phase(lifecycle_);
    }
    if (over_) loop_.stop();
    arm_timer();
  }

  void on_output(const Output& source, std::string_view bytes) override {
    if (stall_watch_) stall_watch_->note_output(source);
    logs_.store(source, bytes, now());
  }

  void on_findings(const Findings& findings) override {
    if (stall_watch_) stall_watch_->hear(findings);
  }

 private:
  void admit() {
    if (over_) return;
    try {
      target_ = make_target_(loop_, *this);
    } catch (const Error& error) {
      refuse(error.what());
      return;
    }
    stall_watch_.emplace(loop_, lifecycle_, *target_, *this);
    on_event(Admitted{target_->room()});
    for (const ControlRequest& request : std::exchange(early_requests_, {})) serve(request);
  }

  void refuse(const std::string& problem) {
    remark(problem);
    on_event(StartRefused{problem});
  }

  void carry_out(const Effect& effect) {
    std::visit(Overloaded{[this](const OpenAttempt& open) { target_->open_attempt(open); },
                          [this](const StartReplica& start) { target_->start(start.run); },
                          [this](const StopReplica& stop) { target_->stop(stop.run); },
                          [this](const KillReplica& kill) { target_->kill(kill.run); },
                          [this](const Announce& announce) { remark(announce.text); }},
               effect);
  }

  void remark(const std::string& text) {
    on_output(remarks_of(lifecycle_.state().attempt), text + "\n");
  }

  void arm_timer() {
    const std::optional<Instant> deadline = lifecycle_.deadline();
    if (!deadline || deadline == armed_for_) return;
    armed_for_ = deadline;
    countdown_.set(*deadline - now(), [this] {
      armed_for_.reset();
      on_event(Tick{});
    });
  }

  void serve(const ControlRequest& request) {
    if (const auto* cancel = std::get_if<CancelRequested>(&request)) {
      on_event(*cancel);
      explain_slow_stop();
    }
    if (const auto* suspend = std::get_if<SuspendRequested>(&request)) on_event(*suspend);
    if (const auto* pass = std::get_if<PassSignal>(&request)) pass_signal(pass->signal);
    if (std::holds_alternative<FollowPhases>(request) && target_) clients_.tell_phase(lifecycle_);
    if (const auto* take = std::get_if<TakeStacks>(&request); take != nullptr && stall_watch_)
      stall_watch_->take_stacks(take->request);
    const auto* scale = std::get_if<ScaleRequested>(&request);
    const auto* room = std::get_if<RoomChanged>(&request);
    if (!target_) {
      if (scale != nullptr || room != nullptr) early_requests_.push_back(request);
    } else if (scale != nullptr) {
      on_event(*scale);
    } else if (room != nullptr) {
      target_->take_gpus(room->gpus);
      on_event(*room);
    }
  }

  void pass_signal(int signal) {
    if (target_) target_->tell_agents(PassSignal{signal});
  }

  // Somebody is waiting, and a long grace period would look like a hang.
  void explain_slow_stop() {
    if (slow_stop_) return;
    slow_stop_.emplace(loop_).set(kQuietStop, [this] {
      remark(
          "waiting for the processes to end; a second Ctrl-C in `covey run`, or "
          "`covey cancel --force`, kills them now");
    });
  }

  void on_signal(int signal) {
    if (target_ && target_->take_signal(signal)) return;
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      pass_signal(signal);
    } else {
      on_event(CancelRequested{"its supervisor got " + signal_name(signal)});
    }
  }

  JobDir dir_;
  EventLoop loop_;
  Journal journal_;
  Lifecycle lifecycle_;
  Clients clients_;
  LogKeeper logs_;
  SignalWatch signals_;
  Countdown countdown_{loop_};
  std::optional<Countdown> slow_stop_;
  std::optional<Instant> armed_for_;
  std::deque<Event> events_;
  bool over_ = false;
  TargetFactory make_target_;
  std::function<void(State&)> wind_up_;
  std::optional<ForkedTask> preparation_;
  std::unique_ptr<Target> target_;
  std::optional<StallWatch> stall_watch_;
  std::vector<ControlRequest> early_requests_;
};

}  // namespace

void add_to_verdict(State& state, const std::string& problem, bool spoils) {
  if (!state.verdict || problem.empty()) return;
  Verdict& verdict = *state.verdict;
  if (spoils && verdict.phase == Phase::kSucceeded) {
    state.phase = Phase::kFailed;
    verdict = {Phase::kFailed, "unknown", "its processes succeeded, but " + problem};
  } else {
    verdict.reason += (verdict.reason.empty() ? "" : "; ") + problem;
  }
}

void supervise(Supervision supervision) { Supervisor(std::move(supervision)).run(); }

}  // namespace covey
