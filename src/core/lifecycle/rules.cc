// How a Lifecycle answers a failure or a success: the job's rules, then its retries.

#include <algorithm>

#include "base/format.h"
#include "core/lifecycle/lifecycle.h"

namespace covey {
namespace {

// A run this long shows that the job is not in a crash loop, so backoff starts over.
constexpr Duration kHealthyRun = std::chrono::minutes(1);
constexpr int kMostDoublings = 5;

bool covers(const ExitCodes& codes, const Failure* failure) {
  return codes.empty() ||
         (failure != nullptr && std::ranges::any_of(codes, [&](const auto& range) {
            return failure->shell_code() >= range.first && failure->shell_code() <= range.last;
          }));
}

// Restarting without limit would only hide that the command cannot be run.
bool is_futile(const Failure* failure, int allowed) {
  return allowed == kUnlimited && failure != nullptr &&
         (failure->cause == Cause::kStartFailed || failure->exit_code == 126 ||
          failure->exit_code == 127);
}

std::string nth_of(std::string_view noun, int used, int allowed) {
  return format("{} {}{}", noun, used,
                allowed == kUnlimited ? ", with no limit" : format(" of {}", allowed));
}

}  // namespace

void Lifecycle::respond(const Occasion& occasion) {
  if (const auto index = find_rule(occasion)) {
    const Rule& rule = rule_at(occasion.run.role, *index);
    if (rule.after == Duration::zero()) {
      follow_rule(*index, occasion);
      return;
    }
    set_timer({now_ + rule.after, Alarm::kRule, occasion.run, *index});
    if (occasion.trigger == Trigger::kFailed) {
      update(occasion.run, [](ReplicaState& replica) { replica.awaits_rule = true; });
    }
    // The delay is there to see whether a replacement comes up.
    if (occasion.trigger == Trigger::kLost) schedule_restart(occasion.run, now_);
    return;
  }
  if (occasion.failure == nullptr) return;
  const Retries& retries = charter_.retries;
  // A hang has no code to go by, and holds up the whole gang.
  const bool is_hang = occasion.failure->cause == Cause::kStalled;
  if (occasion.trigger == Trigger::kFailed && !is_hang &&
      !covers(retries.on_exit_codes, occasion.failure)) {
    conclude_from(Phase::kFailed, occasion, "retries.onExitCodes does not list that code");
    return;
  }
  if (occasion.trigger == Trigger::kLost && is_elastic(occasion.run.role)) {
    restart(Action::kRestartJob, occasion, "it is elastic, so this costs no retry");
    return;
  }
  const bool is_for_all = retries.scope == RetryScope::kJob || is_hang;
  restart_if_affordable(is_for_all ? Action::kRestartJob : Action::kRestartReplica, occasion);
}

std::optional<size_t> Lifecycle::find_rule(const Occasion& occasion) {
  const size_t role = occasion.run.role;
  const size_t count = charter_.roles[role].rules.size() + charter_.rules.size();
  for (size_t index = 0; index < count; ++index) {
    const Rule& rule = rule_at(role, index);
    if (rule.when == occasion.trigger && covers(rule.exit_codes, occasion.failure) &&
        rule.replica.value_or(occasion.run.index) == occasion.run.index &&
        rule_uses(role, index) < rule.max.value_or(kUnlimited)) {
      return index;
    }
  }
  return std::nullopt;
}

const Rule& Lifecycle::rule_at(size_t role, size_t index) const {
  const std::vector<Rule>& own = charter_.roles[role].rules;
  return index < own.size() ? own[index] : charter_.rules.at(index - own.size());
}

int& Lifecycle::rule_uses(size_t role, size_t index) {
  std::vector<int>& own = state_.roles[role].rule_uses;
  return index < own.size() ? own[index] : state_.rule_uses.at(index - own.size());
}

void Lifecycle::follow_rule(size_t index, const Occasion& occasion) {
  const Rule& rule = rule_at(occasion.run.role, index);
  const int uses = ++rule_uses(occasion.run.role, index);
  switch (rule.then) {
    case Action::kFail:
      conclude_from(Phase::kFailed, occasion);
      break;
    case Action::kCancel:
      conclude_from(Phase::kCancelled, occasion, "a rule cancels the job for that");
      break;
    case Action::kSucceed:
      conclude({Phase::kSucceeded});
      break;
    case Action::kIgnore:
      if (occasion.failure != nullptr) announce(occasion.text + "; the others carry on");
      break;
    default:
      if (is_futile(occasion.failure, rule.max.value_or(0))) {
        conclude_from(Phase::kFailed, occasion);
      } else if (rule.max) {
        restart(rule.then, occasion, nth_of("restart", uses, *rule.max));
      } else {
        restart_if_affordable(rule.then, occasion);
      }
  }
}

void Lifecycle::fire_delayed_rule(const Timer& timer) {
  if (timer.run.attempt < state_.gang_attempt) return;
  const Rule& rule = rule_at(timer.run.role, timer.rule);
  const ReplicaState& replica = replica_of(timer.run);
  const bool same_run = replica.attempt == timer.run.attempt;
  if (same_run && rule.when == Trigger::kFailed) {
    update(timer.run, [](ReplicaState& waiting) { waiting.awaits_rule = false; });
  }
  if (state_.verdict || gang_is_stopping()) return;
  const bool pending = rule.when == Trigger::kPending;
  if (pending ? !same_run || replica.stage != Stage::kStarting : !same_run && replica.started) {
    return;
  }
  const std::string text =
      format("{} {} {} ago", name_of_replica(timer.run), pending ? "was asked to start" : "ended",
             format_duration(rule.after));
  Occasion occasion{rule.when, {timer.run.role, timer.run.index, replica.attempt}, text};
  if (rule_uses(timer.run.role, timer.rule) < rule.max.value_or(kUnlimited)) {
    follow_rule(timer.rule, occasion);
    return;
  }
  // Other replicas used the rule up meanwhile, so whatever comes after it has to answer.
  Failure failure;
  for (const Failure& past : state_.failures) {
    if (past.who.role == charter_.roles[timer.run.role].name &&
        past.who.replica == timer.run.index) {
      failure = past;
    }
  }
  if (rule.when == Trigger::kFailed || rule.when == Trigger::kLost) occasion.failure = &failure;
  respond(occasion);
}

void Lifecycle::restart_if_affordable(Action action, const Occasion& occasion) {
  const Retries& retries = charter_.retries;
  if (occasion.trigger == Trigger::kLost &&
      state_.infrastructure_retries_used < retries.infrastructure) {
    restart(action, occasion,
            nth_of("infrastructure retry", ++state_.infrastructure_retries_used,
                   retries.infrastructure));
  } else if (is_futile(occasion.failure, retries.max)) {
    conclude_from(Phase::kFailed, occasion);
  } else if (state_.retries_used < retries.max) {
    restart(action, occasion, nth_of("retry", ++state_.retries_used, retries.max));
  } else {
    conclude_from(Phase::kFailed, occasion, retries.max > 0 ? "no retries are left" : "");
  }
}

void Lifecycle::restart(Action action, const Occasion& occasion, const std::string& count) {
  const auto say = [&](const std::string& what, Duration delay) {
    announce(format("{}; restarting {}{} ({})", occasion.text, what,
                    delay == Duration::zero() ? "" : " in " + format_duration(delay), count));
  };
  if (action == Action::kRestartJob) {
    const Duration delay = backoff(state_.quick_restarts, state_.gang_started);
    say("the job", delay);
    const Instant since = occasion.failure != nullptr ? std::min(occasion.failure->at, now_) : now_;
    if (!state_.lost_since)
      state_.lost_since = std::max(since, state_.gang_started.value_or(since));
    state_.phase = Phase::kRestarting;
    state_.restart_at = now_ + delay;
    if (delay > Duration::zero()) set_timer({now_ + delay, Alarm::kRestartJob});
    stop_all(charter_.grace_period);
    return;
  }
  ReplicaState& culprit = replica_of(occasion.run);
  const Duration delay = backoff(culprit.quick_restarts, culprit.started);
  if (action == Action::kRestartReplica) {
    say(name_of_replica(occasion.run), delay);
    schedule_restart(occasion.run, now_ + delay);
    return;
  }
  const size_t role = occasion.run.role;
  say("role " + charter_.roles[role].name, delay);
  for (int index = 0; index < charter_.roles[role].replicas; ++index) {
    schedule_restart({role, index, replica_of({role, index}).attempt}, now_ + delay);
  }
}

Duration Lifecycle::backoff(int& quick_restarts, std::optional<Instant> started) const {
  if (started && now_ - *started >= kHealthyRun) quick_restarts = 0;
  const int earlier = quick_restarts++;
  if (earlier == 0) return Duration::zero();
  return charter_.retries.backoff * (1 << std::min(earlier - 1, kMostDoublings));
}

void Lifecycle::conclude_from(Phase phase, const Occasion& occasion, const std::string& remark) {
  const Cause cause = phase == Phase::kCancelled ? Cause::kCancelled : Cause::kUnknown;
  if (occasion.failure != nullptr) {
    conclude({phase, cause, remark, true});
  } else {
    conclude({phase, cause, occasion.text + (remark.empty() ? "" : "; " + remark)});
  }
}

}  // namespace covey
