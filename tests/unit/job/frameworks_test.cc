// Expected values are those of Kubeflow's operators and Volcano's plugins, where they have any.

#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "base/format.h"
#include "job/frameworks/programs.h"
#include "support/fake_site.h"
#include "support/jobs.h"
#include "support/property.h"

namespace covey::testing {
namespace {

std::string spec(const std::string& framework, const std::string& roles,
                 const std::string& more = "") {
  return format("framework: {}\ncommand: /env/bin/python a.py\nroles: {}\n{}", framework, roles,
                more);
}

Planned on_cluster(const std::string& text) { return {text, FakeSite::cluster()}; }
Planned on_one_machine(const std::string& text) { return {text, FakeSite::one_machine()}; }

std::string completions(const Planned& plan) {
  Strings words;
  for (const Role& role : plan.gang.job.roles) words.emplace_back(name_of(*role.completion));
  return join(words, " ");
}

std::string command_of(const Planned& plan, const std::string& process) {
  return join(plan.processes.at(process).command.to_argv(), " ");
}

TEST(Plan, EveryProcessKnowsWhoItIs) {
  const Planned plan = on_cluster(spec("none", "{a: {}, my-ps: {replicas: 2, processes: 2}}"));
  EXPECT_EQ(plan.set_by("covey", "my-ps-1.1"),
            "COVEY_ATTEMPT=1 COVEY_JOB=id1 COVEY_OUTPUT=/out COVEY_RANK=4 COVEY_REPLICA=1 "
            "COVEY_ROLE=my-ps");
  EXPECT_EQ(plan.set_by("env", "my-ps-1.0"),
            "COVEY_LOCAL_RANK=0 COVEY_WORLD_SIZE=5 OMP_NUM_THREADS=4 PYTHONUNBUFFERED=1 "
            "VC_TASK_INDEX=1 VK_TASK_INDEX=1");
}

TEST(Plan, HostListsFollowVolcano) {
  const Planned plan = on_cluster(spec("none", "{my-ps: {replicas: 2}}"));
  EXPECT_EQ(plan.set_by("svc", "my-ps-0.0"),
            "COVEY_HOSTS_DIR=/files/hosts VC_MY_PS_HOSTS=j-my-ps-0,j-my-ps-1 VC_MY_PS_NUM=2");
  EXPECT_EQ(plan.files.at("hosts/my_ps.host").content, "j-my-ps-0\nj-my-ps-1");
}

TEST(Plan, TheRoleWinsOverTheJobAndTheJobOverPlugins) {
  const Planned plan = on_cluster(spec("pytorch", "{worker: {env: {A: role}}}",
                                       "env: {A: job, MASTER_PORT: 1, S: {fromEnv: TOKEN}}"));
  EXPECT_EQ(plan.set_by("spec", "worker-0.0"), "A=role MASTER_PORT=1 S=***");
  EXPECT_EQ(plan.value("worker-0.0", "MASTER_PORT"), "1");
}

TEST(Plan, LeavesTheUsersThreadCountAlone) {
  FakeSite site = FakeSite::one_machine();
  site.environment["OMP_NUM_THREADS"] = "9";
  EXPECT_EQ(Planned("command: x", site).value("worker-0.0", "OMP_NUM_THREADS"), kUnset);
}

TEST(Plan, PluginsCanBeTunedAndDropped) {
  const Planned plan =
      on_one_machine(spec("pytorch", "{trainer: {}}",
                          "plugins: {pytorch: {port: 29400, worker: trainer}, svc: false}"));
  EXPECT_EQ(plan.value("trainer-0.0", "MASTER_PORT"), "29400");
  EXPECT_EQ(plan.set_by("svc", "trainer-0.0"), "");
}

TEST(Plan, AUsersPluginSeesThePlanWithoutSecretsAndChangesIt) {
  FakeSite site = FakeSite::cluster();
  site.plugin_answer = R"({"env": {"A": "all"}, "files": {"d/f": "text"},
                           "processes": [{"replica": 1, "env": {"A": "one"}}]})";
  const std::string text =
      spec("none", "{a: {replicas: 2}}", "plugins: {mine: {o: 1}}\nenv: {S: {fromEnv: T}}");
  const Planned plan(text, site);
  EXPECT_CONTAINS(plan.site.plugin_request, R"("options":{"o":1})");
  EXPECT_CONTAINS(plan.site.plugin_request, R"("S":"***")");
  EXPECT_EQ(plan.set_by("mine", "a-0.0") + " " + plan.set_by("mine", "a-1.0"), "A=all A=one");
  EXPECT_EQ(plan.files.at("d/f").content, "text");

