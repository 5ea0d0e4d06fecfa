#include "support/story.h"

#include "base/format.h"
#include "base/overloaded.h"
#include "support/jobs.h"

namespace covey::testing {
namespace {

std::string replica_name(const ReplicaRun& run, const Charter& charter) {
  return format("{}-{}", charter.roles.at(run.role).name, run.index);
}

void add(std::string& list, const std::string& more) {
  list += list.empty() || more.empty() ? more : ", " + more;
}

}  // namespace

std::string describe(const Effect& effect, const Charter& charter) {
  const auto on = [&](const char* verb, const ReplicaRun& run) {
    return format("{} {}#{}", verb, replica_name(run, charter), run.attempt);
  };
  return std::visit(
      Overloaded{[](const OpenAttempt& open) { return format("open {}", open.attempt); },
                 [&](const StartReplica& start) { return on("start", start.run); },
                 [&](const AdoptReplica& adoption) { return on("adopt", adoption.run); },
                 [&](const StopReplica& stop) { return on("stop", stop.run); },
                 [&](const KillReplica& kill) { return on("kill", kill.run); },
                 [](const Announce& announce) { return announce.text; }},
      effect);
}

Story::Story(const std::string& yaml) : Story(charter_of(gang_from("command: x\n" + yaml).job)) {}

std::string Story::apply(const Event& event) {
  std::string effects;
  for (const Effect& effect : lifecycle_.apply(event, now_)) {
    if (const auto* start = std::get_if<StartReplica>(&effect)) {
      runs_[replica_name(start->run, lifecycle_.charter())] = start->run;
    }
    if (const auto* announce = std::get_if<Announce>(&effect)) {
      announcement_ = announce->text;
    } else {
      add(effects, describe(effect, lifecycle_.charter()));
    }
  }
  return effects;
}

std::string Story::start(const std::string& replica) {
  return apply(ReplicaStarted{run_of(replica), "host"});
}

void Story::run() {
  admit();
  for (const auto& [name, run] : std::map(runs_)) start(name);
}

std::string Story::succeed(const std::string& replica) {
  const ReplicaRun run = run_of(replica);
  std::string effects = apply(ReplicaSucceeded{run});
  add(effects, apply(ReplicaEnded{run}));
  return effects;
}

std::string Story::fail(const std::string& replica, int exit_code) {
  const ReplicaRun run = run_of(replica);
  std::string effects = apply(failure_of(replica, exit_code));
  add(effects, apply(ReplicaEnded{run}));
  return effects;
}

std::string Story::end(const std::string& replica) { return apply(ReplicaEnded{run_of(replica)}); }

std::string Story::wait(Duration duration) {
  const Instant until = now_ + duration;
  std::string effects;
  while (lifecycle_.deadline().value_or(Instant::max()) <= until) {
    now_ = *lifecycle_.deadline();
    add(effects, apply(Tick{}));
  }
  now_ = until;
  return effects;
}

ReplicaFailed Story::failure_of(const std::string& replica, int exit_code) const {
  const ReplicaRun run = run_of(replica);
  const ProcessId who{run.attempt, lifecycle_.charter().roles[run.role].name, run.index};
  return {run, {Cause::kExit, who, "host", now_, exit_code}};
}

}  // namespace covey::testing
