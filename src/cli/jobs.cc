#include "cli/jobs.h"

#include <unordered_set>

#include "base/json.h"
#include "job/spec/policy.h"

namespace covey {

Strings Jobs::resolve_each(const Strings& references) {
  Strings ids;
  std::unordered_set<std::string> seen;
  for (const std::string& reference : references) {
    if (std::string id = resolve(reference); seen.insert(id).second) ids.push_back(std::move(id));
  }
  return ids;
}

Strings Jobs::jobs_in(const Strings& ids, const char* unless) {
  Strings jobs;
  std::unordered_set<std::string> seen;
  const auto add = [&](const std::string& id) {
    if (!is_group_id(id)) {
      if (seen.insert(id).second) jobs.push_back(id);
      return;
    }
    list({.group = id}, kUnlimited, [&](const Json& job) {
      if (seen.insert(job["id"]).second) jobs.push_back(job["id"]);
      return true;
    });
  };
  for (const std::string& id : ids) {
    if (!is_group_id(id) || !id.starts_with(PipelinePlan::kType)) {
      add(id);
      continue;
    }
    const Json steps = status(id).at("steps");
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      if (step->at(unless) == false && !step->at("state").is_null()) add(step->at("id"));
    }
  }
  return jobs;
}

std::unique_ptr<Jobs> open_jobs() {
  auto client = ServerClient::configured();
  return client ? open_remote_jobs(std::move(*client)) : open_local_jobs();
}

Phase phase_of(const Json& job) {
  return enum_named<Phase>(job.value("state", "")).value_or(Phase::kQueued);
}

}  // namespace covey
