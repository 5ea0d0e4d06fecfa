#include "job/spec/cron.h"

#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <bitset>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/utf8.h"

namespace covey {

struct CronValues {
  std::bitset<64> named;
  bool is_any = false;

  bool has(int value) const { return named[static_cast<size_t>(value)]; }
};

namespace {

// The 29th of February may be eight years away.
constexpr int kMostDaysAhead = 9 * 366;

struct CronField {
  const char* what;
  int least;
  int most;
  std::string_view names;  // Of its values from the least on, in three letters each.
};
constexpr std::array<CronField, 5> kCronFields{
    {{"minute", 0, 59, ""},
     {"hour", 0, 23, ""},
     {"day of the month", 1, 31, ""},
     {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
     {"day of the week", 0, 7, "sunmontuewedthufrisat"}}};

constexpr auto kCronShorthands =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"@yearly", "0 0 1 1 *"},
                                                                  {"@annually", "0 0 1 1 *"},
                                                                  {"@monthly", "0 0 1 * *"},
                                                                  {"@weekly", "0 0 * * 0"},
                                                                  {"@daily", "0 0 * * *"},
                                                                  {"@midnight", "0 0 * * *"},
                                                                  {"@hourly", "0 * * * *"}});

int cron_value(const CronField& field, std::string_view text) {
  const size_t at = text.size() == 3 ? field.names.find(text) : std::string_view::npos;
  if (at != std::string_view::npos && at % 3 == 0) return field.least + static_cast<int>(at / 3);
  const auto number = parse_integer(text);
  if (number && *number >= field.least && *number <= field.most) return static_cast<int>(*number);
  throw Error(format("{} is no {}, which goes from {} to {}", quote(text), field.what, field.least,
                     field.most));
}

CronValues cron_values(const CronField& field, const std::string& text) {
  CronValues values;
  // As in robfig/cron, which Kubernetes and Volcano use, a stray comma is no mistake.
  const bool has_item = text.find_first_not_of(',') != std::string::npos;
  for (const std::string& item : split(text, ',')) {
    if (item.empty() && has_item) continue;
    const Strings parts = split(item, '/');
    const Strings ends = split(parts.empty() ? "" : parts.front(), '-');
    const int64_t step = parts.size() == 2 ? parse_integer(parts.back()).value_or(0) : 1;
    if (ends.empty() || parts.size() > 2 || ends.size() > 2 || step < 1)
      throw Error(
          format("the {} is {}; write it like 5, 1-5, 1,3 or */2", field.what, quote(text)));
    const bool is_star = parts.front() == "*" || parts.front() == "?";
    const int first = is_star ? field.least : cron_value(field, ends.front());
    const bool is_open = is_star || (ends.size() == 1 && parts.size() == 2);
    // Sunday is 0 and 7, but a step counts from 0 to 6.
    const int top = field.most == 7 ? std::max(first, 6) : field.most;
    const int last = is_open ? top : cron_value(field, ends.back());
    if (first > last) throw Error(format("the range {} goes backwards", quote(item)));
    for (int64_t value = first; value <= last; value += std::min<int64_t>(step, field.most + 1))
      values.named.set(static_cast<size_t>(value));
    values.is_any = values.is_any || (is_star && step == 1);
  }
  return values;
}

absl::TimeZone zone_named(const std::string& name) {
  absl::TimeZone zone = absl::LocalTimeZone();
  // The library would also take a file's path.
  const bool is_name = !name.starts_with('/') && only_alphanumeric_or(name, "/_+-");
  if (name.empty() || name == "Local" || (is_name && absl::LoadTimeZone(name, &zone))) return zone;
  throw Error(
      format("there is no time zone {} in this machine's tzdata; write it like "
             "Europe/Berlin or UTC",
             quote(name)));
}

absl::Time to_absl(Instant instant) {
  return absl::FromUnixMicros(instant.time_since_epoch().count());
}

}  // namespace

struct Cron::Rules {
  absl::TimeZone zone;
  std::optional<Duration> every;
  CronValues minutes, hours, days, months, weekdays;

  bool has(absl::CivilDay day) const {
    const int weekday = (static_cast<int>(absl::GetWeekday(day)) + 1) % 7;
    const bool by_week = weekdays.has(weekday) || (weekday == 0 && weekdays.has(7));
    const bool by_month = days.has(day.day());
    return months.has(day.month()) &&
           (days.is_any || weekdays.is_any ? by_week && by_month : by_week || by_month);
  }

