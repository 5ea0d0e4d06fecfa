// What goes to disk and over the wire, and which GPUs a machine offers.

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "runtime/journal/journal.h"
#include "runtime/logs/log_reader.h"
#include "runtime/logs/log_writer.h"
#include "runtime/protocol/frame.h"
#include "support/property.h"
#include "support/temp_dir.h"
#include "system/os/system.h"
#include "targets/host/gpus.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

Charter one_worker() { return {.roles = {{.name = "w", .replicas = 1, .min_succeeded = 1}}}; }

TEST(Journal, WithALiveWriterIsARunningJobThatNobodyElseMayWrite) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  Journal journal(dir);
  journal.append(Admitted{}, Instant(1s));
  EXPECT_EQ(name_of(replay_journal(dir, one_worker()).state.phase), "Starting");
  EXPECT_THROW(Journal{dir}, Error);
}

TEST(Journal, CutAtAnyByteEndsTheJobAsFarAsItsWholeLinesGo) {
  const TempDir temp(kInMemory);
  const JobDir dir{temp.path()};
  const ReplicaRun run{0, 0, 1};
  Lifecycle lifecycle(one_worker());
  Journal journal(dir);
  const Instant at = now();
  std::vector<size_t> ends;  // Of each event's text, without its newline.
  for (const Event& event : {Event(Admitted{}), Event(ReplicaStarted{run, "h", {7}}),
                             Event(ReplicaSucceeded{run}), Event(ReplicaEnded{run})}) {
    journal.append(event, at);
    lifecycle.apply(event, at);
    ends.push_back(read_file(dir.journal()).size() - 1);
  }
  journal.finish(lifecycle.state());
  const std::string whole = read_file(dir.journal());

  for (size_t size = 0; size <= whole.size(); ++size) {
    remove_tree(dir.journal());
    std::ofstream(dir.journal()) << whole.substr(0, size);
    const Replay first = replay_journal(dir, one_worker());
    ASSERT_EQ(name_of(first.state.phase), size >= ends[2] ? "Succeeded" : "Failed") << size;
    ASSERT_EQ(first.supervisor_died, size < ends[3]) << size;
    const Replay second = replay_journal(dir, one_worker());
    ASSERT_TRUE(!second.supervisor_died && second.state.phase == first.state.phase) << size;
  }
}

TEST(Journal, ASuccessThatWasNotWoundUpBeforeTheMachineStoppedIsNone) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  const ReplicaRun run{0, 0, 1};
  {
    Journal journal(dir);
    for (const Event& event :
         {Event(Admitted{}), Event(ReplicaStarted{run, "h", {7}}), Event(ReplicaSucceeded{run})})
      journal.append(event, Instant(1s));
    journal.append_at_finish(ReplicaEnded{run}, Instant(1s));
    EXPECT_EQ(name_of(replay_journal(dir, one_worker()).state.phase), "Running");
  }
  const State state = replay_journal(dir, one_worker()).state;
  EXPECT_EQ(name_of(state.phase), "Failed");
  EXPECT_TRUE(contains(reason_of(state), "the machine stopped"));
}

TEST(Journal, SkipsEventsOfALaterReleaseAndNamesDamage) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  write_file(dir.journal(), R"({"at":1,"type":"novel"})"
                            "\n"
                            R"({"at":2,"type":"cancel","reason":"r","new":1})");
  EXPECT_EQ(reason_of(replay_journal(dir, one_worker()).state), "r");
  write_file(dir.journal(), R"({"at":"noon","type":"admitted"})");
  EXPECT_THROW(replay_journal(dir, one_worker()), Error);
}

Output rank(int number, int attempt = 1) { return {{attempt, "w", number, "0", number}}; }

// The pieces that are there now, with "$" for the end of a stream.
std::string drain(LogReader& reader) {
  std::string text;
  while (reader.read_some([&](const Output&, std::string_view bytes, Instant) {
    text += bytes.empty() ? "$" : bytes;
  })) {
  }
  return text;
}

TEST(Logs, AreReadInTheOrderWrittenWhileTheyGrow) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  LogWriter writer(dir, {});
  LogReader reader({dir}, {});
  EXPECT_EQ(drain(reader), "");
  writer.append(rank(0), "a", {});
  writer.append(rank(1), "b", {});
  EXPECT_EQ(drain(reader), "ab");
  writer.append(rank(0), "\xFF", {});
  writer.append(rank(0), "", {});
  EXPECT_EQ(drain(reader), "\xFF$");
  EXPECT_EQ(read_file(dir.logs() + "/attempt-1/w-0.0.stdout"), "a\xFF");
}

TEST(Logs, AreFilteredByRoleRankAndAttempt) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  LogWriter writer(dir, {});
  writer.append(rank(0), "a", {});
  writer.append({{1, "ps", 0, "0"}}, "p", {});
  writer.append(remarks_of(1), "r", {});
  writer.append(rank(0, 2), "b", {});
  for (const auto& [filter, text] : {std::pair<LogFilter, std::string>{{}, "aprb"},
                                     {{.role = "ps"}, "p"},
                                     {{.rank = 0}, "ab"},
                                     {{.attempt = 1}, "apr"}}) {
    LogReader reader({dir}, filter);
    EXPECT_EQ(drain(reader), text);
  }
}

