#include "runtime/logs/measurements.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/metric_scanner.h"
#include "system/os/file.h"

namespace covey {
namespace {

constexpr size_t kMeasurementBlock = size_t{256} << 10U;

// Up to the file's present end. A line that is unfinished there, or longer than a block, is left
// out, and so is the hole of a cut. Returns where the last whole line ends.
uint64_t each_whole_line(const Fd& file, uint64_t from,
                         const std::function<void(std::string_view)>& visit) {
  std::string block;
  uint64_t done = from;
  for (const uint64_t end = file ? file_size(file.get()) : 0; from < end;) {
    read_at(file.get(), from, std::min<uint64_t>(kMeasurementBlock, end - from), block);
    std::string_view lines(block.data(), block.rfind('\n') + 1);
    const bool is_in_hole = lines.empty() && block.ends_with('\0');
    from += lines.empty() ? kMeasurementBlock : lines.size();
    if (!lines.empty()) done = from;
    if (const off_t data = is_in_hole ? lseek(file.get(), static_cast<off_t>(from), SEEK_DATA) : 0;
        data > 0) {
      from = static_cast<uint64_t>(data);
    }
    while (!lines.empty()) {
      const size_t size = lines.find('\n');
      const std::string_view line = lines.substr(0, size);
      visit(line.find('\0') == std::string_view::npos ? line : line.substr(line.rfind('\0') + 1));
      lines.remove_prefix(size + 1);
    }
  }
  return done;
}

// A recap's lines are no rows.
uint64_t each_metric_row(const Fd& file, const std::function<void(const MetricRow&)>& visit,
                         uint64_t from = 0) {
  return each_whole_line(file, from, [&](std::string_view line) {
    if (const auto row = parse_row(line)) visit(*row);
  });
}

constexpr std::string_view kPythonLine = R"({"python":)";

bool is_shallow(int depth, Json::parse_event_t /*event*/, Json& /*value*/) { return depth < 4; }

std::string csv_heading(const LatestValues& latest) {
  std::string line = "time,attempt,role,replica,rank,step";
  for (const auto& [name, row] : latest.rows()) {
    const bool is_plain = name.find_first_of(",\"") == std::string::npos;
    line += is_plain ? "," + name : ",\"" + replace_all(name, "\"", "\"\"") + "\"";
  }
  return line + "\n";
}

std::string csv_line(const MetricRow& row, const LatestValues& columns) {
  const auto cell = [](const auto& number) { return number ? std::to_string(*number) : ""; };
  std::string line =
      format("{},{},{},{},{},{}", format_instant(row.at), row.who.attempt, row.who.role,
             row.who.replica, cell(row.who.rank), cell(row.reading.step));
  const std::map<std::string, double> values(row.reading.values.rbegin(),
                                             row.reading.values.rend());
  for (const auto& [name, latest] : columns.rows()) {
    const auto found = values.find(name);
    line += found == values.end() ? "," : format(",{}", found->second);
  }
  return line + "\n";
}

Json row_json(const MetricRow& row) {
  Json values = Json::object();
  for (const auto& [name, value] : row.reading.values) values[name] = number_json(value);
  return {{"time", format_instant(row.at)}, {"attempt", row.who.attempt},
          {"role", row.who.role},           {"replica", row.who.replica},
          {"rank", row.who.rank},           {"step", row.reading.step},
          {"values", std::move(values)}};
}

}  // namespace

uint64_t last_recap_in(const Fd& file) {
  constexpr uint64_t kFirstLook = uint64_t{16} << 10U;
  constexpr uint64_t kFarthestLook = uint64_t{16} << 20U;
  const uint64_t size = file ? file_size(file.get()) : 0;
  std::string tail;
  for (uint64_t back = kFirstLook; back < size; back *= 4) {
    read_at(file.get(), size - back, back, tail);
    const size_t found = tail.rfind(kRecapStart);
    if (found != std::string::npos) return size - back + found;
    if (back >= kFarthestLook) return size - back;
  }
  return 0;
}

uint64_t each_metric_row(const LogFolder& logs, uint64_t from,
                         const std::function<void(const MetricRow&)>& visit) {
  return each_metric_row(logs.open(kMetricsFile), visit, from);
}

LatestValues read_latest_values(const LogFolder& logs) {
  const Fd file = logs.open(kMetricsFile);
  LatestValues latest;
  each_whole_line(file, last_recap_in(file), [&](std::string_view line) {
    if (line.starts_with(kRecapPrefix)) line.remove_prefix(kRecapPrefix.size());
    if (auto row = parse_row(line)) latest.take(*row);
  });
  return latest;
}

Json latest_values_json(const LogFolder& logs) {
  const LatestValues latest = read_latest_values(logs);
  Json json = Json::object();
  for (const auto& [name, row] : latest.rows()) {
    append(json, name,
           {{"value", number_json(row.reading.values.front().second)},
            {"step", row.reading.step},
            {"time", format_instant(row.at)}});
  }
  return json;
}

Json curves_json(const LogFolder& logs, size_t most_points) {
  Curves curves;
  each_metric_row(logs.open(kMetricsFile), [&](const MetricRow& row) { curves.take(row); });
  return std::move(curves).finish(most_points);
}

void export_metrics(const LogFolder& logs, MetricFormat form,
                    const std::function<void(std::string_view)>& write) {
  const bool is_csv = form == MetricFormat::kCsv;
  const LatestValues columns = read_latest_values(logs);
  std::string text = is_csv ? csv_heading(columns) : "[";
  const char* separator = "\n";
  each_metric_row(logs.open(kMetricsFile), [&](const MetricRow& row) {
    text += is_csv ? csv_line(row, columns) : std::exchange(separator, ",\n") + dump(row_json(row));
    if (text.size() >= kMeasurementBlock) write(std::exchange(text, {}));
  });
  write(is_csv ? text : text + "\n]\n");
}

Json usage_json(const LogFolder& logs, ProcessId last, size_t most_points) {
  constexpr int kMostAttempts = 100;
  Curves curves;
  Output source{std::move(last)};
  source.id.process = kUsageStream;
  const int final_attempt = source.id.attempt;
  for (source.id.attempt = std::max(final_attempt - kMostAttempts, 1);
       source.id.attempt <= final_attempt; ++source.id.attempt) {
    each_metric_row(logs.open(log_file_of(source)),
                    [&](const MetricRow& row) { curves.take(row); });
  }
  return std::move(curves).finish(most_points);
}

Json environment_json(const LogFolder& logs, ProcessId replica) {
  replica.process = kEnvironmentStream;
  Json processes = Json::array();
  each_whole_line(logs.open(log_file_of({std::move(replica)})), 0, [&](std::string_view line) {
    Json process = line.starts_with(kPythonLine) ? Json() : Json::parse(line, is_shallow, false);
    if (process.is_object()) processes.push_back(std::move(process));
  });
  return processes;
}

Json python_json(const LogFolder& logs, ProcessId replica) {
  replica.process = kEnvironmentStream;
  std::string last;
  each_whole_line(logs.open(log_file_of({std::move(replica)})), 0, [&](std::string_view line) {
    if (line.starts_with(kPythonLine)) last = line;
  });
  Json json = Json::parse(last, is_shallow, false);
  return json.is_object() ? json : Json();
}

}  // namespace covey
