#pragma once

// Requests that follow each other closely are a burst. Starting jobs waits for its end, so that
// they do not compete with it for the CPU and the disk, and so that they start in the order of
// their priorities. A gap runs from one answer to the next request: were a request's own time part
// of it, the jobs that slow the requests down would keep a burst from being seen.

#include <atomic>

#include "base/time.h"

namespace covey {

// For any thread.
class Bursts {
 public:
  // True if the request is part of a burst.
  bool note_request(Instant at) {
    if (at >= last_answer_.load() + kGap) return false;
    end_ = at + kSlowAnswer;
    return true;
  }

  void note_answer(Instant at, bool is_in_burst) {
    last_answer_ = at;
    if (is_in_burst) end_ = at + kGap;
  }

  // Unless a further request comes.
  Instant end() const { return end_; }

 private:
  static constexpr Duration kGap = std::chrono::milliseconds(2);
  static constexpr Duration kSlowAnswer = std::chrono::milliseconds(10);

  std::atomic<Instant> last_answer_;
  std::atomic<Instant> end_;
};

}  // namespace covey
