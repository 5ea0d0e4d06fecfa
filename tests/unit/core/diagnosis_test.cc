#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "core/diagnosis/stacks.h"
#include "core/diagnosis/symptoms.h"
#include "support/dice.h"
#include "support/property.h"

namespace covey::testing {
namespace {

Failure diagnosed(const std::string& message, const std::string& code = "step()") {
  Failure failure{.cause = Cause::kExit, .exit_code = 1};
  diagnose(failure,
           traceback_in(format("Traceback (most recent call last):\n  File \"a.py\"\n    {}\n{}\n",
                               code, message)));
  return failure;
}

TEST(Symptoms, ComeFromTheMessageAndNotFromTheCode) {
  const Failure failure = diagnosed("KeyError: 'x'", "log('connection reset by peer', gloo)");
  EXPECT_EQ(failure.cause, Cause::kException);
  EXPECT_EQ(failure.detail, "KeyError");
  EXPECT_EQ(failure.symptom, Symptom::kNone);
  EXPECT_EQ(failure.guilt, Guilt::kCulprit);
}

TEST(Symptoms, TellAVictimFromACulprit) {
  const Failure gloo = diagnosed("RuntimeError: [gloo/pair.cc:5] Connection closed by peer");
  EXPECT_EQ(std::pair(gloo.symptom, gloo.guilt), std::pair(Symptom::kGloo, Guilt::kVictim));
  const Failure nccl = diagnosed("DistBackendError: NCCL error: unhandled system error");
  EXPECT_EQ(std::pair(nccl.symptom, nccl.guilt), std::pair(Symptom::kNccl, Guilt::kCulprit));
  EXPECT_EQ(diagnosed("OutOfMemoryError: CUDA out of memory.").cause, Cause::kOutOfMemory);
}

TEST(Symptoms, AreNotReadFromAProcessThatWasKilled) {
  Failure failure{.cause = Cause::kSignal, .signal = SIGKILL, .lines = {"socket closed"}};
  diagnose(failure, std::nullopt);
  EXPECT_EQ(failure.guilt, Guilt::kCulprit);
}

TEST(Symptoms, ATracebackIsFoundBehindTorchsPrefixButNotLongBeforeTheEnd) {
  const std::string text =
      "[rank3]: Traceback (most recent call last):\n[rank3]:   File \"a\"\n[rank3]: OSError: x\n";
  EXPECT_EQ(traceback_in(text).value().type, "OSError");
  EXPECT_FALSE(traceback_in(text + join(Strings(20, "step"), "\n")));
}

StackSample sighted(int rank, const std::string& function) {
  StackSample sample{{1, "w", rank, "0", rank}};
  read_stack(
      format("Stack (most recent call first):\n  File \"/hidden/a.py\", line 1 in show\n"
             "  File \"t.py\", line 3 in {}\n  File \"t.py\", line 9 in <module>\n",
             function),
      "/hidden/", [](const std::string&, int) { return std::string(); }, sample);
  return sample;
}

Failure stall_of(const std::vector<StackSample>& samples) {
  return blame_stall(samples, {}, std::chrono::seconds(5));
}

TEST(Stacks, TheOddOneIsFoundWhereverItIsAndInAnyOrder) {
  for_all([] {
    Dice dice(any_int(0, 1 << 30));
    const int count = 2 + dice.below(30);
    const int odd = dice.below(count);
    std::vector<StackSample> samples;
    for (int rank = 0; rank < count; ++rank) {
      samples.insert(samples.begin() + dice.below(rank + 1),
                     sighted(rank, rank == odd ? "load" : "all_reduce"));
    }
    const Failure failure = stall_of(samples);
    require(failure.who.rank == odd && !failure.is_unclear, describe(failure));
    require(failure.peers.size() == 1 && failure.peers[0].count == count - 1, "its peers");
  });
}

TEST(Stacks, AreUnclearWhenNoneOrSeveralStandOut) {
  EXPECT_TRUE(stall_of({sighted(0, "load"), sighted(1, "load")}).is_unclear);
  EXPECT_TRUE(stall_of({sighted(0, "load"), sighted(1, "save")}).is_unclear);
  EXPECT_FALSE(stall_of({sighted(0, "load")}).is_unclear);
}

TEST(Stacks, OneThatOnlyWaitsForItsPeersIsNotBlamed) {
  const Failure failure =
      stall_of({sighted(0, "all_reduce"), sighted(1, "load"), sighted(2, "load")});
  EXPECT_EQ(failure.who.rank, 1);
  EXPECT_TRUE(failure.is_unclear);
}

TEST(Stacks, AServerThatAlwaysWaitsIsNotTheOddOne) {
  StackSample server = sighted(0, "join");
  server.who = {1, "ps", 0, "0"};
  EXPECT_EQ(stall_of({server, sighted(0, "barrier"), sighted(1, "load")}).who.rank, 1);
}

TEST(Stacks, LeaveOutTheProbesOwnFrames) {
  EXPECT_EQ(sighted(0, "load").frames, (Strings{"t.py:3 in load", "t.py:9 in <module>"}));
}

}  // namespace
}  // namespace covey::testing