  for (const char* answer : {R"({"files": {"../f": ""}})", R"({"env": {"COVEY_RANK": "1"}})"}) {
    site.plugin_answer = answer;
    EXPECT_THROW(Planned(text, site), Error) << answer;
  }
}

TEST(Plan, RanksAreDenseAndLeaveOutOtherRoles) {
  for_all([] {
    const auto [framework, leader, variable] =
        any_of<std::tuple<std::string, std::string, std::string>>(
            {{"pytorch", "master", "RANK"},
             {"xgboost", "master", "DMLC_TASK_ID"},
             {"tensorflow", "chief", "COVEY_RANK"},
             {"jax", "", "JAX_PROCESS_ID"},
             {"mpi", "", "COVEY_RANK"},
             {"paddle", "", "PADDLE_TRAINER_ID"},
             {"mxnet", "", "DMLC_WORKER_ID"}});
    const int replicas = any_int(1, 4);
    const int processes = any_int(1, 3);
    const bool led = !leader.empty() && any_bool();
    const Planned plan(
        spec(framework, format("{{board: {{}}, worker: {{replicas: {}, processes: {}}}{}}}",
                               replicas, processes, led ? ", " + leader + ": {}" : "")),
        any_bool() ? FakeSite::cluster() : FakeSite::one_machine());
    std::multiset<int> ranks;
    for (const auto& [name, process] : plan.processes) {
      if (!process.rank) continue;
      ranks.insert(*process.rank);
      require(parse_integer(plan.value(name, variable)) == *process.rank, variable + " of " + name);
    }
    std::multiset<int> dense;
    for (int rank = 0; rank < replicas * processes + (led ? 1 : 0); ++rank) dense.insert(rank);
    require(ranks == dense && plan.gang.world_size == std::ssize(dense), "ranks are not 0 to N-1");
    require(!led || plan.processes.at(leader + "-0.0").rank == 0, "the leader is not rank 0");
    require_equal(plan.value("board-0.0", variable), kUnset);
  });
}

TEST(Plan, RefusesImpossibleRoleSets) {
  for (const auto& [text, problem] :
       {std::pair{spec("torch", "{worker: {}}"), "did you mean 'pytorch'?"},
        {spec("pytorch", "{trainer: {}}"), "plugins: {pytorch: {worker: trainer}}"},
        {spec("pytorch", "{master: {replicas: 2}}"), "only one master"},
        {spec("pytorch", "{master: {}, wokrer: {}}"), "did you mean 'worker'?"},
        {spec("pytorch", "{master: {}, worker: {dependsOn: {master: succeeded}}}"),
         "cannot succeed before"},
        {spec("pytorch", "{worker: {}}", "plugins: {pytorch: {prot: 1}}"), "did you mean 'port'?"},
        {spec("tensorflow", "{chief: {}, master: {}}"), "not both"},
        {spec("tensorflow", "{chief: {processes: 2}}"), "only one chief process"},
        {spec("tensorflow", "{ps: {}}"), "needs a role named"},
        {spec("mxnet", "{server: {}, worker: {}}"), "needs a role named scheduler"},
        {spec("mpi", "{worker: {replicas: 2, command: mpirun a}}"), "a world of its own"},
        {spec("mpi", "{worker: {}}", "retries: {max: 1, scope: replica}"), "cannot rejoin"},
        {spec("ray", "{head: {replicas: 2}}"), "only one head"}}) {
    EXPECT_CONTAINS(problems_in(text), problem) << text;
  }
}

