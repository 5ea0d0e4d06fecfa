#pragma once

// Ends an attempt that shows no sign of life, and takes stacks on request.
//
// Output restarts the count. When it runs out, every agent is asked for stacks and for signs of
// life that only it can see. One event follows each request, even if some agents never answer.

#include <map>

#include "base/clock.h"
#include "core/lifecycle/lifecycle.h"
#include "runtime/supervisor/target.h"

namespace covey {

class StallWatch {
 public:
  StallWatch(Clock& clock, const Lifecycle& lifecycle, Target& target, TargetListener& listener);

  void note_output(const Output& source);
  // The answer is the event StacksTaken.
  void take_stacks(const std::string& request);
  void hear(const Findings& findings);

 private:
  struct Inquiry {
    std::string request;  // Empty: it is about a stall.
    int awaited = 0;
    Duration quiet = Duration::max();
    std::vector<StackSample> samples;
    std::unique_ptr<Countdown> patience;
  };

  void tick();
  void inquire(const std::string& request);
  void conclude(int number);
  void judge(const Inquiry& inquiry);
  bool is_training() const;

  Clock& clock_;
  const Lifecycle& lifecycle_;
  Target& target_;
  TargetListener& listener_;
  Countdown ticker_;
  // Ticks rather than a clock, so that a job that its scheduler froze has not stalled.
  int quiet_ticks_ = 0;
  int watched_attempt_ = 0;
  bool is_suspicious_ = false;
  // Answers to an earlier supervisor may still come.
  int next_number_ = 1 + listener_.generation() % 1000 * 1'000'000;
  std::map<int, Inquiry> inquiries_;
};

}  // namespace covey
