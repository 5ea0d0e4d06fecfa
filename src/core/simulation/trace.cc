#include "core/simulation/trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "core/simulation/csv.h"
#include "core/simulation/gzip.h"
#include "job/formats/encoding.h"
#include "job/spec/diagnostics.h"

namespace covey {
namespace {

// These keep every instant of a replay within 64 bits of microseconds.
constexpr double kMostSeconds = 1e11;
constexpr double kMostSecondsInAll = 1e12;
constexpr double kMostGpus = 1e6;
constexpr double kMostPriority = 1e9;
constexpr int kMostTitleRows = 20;

enum Column : uint8_t { kSubmit, kLength, kGpus, kQueue, kCluster, kPriority };
constexpr std::array<std::string_view, 6> kColumnNames{"submit_s", "duration_s", "gpus",
                                                       "queue",    "cluster",    "priority"};
constexpr std::array kRequiredColumns{kSubmit, kLength, kGpus};

// "Submit (s)" is submit_s.
bool names_column(std::string_view cell, Column column) {
  const auto letters = [](std::string_view text) {
    std::string kept = lower(text);
    std::erase_if(kept, [](char c) { return !is_letter(c) && !is_digit(c); });
    return kept;
  };
  return letters(cell) == letters(kColumnNames[column]);
}

struct Header {
  CsvReader rest;
  CsvRow row;

  std::optional<size_t> find(Column column, size_t from = 0) const {
    for (size_t i = from; i < row.cells.size(); ++i) {
      if (names_column(row.cells[i], column)) return i;
    }
    return std::nullopt;
  }

  auto required_count() const {
    return std::ranges::count_if(kRequiredColumns, [&](Column c) { return find(c).has_value(); });
  }
};

// The row near the top, and the separator, that give the most of the required columns.
Header find_header(std::string_view text) {
  Header best{{text, ','}, {.line = 1}};
  for (const char separator : {',', ';', '\t', '|'}) {
    Header tried{{text, separator}};
    for (int i = 0; i <= kMostTitleRows && tried.rest.next(tried.row); ++i) {
      if (tried.required_count() > best.required_count()) best = tried;
    }
  }
  return best;
}

// "1,500" is a thousand and a half to some people, and one and a half to others.
bool could_group_thousands(std::string_view text, char mark) {
  const size_t at = text.find(mark);
  return at >= 1 && at <= 3 && text.size() == at + 4 && text.front() != '0';
}

class TraceReader {
 public:
  TraceReader(const std::string& name, std::string_view text)
      : name_(name), header_(find_header(text)), row_(header_.row) {
    for (const Column column : kRequiredColumns) {
      if (header_.find(column)) continue;
      fail(
          format("there is no column {}; a trace starts with a header like "
                 "submit_s,duration_s,gpus,queue",
                 kColumnNames[column]));
    }
    for (size_t i = 0; i < positions_.size(); ++i) {
      positions_[i] = header_.find(static_cast<Column>(i));
      if (positions_[i] && header_.find(static_cast<Column>(i), *positions_[i] + 1)) {
        fail(format("there are two columns called {}", kColumnNames[i]));
      }
    }
  }

  Trace read() && {
    Trace trace{name_};
    while (header_.rest.next(row_)) {
      if (row_.cells != header_.row.cells) trace.jobs.push_back(read_job());
    }
    if (trace.jobs.empty()) {
      throw Error(format("{}:{}: there are no jobs below the header", name_, header_.row.line));
    }
    std::vector<int> sorted_number(queue_numbers_.size());
    for (const auto& [queue, number] : queue_numbers_) {
      sorted_number[number] = static_cast<int>(trace.queues.size());
      trace.queues.push_back(queue);
    }
    for (TraceJob& job : trace.jobs) job.queue = sorted_number[job.queue];
    std::ranges::stable_sort(trace.jobs, {}, &TraceJob::submitted);
    return trace;
  }

 private:
  TraceJob read_job() {
    if (row_.has_open_quote) fail("a quote is never closed");
    const size_t width = header_.row.cells.size();
    while (row_.cells.size() > width && row_.cells.back().empty()) row_.cells.pop_back();
    if (row_.cells.size() > width) {
      fail(format("this row has {} cells, and the header has {}", row_.cells.size(), width));
    }
    std::string queue(cell(positions_[kQueue] ? kQueue : kCluster));
    if (queue.empty()) queue = "default";
    const int next_number = static_cast<int>(queue_numbers_.size());
    const TraceJob job{.submitted = Instant(seconds(kSubmit)),
                       .length = seconds(kLength),
                       .gpus = whole_number(kGpus, 0, kMostGpus),
                       .priority = cell(kPriority).empty()
                                       ? 0
                                       : whole_number(kPriority, -kMostPriority, kMostPriority),
                       .queue = queue_numbers_.try_emplace(queue, next_number).first->second,
                       .line = row_.line};
    seconds_in_all_ += to_seconds(job.length);
    if (seconds_in_all_ > kMostSecondsInAll) {
      fail(format("the durations add up to more than {:.0f} seconds", kMostSecondsInAll));
    }
    return job;
  }

  std::string_view cell(Column column) const {
    const auto& position = positions_[column];
    if (!position || *position >= row_.cells.size()) return {};
    return row_.cells[*position];
  }

  std::optional<double> number(Column column) const {
    std::string_view text = cell(column);
    if (text.starts_with('+')) text.remove_prefix(1);
    // Semicolons are the mark of a locale with a decimal comma, where a point groups digits.
    if (could_group_thousands(text, ',') ||
        (header_.rest.separator() == ';' && could_group_thousands(text, '.'))) {
      fail(
          format("{} {} could be thousands or a fraction; save it without grouping digits, or "
                 "with another number of decimals",
                 kColumnNames[column], quote(text)));
    }
    return parse_decimal(replace_all(text, ",", "."));
  }

  Duration seconds(Column column) const {
    const auto value = number(column);
    if (!value || *value < 0 || *value > kMostSeconds) {
      reject(column, format("a number of seconds from 0 to {:.0f}", kMostSeconds));
    }
    return std::chrono::round<Duration>(std::chrono::duration<double>(*value));
  }

  int whole_number(Column column, double least, double most) const {
    const auto value = number(column);
    if (!value || *value < least || *value > most || *value != std::floor(*value)) {
      reject(column, format("a whole number from {:.0f} to {:.0f}", least, most));
    }
    return static_cast<int>(*value);
  }

  [[noreturn]] void reject(Column column, const std::string& expected) const {
    fail(format("{} expects {}, found {}", kColumnNames[column], expected,
                cell(column).empty() ? "nothing" : quote(cell(column))));
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw Error(format("{}:{}: {}", name_, row_.line, problem));
  }

  const std::string& name_;
  Header header_;
  CsvRow row_;
  std::array<std::optional<size_t>, kColumnNames.size()> positions_;
  std::map<std::string, int> queue_numbers_;  // In order of appearance.
  double seconds_in_all_ = 0;
};

}  // namespace

Trace read_trace(const std::string& name, std::string bytes) {
  if (bytes.size() <= kMaxTraceBytes) {
    bytes = gunzip_if_compressed(name, std::move(bytes), kMaxTraceBytes);
  }
  if (bytes.size() > kMaxTraceBytes) {
    throw Error(format("{}: this is larger than the limit of {} MiB for a trace", name,
                       kMaxTraceBytes >> 20));
  }
  bytes = normalise_text(bytes);
  return TraceReader(name, bytes).read();
}

}  // namespace covey
