#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/log_writer.h"
#include "runtime/logs/measurements.h"
#include "support/dice.h"
#include "support/property.h"
#include "support/temp_dir.h"

namespace covey::testing {
namespace {

using Values = std::vector<std::pair<std::string, double>>;

Output stdout_of_rank(int rank) { return {{1, "w", rank, "0", rank}}; }

TEST(Readings, KeepWhatIsANumberWithAName) {
  const Reading reading = parse_reading("step=1e3  a=+1, b=x =2 c -d=3 \xff=4 é/f=-5e-1\tg=");
  EXPECT_EQ(reading.step, 1000);
  EXPECT_EQ(reading.values, (Values{{"a", 1}, {"é/f", -0.5}}));
  EXPECT_FALSE(parse_reading("step=nan").step);
}

TEST(Readings, TakeANumberAsScriptsPrintIt) {
  const Reading reading = parse_reading(
      "a=0.5. b=tensor(0.25) c=tensor(2., d=np.float32(1e-3), e=tensor([1, f=1,234 g=() h=1/2 "
      "i=1(2)");
  EXPECT_EQ(reading.values, (Values{{"a", 0.5}, {"b", 0.25}, {"c", 2}, {"d", 1e-3}}));
}

TEST(Readings, APatternThatBacktracksWithoutEndGivesUp) {
  Reading reading;
  MetricPattern pattern(R"(^(a+)+ (?P<x>\d)$)");
  pattern.read(std::string(200, 'a') + " y", reading);
  pattern.read("aa 7", reading);
  EXPECT_EQ(reading.values, (Values{{"x", 7}}));
}

TEST(Metrics, AreTheSameWhereverOutputIsCutAndWhoeverWritesThem) {
  for_all([] {
    Dice dice(any_int(0, 1 << 30));
    const TempDir temp;
    const JobDir dir{temp.path()};
    const Strings patterns = dice.below(2) == 0 ? Strings() : Strings{"never(?P<x>1)"};
    std::optional<LogWriter> writer;
    std::map<std::string, double> expected;
    int count = 0;
    for (int turn = 0; turn < 3; ++turn) {
      writer.emplace(dir, patterns);
      std::string text;
      for (int lines = dice.below(300); lines > 0; --lines) {
        const std::string name = format("n{}", dice.below(40));
        expected[name] = ++count / 3.0;
        text += format("noise covey\nINFO covey-metrics {}={}{}", name, expected[name],
                       dice.below(2) == 0 ? "\n" : "\r\n");
      }
      for (size_t start = 0, size = 0; start < text.size(); start += size) {
        size = 1 + static_cast<size_t>(dice.below(500));
        writer->append(stdout_of_rank(0), std::string_view(text).substr(start, size), {});
        writer->append(stdout_of_rank(1), "other ", {});
      }
    }
    std::map<std::string, double> latest;
    const Json found = latest_values_json({dir});
    for (const auto& [name, one] : found.items()) latest[name] = one["value"];
    require(latest == expected, "the latest values");
    std::string exported;
    export_metrics({dir}, MetricFormat::kJson, [&](std::string_view part) { exported += part; });
    require(std::ssize(Json::parse(exported)) == count, "the number of readings");
  });
}

TEST(Curves, FollowTheLowestRankWhoeverSpeaksFirst) {
  Curves curves;
  for (const int rank : {2, 2, 2, 0, 1, 2, 0})
    curves.take({{}, {1, "w", rank, rank}, {{}, {{"x", rank}}}});
  EXPECT_EQ(dump(std::move(curves).finish(10)),
            R"({"x":{"count":2,"steps":[1,2],"values":[0.0,0.0]}})");
}

TEST(Curves, HaveEachStepOnceAndInOrder) {
  Curves curves;
  for (double value = 0; const int step : {2, 1, 2})
    curves.take({{}, {1, "w"}, {step, {{"x", ++value}}}});
  EXPECT_EQ(dump(std::move(curves).finish(10)),
            R"({"x":{"count":2,"steps":[1,2],"values":[2.0,3.0]}})");
}

TEST(Curves, KeepTheirEndsAndExtremesWhenThinned) {
  for_all([] {
    Dice dice(any_int(0, 1 << 30));
    std::vector<CurvePoint> points;
    for (int step = 0, count = 1 + dice.below(500); step < count; ++step)
      points.push_back({step, static_cast<double>(dice.below(1 << 20))});
    const size_t most = 4 + static_cast<size_t>(dice.below(100));
    const std::vector<CurvePoint> kept = thinned(points, most);
    require(kept.size() <= most && kept.front() == points.front() && kept.back() == points.back(),
            "its ends");
    require(std::ranges::adjacent_find(kept, std::greater_equal{}, &CurvePoint::step) == kept.end(),
            "its order");
    const auto range_of = [](const std::vector<CurvePoint>& all) {
      const auto [lowest, highest] = std::ranges::minmax(all, {}, &CurvePoint::value);
      return std::pair(lowest.value, highest.value);
    };
    require(range_of(kept) == range_of(points), "its extremes");
  });
}

}  // namespace
}  // namespace covey::testing