TEST(Launcher, IsFoundBehindWrappersAndShells) {
  for (const char* script :
       {"torchrun a.py", "/env/bin/torchrun a.py", "cd x && A=1 exec torchrun a.py",
        "python3.11 -u -m torch.distributed.run a.py", "uv run accelerate launch a.py",
        "bash -lc 'pip install x; deepspeed a.py'", "mpiexec.hydra -n 2 a",
        "if true; then torchrun a.py; fi"}) {
    EXPECT_TRUE(is_launcher({.script = script})) << script;
  }
  EXPECT_TRUE(is_launcher({.argv = {"python", "-m", "paddle.distributed.launch", "a.py"}}));
}

TEST(Launcher, IsFoundAfterPythonOptionsThatTakeAValue) {
  EXPECT_TRUE(is_launcher({.script = "python -W ignore -m torch.distributed.launch a.py"}));
}

TEST(Launcher, IsNotAMereMention) {
  for (const char* script :
       {"python a.py --launcher torchrun", "echo torchrun; python a.py", "# torchrun\npython a.py",
        "pip install deepspeed && python a.py", "accelerate env", "env python a.py deepspeed",
        "python a.py -m torch.distributed.run"}) {
    EXPECT_FALSE(is_launcher({.script = script})) << script;
  }
}

TEST(PyTorch, EachProcessGetsWhatTorchrunWouldGiveIt) {
  const Planned plan = on_cluster(
      spec("pytorch", "{worker: {replicas: 2, processes: gpu, resources: {gpu: 4}}, master: {}}"));
  EXPECT_EQ(
      plan.set_by("pytorch", "worker-1.2"),
      "GROUP_RANK=2 GROUP_WORLD_SIZE=3 LOCAL_RANK=2 LOCAL_WORLD_SIZE=4 MASTER_ADDR=j-master-0 "
      "MASTER_PORT=29500 NODE_RANK=2 PL_TRAINER_DEVICES=4 PL_TRAINER_NUM_NODES=3 RANK=7 "
      "ROLE_RANK=7 ROLE_WORLD_SIZE=9 TORCHELASTIC_RUN_ID=id1 "
      "WORLD_SIZE=9");
}

TEST(PyTorch, OnOneMachineKeepsToLoopbackAndTheReplicasGpus) {
  const Planned plan =
      on_one_machine(spec("pytorch", "{worker: {replicas: 2, resources: {gpu: 2}}}"));
  EXPECT_CONTAINS(plan.set_by("pytorch", "worker-1.0"), "MASTER_ADDR=127.0.0.1 MASTER_PORT=40000");
  EXPECT_PRED2(contains, plan.set_by("covey", "worker-1.0"), "NCCL_SOCKET_IFNAME=lo");
  EXPECT_EQ(plan.value("worker-1.0", "CUDA_VISIBLE_DEVICES"), "2,3");
}

constexpr const char* kTorchrunJob =
    "{framework: pytorch, command: torchrun a.py, roles: {master: {processes: 4}, worker: "
    "{replicas: 2, processes: 4}}}";

TEST(PyTorch, TorchrunRunsOncePerReplicaWithPetVariables) {
  const Planned plan = on_cluster(kTorchrunJob);
  EXPECT_EQ(plan.processes.size(), 3U);
  EXPECT_CONTAINS(plan.set_by("pytorch", "worker-1.0"),
                  "PET_MASTER_ADDR=j-master-0 PET_MASTER_PORT=29500 PET_NNODES=3 PET_NODE_RANK=2 "
                  "PET_NPROC_PER_NODE=4");
  EXPECT_EQ(plan.value("worker-1.0", "WORLD_SIZE"), "12");
  EXPECT_EQ(plan.value("worker-1.0", "LOCAL_RANK"), kUnset);
}

// Commands written for Kubeflow say `torchrun --node_rank=$RANK`.
TEST(PyTorch, ALaunchersRankIsItsNodesRank) {
  EXPECT_EQ(on_cluster(kTorchrunJob).value("worker-1.0", "RANK"), "2");
}

