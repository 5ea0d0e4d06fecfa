#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "server/rest/api.h"

namespace covey {
namespace {

// Why a run was refused may quote its file.
Json schedule_as_seen_by(const Caller& caller, Json schedule) {
  if (!caller.may_change(schedule["owner"]) && schedule["lastRun"].is_object())
    schedule["lastRun"]["problem"] = nullptr;
  return schedule;
}

void list_schedules(ApiCall& call) {
  Json all = call.service.workflows.schedules();
  std::ranges::sort(all.get_ref<Json::array_t&>(), {},
                    [](const Json& schedule) { return schedule.value("createdAt", ""); });
  for (Json& schedule : all) schedule = schedule_as_seen_by(call.caller, std::move(schedule));
  call.reply({{"schedules", std::move(all)}});
}

// By its id, or by a name among the caller's own.
std::string own_schedule(const ApiCall& call) {
  Strings ids;
  Strings names;
  for (const Json& schedule : call.service.workflows.schedules()) {
    const bool is_own = schedule["owner"] == call.caller.user;
    if (schedule["id"] == call.name && !call.caller.may_change(schedule["owner"]))
      throw HttpError(403, format("{} is not {}'s", call.name, call.caller.user));
    if (schedule["id"] == call.name) return call.name;
    if (is_own) names.push_back(schedule["name"]);
    if (is_own && schedule["name"] == call.name) ids.push_back(schedule["id"]);
  }
  if (ids.size() == 1) return ids.front();
  if (!ids.empty())
    throw HttpError(409,
                    format("{} names several schedules: {}", quote(call.name), join(ids, ", ")));
  throw HttpError(404, format("there is no schedule {}; {}", quote(call.name),
                              names.empty() ? "you have none" : suggest(call.name, names)));
}

template <bool kPauses>
void pause_schedule(ApiCall& call) {
  call.reply(call.service.workflows.pause_schedule(own_schedule(call), kPauses));
}

void delete_schedule(ApiCall& call) {
  call.reply(call.service.workflows.delete_schedule(own_schedule(call)));
}

}  // namespace

Routes schedule_routes() {
  return {{"GET", "/api/v1/schedules", list_schedules},
          {"POST", "/api/v1/schedules/{name}/pause", pause_schedule<true>},
          {"POST", "/api/v1/schedules/{name}/resume", pause_schedule<false>},
          {"DELETE", "/api/v1/schedules/{name}", delete_schedule}};
}

}  // namespace covey
