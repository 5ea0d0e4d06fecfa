#include <gtest/gtest.h>
#include <sys/time.h>
#include "runtime/logs/log_repair.h"
#include "runtime/logs/log_writer.h"
#include "simulation/cluster.h"
#include "support/story.h"
#include "support/temp_dir.h"
#include "system/os/file.h"

namespace covey::testing {
namespace {

TEST(Supervision, KeepsItsPromisesUnderFaults) {
  std::map<Phase, int> outcomes;
  int takeovers = 0;
  for (int seed = 1; seed <= 2000; ++seed) {
    const SimulatedRun run = simulate_faults(seed);
    ASSERT_EQ(run.violation, "") << "seed " << seed;
    ++outcomes[run.outcome];
    takeovers += run.takeovers > 0 ? 1 : 0;
  }
  // Otherwise the faults would not be reaching the jobs.
  EXPECT_GT(takeovers, 400);
  for (const Phase phase : {Phase::kSucceeded, Phase::kFailed, Phase::kCancelled})
    EXPECT_GT(outcomes[phase], 50);
}

// The agent's output keeps arriving, so the supervisor hears no silence.
TEST(Supervision, ReconnectsWhenOnlyItsPingsAreLost) {
  for (const int seed : {142380, 151186, 188497}) EXPECT_EQ(simulate_faults(seed).violation, "");
}

TEST(Supervision, ALateReleaseSparesTheNextRunsAgent) {
  EXPECT_EQ(simulate_faults(798134).violation, "");
}

TEST(Supervision, RepairsLogsThatWereCutAtAnyByte) {
  const Output source{{1, "worker", 0, "0"}};
  for (const bool is_first_piece : {true, false}) {
    for (size_t indexed = 0; indexed < 30; ++indexed) {
      const TempDir temp;
      const JobDir dir{temp.path()};
      LogWriter writer(dir, {});
      if (!is_first_piece) writer.append(source, "one\n", Instant());
      const size_t before = try_read_file(dir.logs() + "/index").value_or("").size();
      writer.append(source, "two\n", Instant());
      const std::string index = read_file(dir.logs() + "/index");
      const bool is_whole = before + indexed >= index.size();
      write_file(dir.logs() + "/index", index.substr(0, before + indexed));
      // As its writer left it, the stream's file is the later one.
      utimes((dir.logs() + "/" + log_file_of(source)).c_str(), nullptr);
      repair_logs(dir);
      EXPECT_EQ(read_file(dir.logs() + "/" + log_file_of(source)),
                std::string(is_first_piece ? "" : "one\n") + (is_whole ? "two\n" : ""));
      EXPECT_EQ(read_file(dir.logs() + "/index"), is_whole ? index : index.substr(0, before));
    }
  }
}

TEST(Supervision, GivesUpOnASupervisorThatKeepsDying) {
  Story job("");
  job.apply(Admitted{});
  for (int deaths = 0; deaths < 30; ++deaths) job.apply(SupervisorReplaced{});
  EXPECT_EQ(job.reason(), "");
  EXPECT_EQ(job.apply(SupervisorReplaced{}), "kill worker-0#1");
  EXPECT_EQ(job.reason(), "its supervisor died 30 times in a row");
}

TEST(Supervision, RecordsALostNodeAsNoPreemption) {
  Story job("resumable: true");
  job.apply(Admitted{});
  job.apply(GangLost{{"a node has failed", true, Cause::kNodeLost}});
  EXPECT_EQ(job.phase(), "Queued");
  EXPECT_EQ(job.state().preemptions, 0);
  EXPECT_EQ(job.state().attempts.back().cause, Cause::kNodeLost);
}

}  // namespace

}  // namespace covey::testing