TEST(TensorFlow, TfConfigIsKubeflows) {
  const Planned plan = on_cluster(spec("tensorflow", "{worker: {replicas: 2}, ps: {}, board: {}}"));
  EXPECT_EQ(plan.value("worker-1.0", "TF_CONFIG"),
            R"({"cluster":{"ps":["j-ps-0:2222"],"worker":["j-worker-0:2222","j-worker-1:2222"]},)"
            R"("task":{"type":"worker","index":1},"environment":"cloud"})");
  EXPECT_EQ(plan.value("board-0.0", "TF_CONFIG"), kUnset);
  EXPECT_EQ(plan.value("ps-0.0", "COVEY_RANK"), kUnset);
}

TEST(TensorFlow, TasksThatShareAHostGetPortsOfTheirOwn) {
  const std::string roles = "{chief: {}, worker: {replicas: 2, processes: 2}}";
  EXPECT_CONTAINS(on_cluster(spec("tensorflow", roles)).value("worker-1.1", "TF_CONFIG"),
                  R"("j-worker-1:2222","j-worker-1:2223"]},"task":{"type":"worker","index":3})");
  EXPECT_CONTAINS(
      on_one_machine(spec("tensorflow", roles, "plugins: {tensorflow: {port: 10}}"))
          .value("chief-0.0", "TF_CONFIG"),
      R"(["127.0.0.1:10"],"worker":["127.0.0.1:11","127.0.0.1:12","127.0.0.1:13","127.0.0.1:14"])");
}

TEST(TensorFlow, OnlyThoseThatEndByThemselvesAreRequired) {
  EXPECT_EQ(completions(on_cluster(spec("tensorflow", "{worker: {}, ps: {}, evaluator: {}}"))),
            "required service finish");
  EXPECT_EQ(completions(on_cluster(spec("tensorflow", "{chief: {}, worker: {}, ps: {}}"))),
            "required finish service");
}

TEST(Mpi, WorkersAloneFormOneWorldUnderOneMpirun) {
  const Planned plan = on_one_machine(spec("mpi", "{worker: {replicas: 2, processes: 2}}"));
  EXPECT_EQ(plan.processes.size(), 5U);
  EXPECT_EQ(command_of(plan, "worker-0.mpirun"),
            "/env/bin/mpirun -n 4 /bin/covey __mpi-rank /files/mpi/doors");
  EXPECT_TRUE(plan.processes.at("worker-1.1").kind == ProcessKind::kHeld);
  EXPECT_EQ(plan.files.at("mpi/hostfile").content, "localhost slots=4\n");
  EXPECT_EQ(plan.files.at("mpi/doors").content,
            "0 door-worker-0\n1 door-worker-0\n2 door-worker-1\n3 door-worker-1\n");
}

TEST(Mpi, ALauncherFindsItsWorkersInAHostfile) {
  const Planned plan =
      on_cluster(spec("mpi", "{launcher: {}, worker: {replicas: 2, processes: 2}}"));
  EXPECT_EQ(plan.files.at("mpi/hostfile").content, "j-worker-0 slots=2\nj-worker-1 slots=2\n");
  EXPECT_EQ(plan.files.at("mpi/hostfile.hydra").content, "j-worker-0:2\nj-worker-1:2\n");
  EXPECT_EQ(plan.value("launcher-0.0", "OMPI_MCA_orte_default_hostfile"), "/files/mpi/hostfile");
  EXPECT_EQ(plan.value("launcher-0.0", "HYDRA_HOST_FILE"), "/files/mpi/hostfile.hydra");
  EXPECT_CONTAINS(plan.files.at("ssh/doors").content, "j-worker-1 door-worker-1\n");
  EXPECT_TRUE(plan.processes.at("worker-1.0").kind == ProcessKind::kShell);
  EXPECT_EQ(completions(plan), "required service");
}

TEST(Mpi, OnOneMachineTheLauncherGetsWhatTheWorkersWereToHave) {
  const Planned plan = on_one_machine(
      spec("mpi", "{launcher: {}, worker: {replicas: 2, resources: {gpu: 1}, env: {A: w}}}",
           "env: {A: job}"));
  EXPECT_EQ(plan.value("launcher-0.0", "CUDA_VISIBLE_DEVICES"), "0,1");
  EXPECT_EQ(plan.value("launcher-0.0", "A"), "w");
}

