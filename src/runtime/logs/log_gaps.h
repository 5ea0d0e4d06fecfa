#pragma once

// What a job's logs lack. `logs/gaps` records it as JSON, and is there once the logs are large or
// have a gap.

#include <cstdint>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/time.h"
#include "system/os/fd.h"

namespace covey {

inline constexpr const char* kGapsFile = "gaps";

struct LogGap {
  uint64_t bytes = 0;  // Of the processes' output.
  Instant from;
  Instant until;
  int first_attempt = 0;
  int last_attempt = 0;
};
void to_json(Json& json, const LogGap& value);
void from_json(const Json& json, LogGap& value);

// Makes `total` cover `more` too.
void add_gap(std::optional<LogGap>& total, const LogGap& more);

// The line that readers show in its place.
std::string describe_gap(const LogGap& gap);

// The middle of the logs, which was dropped to make room, but for the pieces in
// runtime/logs/log_kept.h. Each further cut widens it.
struct LogCut {
  uint64_t start = 0;  // Positions in the index.
  uint64_t end = 0;
  uint64_t dropped = 0;           // Output that had been stored.
  uint64_t output_until_end = 0;  // All that was printed before `end`.
  LogGap gap;                     // With the gaps that the index had in between.

  bool covers(uint64_t position) const { return start <= position && position < end; }
};
void to_json(Json& json, const LogCut& value);
void from_json(const Json& json, LogCut& value);

struct GapRecord {
  std::optional<LogCut> cut;
  std::optional<LogGap> unstored;  // The sum of the index's `gap` lines.
  std::optional<LogGap> metrics;   // What was cut from the metrics.
};

// Empty if there is no file, or it makes no sense.
GapRecord read_gap_record(const Fd& file);
// In place and at a fixed size, so a record that exists can be changed on a full disk.
bool write_gap_record(const Fd& file, const GapRecord& record);

// `logGap` (`bytes`, `from`, `until`) and `metricGap` (`from`, `until`), or null for either.
Json gaps_json(const GapRecord& record);

// The two as a sentence each, from a job's status. Empty if there is no such gap.
std::string describe_log_gap(const Json& status);
std::string describe_metric_gap(const Json& status);

}  // namespace covey
