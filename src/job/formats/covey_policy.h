#pragma once

// `retries`, `rules` and `success` in Covey's own format.

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "job/spec/policy.h"

namespace covey {

Retries read_retries(const Field& field);
std::vector<Rule> read_rules(const Field& field);
SuccessPolicy read_success(const Field& field);

// Each is null where the value is the default.
Json write_retries(const Retries& retries);
Json write_rules(const std::vector<Rule>& rules);
Json write_success(const SuccessPolicy& success);

}  // namespace covey
