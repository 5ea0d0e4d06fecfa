#pragma once

// Finds readings in a job's output, and makes the text of `logs/metrics`: a row for each, and every
// so often a recap, so that the latest values are always near the file's end. A recap is a line
// with
// `=` alone, and then a row for each name with `= ` before it.

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "job/metrics/curves.h"
#include "job/metrics/pattern.h"
#include "runtime/job_dir.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

inline constexpr const char* kMetricsFile = "metrics";
inline constexpr std::string_view kRecapStart = "\n=\n";
inline constexpr std::string_view kRecapPrefix = "= ";

class MetricScanner {
 public:
  MetricScanner(JobDir dir, const Strings& patterns);

  // What to append to the file; mostly nothing. Empty `bytes` ends the stream.
  std::string scan(const Output& source, std::string_view bytes, Instant at);
  // After a gap in the output.
  void forget_unfinished_lines() { unfinished_.clear(); }

 private:
  void scan_lines(std::string_view lines, const MetricRow& blank, std::string& rows);
  void scan_line(std::string_view line, MetricRow row, std::string& rows);
  std::string recap_if_due(size_t written);

  JobDir dir_;
  std::vector<MetricPattern> patterns_;
  std::unordered_map<std::string, std::string> unfinished_;
  std::optional<LatestValues> latest_;
  size_t until_recap_ = 0;
};

}  // namespace covey