TEST(Xgboost, HasOneTrackerAndKubeflowsVariables) {
  const Planned plan = on_cluster(spec("xgboost", "{master: {}, worker: {replicas: 2}}"));
  EXPECT_EQ(plan.set_by("xgboost", "worker-1.0"),
            "DMLC_NUM_WORKER=3 DMLC_TASK_ID=2 DMLC_TRACKER_PORT=9091 DMLC_TRACKER_URI=j-master-0 "
            "LIGHTGBM_LOCAL_LISTEN_PORT=12400 "
            "LIGHTGBM_MACHINES=j-master-0:12400,j-worker-0:12400,j-worker-1:12400 "
            "MASTER_ADDR=j-master-0 MASTER_PORT=9999 RANK=2 WORKER_ADDRS=j-worker-0,j-worker-1 "
            "WORKER_PORT=12400 WORLD_SIZE=3");
  EXPECT_EQ(plan.processes.size(), 4U);
  EXPECT_EQ(plan.processes.at("worker-1.0").handoff.awaits, "j-master-0:9092");
  EXPECT_EQ(plan.processes.at("master-0.tracker").handoff.signals_at, "j-master-0:9092");
  EXPECT_EQ(plan.value("master-0.tracker", "COVEY_RANK"), kUnset);
}

TEST(Xgboost, ARoleThatTheTrackersRoleDependsOnDoesNotWaitForIt) {
  const Planned plan =
      on_cluster(spec("xgboost", "{master: {dependsOn: {worker: started}}, worker: {}}"));
  EXPECT_NE(plan.processes.at("master-0.0").handoff.awaits, "");
  EXPECT_EQ(plan.processes.at("worker-0.0").handoff.awaits, "");
}

TEST(Xgboost, TaskIdsSortAsTextInRankOrder) {
  EXPECT_EQ(on_one_machine(spec("xgboost", "{worker: {processes: 11}}"))
                .value("worker-0.2", "DMLC_TASK_ID"),
            "02");
}

TEST(Jax, LooksLikeOpenMpiAndSharesOutTheGpus) {
  const Planned plan =
      on_cluster(spec("jax", "{worker: {replicas: 2, processes: 2, resources: {gpu: 4}}}"));
  EXPECT_EQ(plan.set_by("jax", "worker-1.1"),
            "COORDINATOR_ADDRESS=j-worker-0 COORDINATOR_PORT=6666 "
            "JAX_COORDINATOR_ADDRESS=j-worker-0:6666 "
            "JAX_LOCAL_DEVICE_IDS=2,3 JAX_NUM_PROCESSES=4 JAX_PROCESS_ID=3 NUM_PROCESSES=4 "
            "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 "
            "OMPI_MCA_orte_hnp_uri= PROCESS_ID=3");
}

constexpr const char* kPaddleLaunch =
    "framework: paddle\ncommand: python -m paddle.distributed.launch a.py\nroles: ";

TEST(Paddle, ACollectiveLauncherMeetsAtTheFirstWorker) {
  EXPECT_EQ(on_cluster(kPaddleLaunch + std::string("{worker: {replicas: 2}}"))
                .set_by("paddle", "worker-1.0"),
            "PADDLE_JOB_ID=j PADDLE_MASTER=j-worker-0:36543 PADDLE_NNODES=2");
}

TEST(Paddle, MastersAreParameterServers) {
  const Planned plan =
      on_cluster(kPaddleLaunch + std::string("{worker: {replicas: 2}, master: {replicas: 2}}"));
  const std::string shared = "PADDLE_JOB_ID=j PADDLE_MASTER=j-master-0:36543 PADDLE_NNODES=4 ";
  EXPECT_EQ(plan.set_by("paddle", "master-1.0"), shared + "PADDLE_SERVER_NUM=1");
  EXPECT_EQ(plan.set_by("paddle", "worker-1.0"), shared + "PADDLE_TRAINER_NUM=1");
}

