#pragma once

// `sweep` and `schedule` in Covey's own format.

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "job/spec/workflow.h"

namespace covey {

// One entry of a sweep's `params`. After an error it is a list of one value.
SweepParam read_sweep_param(const Field& entry);
Sweep read_sweep(const Field& field);
Json write_sweep(const Sweep& sweep);

Schedule read_schedule(const Field& field);
// Reports what is wrong with its line and its zone, at those fields.
void check_schedule(const Schedule& schedule, const Field& cron, const Field& time_zone);
Json write_schedule(const Schedule& schedule);

}  // namespace covey
