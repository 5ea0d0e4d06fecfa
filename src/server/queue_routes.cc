#include "base/format.h"
#include "base/json.h"
#include "server/api.h"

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

void reply_queue(const ApiCall& call, int status) {
  for (const Json& report : queue_reports(call.service)) {
    if (report["name"] != call.name) continue;
    call.reply(report, status);
    return;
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
  reply_queue(call, is_new ? 201 : 200);
}

void delete_queue(ApiCall& call) {
  call.require_admin();
  call.service.dispatcher.delete_queue(call.name);
  call.reply({{"name", call.name}});
}

}  // namespace

Routes queue_routes() {
  return {{"GET", "/api/v1/queues",
           [](ApiCall& call) { call.reply({{"queues", queue_reports(call.service)}}); }},
          {"POST", "/api/v1/queues", [](ApiCall& call) { write_queue(call, true); }},
          {"GET", "/api/v1/queues/{name}", [](ApiCall& call) { reply_queue(call, 200); }},
          {"PATCH", "/api/v1/queues/{name}", [](ApiCall& call) { write_queue(call, false); }},
          {"DELETE", "/api/v1/queues/{name}", delete_queue}};
}

}  // namespace covey
