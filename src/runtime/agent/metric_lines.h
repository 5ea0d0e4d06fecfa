#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "job/metrics/pattern.h"

namespace covey {

// Tells which parts of a stream its metrics are read from, so that a mask can leave those alone.
class MetricLines {
 public:
  // The job's `metrics` patterns.
  explicit MetricLines(const Strings& patterns) : patterns_(patterns.begin(), patterns.end()) {}

  // Whether a reading would change without `size` bytes at `first`. Absent if that depends on what
  // follows. `text` comes after all that has been passed, and is the same until the next pass().
  std::optional<bool> needs(std::string_view text, bool is_last, size_t first, size_t size);

  void pass(std::string_view text);

 private:
  struct Line {
    size_t first = 0;  // These two are places in the text.
    size_t end = 0;
    std::string whole;  // With its start, which may have been passed.
    size_t marker = 0;
  };

  const Line& line_at(std::string_view text, size_t place);
  std::string read_by_patterns(std::string_view line);

  std::vector<MetricPattern> patterns_;
  std::string begun_;
  Line line_;
};

}  // namespace covey
