#include "job/spec/cron.h"

#include <gtest/gtest.h>

#include <array>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "support/dice.h"
#include "support/jobs.h"
#include "support/property.h"
#include "targets/kubernetes/api/objects.h"

namespace covey::testing {
namespace {

// The next times, on the zone's clock and without the year and the seconds.
std::string cron_times(const std::string& line, const std::string& zone, const char* after,
                       int count = 3) {
  const Cron cron(line, zone);
  Strings times;
  for (Instant time = parse_api_time(after).value(); std::ssize(times) < count;) {
    time = cron.next(time).value();
    times.push_back(format_in_zone(time, zone).erase(16, 3).substr(5));
  }
  return join(times, " ");
}

std::string cron_refusal(const std::string& line, const std::string& zone = "UTC") {
  try {
    const Cron cron(line, zone);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Cron, NamesTheTimesOfItsFields) {
  // A Thursday.
  const auto times = [](const char* line) {
    return cron_times(line, "UTC", "2026-01-01T00:00:00Z");
  };
  EXPECT_EQ(times("*/20 * * * *"), "01-01T00:20Z 01-01T00:40Z 01-01T01:00Z");
  EXPECT_EQ(times("30 2 * * Mon-FRI"), "01-01T02:30Z 01-02T02:30Z 01-05T02:30Z");
  EXPECT_EQ(times("5/30 6-16/4 ? * *"), "01-01T06:05Z 01-01T06:35Z 01-01T10:05Z");
  EXPECT_EQ(times("*/90 * * * *"), "01-01T01:00Z 01-01T02:00Z 01-01T03:00Z");
  EXPECT_EQ(times("0 0 31 * *"), "01-31T00:00Z 03-31T00:00Z 05-31T00:00Z");
  EXPECT_EQ(times("0 0 1 jan,jul, *"), "07-01T00:00Z 01-01T00:00Z 07-01T00:00Z");
  EXPECT_EQ(times("0 0 * * 7"), times("@weekly"));
  EXPECT_EQ(times("@weekly"), "01-04T00:00Z 01-11T00:00Z 01-18T00:00Z");
  EXPECT_EQ(times("@every 1h30m"), "01-01T01:30Z 01-01T03:00Z 01-01T04:30Z");
}

TEST(Cron, EitherKindOfDayWillDoWhenBothAreGiven) {
  const char* start = "2026-01-01T00:00:00Z";
  EXPECT_EQ(cron_times("0 0 6 * fri", "UTC", start), "01-02T00:00Z 01-06T00:00Z 01-09T00:00Z");
  EXPECT_EQ(cron_times("0 0 */10 * fri", "UTC", start), "01-02T00:00Z 01-09T00:00Z 01-11T00:00Z");
  EXPECT_EQ(cron_times("0 0 */1 * fri", "UTC", start), "01-02T00:00Z 01-09T00:00Z 01-16T00:00Z");
}

TEST(Cron, FindsALeapDayEightYearsAway) {
  EXPECT_EQ(Cron("0 0 29 2 *", "UTC").next(parse_api_time("2096-03-01T00:00:00Z").value()),
            parse_api_time("2104-02-29T00:00:00Z"));
}

TEST(Cron, AFixedTimeComesOnceOnTheDayThatTheClocksChange) {
  EXPECT_EQ(cron_times("30 2 * * *", "Europe/Berlin", "2026-03-28T00:00:00Z"),
            "03-28T02:30+01:00 03-29T03:00+02:00 03-30T02:30+02:00");
  EXPECT_EQ(cron_times("30 2 * * *", "Europe/Berlin", "2026-10-24T00:00:00Z"),
            "10-24T02:30+02:00 10-25T02:30+02:00 10-26T02:30+01:00");
  EXPECT_EQ(cron_times("@daily", "America/Sao_Paulo", "2017-10-14T12:00:00Z", 2),
            "10-15T01:00-02:00 10-16T00:00-02:00");
}

TEST(Cron, AnHourlyLineFollowsTheClock) {
  EXPECT_EQ(cron_times("30 * * * *", "Europe/Berlin", "2026-03-29T00:00:00Z", 2),
            "03-29T01:30+01:00 03-29T03:30+02:00");
  EXPECT_EQ(cron_times("30 * * * *", "Europe/Berlin", "2026-10-25T00:00:00Z"),
            "10-25T02:30+02:00 10-25T02:30+01:00 10-25T03:30+01:00");
  // These clocks went back from 00:01 to 23:01, so the two days' times interleave.
  EXPECT_EQ(cron_times("0,30 * * * *", "America/St_Johns", "2010-11-07T02:15:00Z"),
            "11-07T00:00-02:30 11-06T23:30-03:30 11-07T00:00-03:30");
}

TEST(Cron, SaysWhatIsWrong) {
  EXPECT_CONTAINS(cron_refusal("* * * *"), "five fields");
  EXPECT_CONTAINS(cron_refusal("60 * * * *"), "'60' is no minute");
  EXPECT_CONTAINS(cron_refusal("*/0 * * * *"), "write it like");
  EXPECT_CONTAINS(cron_refusal(", * * * *"), "write it like");
  EXPECT_CONTAINS(cron_refusal("* * * * fri-mon"), "goes backwards");
  EXPECT_CONTAINS(cron_refusal("0 0 30 2 *"), "no day of the year");
  EXPECT_CONTAINS(cron_refusal("@every 0s"), "a second or more");
  EXPECT_CONTAINS(cron_refusal("@daily", "Mars/Olympus"), "no time zone");
  EXPECT_CONTAINS(cron_refusal("@daily", "../zoneinfo/UTC"), "no time zone");
  EXPECT_CONTAINS(cron_refusal("TZ=UTC @daily"), "given twice");
  EXPECT_EQ(cron_refusal("CRON_TZ=Asia/Tokyo @daily", ""), "");
}

struct DrawnCronField {
  std::string text = "*";
  std::set<int> values;  // Empty for any.

  bool has(int value) const { return values.empty() || values.contains(value); }
};

DrawnCronField draw_cron_field(Dice& dice, int least, int most) {
  if (dice.one_in(2)) return {};
  DrawnCronField field;
  Strings items;
  for (int count = dice.between(1, 3); count > 0; --count) {
    const int first = dice.between(least, most);
    const int last = dice.between(first, most);
    const int step = dice.between(1, most);
    items.push_back(format("{}-{}/{}", first, last, step));
    for (int value = first; value <= last; value += step) field.values.insert(value);
  }
  field.text = join(items, ",");
  return field;
}

TEST(Cron, AgreesWithTryingEachMinute) {
  using namespace std::chrono;
  for_all([] {
    Dice dice(any_int(0, 1'000'000));
    const std::array fields{draw_cron_field(dice, 0, 59), draw_cron_field(dice, 0, 23),
                            draw_cron_field(dice, 1, 28), draw_cron_field(dice, 0, 6)};
    const auto& [minute, hour, of_month, of_week] = fields;
    const std::string line =
        format("{} {} {} * {}", minute.text, hour.text, of_month.text, of_week.text);
    const Instant start(seconds(dice.between(1'000'000'000, 2'000'000'000)));
    const auto fits = [&, &parts = fields](Instant time) {
      const auto clock = floor<minutes>(time) + minutes(345);  // Kathmandu's, all year.
      const sys_days date = floor<days>(clock);
      const auto past = static_cast<int>((clock - date).count());
      const bool by_month = parts[2].has(static_cast<int>(unsigned{year_month_day(date).day()}));
      const bool by_week = parts[3].has(static_cast<int>(weekday(date).c_encoding()));
      const bool needs_both = parts[2].values.empty() || parts[3].values.empty();
      return parts[0].has(past % 60) && parts[1].has(past / 60) &&
             (needs_both ? by_month && by_week : by_month || by_week);
    };
    Instant expected = floor<minutes>(start) + minutes(1);
    while (!fits(expected)) expected += minutes(1);
    require(Cron(line, "Asia/Kathmandu").next(start) == expected, line);
  });
}

TEST(Cron, TheLatestTimeIsTheLastOfTheNextOnesAcrossAChangeOfTheClocks) {
  for_all([] {
    Dice dice(any_int(0, 1'000'000));
    const auto [zone, change] = any_of({std::pair{"Europe/Berlin", "2026-03-29T01:00:00Z"},
                                        {"America/Havana", "2025-11-02T05:00:00Z"},
                                        {"America/St_Johns", "2010-11-07T02:31:00Z"},
                                        {"Australia/Lord_Howe", "2026-04-04T15:00:00Z"},
                                        {"Pacific/Apia", "2011-12-30T10:00:00Z"}});
    const std::string line = dice.one_in(8)
                                 ? format("@every {}s", dice.between(60, 9000))
                                 : format("{} {} * * *", draw_cron_field(dice, 0, 59).text,
                                          draw_cron_field(dice, 0, 23).text);
    const Cron cron(line, zone);
    const Instant start = parse_api_time(change).value() - std::chrono::seconds(dice.below(5000));
    const Instant until = start + std::chrono::seconds(dice.below(10'000));
    std::optional<Instant> last;
    for (Instant time = cron.next(start).value(); time <= until; time = cron.next(time).value()) {
      require(time > last.value_or(start), line + " does not go forward");
      last = time;
    }
    require(cron.latest(start, until) == last, format("{} in {}", line, zone));
  });
}

}  // namespace
}  // namespace covey::testing