TEST(Logs, HoldMoreStreamsThanOpenFiles) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  LogWriter writer(dir, {});
  for (const char* bytes : {"a", "b"}) {
    for (int number = 0; number < 300; ++number) writer.append(rank(number), bytes, {});
  }
  LogReader reader({dir}, {});
  EXPECT_EQ(drain(reader), std::string(300, 'a') + std::string(300, 'b'));
}

TEST(Logs, ATailStartsAtAWholeLineAndHasEnoughOfThem) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  LogWriter writer(dir, {});
  std::string all;
  for (int line = 0; line < 400; ++line) all += format("line {}\n", line);
  for (size_t at = 0; at < all.size(); at += 7) writer.append(rank(0), all.substr(at, 7), {});
  for (const size_t count : {0U, 1U, 7U, 300U, 400U, 999U}) {
    LogReader reader({dir}, {});
    reader.seek_last_lines(count);
    const std::string tail = drain(reader);
    const auto lines = static_cast<size_t>(std::ranges::count(tail, '\n'));
    EXPECT_TRUE(("\n" + all).ends_with("\n" + tail)) << count;
    EXPECT_TRUE(lines >= std::min<size_t>(count, 400) && lines <= count + 2) << count;
  }
}

TEST(Logs, AnIndexLineIsReadOnlyOnceItIsWhole) {
  const TempDir temp;
  const JobDir dir{temp.path()};
  LogWriter(dir, {}).append(rank(0), "0123456789", {});
  const std::string line = format_piece({{}, rank(0), 0, 10});
  write_file(dir.logs() + "/index", line.substr(0, line.size() - 2));
  LogReader reader({dir}, {});
  EXPECT_EQ(drain(reader), "");
  std::ofstream(dir.logs() + "/index", std::ios::app) << "0\n";
  EXPECT_EQ(drain(reader), "0123456789");
}

struct Wire {
  Wire() { set_nonblocking(pipe.reader.get()); }

  FrameReader::Result send(std::string_view bytes) {
    write_all(pipe.writer.get(), bytes);
    auto result = FrameReader::Result::kRead;
    while (result == FrameReader::Result::kRead) {
      result =
          reader.read_from(pipe.reader.get(), [&](const Json& header, std::string_view payload) {
            received += header.at("text").get<std::string>() + "|" + std::string(payload) + "|";
          });
    }
    return result;
  }

  Pipe pipe = make_pipe();
  FrameReader reader;
  std::string received;
};

std::string frame(const Json& header, std::string_view payload = {}) {
  std::string bytes;
  append_frame(bytes, header, payload);
  return bytes;
}

TEST(Frames, CarryAnyBytesHoweverTheyAreCut) {
  for_all(
      [] {
        std::string bytes;
        std::string expected;
        for (int left = any_int(1, 3); left > 0; --left) {
          const std::string text = any_bytes();
          const std::string payload = any_bytes();
          bytes += frame({{"text", text}}, payload);
          expected += text + "|" + payload + "|";
        }
        Wire wire;
        for (const std::string& chunk : any_chunks(bytes)) wire.send(chunk);
        require_equal(wire.received, expected);
      },
      50);
}

TEST(Frames, MayBeLargerThanAnyBuffer) {
  const std::string payload(600'000, 'x');
  const std::string bytes = frame({{"text", "a"}}, payload);
  Wire wire;
  for (size_t at = 0; at < bytes.size(); at += 4000) wire.send(bytes.substr(at, 4000));
  EXPECT_TRUE(wire.received == "a|" + payload + "|");
}

TEST(Frames, ThatMakeNoSenseCloseTheConnection) {
  for (const std::string& bytes :
       {std::string(8, '\xFF'), std::string(8, '\0'), frame(Json::array()), frame({{"text", 1}})}) {
    EXPECT_TRUE(Wire().send(bytes) == FrameReader::Result::kClosed);
  }
}

TEST(Gpus, AreThoseThatCudaWouldShow) {
  const Strings uuids{"GPU-aaa", "GPU-bbb", "GPU-ccc"};
  EXPECT_EQ(usable_gpus(uuids, std::nullopt), (Strings{"0", "1", "2"}));
  for (const auto& [visible, usable] : {std::pair{"2, 0", "2,0"},
                                        {"", ""},
                                        {"-1", ""},
                                        {"0,3,1", "0"},
                                        {"1,x,2", "1"},
                                        {"GPU-b,GPU-z", "GPU-b"},
                                        {"MIG-a", "MIG-a"}}) {
    EXPECT_EQ(join(usable_gpus(uuids, visible), ","), usable) << visible;
  }
}

TEST(Gpus, WithoutADriverAreOnlyThoseThatTheUserNames) {
  EXPECT_TRUE(usable_gpus(std::nullopt, std::nullopt).empty());
  EXPECT_EQ(usable_gpus(std::nullopt, "4,5"), (Strings{"4", "5"}));
}

}  // namespace
}  // namespace covey::testing
