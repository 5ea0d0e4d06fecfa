#pragma once

// How a job's state is put to a person. A job is the JSON of `status`.

#include <string>

#include "base/json_fwd.h"
#include "core/lifecycle/state.h"

namespace covey {

std::string styled_phase(Phase phase, bool colour);

// A key's text made safe for a terminal, or nothing for null.
std::string shown(const Json& object, const char* key);

// `latest` is one of a status's `metrics`.
std::string shown_metric(const Json& latest);

// With a word for a job that was skipped, was stopped early or has diverged.
std::string styled_state(const Json& job, bool colour);

// "2026-03-01 14:05", in this machine's time zone.
std::string local_time(const std::string& rfc3339);

std::string elapsed_of(const Json& job);

// "lr=0.1 seed=2".
std::string format_pairs(const Json& object);

// "cpu=2,memory=4Gi,gpu=1", from the API's form.
std::string format_amount(const Json& amount, const char* if_none, bool with_zeros = false);

// What there is to say beyond the reason: the evidence, the peers and the next step. Empty for
// null.
std::string format_diagnosis(const Json& failure);

// What `run`, `attach` and `wait` say at the end, on standard error.
std::string closing_message(const Json& job, bool colour);

// What `submit` and `rerun` say of the server's answer, and the ids.
void announce_submitted(const Json& answer, bool json);

int exit_code_for(const Json& job);

}  // namespace covey
