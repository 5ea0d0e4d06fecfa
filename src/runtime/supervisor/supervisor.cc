#include "runtime/supervisor/supervisor.h"

#include <csignal>
#include "base/overloaded.h"
#include "runtime/logs/log_index.h"

namespace covey {
namespace {

// A stop that takes longer is explained.
constexpr Duration kQuietStop = std::chrono::seconds(1);

}  // namespace

Supervisor::Supervisor(Clock& clock, Lifecycle lifecycle, JobRecorder& recorder)
    : clock_(clock),
      lifecycle_(std::move(lifecycle)),
      recorder_(recorder),
      is_over_(is_final(lifecycle_.state().phase)) {}

void Supervisor::begin(std::unique_ptr<Target> target) {
  target_ = std::move(target);
  stall_watch_.emplace(clock_, lifecycle_, *target_, *this);
  if (is_parked(lifecycle_.state().phase)) {
    on_event(Admitted{target_->room()});
  } else {
    remark("its supervisor died, and a new one has taken the job over");
    // What the adoption causes waits behind this, which also sets the timers going.
    events_.emplace_back(Tick{});
    for (const Effect& effect : lifecycle_.adoption()) carry_out(effect);
    work_off_events();
  }
  for (const ControlRequest& request : std::exchange(early_requests_, {})) serve(request);
}

void Supervisor::refuse(const std::string& problem) {
  remark(problem);
  if (is_parked(lifecycle_.state().phase)) {
    on_event(StartRefused{problem});
  } else {
    on_event(GangEnded{Phase::kFailed, Cause::kUnknown,
                       "its supervisor died, and no other could take it over: " + problem});
  }
}

void Supervisor::drop_target() {
  stall_watch_.reset();
  target_.reset();
}

// An effect may cause an event. It waits its turn, so the record has the order that was applied.
void Supervisor::on_event(Event event) {
  events_.push_back(std::move(event));
  if (events_.size() == 1) work_off_events();
}

void Supervisor::work_off_events() {
  for (; !events_.empty(); events_.pop_front()) {
    if (is_over_) continue;
    const State& state = lifecycle_.state();
    const auto progress = [&] {
      return std::tuple(state.phase, state.attempt, state.wanted, state.room);
    };
    const auto before = progress();
    const Instant at = clock_.now();
    const std::vector<Effect> effects = lifecycle_.apply(events_.front(), at);
    is_over_ = is_final(state.phase) || is_parked(state.phase);
    recorder_.record(events_.front(), at, is_final(state.phase));
    for (const Effect& effect : effects) carry_out(effect);
    if (is_over_) {
      recorder_.on_over();
    } else if (before != progress()) {
      recorder_.on_progress();
    }
  }
  arm_timer();
}

void Supervisor::on_output(const Output& source, std::string_view bytes) {
  if (stall_watch_) stall_watch_->note_output(source);
  recorder_.store(source, bytes);
}

void Supervisor::on_agent_found(const ReplicaRun& run) {
  if (is_over_) return;
  const Instant at = clock_.now();
  lifecycle_.apply(AgentFound{run}, at);
  recorder_.record(AgentFound{run}, at, false);
}

void Supervisor::on_findings(const Findings& findings) {
  if (stall_watch_) stall_watch_->hear(findings);
}

void Supervisor::carry_out(const Effect& effect) {
  std::visit(Overloaded{[this](const OpenAttempt& open) { target_->open_attempt(open); },
                        [this](const StartReplica& start) { target_->start(start.run); },
                        [this](const AdoptReplica& adoption) { target_->adopt(adoption); },
                        [this](const StopReplica& stop) { target_->stop(stop.run); },
                        [this](const KillReplica& kill) { target_->kill(kill.run); },
                        [this](const Announce& announce) { remark(announce.text); }},
             effect);
}

void Supervisor::remark(const std::string& text) {
  on_output(remarks_of(lifecycle_.state().attempt), text + "\n");
}

void Supervisor::arm_timer() {
  const std::optional<Instant> deadline = lifecycle_.deadline();
  if (!deadline || deadline == armed_for_) return;
  armed_for_ = deadline;
  countdown_.set(*deadline - clock_.now(), [this] {
    armed_for_.reset();
    on_event(Tick{});
  });
}

void Supervisor::serve(const ControlRequest& request) {
  // A job that has not begun can stop at once. One that runs has to be adopted first.
  if (!target_ && !(is_stop(request) && is_parked(lifecycle_.state().phase))) {
    if (!std::holds_alternative<PassSignal>(request)) early_requests_.push_back(request);
    return;
  }
  std::visit(
      Overloaded{[this](const CancelRequested& cancel) {
                   if (target_) target_->before_cancel(cancel);
                   on_event(cancel);
                   // Somebody is waiting, and a long grace period would look like a hang.
                   if (slow_stop_) return;
                   slow_stop_.emplace(clock_).set(kQuietStop, [this] {
                     remark(
                         "waiting for the processes to end; a second Ctrl-C in `covey run`, or "
                         "`covey cancel --force`, kills them now");
                   });
                 },
                 [this](const SuspendRequested& suspend) { on_event(suspend); },
                 [this](const ScaleRequested& scale) { on_event(scale); },
                 [this](const RoomChanged& room) {
                   target_->take_gpus(room.gpus);
                   on_event(room);
                 },
                 [this](const PassSignal& pass) { target_->tell_agents(pass); },
                 [this](const TakeStacks& take) { stall_watch_->take_stacks(take.request); },
                 [this](const FollowPhases&) { recorder_.on_progress(); },
                 [](const FollowLogs&) {}},
      request);
}

void Supervisor::take_signal(int signal) {
  if (target_ && target_->take_signal(signal)) return;
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    serve(PassSignal{signal});
  } else if (const CancelRequested cancel{"its supervisor got " + signal_name(signal)}; target_) {
    on_event(cancel);
  } else {
    serve(cancel);
  }
}

}  // namespace covey
