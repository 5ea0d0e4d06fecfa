#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "os/event_loop.h"

namespace covey {

// Does slow work in a fork, which keeps the descriptors in `keep`. Destroying the errand kills it.
class Errand {
 public:
  // `problem` is the text of the Error that the work threw, or empty.
  using Done = std::function<void(const std::string& problem)>;

  Errand(EventLoop& loop, const std::function<void()>& work, std::vector<int> keep, Done done);
  Errand(const Errand&) = delete;
  Errand& operator=(const Errand&) = delete;
  ~Errand();

 private:
  void await_report();

  pid_t pid_ = 0;
  std::optional<FdWatch> report_;
  std::string problem_;
  Done done_;
};

}  // namespace covey
