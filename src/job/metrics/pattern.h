#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "job/metrics/reading.h"

namespace covey {

// A pattern sees no more of a line.
inline constexpr size_t kLongestMatchedLine = 4096;

// A regular expression, as Python and Perl write them, whose named groups are a line's numbers.
class MetricPattern {
 public:
  // Throws Error, with what is wrong.
  explicit MetricPattern(const std::string& text);

  // Adds what the line has. A match that would take long counts as none.
  void read(std::string_view line, Reading& reading);

 private:
  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace covey
