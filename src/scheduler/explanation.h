#pragma once

// Why a job waits, or could never run, in words.

#include "scheduler/ledger.h"

namespace covey::scheduling {

std::optional<std::string> refusal_of(const Ledger& ledger, const Claim& claim);
Explanation explain_wait(const Ledger& ledger, const Entry& entry, Instant now);

}  // namespace covey::scheduling
