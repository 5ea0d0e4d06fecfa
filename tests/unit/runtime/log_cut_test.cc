// Logs that lose their middle while they are written, followed and mirrored.

#include "runtime/logs/log_cut.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "base/format.h"
#include "base/json.h"
#include "runtime/logs/log_tail.h"
#include "runtime/logs/log_writer.h"
#include "support/dice.h"
#include "support/property.h"
#include "support/temp_dir.h"
#include "system/os/file.h"

namespace covey::testing {
namespace {

Output numbered_stream(int rank) { return {{1, "w", rank, "0", rank}}; }

void cut_now(const JobDir& dir, uint64_t kept) {
  const Fd gaps = open_file(dir.logs() + "/" + kGapsFile, O_RDWR | O_CREAT);
  GapRecord record = read_gap_record(gaps);
  cut_logs(dir, kept, gaps, record);
}

// Reads logs whose streams count upwards, a number to a line.
class CountingFollower {
 public:
  explicit CountingFollower(const JobDir& dir) : reader({dir}, {}) {}

  void read(int turns) {
    while (turns-- > 0 && reader.read_some(into(printer_))) {
    }
  }

  // Every line is whole and new, and a number is skipped only after a gap was told.
  void require_reaches(const std::vector<int64_t>& last) {
    read(INT32_MAX);
    printer_.finish();
    std::vector<int64_t> seen(last.size());
    std::vector<bool> may_skip(last.size());
    for (const std::string& line : split(trim(shown_), '\n')) {
      const Json json = Json::parse(line);
      if (json.at("stream") == "covey") {
        may_skip.assign(last.size(), true);
        continue;
      }
      const size_t rank = json.at("rank");
      const std::string text = json.at("text");
      require(text.size() == 8, "a part of a line: " + text);
      const int64_t number = parse_integer(text).value_or(0) - 10'000'000;
      require(number == seen[rank] + 1 || (may_skip[rank] && number > seen[rank]), "at " + text);
      seen[rank] = number;
      may_skip[rank] = false;
    }
    require(seen == last, "the end is missing");
  }

  LogReader reader;

 private:
  std::string shown_;
  LogPrinter printer_{{.style = LogStyle::kJson},
                      [this](int, std::string_view text) { shown_ += text; }};
};

TEST(LogCuts, LeaveEveryReaderWholeLinesTheEndAndAnExactAccount) {
  for_all(
      [] {
        Dice dice(any_int(0, 1 << 30));
        const TempDir temp(kInMemory);
        const JobDir dir{temp.path()};
        std::vector<int64_t> last(3);
        Strings unsent(last.size());
        uint64_t printed = 0;
        std::optional<LogWriter> writer(std::in_place, dir, Strings());
        const auto print = [&](size_t rank, int lines, size_t held_back) {
          for (; lines > 0; --lines) unsent[rank] += format("{}\n", 10'000'000 + ++last[rank]);
          const size_t size = unsent[rank].size() - held_back;
          writer->append(numbered_stream(static_cast<int>(rank)), unsent[rank].substr(0, size), {});
          unsent[rank].erase(0, size);
          printed += size;
        };
        CountingFollower follower(dir);
        for (int turn = 0; turn < 5; ++turn) {
          for (int pieces = dice.between(1, 400); pieces > 0; --pieces) {
            print(static_cast<size_t>(dice.below(3)), dice.between(1, 3),
                  static_cast<size_t>(dice.below(9)));
          }
          follower.read(dice.below(3));
          cut_now(dir, static_cast<uint64_t>(dice.between(1, 3000)));
          writer.emplace(dir, Strings());
        }
        for (size_t rank = 0; rank < last.size(); ++rank) print(rank, 1, 0);

        follower.require_reaches(last);
        require(follower.reader.output_passed() == printed, "the follower's account");
        CountingFollower(dir).require_reaches(last);
        CountingFollower tail(dir);
        tail.reader.seek_last_lines(1'000'000);
        tail.require_reaches(last);
      },
      15);
}

TEST(LogCuts, GiveTheRoomBackAndCountGapsFromElsewhereOnce) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  const std::string piece = std::string(999, 'x') + "\n";
  {
    LogWriter writer(dir, {});
    for (int number = 0; number < 200; ++number) {
      writer.append(numbered_stream(0), piece, {});
      if (number == 100 || number == 198) writer.append_gap({7, {}, {}, 1, 1});
    }
  }
  cut_now(dir, 3000);
  EXPECT_LT(room_taken_by_logs(dir), 50'000U);

  uint64_t kept = 0;
  std::vector<uint64_t> gaps;
  LogReader reader({dir}, {});
  while (reader.read_some(
      [&](const Output&, std::string_view bytes, Instant) { kept += bytes.size(); },
      [&](const LogGap& gap) { gaps.push_back(gap.bytes); })) {
  }
  EXPECT_NEAR(static_cast<double>(kept), 9000, 1000);
  ASSERT_EQ(gaps.size(), 3U);
  EXPECT_EQ(gaps, (std::vector<uint64_t>{gaps[0], 7, 7}));
  // The line that the cut ends in is shown whole.
  EXPECT_LT(gaps[0] + kept - 200'000, piece.size());
  EXPECT_EQ(dump(gaps_json(LogFolder{dir}.gaps())["logGap"]["bytes"]),
            std::to_string(gaps[0] + 14));
}

TEST(LogCuts, TakeFromTheStreamThatPrintedMostAndLeaveEveryStreamItsEnd) {
  const TempDir temp(kInMemory);
  const JobDir dir{temp.path()};
  const std::string flood = std::string(59'999, 'x') + "\n";
  std::string quiet;
  for (int turn = 0; turn < 30; ++turn) {
    {
      LogWriter writer(dir, {});
      writer.append(numbered_stream(1), flood, {});
      if (turn < 20) writer.append(numbered_stream(0), format("epoch {}\n", turn), {});
      if (turn < 20) quiet += format("epoch {}\n", turn);
      if (turn < 5) writer.append(numbered_stream(2), flood + "traceback\n", {});
    }
    cut_now(dir, turn < 25 ? 40'000 : 5000);
  }
  const auto read = [&](int rank) {
    std::string text;
    LogReader reader({dir}, {.rank = rank});
    while (reader.read_some([&](const Output&, std::string_view bytes, Instant) { text += bytes; }))
      continue;
    return text;
  };
  EXPECT_EQ(read(0), quiet);
  EXPECT_TRUE(read(2).starts_with("gap in the logs"));
  EXPECT_TRUE(read(2).ends_with("xx\ntraceback\n"));
  EXPECT_LT(room_taken_by_logs(dir), 80'000U);
}

TEST(LogCuts, AreNotMistakenForZerosThatAProcessPrinted) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  const std::string zeros(10'000, '\0');
  LogWriter(dir, {}).append(numbered_stream(0), zeros, {});
  std::string read;
  LogReader({dir}, {}).read_some(
      [&](const Output&, std::string_view bytes, Instant) { read += bytes; });
  EXPECT_EQ(read, zeros);
}

}  // namespace
}  // namespace covey::testing
