#pragma once

// The numbers that a process reports, and the line of text in which they are stored.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "base/time.h"

namespace covey {

// What follows it in a line of output is a reading.
inline constexpr std::string_view kReadingMarker = "covey-metrics ";
// Metrics are not read from further into a line.
inline constexpr size_t kLongestReadingLine = size_t{64} << 10U;

struct Reading {
  std::optional<int64_t> step;
  std::vector<std::pair<std::string, double>> values;
  std::optional<int> rank;  // From `@rank`, which tells apart the processes under a launcher.

  // Passes over what is no name or no number. The name `step` is the step.
  void add(std::string_view name, std::string_view number);
};

// From words like `step=10 loss=0.5`.
Reading parse_reading(std::string_view words);

struct Reporter {
  int attempt = 0;
  std::string role;
  int replica = 0;
  std::optional<int> rank;
};

struct MetricRow {
  Instant at;
  Reporter who;
  Reading reading;
};

// `microseconds attempt role replica rank step=10 loss=0.5`, with `-` for no rank, and a line
// break.
std::string format_row(const MetricRow& row);
std::optional<MetricRow> parse_row(std::string_view line);

// JSON has no number for these: "NaN", "Infinity" and "-Infinity".
Json number_json(double value);

}  // namespace covey
