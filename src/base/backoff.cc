#include "base/backoff.h"

#include <algorithm>
#include <thread>

namespace covey {

Duration Backoff::next() {
  return last_ = std::clamp(std::chrono::duration_cast<Duration>(last_ * factor_),
                            std::min(first_, longest_), longest_);
}

void Backoff::sleep() { std::this_thread::sleep_for(next()); }

}  // namespace covey
