#pragma once

// What a batch script of Covey's ends in.

#include "base/text.h"

namespace covey {

// `covey __allocation [STEP CODE]`: supervises the job until it ends or has to be requeued.
int supervise_in_allocation(const Strings& words);

}  // namespace covey
