#pragma once

// Waking a sleeping core can take longer than a whole call. So a thread that expects a message
// looks for it for a moment before it sleeps, and does so ever more rarely while that is in vain.

#include <algorithm>
#include <chrono>

namespace covey::pool {

class Spinner {
 public:
  // `look(milliseconds)` is poll() or the like, and its result is returned.
  template <class Look>
  int wait(int milliseconds, const Look& look) {
    using Clock = std::chrono::steady_clock;
    if (milliseconds == 0 || rest_ > 0) {
      rest_ -= milliseconds == 0 ? 0 : 1;
      return look(milliseconds);
    }
    for (const auto end = Clock::now() + kLongestSpin; Clock::now() < end;) {
      if (const int found = look(0)) {
        last_rest_ /= 2;
        return found;
      }
    }
    rest_ = last_rest_ = std::min(2 * last_rest_ + 1, kLongestRest);
    return look(milliseconds);
  }

 private:
  static constexpr std::chrono::microseconds kLongestSpin{60};
  static constexpr int kLongestRest = 255;

  int rest_ = 0;  // How many waits will not spin.
  int last_rest_ = 0;
};

}  // namespace covey::pool
