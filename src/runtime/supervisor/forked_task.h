#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "system/os/event_loop.h"

namespace covey {

// Does slow work in a fork, which keeps the descriptors in `keep`. Destroying the task kills it.
class ForkedTask {
 public:
  // `problem` is the text of the Error that the work threw, or empty.
  using Done = std::function<void(const std::string& problem)>;

  ForkedTask(EventLoop& loop, const std::function<void()>& work, std::vector<int> keep, Done done);
  ForkedTask(const ForkedTask&) = delete;
  ForkedTask& operator=(const ForkedTask&) = delete;
  ~ForkedTask();

 private:
  void await_report();

  pid_t pid_ = 0;
  std::optional<FdWatch> report_;
  std::string problem_;
  Done done_;
};

}  // namespace covey
