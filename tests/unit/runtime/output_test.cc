// A process's output on its way to the screen.

#include <gtest/gtest.h>

#include <algorithm>

#include "base/format.h"
#include "base/utf8.h"
#include "runtime/agent/last_lines.h"
#include "runtime/logs/log_index.h"
#include "runtime/logs/log_printer.h"
#include "support/property.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

TEST(LastLines, AreTheLastTwenty) {
  LastLines last;
  for (int line = 0; line < 5000; ++line) last.add(format("line {}\n", line));
  ASSERT_EQ(last.lines().size(), 20U);
  EXPECT_EQ(last.lines().front(), "line 4980");
}

TEST(LastLines, AreFitToPrint) {
  LastLines last;
  last.add(std::string(100'000, 'x'));
  last.add("\n1%\r99%\r\n\n\x1b[31mbad \xFF");
  EXPECT_EQ(last.lines(), (Strings{std::string(500, 'x') + "...", "99%", "bad \uFFFD"}));
}

// Descriptor 1 is for stdout and 2 for the rest.
struct Screen {
  explicit Screen(LogStyle style = LogStyle::kPrefixed, bool terminal = false, size_t skip = 0)
      : printer({{1, terminal}, {2, terminal}, {2, terminal}, style, skip},
                [this](int fd, std::string_view text) { (fd == 1 ? out : err) += text; }) {}

  void feed(int rank, std::string_view bytes, Duration at = {}, Stream stream = Stream::kStdout) {
    printer.feed({{1, "w", rank, "0", rank}, stream}, bytes, Instant(at));
  }
  const std::string& finish() {
    printer.finish();
    return out;
  }

  std::string out;
  std::string err;
  LogPrinter printer;
};

TEST(LogPrinter, GivesWholeLinesHoweverStreamsAreCutAndInterleaved) {
  for_all([] {
    Strings expected(3);
    std::vector<Strings> chunks;
    for (size_t rank = 0; rank < 3; ++rank) {
      std::string text;
      for (int left = any_int(0, 4); left > 0; --left) {
        const std::string line = "x" + any_text({"a", " ", "é", "\xFF"}, 4);
        text += any_of({"", "\r", "1%\r2%\r"}) + line;
        text += left == 1 ? any_of({"\n", "\r", ""}) : any_of({"\n", "\r\n"});
        expected[rank] += format("[w:{}] {}\n", rank, line);
      }
      chunks.push_back(any_chunks(text));
    }
    Screen screen;
    while (!chunks[0].empty() || !chunks[1].empty() || !chunks[2].empty()) {
      auto rank = static_cast<size_t>(any_int(0, 2));
      while (chunks[rank].empty()) rank = (rank + 1) % 3;
      screen.feed(static_cast<int>(rank), chunks[rank].front());
      chunks[rank].erase(chunks[rank].begin());
      if (any_bool()) screen.printer.flush();
    }
    Strings seen(3);
    for (const std::string& line : split(screen.finish(), '\n')) {
      if (!line.empty()) seen.at(static_cast<size_t>(line.at(3) - '0')) += line + "\n";
    }
    require_equal(join(seen, "|"), join(expected, "|"));
  });
}

TEST(LogPrinter, KeepsStreamsAndRemarksApart) {
  Screen screen;
  screen.feed(0, "out\n");
  screen.feed(0, "err\n", {}, Stream::kStderr);
  screen.printer.feed(remarks_of(1), "restarting\n", {});
  EXPECT_EQ(screen.finish(), "[w:0] out\n");
  EXPECT_EQ(screen.err, "[w:0] err\ncovey: restarting\n");
}

TEST(LogPrinter, ShowsAProgressBarNowAndThenWhereItCannotRedraw) {
  Screen screen;
  for (int second = 0; second <= 25; ++second) screen.feed(0, format("\r{}%", second), second * 1s);
  EXPECT_EQ(screen.finish(), "[w:0] 10%\n[w:0] 20%\n[w:0] 25%\n");
}

TEST(LogPrinter, LetsNoProcessControlTheTerminal) {
  Screen screen(LogStyle::kPrefixed, true);
  screen.feed(0, "\x1b[2Ja\a\n");
  EXPECT_EQ(screen.finish(), "[w:0] a\uFFFD\n");
}

TEST(LogPrinter, AnotherLineNeverLandsInsideAnOverlongOne) {
  Screen screen;
  screen.feed(0, std::string(LineSplitter::kLongestHeld, 'x'));
  screen.feed(1, "short\n");
  screen.feed(0, "y\n");
  EXPECT_TRUE(screen.finish().ends_with("xx\n[w:1] short\n[w:0] xy\n"));
}

TEST(LogPrinter, RawIsByteForByteAndJsonIsOneObjectALine) {
  Screen raw(LogStyle::kRaw);
  raw.feed(0, "a\rb\xFF");
  EXPECT_EQ(raw.finish(), "a\rb\xFF");

  Screen json(LogStyle::kJson, false, 1);
  json.feed(2, "skipped\n\"q\"\n");
  EXPECT_EQ(json.finish(),
            R"({"time":"1970-01-01T00:00:00.000Z","attempt":1,"role":"w","replica":2,)"
            R"("process":"0","rank":2,"stream":"stdout","text":"\"q\""})"
            "\n");
}

TEST(LineSplitter, HoldsLittleOfAnEndlessLineAndCutsBetweenCharacters) {
  struct Parts final : LineSplitter::Sink {
    void line(std::string_view text, bool ends) override {
      EXPECT_EQ(utf8_character_size(text), 3U);
      EXPECT_EQ(text.size() % 3, 0U);
      bytes += text.size();
      lines += ends ? 1 : 0;
    }
    size_t bytes = 0;
    int lines = 0;
  } parts;
  std::string text = "€";
  while (text.size() < LineSplitter::kLongestHeld) text += text;
  LineSplitter splitter;
  for (size_t at = 0; at < text.size(); at += 65536) {
    splitter.feed(std::string_view(text).substr(at, 65536), parts);
    ASSERT_LT(splitter.unfinished().size(), LineSplitter::kLongestHeld);
  }
  splitter.finish(parts);
  EXPECT_EQ(parts.bytes, text.size());
  EXPECT_EQ(parts.lines, 1);
}

}  // namespace
}  // namespace covey::testing
