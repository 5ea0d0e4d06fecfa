#pragma once

#include "job/frameworks/external.h"
#include "job/frameworks/gang.h"
#include "job/frameworks/plan.h"
#include "job/frameworks/site.h"

namespace covey {

// Works out one attempt of a gang on a site. Replicas are planned one at a time, because the whole
// plan can be quadratic in their number. Throws the site's errors, and those of users' plugins.
class Planner {
 public:
  Planner(const Gang& gang, Site& site, int attempt);

  const PlannedFiles& files() const { return files_; }

  // A replica that restarts alone has a later `attempt` than the gang.
  ReplicaPlan plan(const Role& role, int replica, int attempt) const;

 private:
  const Gang& gang_;
  Site& site_;
  PlannedFiles files_;
  std::vector<ExternalAnswer> answers_;
};

// What `covey plan --json` says of the job as a whole.
Json gang_to_json(const Gang& gang);

// One entry of `covey plan --json`. Secrets are masked.
Json process_to_json(const Role& role, int replica, const std::string& host,
                     const ProcessPlan& process);

// What a variable's value is shown as.
std::string shown_value(const Setting& setting);

}  // namespace covey
