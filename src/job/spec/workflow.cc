#include "job/spec/workflow.h"

#include "base/json.h"

namespace covey {

COVEY_JSON_ENUM(SweepParam::Kind)
COVEY_JSON_ENUM(SearchMethod)
COVEY_JSON_ENUM(Overlap)
COVEY_JSON_MEMBERS(SweepParam, name, values, kind, low, high)
COVEY_JSON_MEMBERS(Goal, metric, maximizes)
COVEY_JSON_MEMBERS(EarlyStop, min_steps, factor)
COVEY_JSON_MEMBERS(Sweep, params, parallel, method, trials, seed, goal, early_stop)
COVEY_JSON_MEMBERS(Schedule, cron, time_zone, overlap, paused, catch_up)

}  // namespace covey
