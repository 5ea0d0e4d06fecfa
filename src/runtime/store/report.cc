#include "runtime/store/report.h"

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "core/diagnosis/symptoms.h"
#include "runtime/logs/measurements.h"
#include "runtime/store/left_out.h"
#include "runtime/store/provenance.h"
#include "runtime/store/workdir.h"

namespace covey {
namespace {

Json time_or_null(std::optional<Instant> time) {
  return time ? Json(format_instant(*time)) : Json();
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json cause_json(Cause cause) { return cause == Cause::kNone ? Json() : Json(cause); }

std::string reason_for(const JobView& job) {
  const bool is_held = job.state.phase == Phase::kQueued && !job.record.awaits.empty();
  return is_held ? "it waits for " + job.record.awaits : reason_of(job.state);
}

Json failure_json(const JobView& job, const Failure& failure) {
  const bool has_code = failure.signal == 0 && failure.exit_code != 0;
  Json peers = Json::array();
  for (const Peers& alike : failure.peers) {
    peers.push_back({{"symptom", alike.symptom}, {"count", alike.count}, {"who", alike.who}});
  }
  return {{"attempt", failure.who.attempt},
          {"cause", name_of(failure.cause)},
          {"role", failure.who.role},
          {"replica", failure.who.replica},
          {"process", failure.who.process},
          {"rank", failure.inner_rank ? failure.inner_rank : failure.who.rank},
          {"who", culprit_in(failure)},
          {"underLauncher", failure.inner_rank.has_value()},
          {"linesAreStacks", failure.cause == Cause::kStalled || failure.detail == kLeftEarly},
          {"host", failure.host},
          {"time", format_instant(failure.at)},
          {"exitCode", has_code ? Json(failure.exit_code) : Json()},
          {"signal", failure.signal != 0 ? Json(signal_name(failure.signal)) : Json()},
          {"message", describe(failure)},
          {"lines", failure.lines},
          {"detail", text_or_null(std::string(name_of(failure.symptom)))},
          {"unclear", failure.is_unclear || failure.guilt == Guilt::kVictim},
          {"peers", std::move(peers)},
          {"advice", advice_on_left_out(job.dir, failure).value_or(advice_on(failure))}};
}

// For a job that was stopped with its work unfinished.
std::string advice_to_carry_on(const JobView& job) {
  const Cause cause = cause_of(job.state);
  if (job.state.phase != Phase::kFailed || (cause != Cause::kTimeout && cause != Cause::kPreempted))
    return {};
  const JobRecord& record = job.record;
  const std::string flag = "--output " + record.id;
  const std::string blank = format("--output {}", kIdToCome);
  std::string line = record.carry_on;
  const size_t at = line.find(blank);
  if (at == std::string::npos)
    return format("to carry on from its files, submit it again with `{}`", flag);
  line.replace(at, blank.size(), flag);
  for (const auto& [name, value] : record.params) {
    if (!record.group.empty()) line += " --set " + shell_quote(name + "=" + value);
  }
  return format("to carry on from its files, run `{}`", line);
}

Json replicas_json(const JobView& job) {
  const Charter& charter = job.record.charter;
  Json replicas = Json::array();
  for (size_t role = 0; role < job.state.roles.size(); ++role) {
    for (int index = 0; const ReplicaState& replica : job.state.roles[role].replicas) {
      replicas.push_back({{"role", charter.roles.at(role).name},
                          {"replica", index},
                          {"state", replica_status(replica)},
                          {"attempt", replica.attempt},
                          {"host", replica.host},
                          {"pids", replica.pids},
                          {"ranks", ranks_in(charter, job.state, role, index)}});
      ++index;
    }
  }
  return replicas;
}

void add_history(const JobView& job, Instant now, Json& json) {
  const State& state = job.state;
  json["attempts"] = Json::array();
  for (const AttemptRecord& record : state.attempts) {
    json["attempts"].push_back({{"attempt", record.attempt},
                                {"replicas", record.replicas},
                                {"startedAt", format_instant(record.started)},
                                {"endedAt", time_or_null(record.ended)},
                                {"cause", cause_json(record.cause)},
                                {"reason", record.reason}});
  }
  const Instant until = state.ended.value_or(now);
  const double lost = to_seconds(state.time_lost + (until - state.lost_since.value_or(until)));
  const double all = to_seconds(running_time(state, now));
  json["lostSeconds"] = lost;
  json["lostShare"] = all > 0 ? std::min(lost / all, 1.0) : 0.0;
  json["elastic"] = nullptr;
  if (const std::optional<ElasticRole>& elastic = job.record.charter.elastic) {
    json["elastic"] = {
        {"role", job.record.charter.roles.at(elastic->role).name},
        {"min", elastic->min},
        {"max", elastic->max},
        {"wanted", wanted_size(*elastic, state)},
        {"replicas", state.attempt > 0 ? state.roles.at(elastic->role).replicas.size() : 0}};
  }
}

}  // namespace

std::string_view replica_status(const ReplicaState& replica) {
  if (replica.restart_at) return "Restarting";
  const bool undecided = replica.outcome == Outcome::kOpen ||
                         (replica.outcome == Outcome::kStopped && is_live(replica.stage));
  return undecided ? name_of(replica.stage) : name_of(replica.outcome);
}

Json summary_json(const JobView& job, Instant now) {
  const State& state = job.state;
  return {{"id", job.record.id},
          {"name", job.record.name},
          {"state", name_of(state.phase)},
          {"attempt", state.attempt},
          {"reason", reason_for(job)},
          {"cause", cause_json(cause_of(state))},
          {"framework", job.record.framework},
          {"target", job.record.target},
          {"createdAt", format_instant(job.record.created)},
          {"startedAt", time_or_null(state.started)},
          {"endedAt", time_or_null(state.ended)},
          {"elapsedSeconds", to_seconds(running_time(state, now))},
          {"output", job.record.output},
          {"labels", job.record.labels},
          {"params", job.record.params},
          {"queue", text_or_null(job.record.queue)},
          {"priority", job.record.priority},
          {"owner", text_or_null(job.record.owner)},
          {"group", text_or_null(job.record.group)},
          {"preemptions", state.preemptions}};
}

Json status_json(const JobView& job, Instant now) {
  Json json = summary_json(job, now);
  json["host"] = job.record.host;
  json["file"] = text_or_null(job.record.file);
  json["directory"] = job.record.directory;
  json["stepName"] = text_or_null(job.record.step);
  json["provenance"] = provenance_json(job);
  json["ranks"] = job.record.ranks;
  json["logs"] = job.dir.logs();
  // Until then, the code may still be arriving.
  json["workdir"] =
      job.state.attempt > 0 || is_workdir_marked(job.dir) ? results_json(job.dir) : Json();
  json["workdirFrom"] = text_or_null(job.record.workdir_from);
  json["replicas"] = replicas_json(job);
  json["metrics"] = latest_values_json(job.logs());
  json.update(gaps_json(job.logs().gaps()));
  const Failure* fatal = fatal_failure(job.state);
  json["failure"] = fatal != nullptr ? failure_json(job, *fatal) : Json();
  json["advice"] =
      fatal != nullptr ? json["failure"]["advice"] : text_or_null(advice_to_carry_on(job));
  json["resumable"] = job.record.charter.resumable;
  json["failures"] = Json::array();
  for (const Failure& failure : job.state.failures) {
    json["failures"].push_back(failure_json(job, failure));
  }
  add_history(job, now, json);
  return json;
}

Json why_json(const JobView& job) {
  const State& state = job.state;
  const bool was_preempted = !state.verdict && state.pause && state.pause->requeue;
  const Failure* failure = fatal_failure(state);
  if (failure == nullptr) failure = restarting_failure(state);
  Json json{{"id", job.record.id},
            {"name", job.record.name},
            {"state", name_of(state.phase)},
            {"reason", reason_for(job)},
            {"cause", cause_json(was_preempted ? state.pause->cause : cause_of(state))}};
  for (const char* key : {"role", "replica", "rank", "exitCode", "signal", "detail", "waiting"})
    json[key] = nullptr;
  json["lines"] = json["peers"] = Json::array();
  json["unclear"] = false;
  json["advice"] = text_or_null(advice_to_carry_on(job));
  if (failure != nullptr) json.update(failure_json(job, *failure));
  return json;
}

}  // namespace covey
