#pragma once

// Why a job waits, or could never run, in words.

#include "core/scheduler/resource_table.h"

namespace covey::scheduling {

std::optional<std::string> refusal_of(const ResourceTable& resources, const Claim& claim);
Explanation explain_wait(const ResourceTable& resources, const Entry& entry, Instant now);

}  // namespace covey::scheduling
