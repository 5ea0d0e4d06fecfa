#include <gtest/gtest.h>

#include <set>

#include "base/format.h"
#include "support/property.h"
#include "support/temp_dir.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/nodes/placement.h"
#include "targets/slurm/reasons.h"
#include "targets/slurm/script.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

Job job_of_sizes(const std::vector<std::pair<int, Resources>>& sizes) {
  Job job;
  for (const auto& [replicas, resources] : sizes) {
    job.roles.push_back(
        {.name = format("r{}", job.roles.size()), .replicas = replicas, .resources = resources});
  }
  return job;
}

TEST(SlurmReplies, HostlistsKeepTheirZerosAndMultiply) {
  EXPECT_EQ(join(expand_hostlist("gpu[08-10,3],login,r[1-2]n[0-1]-ib"), " "),
            "gpu08 gpu09 gpu10 gpu3 login r1n0-ib r1n1-ib r2n0-ib r2n1-ib");
  for_all([] {
    const int first = any_int(0, 120);
    const int last = first + any_int(0, 30);
    const Strings hosts = expand_hostlist(format("n[{:03}-{:03}]", first, last));
    require(std::ssize(hosts) == last - first + 1, "a host is missing");
    require_equal(hosts.back(), format("n{:03}", last));
  });
}

TEST(SlurmReplies, AnAllocationIsReadWhateverItsNameAndItsFormOfGres) {
  const Allocation allocation = parse_allocation(
      "JobId=7 HetJobId=7 HetJobOffset=0 JobName=x HetJobOffset=5 Nodes=a CPU_IDs=1\n"
      "   JobState=RUNNING Reason=None Dependency=(null)\n"
      "   Requeue=1 Restarts=2 BatchFlag=1\n"
      "   RunTime=00:10:00 TimeLimit=1-00:00:00 TimeMin=N/A\n"
      "   PreemptEligibleTime=2026-01-01T00:00:00 PreemptTime=None\n"
      "     Nodes=a[1-2] CPU_IDs=0-3,8 Mem=800 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:5),nic:1\n"
      "\nJobId=8 HetJobId=7 HetJobOffset=1 JobName=x\n"
      "   JobState=COMPLETING Reason=Other\n"
      "     Nodes=b CPU_IDs=4 Mem=1 GRES=gpu(IDX:0-1,3)\n"
      "     Nodes=c CPU_IDs=4 Mem=1 GRES=\n");
  Strings nodes;
  for (const NodeShare& node : allocation.nodes)
    nodes.push_back(format("{}/{}/{}/{}", node.name, node.component, node.cpus, node.gpus));
  EXPECT_EQ(join(nodes, " "), "a1/0/5/3 a2/0/5/3 b/1/1/3 c/1/1/0");
  EXPECT_EQ(allocation.state, "RUNNING");
  EXPECT_EQ(allocation.restarts, 2);
  EXPECT_EQ(allocation.time_left, 23h + 50min);
  EXPECT_FALSE(allocation.is_preempted);
}

TEST(SlurmReplies, AJobThatIsBeingSignalledHasNotEnded) {
  for (const auto& [shown, meant] : {std::pair{"SIGNALING", "RUNNING"},
                                     {"RESIZING", "RUNNING"},
                                     {"STOPPED", "SUSPENDED"},
                                     {"COMPLETING", "COMPLETING"}}) {
    EXPECT_EQ(parse_allocation(format("JobId=7\n   JobState={} Reason=None\n", shown)).state,
              meant);
  }
}

TEST(SlurmReplies, NoTextMakesANegativeAmount) {
  for_all([] {
    const std::string text = any_text({"JobId=", "Nodes=", " CPU_IDs=", " GRES=",   "gpu",
                                       ":",      "(IDX:",  ")",         "[",        "]",
                                       "-",      ",",      "|",         "\n",       "1",
                                       "12",     "n",      "*",         "RunTime=", " TimeLimit="},
                                      40);
    for (const NodeShare& node : parse_allocation(text).nodes)
      require(node.cpus >= 0 && node.gpus >= 0, text);
    for (const NodeOffer& offer : parse_offers(text)) require(offer.gpus("") >= 0, text);
    for (const QueueEntry& entry : parse_queue(text)) require(!entry.id.empty(), text);
  });
}

TEST(SlurmReasons, LimitsThatPassAreToldFromThoseThatNeverWill) {
  const auto meaning = [](const char* reason) { return explain_wait({"9", "PENDING", reason}); };
  EXPECT_TRUE(meaning("QOSMaxGRESPerUser").ends_with("its QoS is reached, until other jobs end"));
  EXPECT_TRUE(meaning("AssocMaxWallDurationPerJobLimit").ends_with("account, so it cannot start"));
  EXPECT_TRUE(meaning("AssocGrpCPUMinutesLimit").ends_with("too little computing time left"));
  EXPECT_TRUE(contains(meaning("ReqNodeNotAvail, UnavailableNodes:n1"), "down, drained"));
  EXPECT_TRUE(contains(meaning("SomethingNew"), "(SomethingNew)"));
  EXPECT_EQ(explain_wait({"9", "RUNNING", "None"}), "");
  EXPECT_FALSE(verdict_of_slurm({"9", "COMPLETING"}));
  EXPECT_EQ(verdict_of_slurm({"9", "NODE_FAIL"}).value_or(GangEnded{}).cause, Cause::kNodeLost);
}

