#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace covey {

// The end of a process's output, in bounded memory, for saying why it failed.
class LastLines {
 public:
  void add(std::string_view output);

  // Printable, shortened, and with only the last state of each progress bar.
  Strings lines() const;
  const std::string& text() const { return tail_; }

 private:
  std::string tail_;
};

}  // namespace covey
