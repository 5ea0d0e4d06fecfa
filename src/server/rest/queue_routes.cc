#include "base/format.h"
#include "base/json.h"
#include "server/rest/api.h"
#include "server/rest/visibility.h"
#include "system/os/system.h"

namespace covey {
namespace {

Json queue_reports(const Service& service) {
  Json reports = Json::array();
  for (const auto& [queue, usage] : service.dispatcher.queues()) {
    Json json = queue_json(queue);
    json.update({{"capacity", amount_json(capacity_of(queue, service.settings.capacity))},
                 {"used", amount_json(usage.used)},
                 {"running", usage.running},
                 {"waiting", usage.waiting}});
    reports.push_back(std::move(json));
  }
  return reports;
}

// Throws HttpError if there is no such queue.
Json report_on(const ApiCall& call) {
  for (const Json& report : queue_reports(call.service)) {
    if (report["name"] == call.name) return report;
  }
  throw HttpError(404, "there is no queue " + quote(call.name));
}

void write_queue(ApiCall& call, bool is_new) {
  constexpr uint64_t kMostBytes = 16 << 10;
  call.require_admin();
  const Node body = parse_json_object(call.exchange.body(kMostBytes));
  Diagnostics diagnostics;
  const Field fields(body, "", diagnostics);
  if (is_new) call.name = fields["name"].text().value_or("");
  if (fields["name"].text().value_or(call.name) != call.name)
    fields["name"].error("cannot be changed");
  call.confirm_caller();
  call.service.dispatcher.set_queue(call.name, fields, is_new);
  call.reply(report_on(call), is_new ? 201 : 200);
}

void delete_queue(ApiCall& call) {
  call.require_admin();
  call.service.dispatcher.delete_queue(call.name);
  call.reply({{"name", call.name}});
}

void get_history(ApiCall& call) {
  Duration span{};
  call.read_query(
      [&](Fields& fields) { span = fields["span"].duration().value_or(std::chrono::hours(1)); });
  Service& service = call.service;
  const Instant at = now();
  report_on(call);
  service.history.note(service.dispatcher.queues(), service.settings.capacity, at);
  call.reply(
      {{"points", service.history.points_of(call.name, at - span)}, {"until", format_instant(at)}});
}

void get_waiting(ApiCall& call) {
  constexpr int kMostExplained = 10;
  const Json report = report_on(call);
  Json jobs = Json::array();
  for (JobRow& job : call.store.job_table()->waiting_in(call.name, kMostExplained)) {
    Json waiting = call.service.dispatcher.explain(job.record.id);
    if (waiting.is_null()) continue;
    Json summary = summary_json({{}, std::move(job.record), std::move(job.state)}, now());
    summary["waiting"] = std::move(waiting);
    jobs.push_back(as_seen_by(call.caller, std::move(summary)));
  }
  call.reply({{"jobs", std::move(jobs)}, {"total", report["waiting"]}});
}

}  // namespace

Routes queue_routes() {
  return {{"GET", "/api/v1/queues",
           [](ApiCall& call) { call.reply({{"queues", queue_reports(call.service)}}); }},
          {"POST", "/api/v1/queues", [](ApiCall& call) { write_queue(call, true); }},
          {"GET", "/api/v1/queues/{name}", [](ApiCall& call) { call.reply(report_on(call)); }},
          {"PATCH", "/api/v1/queues/{name}", [](ApiCall& call) { write_queue(call, false); }},
          {"GET", "/api/v1/queues/{name}/history", get_history},
          {"GET", "/api/v1/queues/{name}/waiting", get_waiting},
          {"DELETE", "/api/v1/queues/{name}", delete_queue}};
}

}  // namespace covey
