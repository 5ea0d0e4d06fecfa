#include "runtime/supervisor/deputy.h"

#include <fcntl.h>
#include <unistd.h>

#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

Deputy::Deputy(Supervision supervision)
    : dir_(supervision.dir),
      journal_(std::move(supervision.journal)),
      lifecycle_(std::move(supervision.lifecycle)),
      clients_(loop_, std::move(supervision.listener),
               [this](const ControlRequest& request) { serve(request); }),
      logs_(loop_, dir_, lifecycle_.charter().metrics, clients_),
      last_event_(supervision.last_event) {
  journal_.open_directories(dir_);
}

void Deputy::run(std::function<void(const ControlRequest&)> forward) {
  forward_ = std::move(forward);
  if (!has_left_) loop_.run();
  logs_.before_outcome();
  // In this order on the disk too: with neither the state nor the note, the job would count as
  // lost, and with both it would be looked for on its cluster again.
  journal_.checkpoint(state());
  journal_.sync();
  unlink(dir_.deputy().c_str());
  fsync(try_open(parent_of(dir_.deputy()), O_RDONLY).get());
  unlink(dir_.control().c_str());
  if (!journal_.finish(state())) lifecycle_.apply(kOutcomeNotSaved, now());
  logs_.after_outcome();
  clients_.tell_ended(state());
}

void Deputy::serve(const ControlRequest& request) {
  if (std::holds_alternative<FollowPhases>(request)) {
    if (is_current_) clients_.tell_phase(lifecycle_);
  } else if (!std::holds_alternative<FollowLogs>(request)) {
    forward_(request);
  }
}

std::vector<Effect> Deputy::record(const Event& event, Instant at) {
  const std::pair before(state().phase, state().attempt);
  std::vector<Effect> effects = lifecycle_.apply(event, at);
  if (is_final(state().phase) || state().phase == Phase::kSuspended) return effects;
  journal_.append(event, at);
  if (is_current_ && before != std::pair(state().phase, state().attempt))
    clients_.tell_phase(lifecycle_);
  return effects;
}

void Deputy::apply(const Event& event) {
  for (const Effect& effect : record(event, now())) {
    if (const auto* announce = std::get_if<Announce>(&effect)) remark(announce->text);
  }
}

void Deputy::replay(const Event& event, Instant at) { record(event, last_event_ = at); }

void Deputy::adopt(State state) {
  lifecycle_ = Lifecycle(charter(), std::move(state));
  if (is_final(this->state().phase)) return;
  journal_.checkpoint(this->state());
  if (is_current_) clients_.tell_phase(lifecycle_);
}

void Deputy::mark_current() {
  if (!std::exchange(is_current_, true)) clients_.tell_phase(lifecycle_);
}

void Deputy::store(const Output& source, std::string_view bytes, Instant at) {
  logs_.store(source, bytes, at);
}

void Deputy::remark(const std::string& text) {
  store(remarks_of(std::max(state().attempt, 1)), text + "\n", now());
}

void Deputy::leave() {
  if (!is_final(state().phase) && !(is_parked(state().phase) && state().pause))
    lifecycle_.apply(SupervisorLost{}, now());
  has_left_ = true;
  loop_.stop();
}

State Deputy::state_after(const Event& event) const {
  return covey::state_after(charter(), state(), event, now());
}

Event stop_from_afar(const ControlRequest& request) {
  if (const auto* cancel = std::get_if<CancelRequested>(&request))
    return GangEnded{Phase::kCancelled, cancel->cause, cancel->reason};
  return GangLost{std::get<SuspendRequested>(request)};
}

}  // namespace covey
