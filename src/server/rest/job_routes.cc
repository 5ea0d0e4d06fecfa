// Looking at jobs, and steering them.

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/measurements.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/protocol/frame.h"
#include "server/rest/api.h"
#include "server/rest/visibility.h"
#include "system/os/socket.h"
#include "system/os/system.h"
#include "targets/steering.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostSearchTerms = 16;
constexpr Duration kLongestWait = 10min;

void reply_status(const ApiCall& call, const JobView& job) {
  call.reply(as_seen_by(call.caller, status_json(job, now())));
}

// Returns the job once it has no processes and `reached` holds, or when `patience` has passed.
JobView await_rest(const ApiCall& call, const std::string& id, Duration patience,
                   bool (*reached)(Phase)) {
  const Instant give_up = now() + std::min(patience, kLongestWait);
  for (;;) {
    const int64_t seen = call.service.events.last_number();
    call.confirm_caller();
    const bool granted = call.service.dispatcher.is_granted(id);
    JobView job = call.store.load(id);
    if ((!granted && reached(job.state.phase)) || now() >= give_up ||
        call.exchange.client_has_left())
      return job;
    // A job of `covey run` makes no events.
    const Duration pause = job.record.is_submitted() ? 2s : 50ms;
    call.service.events.await_change_of(id, seen, std::min(pause, give_up - now()));
  }
}

// Returns once it has ended, or when `patience` has passed.
void await_group(const ApiCall& call, const std::string& id, Duration patience) {
  const Instant give_up = now() + std::min(patience, kLongestWait);
  // A grid has no workflow to tell of its end.
  const bool is_told = WorkflowTable(call.store.job_table()->database()).find(id).has_value();
  for (;;) {
    const int64_t seen = call.service.events.last_number();
    call.confirm_caller();
    if (call.store.load_group(id).end || now() >= give_up || call.exchange.client_has_left())
      return;
    call.service.events.await_change_of(id, seen,
                                        std::min<Duration>(is_told ? 2s : 50ms, give_up - now()));
  }
}

void reply_group(const ApiCall& call, const std::string& id, const std::optional<Goal>& by = {}) {
  call.reply(as_seen_by(call.caller, call.store.group_json(id, by)));
}

void cancel_job(const ApiCall& call, const JobView& job, bool force) {
  const std::string reason = "by " + call.caller.user;
  if (job.record.is_submitted()) {
    call.service.dispatcher.request(job.record.id, force ? Intent::kKill : Intent::kCancel, reason);
  } else if (const Fd supervisor = try_connect(job.dir.control())) {
    std::string wire;
    append_frame(wire, encode_request(CancelRequested{
                           reason, force ? std::optional(Duration::zero()) : std::nullopt}));
    write_all(supervisor.get(), wire);
  }
}

Json visible_metrics(const ApiCall& call, const std::string& id) {
  try {
    const JobView job = call.store.load(id);
    return call.caller.may_change(job.record.owner) ? latest_values_json(job.logs())
                                                    : Json::object();
  } catch (const NoSuchJob&) {
    return Json::object();
  }
}

void list_jobs(ApiCall& call) {
  JobQuery query;
  int limit = 0;
  bool with_metrics = false;
  call.read_query([&](Fields& fields) {
    query = {fields["state"].choice<Phase>(), fields["name"].text(), fields["owner"].text(),
             fields["queue"].text(), fields["group"].text()};
    for (const Field& label : fields["labels"].entries())
      query.labels[label.key()] = label.node().text;
    query.words = split(fields["search"].text().value_or(""), ' ');
    std::erase(query.words, "");
    if (query.words.size() + query.labels.size() > kMostSearchTerms)
      throw HttpError(400, "a search is limited to 16 words and labels");
    with_metrics = fields["metrics"].boolean().value_or(false);
    limit = fields["limit"].integer(1, 1000).value_or(100);
    if (const auto cursor = fields["cursor"].text()) {
      const Strings parts = split(*cursor, '_');
      const auto micros = parts.size() == 2 ? parse_integer(parts.front()) : std::nullopt;
      if (!micros) fields["cursor"].expected("the `nextCursor` of an earlier page");
      query.after = {Instant(Duration(micros.value_or(0))), parts.back()};
    }
  });
  Json jobs = Json::array();
  Json next;
  JobCursor last;
  call.store.list(
      query,
      [&](const Json& summary, const JobCursor& place) {
        if (std::ssize(jobs) == limit) {
          next = format("{}_{}", last.created.time_since_epoch().count(), last.id);
          return false;
        }
        jobs.push_back(as_seen_by(call.caller, summary));
        last = place;
        return true;
      },
      [](const std::string&) {});
  for (size_t i = 0; with_metrics && i < jobs.size(); ++i)
    jobs[i]["metrics"] = visible_metrics(call, jobs[i]["id"]);
  call.reply({{"jobs", std::move(jobs)}, {"nextCursor", next}});
}

Duration read_wait(Fields& fields) { return fields["wait"].duration().value_or(0s); }

