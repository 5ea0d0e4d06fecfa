#pragma once

// One call of schedule().

#include "scheduler/ledger.h"

namespace covey::scheduling {

struct RoundResult {
  std::vector<Decision> decisions;
  std::optional<Instant> deadline;
};

// Records its decisions in the ledger.
RoundResult decide_round(Ledger& ledger, Instant now);

}  // namespace covey::scheduling
