#include "job/metrics/reading.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/format.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"

namespace covey {
namespace {

constexpr size_t kLongestMetricName = 128;
constexpr double kLargestRank = 1e9;
constexpr double kLargestStep = 9e15;  // A double, and so a browser, counts exactly up to here.

// The first character keeps a spreadsheet from taking it for a formula.
bool is_metric_name(std::string_view name) {
  if (name.empty() || name.size() > kLongestMetricName) return false;
  const bool is_ascii = static_cast<unsigned char>(name.front()) < 0x80;
  return (!is_ascii || is_word_character(name.front())) && valid_utf8_size(name) == name.size() &&
         std::ranges::none_of(name, [](unsigned char c) { return c <= ' ' || c == 0x7f; });
}

std::optional<double> parse_measure(std::string_view text) {
  text = trim(text);
  // As Python prints `tensor(0.5, device='cuda:0')` and `np.float32(0.5)`.
  if (const size_t open = text.find('(');
      open != std::string_view::npos && text.find_first_not_of("+-.0123456789") == 0)
    text.remove_prefix(open + 1);
  if (text.starts_with('+')) text.remove_prefix(1);
  text = text.substr(0, text.find_last_not_of(",;.)") + 1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string_view take_word(std::string_view& text) {
  take_while(text, " \t");
  const auto* const end = std::ranges::find_if(text, [](char c) { return c == ' ' || c == '\t'; });
  const std::string_view word(text.begin(), end);
  text.remove_prefix(word.size());
  return word;
}

}  // namespace

void Reading::add(std::string_view name, std::string_view number) {
  const std::optional<double> value = parse_measure(number);
  if (name == "@rank" && value >= 0 && value <= kLargestRank)
    rank = static_cast<int>(value.value_or(0));
  if (!value || !is_metric_name(name)) return;
  if (name != "step") {
    values.emplace_back(name, *value);
  } else if (std::abs(*value) <= kLargestStep) {
    step = std::llround(*value);
  }
}

Reading parse_reading(std::string_view words) {
  Reading reading;
  for (std::string_view word = take_word(words); !word.empty(); word = take_word(words)) {
    if (const size_t equals = word.find('='); equals != std::string_view::npos)
      reading.add(word.substr(0, equals), word.substr(equals + 1));
  }
  return reading;
}

std::string format_row(const MetricRow& row) {
  const Reporter& who = row.who;
  std::string line = format("{} {} {} {} {}", row.at.time_since_epoch().count(), who.attempt,
                            who.role, who.replica, who.rank ? std::to_string(*who.rank) : "-");
  if (row.reading.step) line += format(" step={}", *row.reading.step);
  for (const auto& [name, value] : row.reading.values) line += format(" {}={}", name, value);
  return line + "\n";
}

std::optional<MetricRow> parse_row(std::string_view line) {
  const auto micros = parse_integer(take_word(line));
  const auto attempt = parse_integer(take_word(line));
  const std::string_view role = take_word(line);
  const auto replica = parse_integer(take_word(line));
  const auto rank = parse_integer(take_word(line));
  if (!micros || !attempt || !replica) return std::nullopt;
  MetricRow row{Instant(Duration(*micros)),
                {static_cast<int>(*attempt), std::string(role), static_cast<int>(*replica)},
                parse_reading(line)};
  if (rank) row.who.rank = static_cast<int>(*rank);
  return row;
}

Json number_json(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

}  // namespace covey