void get_job(ApiCall& call) {
  Duration wait{};
  std::optional<Goal> by;
  call.read_query([&](Fields& fields) {
    wait = read_wait(fields);
    const bool descends = fields["descending"].boolean().value_or(false);
    if (const auto metric = fields["sort"].text()) by = {*metric, descends};
  });
  if (const std::optional<WorkflowRecord> group = call.group()) {
    await_group(call, group->id, wait);
    reply_group(call, group->id, by);
    return;
  }
  const JobView job = call.job();
  reply_status(call, wait == 0s ? job : await_rest(call, job.record.id, wait, is_final));
}

void get_spec(ApiCall& call) { call.reply(call.store.spec_of(call.own_job().record.id)); }

void get_why(ApiCall& call) {
  const std::string id = call.job().record.id;
  Json waiting = call.service.dispatcher.explain(id);
  const JobView job = call.store.load(id);
  Json why = as_seen_by(call.caller, job.record.owner, why_json(job));
  if (!waiting.is_null() && job.state.phase == Phase::kQueued) {
    const std::string earlier = why["reason"];
    why["reason"] = (earlier.empty() ? "" : earlier + "; ") + waiting.value("message", "");
    why["waiting"] = std::move(waiting);
  }
  call.reply(why);
}

void post_cancel(ApiCall& call) {
  Duration wait{};
  bool force = false;
  call.read_query([&](Fields& fields) {
    wait = read_wait(fields);
    force = fields["force"].boolean().value_or(false);
  });
  if (const std::optional<WorkflowRecord> group = call.own_group()) {
    call.service.workflows.cancel(group->id, {"by " + call.caller.user, Cause::kCancelled, force});
    await_group(call, group->id, wait);
    reply_group(call, group->id);
    return;
  }
  const JobView job = call.own_job();
  cancel_job(call, job, force);
  reply_status(call, await_rest(call, job.record.id, wait, is_final));
}

void post_suspend(ApiCall& call) {
  Duration wait{};
  call.read_query([&](Fields& fields) { wait = read_wait(fields); });
  const std::string id = call.own_job().record.id;
  call.service.dispatcher.request(id, Intent::kSuspend, "suspended by " + call.caller.user);
  reply_status(call, await_rest(call, id, wait,
                                [](Phase phase) { return is_parked(phase) || is_final(phase); }));
}

void post_resume(ApiCall& call) {
  const std::string id = call.own_job().record.id;
  call.service.dispatcher.request(id, Intent::kRun, "");
  reply_status(call, call.store.load(id));
}

// What the job's state does not allow is a conflict.
template <class Action>
auto steering(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw HttpError(error.exit_code() == kExitUnavailable ? 503 : 409, error.what());
  }
}

void post_stacks(ApiCall& call) {
  const std::string id = call.own_job().record.id;
  call.reply(steering([&] { return take_stacks(call.store, id); }));
}

void post_scale(ApiCall& call) {
  std::string role;
  int replicas = 0;
  call.read_query([&](Fields& fields) {
    role = fields["role"].text().value_or("");
    replicas = fields.required("replicas").integer(0).value_or(0);
  });
  const std::string id = call.own_job().record.id;
  reply_status(
      call, steering([&] { return scale_job(call.store, id, role, replicas, call.caller.user); }));
}

void delete_job(ApiCall& call) {
  bool force = false;
  bool with_output = false;
  call.read_query([&](Fields& fields) {
    force = fields["force"].boolean().value_or(false);
    with_output = fields["output"].boolean().value_or(false);
  });
  if (const std::optional<WorkflowRecord> group = call.own_group()) {
    call.store.remove_group(group->id);
    call.reply({{"id", group->id}, {"remark", ""}});
    return;
  }
  const JobView job = call.own_job();
  remove_job(call, job, force);
  call.reply(
      {{"id", job.record.id}, {"remark", call.store.remove_output(job.record.id, with_output)}});
}

}  // namespace

void remove_job(ApiCall& call, const JobView& job, bool force) {
  const JobRecord& record = job.record;
  if (!is_final(job.state.phase)) {
    if (!force) {
      throw HttpError(409, format("job {} is still {}; cancel it first, or pass --force", record.id,
                                  lower(name_of(job.state.phase))));
    }
    cancel_job(call, job, true);
  }
  if (!is_final(await_rest(call, record.id, 30s, is_final).state.phase)) {
    throw HttpError(409, format("job {} has not stopped yet", record.id));
  }
  call.store.remove(record.id);
  call.service.events.publish(
      {record.id, record.name, record.queue, record.owner, "Removed", job.state.attempt});
}

Routes job_routes() {
  return {{"GET", "/api/v1/jobs", list_jobs},
          {"GET", "/api/v1/jobs/{job}", get_job},
          {"DELETE", "/api/v1/jobs/{job}", delete_job},
          {"GET", "/api/v1/jobs/{job}/spec", get_spec},
          {"GET", "/api/v1/jobs/{job}/why", get_why},
          {"POST", "/api/v1/jobs/{job}/cancel", post_cancel},
          {"POST", "/api/v1/jobs/{job}/suspend", post_suspend},
          {"POST", "/api/v1/jobs/{job}/resume", post_resume},
          {"POST", "/api/v1/jobs/{job}/stacks", post_stacks},
          {"POST", "/api/v1/jobs/{job}/scale", post_scale}};
}

}  // namespace covey
