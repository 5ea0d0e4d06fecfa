#include "cli/jobs.h"

#include <unordered_set>

#include "base/json.h"
#include "job/spec/policy.h"

namespace covey {

Strings Jobs::resolve_all(const Strings& references) {
  Strings ids;
  std::unordered_set<std::string> seen;
  for (const std::string& reference : references) {
    Strings found;
    if (reference.starts_with("sweep-")) {
      list({.group = reference}, kUnlimited, [&](const Json& job) {
        found.push_back(job["id"]);
        return true;
      });
    }
    if (found.empty()) found.push_back(resolve(reference));
    for (std::string& id : found) {
      if (seen.insert(id).second) ids.push_back(std::move(id));
    }
  }
  return ids;
}

std::unique_ptr<Jobs> open_jobs() {
  auto client = ServerClient::configured();
  return client ? open_remote_jobs(std::move(*client)) : open_local_jobs();
}

Phase phase_of(const Json& job) {
  return enum_named<Phase>(job.value("state", "")).value_or(Phase::kQueued);
}

}  // namespace covey
