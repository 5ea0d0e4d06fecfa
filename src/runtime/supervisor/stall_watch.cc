#include "runtime/supervisor/stall_watch.h"

#include <algorithm>

namespace covey {
namespace {

constexpr int kTicksInStall = 10;
constexpr Duration kInquiryPatience = std::chrono::seconds(10);

}  // namespace

StallWatch::StallWatch(Clock& clock, const Lifecycle& lifecycle, Target& target,
                       TargetListener& listener)
    : clock_(clock), lifecycle_(lifecycle), target_(target), listener_(listener), ticker_(clock) {
  if (lifecycle.charter().stall_timeout) tick();
}

// What a helper or a sidecar prints is no sign of progress.
void StallWatch::note_output(const Output& source) {
  if (!source.id.process.empty() && is_digit(source.id.process.front())) quiet_ticks_ = 0;
}

bool StallWatch::is_training() const {
  const State& state = lifecycle_.state();
  return state.phase == Phase::kRunning && !state.verdict && !state.pause && !state.inquest &&
         state.attempt == watched_attempt_;
}

void StallWatch::tick() {
  ticker_.set(lifecycle_.charter().stall_timeout.value() / kTicksInStall, [this] { tick(); });
  quiet_ticks_ = is_training() ? quiet_ticks_ + 1 : 0;
  watched_attempt_ = lifecycle_.state().attempt;
  if (quiet_ticks_ > kTicksInStall && !std::exchange(is_suspicious_, true)) inquire("");
}

void StallWatch::take_stacks(const std::string& request) {
  if (!request.empty()) inquire(request);
}

void StallWatch::inquire(const std::string& request) {
  const int number = next_number_++;
  Inquiry& inquiry = inquiries_[number] = {request};
  inquiry.awaited = target_.tell_agents(
      Inquire{number, request.empty() ? lifecycle_.charter().stall_timeout : std::nullopt});
  inquiry.patience = std::make_unique<Countdown>(clock_);
  inquiry.patience->set(inquiry.awaited == 0 ? Duration() : kInquiryPatience,
                        [this, number] { conclude(number); });
}

void StallWatch::hear(const Findings& findings) {
  const auto found = inquiries_.find(findings.number);
  if (found == inquiries_.end()) return;
  Inquiry& inquiry = found->second;
  inquiry.quiet = std::min(inquiry.quiet, findings.output_age.value_or(Duration::max()));
  std::ranges::copy(findings.samples, std::back_inserter(inquiry.samples));
  if (--inquiry.awaited == 0) conclude(findings.number);
}

void StallWatch::conclude(int number) {
  const auto ended = inquiries_.extract(number);
  const Inquiry& inquiry = ended.mapped();
  if (inquiry.request.empty()) {
    judge(inquiry);
  } else {
    listener_.on_event(StacksTaken{inquiry.request, group_stacks(inquiry.samples)});
  }
}

void StallWatch::judge(const Inquiry& inquiry) {
  is_suspicious_ = false;
  const Duration limit = lifecycle_.charter().stall_timeout.value();
  if (!is_training() || quiet_ticks_ <= kTicksInStall) return;
  if (inquiry.quiet < limit) {
    quiet_ticks_ = static_cast<int>(inquiry.quiet * kTicksInStall / limit);
    return;
  }
  const Instant since = clock_.now() - limit * std::exchange(quiet_ticks_, 0) / kTicksInStall;
  const std::vector<RoleCharter>& roles = lifecycle_.charter().roles;
  std::vector<StackSample> samples = inquiry.samples;
  // Where no agent answers, the first replica that runs stands for them all.
  for (size_t role = 0; role < roles.size() && samples.empty(); ++role) {
    const std::vector<ReplicaState>& replicas = lifecycle_.state().roles[role].replicas;
    const auto running = std::ranges::find(replicas, Stage::kRunning, &ReplicaState::stage);
    if (running == replicas.end()) continue;
    const auto index = static_cast<int>(running - replicas.begin());
    samples.push_back({{running->attempt, roles[role].name, index}, {}, running->host});
  }
  if (samples.empty()) return;
  Failure failure = blame_stall(samples, since, limit, lifecycle_.deserter());
  failure.is_unclear = failure.is_unclear || inquiry.awaited > 0 || inquiry.samples.empty();
  // One that has ended can no longer fail, so another brings the news.
  const ProcessId& bearer = failure.guilt == Guilt::kSuspect ? samples.front().who : failure.who;
  const ReplicaRun run = lifecycle_.run_of(bearer);
  if (failure.guilt == Guilt::kSuspect) failure.guilt = Guilt::kCulprit;
  listener_.on_event(ReplicaFailed{run, std::move(failure)});
}

}  // namespace covey
