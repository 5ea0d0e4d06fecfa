#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"

namespace covey {

bool is_capable_terminal(int fd);

// Shows on standard error, if that is a terminal and there is enough to wait for.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void grow(int64_t bytes);
  void show(int64_t done);

 private:
  std::string label_;
  int64_t total_ = 0;
  bool visible_ = false;
  Instant next_drawing_;
};

}  // namespace covey
