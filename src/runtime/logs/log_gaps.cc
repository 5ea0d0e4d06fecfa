#include "runtime/logs/log_gaps.h"

#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/file.h"

namespace covey {

COVEY_JSON_MEMBERS(LogGap, bytes, from, until, first_attempt, last_attempt)
COVEY_JSON_MEMBERS(LogCut, start, end, dropped, output_until_end, gap)
COVEY_JSON_MEMBERS(GapRecord, cut, unstored, metrics)

namespace {

constexpr size_t kGapRecordBytes = 1024;

Json span_json(const LogGap& gap) {
  return {{"from", format_instant(gap.from)}, {"until", format_instant(gap.until)}};
}

std::string explain_span(const Json& span) {
  return printable(format("between {} and {}, for lack of room on the disk", span.value("from", ""),
                          span.value("until", "")));
}

std::string explain_loss(uint64_t bytes, const Json& span) {
  return format("{} of output was not kept {}", format_size(static_cast<int64_t>(bytes)),
                explain_span(span));
}

}  // namespace

void add_gap(std::optional<LogGap>& total, const LogGap& more) {
  if (!total) {
    total = more;
    return;
  }
  total = {total->bytes + more.bytes, std::min(total->from, more.from),
           std::max(total->until, more.until), std::min(total->first_attempt, more.first_attempt),
           std::max(total->last_attempt, more.last_attempt)};
}

std::string describe_gap(const LogGap& gap) {
  return format("gap in the logs: {}\n", explain_loss(gap.bytes, span_json(gap)));
}

GapRecord read_gap_record(const Fd& file) {
  if (!file) return {};
  std::string text;
  read_at(file.get(), 0, kGapRecordBytes, text);
  try {
    return Json::parse(text).get<GapRecord>();
  } catch (const Json::exception&) {
    return {};
  }
}

bool write_gap_record(const Fd& file, const GapRecord& record) {
  const std::string text = format("{:<{}}\n", dump(record), kGapRecordBytes - 1);
  return pwrite(file.get(), text.data(), text.size(), 0) == std::ssize(text);
}

Json gaps_json(const GapRecord& record) {
  // Output that never came here was never searched for readings.
  std::optional<LogGap> readings = record.unstored;
  if (record.metrics) add_gap(readings, *record.metrics);
  std::optional<LogGap> output = record.unstored;
  if (record.cut && record.cut->dropped > 0) {
    LogGap dropped = record.cut->gap;
    dropped.bytes = record.cut->dropped;
    add_gap(output, dropped);
  }
  Json json{{"logGap", output ? span_json(*output) : Json()},
            {"metricGap", readings ? span_json(*readings) : Json()}};
  if (output) json["logGap"]["bytes"] = output->bytes;
  return json;
}

std::string describe_log_gap(const Json& status) {
  const Json gap = status.value("logGap", Json());
  return gap.is_object() ? explain_loss(gap.value("bytes", uint64_t{0}), gap) : "";
}

std::string describe_metric_gap(const Json& status) {
  const Json gap = status.value("metricGap", Json());
  return gap.is_object() ? "reports may be missing " + explain_span(gap) : "";
}

}  // namespace covey
