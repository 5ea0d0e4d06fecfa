#pragma once

#include "base/time.h"

namespace covey {

// Pauses between tries. Each is `factor` times the last, from `first` up to `longest`.
class Backoff {
 public:
  Backoff(Duration first, Duration longest, double factor = 2)
      : first_(first), longest_(longest), factor_(factor) {}

  Duration next();
  // Blocks for next().
  void sleep();
  void reset() { last_ = {}; }

 private:
  Duration first_;
  Duration longest_;
  double factor_;
  Duration last_{};
};

}  // namespace covey