TEST(SlurmRequest, SpareNodesAreSharedOutAndDrainedOnesAreNotWaitedFor) {
  Job job = job_of_sizes({{3, {.cpu_millis = 1500}}, {8, {.gpus = 2}}, {1, {.cpu_millis = 2000}}});
  job.timeout = 1h;
  Diagnostics found;
  SlurmRequest request = request_for_job(job, {}, found);
  ASSERT_EQ(request.components.size(), 2U);
  EXPECT_EQ(request.components[0].tasks, 4);
  EXPECT_EQ(request.time_limit, 62min);
  std::string offers = "n0|all*|8|1000|30:00|drain|gpu:8(S:0-1)\n";
  for (int node = 1; node < 5; ++node) offers += format("n{}|all*|8|1000|30:00|mix|gpu:8\n", node);
  fit_request(request, job, {}, parse_offers(offers), found);
  EXPECT_FALSE(found.has_errors());
  EXPECT_EQ(request.components[0].nodes, 2);
  EXPECT_EQ(request.components[1].nodes, 2);
  EXPECT_EQ(request.time_limit, 30min);
}

TEST(SlurmNodePlacement, NoGpuIsGivenTwiceAndNeighboursStayTogether) {
  for_all([] {
    const int each = any_int(1, 3);
    const Job job = job_of_sizes({{any_int(0, 4), {}}, {any_int(1, 9), {.gpus = each}}});
    std::vector<NodeShare> nodes;
    for (int room = 0; room < job.roles[1].replicas; room += nodes.back().gpus / each)
      nodes.push_back({"n", 0, any_int(1, 4), any_int(each, 8)});
    const NodePlacement places = place_replicas(job, nodes, {});
    std::set<std::pair<size_t, int>> taken;
    for (const NodePlace& place : places[1]) {
      require(place.first_gpu + each <= nodes[place.node].gpus, "the node has no such GPU");
      for (int gpu = 0; gpu < each; ++gpu)
        require(taken.emplace(place.node, place.first_gpu + gpu).second, "a GPU is shared");
    }
    require(std::ranges::is_sorted(places[1], {}, &NodePlace::node), "neighbours are apart");
  });
  EXPECT_THROW(
      place_replicas(job_of_sizes({{1, {.gpus = 2}}}), {{"a", 0, 8, 1}, {"b", 0, 8, 1}}, {}),
      Error);
}

TEST(SlurmScript, BashHandsOnAnyPathAndOrderUnchanged) {
  const TempDir temp;
  const Strings pieces{"a", " ", "'", "\"", "$x", "`", "\\", "%j", "\n", "\r\n", "#SBATCH ", "*"};
  for_all(
      [&] {
        const std::string workdir = temp.path() + "/d" + any_text(pieces, 6) + "d";
        make_directories(workdir);
        const std::string program = workdir + "/covey";
        write_file(program, "#!/bin/sh\nprintf '%s|%s|' \"$*\" \"$PWD\"; cat\n", 0700);
        const std::string order = "{" + replace_all(any_text(pieces, 8), "\n", "") + "}";
        const bool fails = any_bool();
        const std::string script = batch_script(
            "job", {}, {.setup = {"test $# = 0", fails ? "(exit 3)" : "true # a comment"}}, workdir,
            program, order);
        require(!contains(script, "\r\n"), "sbatch would refuse it");
        const Captured result = capture(
            {{"bash", "-c", script, "bash", "stray"}, current_environment()}, {}, {60s, 1U << 20U});
        require_equal(result.output,
                      format("__allocation{}|{}|{}\n", fails ? " 2 3" : "", workdir, order));
      },
      30);
}

TEST(SlurmScript, OptionsAndFileNamesAreQuotedInSlurmsOwnWays) {
  EXPECT_EQ(sbatch_directive(R"(--job-name=a "b" #c\)"),
            "#SBATCH --job-name=\"a \\\"b\\\" #c\\\\\"\n");
  EXPECT_EQ(literal_file_pattern("/100%j"), "/100%%j");
  EXPECT_EQ(literal_file_pattern("/a\\%j"), "/a\\\\%j");
  const std::string script = "#!/bin/bash\n#SBATCH --time=5\n";
  EXPECT_TRUE(overrules_script("SBATCH_TIMELIMIT=9", script));
  EXPECT_FALSE(overrules_script("SBATCH_ACCOUNT=lab", script));
}

}  // namespace
}  // namespace covey::testing