  // A time of day that the clocks skip comes when they jump, and one that they repeat comes once.
  // A line for every hour just follows the clock.
  std::vector<Instant> times_on(absl::CivilDay day) const {
    std::vector<Instant> times;
    const auto add = [&](absl::Time time) {
      times.emplace_back(Duration(absl::ToUnixMicros(time)));
    };
    const bool is_hourly = hours.named.count() == 24;
    for (int minute = 0, end = has(day) ? 24 * 60 : 0; minute < end; ++minute) {
      if (!hours.has(minute / 60) || !minutes.has(minute % 60)) continue;
      const absl::TimeZone::TimeInfo time = zone.At(absl::CivilMinute(day) + minute);
      const bool is_skipped = time.kind == absl::TimeZone::TimeInfo::SKIPPED;
      if (!is_skipped || !is_hourly) add(is_skipped ? time.trans : time.pre);
      if (time.kind == absl::TimeZone::TimeInfo::REPEATED && is_hourly) add(time.post);
    }
    std::ranges::sort(times);
    return times;
  }
};

Cron::Cron(const std::string& line, const std::string& time_zone) {
  Strings words = split(replace_all(trim(line), "\t", " "), ' ');
  std::erase(words, "");
  std::string zone = time_zone;
  if (!words.empty() && (words[0].starts_with("TZ=") || words[0].starts_with("CRON_TZ="))) {
    if (!zone.empty()) throw Error("the time zone is given twice");
    zone = words[0].substr(words[0].find('=') + 1);
    words.erase(words.begin());
  }
  for (std::string& word : words) word = lower(word);
  Rules rules{zone_named(zone)};
  for (const auto& [shorthand, meaning] : kCronShorthands) {
    if (words.size() == 1 && words[0] == shorthand) words = split(meaning, ' ');
  }
  if (words.size() == 2 && words[0] == "@every") {
    rules.every = std::chrono::floor<std::chrono::seconds>(
        parse_duration(words[1]).value_or(Duration::zero()));
    if (rules.every == Duration::zero()) throw Error("@every takes a second or more, like 90m");
  } else if (words.size() != kCronFields.size()) {
    throw Error(
        "a cron line has five fields: minute, hour, day of the month, month and day of the week");
  } else {
    size_t index = 0;
    for (CronValues* values :
         {&rules.minutes, &rules.hours, &rules.days, &rules.months, &rules.weekdays}) {
      *values = cron_values(kCronFields.at(index), words[index]);
      ++index;
    }
  }
  rules_ = std::make_shared<const Rules>(rules);
  if (!next(Instant())) throw Error("no day of the year fits this line");
}

std::optional<Instant> Cron::next(Instant after) const {
  if (rules_->every) return std::chrono::floor<std::chrono::seconds>(after) + *rules_->every;
  const absl::CivilDay today = absl::ToCivilDay(to_absl(after), rules_->zone);
  // Clocks that go back over midnight mix the times of two days, so both have to be looked at.
  std::optional<Instant> best;
  for (int ahead = -1, last = kMostDaysAhead; ahead <= last; ++ahead) {
    const std::vector<Instant> times = rules_->times_on(today + ahead);
    const auto found = std::ranges::upper_bound(times, after);
    if (found == times.end()) continue;
    if (!best) last = ahead + 1;
    best = std::min(*found, best.value_or(*found));
  }
  return best;
}

std::optional<Instant> Cron::latest(Instant after, Instant until) const {
  const std::optional<Instant> first = next(after);
  if (!first || *first > until) return std::nullopt;
  if (const auto every = rules_->every) return *first + (until - *first) / *every * *every;
  std::optional<Instant> best;
  for (absl::CivilDay day = absl::ToCivilDay(to_absl(until), rules_->zone) + 1;; --day) {
    const std::vector<Instant> times = rules_->times_on(day);
    const auto found = std::ranges::upper_bound(times, until);
    const auto last = found != times.begin() ? std::optional(*std::prev(found)) : std::nullopt;
    if (best) return std::max(best, last);
    best = last;
  }
}

void check_time_zone(const std::string& name) { zone_named(name); }

std::string format_in_zone(Instant instant, const std::string& time_zone) {
  return replace_all(absl::FormatTime(absl::RFC3339_sec, to_absl(instant), zone_named(time_zone)),
                     "+00:00", "Z");
}

}  // namespace covey
