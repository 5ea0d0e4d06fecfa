#include "server/rest/visibility.h"

#include <algorithm>
#include <array>

#include "base/json.h"

namespace covey {
namespace {

// Names, states, times and numbers. Nothing here is text from a job, a path or an address.
constexpr auto kPublicKeys = std::to_array<std::string_view>({
    // Of a job.
    "id",
    "name",
    "state",
    "attempt",
    "cause",
    "framework",
    "target",
    "createdAt",
    "startedAt",
    "endedAt",
    "elapsedSeconds",
    "labels",
    "params",
    "queue",
    "priority",
    "owner",
    "group",
    "preemptions",
    "ranks",
    "lostSeconds",
    "lostShare",
    "elastic",
    "resumable",
    // Of a pipeline or a sweep.
    "kind",
    "stepName",
    "after",
    "reused",
    "shared",
    "method",
    "planned",
    // The scheduler's account of the queue.
    "waiting",
    // Of a replica or a failure.
    "role",
    "replica",
    "process",
    "rank",
    "who",
    "time",
    "exitCode",
    "signal",
    "detail",
    "unclear",
});
// These hold objects that have public and private keys of their own.
constexpr auto kMixedKeys =
    std::to_array<std::string_view>({"replicas", "attempts", "failure", "failures", "steps"});

// An object without its required keys would not be of its type, so only a map stays one. A text
// that is null where there is none is null here too.
Json emptied(std::string_view key, const Json& value) {
  const bool is_null = value.is_object() ? key != "metrics" : key == "file" || key == "advice";
  return is_null ? Json() : Json(value.type());
}

void keep_only_public(Json& json) {
  if (json.is_array()) std::ranges::for_each(json, keep_only_public);
  if (!json.is_object()) return;
  for (const auto& [key, value] : json.items()) {
    if (std::ranges::count(kMixedKeys, key) > 0) {
      keep_only_public(value);
    } else if (std::ranges::count(kPublicKeys, key) == 0) {
      value = emptied(key, value);
    }
  }
}

}  // namespace

Json as_seen_by(const Caller& caller, const std::string& owner, Json job) {
  if (!caller.may_change(owner)) keep_only_public(job);
  return job;
}

Json as_seen_by(const Caller& caller, Json job) {
  const std::string owner = job["owner"].is_string() ? job["owner"].get<std::string>() : "";
  return as_seen_by(caller, owner, std::move(job));
}

}  // namespace covey
