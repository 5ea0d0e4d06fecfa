#pragma once

// Watches a job for stalls, and asks its agents for their processes' stacks.

#include <map>

#include "core/lifecycle/lifecycle.h"
#include "runtime/supervisor/target.h"
#include "system/os/event_loop.h"

namespace covey {

class StallWatch {
 public:
  StallWatch(EventLoop& loop, const Lifecycle& lifecycle, Target& target, TargetListener& listener);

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

  EventLoop& loop_;
  const Lifecycle& lifecycle_;
  Target& target_;
  TargetListener& listener_;
  Countdown ticker_;
  // Ticks rather than a clock, so that a job that its scheduler froze has not stalled.
  int quiet_ticks_ = 0;
  int watched_attempt_ = 0;
  bool is_suspicious_ = false;
  int next_number_ = 1;
  std::map<int, Inquiry> inquiries_;
};

}  // namespace covey