TEST(Paddle, WithoutALauncherEachProcessGetsItsEndpoint) {
  EXPECT_EQ(
      on_one_machine(spec("paddle", "{worker: {processes: 2, resources: {gpu: 2}}}"))
          .set_by("paddle", "worker-0.1"),
      "FLAGS_selected_gpus=1 PADDLE_CURRENT_ENDPOINT=127.0.0.1:40002 PADDLE_JOB_ID=j "
      "PADDLE_MASTER=127.0.0.1:40000 PADDLE_NNODES=1 PADDLE_RANK_IN_NODE=1 PADDLE_TRAINERS_NUM=2 "
      "PADDLE_TRAINER_ENDPOINTS=127.0.0.1:40001,127.0.0.1:40002 PADDLE_TRAINER_ID=1");
}

constexpr const char* kMxnetRoles = "{worker: {}, server: {}, scheduler: {}}";

// Without DMLC_USE_KUBERNETES, the scheduler tries to bind to its host's name.
TEST(Mxnet, OnAClusterTheVariablesAreKubeflows) {
  EXPECT_EQ(
      on_cluster(spec("mxnet", kMxnetRoles)).set_by("mxnet", "worker-0.0"),
      "DMLC_NUM_SERVER=1 DMLC_NUM_WORKER=1 DMLC_PS_ROOT_PORT=9091 DMLC_PS_ROOT_URI=j-scheduler-0 "
      "DMLC_ROLE=worker DMLC_USE_KUBERNETES=1 DMLC_WORKER_ID=0 "
      R"(MX_CONFIG={"cluster":{"scheduler":[{"url":"j-scheduler-0","port":9091}],)"
      R"("server":[{"url":"j-server-0","port":9091}],"worker":[{"url":"j-worker-0","port":9091}]},)"
      R"("labels":{"scheduler":"","server":"","worker":""},"task":{"type":"worker","index":0}})");
}

TEST(Mxnet, OnOneMachineAllMeetOnLoopback) {
  const Planned plan = on_one_machine(spec("mxnet", kMxnetRoles));
  EXPECT_CONTAINS(
      plan.set_by("mxnet", "server-0.0"),
      "DMLC_NODE_HOST=127.0.0.1 DMLC_NUM_SERVER=1 DMLC_NUM_WORKER=1 DMLC_PS_ROOT_PORT=40000 "
      "DMLC_PS_ROOT_URI=127.0.0.1 DMLC_ROLE=server MX_CONFIG=");
  EXPECT_EQ(completions(plan), "required finish finish");
}

TEST(Mxnet, WithoutASchedulerTheRootIsEmpty) {
  EXPECT_CONTAINS(on_cluster(spec("mxnet", "{worker: {}}")).set_by("mxnet", "worker-0.0"),
                  "DMLC_PS_ROOT_PORT=0 DMLC_PS_ROOT_URI= ");
}

TEST(Ray, TheDriverRunsOnAnAddedHeadOnceAllNodesHaveJoined) {
  const Planned plan =
      on_cluster(spec("ray", "{worker: {replicas: 2, resources: {cpu: 1.5, gpu: 1}}}"));
  EXPECT_EQ(completions(plan), "required service");
  EXPECT_EQ(command_of(plan, "head-0.0"), "sh -c /env/bin/python a.py");
  EXPECT_EQ(plan.value("head-0.0", "RAY_ADDRESS"), "j-head-0:6379");
  EXPECT_EQ(plan.processes.at("head-0.await-nodes").command.argv.back(), "3");
  EXPECT_EQ(command_of(plan, "worker-1.0"),
            "/env/bin/ray start --block --num-cpus=2 --num-gpus=1 --address=j-head-0:6379");
}

TEST(Ray, WithoutACommandTheClusterIsTheJob) {
  const Planned plan =
      on_cluster("framework: ray\nplugins: {ray: {dashboardPort: 8265, clientPort: 10001}}");
  EXPECT_EQ(command_of(plan, "head-0.0"),
            "ray start --head --block --num-cpus=4 --num-gpus=0 --port=6379 --dashboard-port=8265 "
            "--ray-client-server-port=10001");
}

}  // namespace
}  // namespace covey::testing
