"""The examples, unchanged, across hosts that share no disk and cannot resolve each other."""

import shutil

import pytest
from harness import BINARY, EXAMPLES, Result, Word, paths_in, wait_until
from hosts import HOME, REMOTE, Hosts
from pools import Pools
from test_actors_jobs import JOB, write_driver
from test_examples import assert_one_world, assert_trained_one_model
from test_ssh import spec

pytestmark = pytest.mark.frameworks


def run_across_hosts(hosts: Hosts, env: str, *words: Word) -> Result:
    hosts.use_conda_env(env)
    hosts.confuse_addresses()
    result = hosts.covey("run", "--on", "ssh", *words)
    assert len({replica["host"] for replica in hosts.covey.status()["replicas"]}) > 1
    # Nor has any host signed in to another.
    assert hosts.sign_ins() == [1, 1, 1]
    hosts.await_nothing_left()
    return result


def test_pytorch_ranks_all_resume_from_what_rank_0_saved(hosts: Hosts) -> None:
    covey = hosts.covey
    shutil.copy(EXAMPLES / "pytorch/train.py", covey.cwd)
    covey.write(
        "unlucky.py",
        """
        import os, runpy, signal, sys
        print(f"preloaded={'torch' in sys.modules}")
        import torch
        steps, step = iter(range(1, 101)), torch.optim.SGD.step
        def fatal_step(optimizer):
            if next(steps) == 50:
                os.kill(os.getpid(), signal.SIGKILL)
            step(optimizer)
        if (os.environ["RANK"], os.environ["COVEY_ATTEMPT"]) == ("3", "1"):
            torch.optim.SGD.step = fatal_step
        runpy.run_path("train.py", run_name="__main__")
        """,
    )
    job = covey.job("""
        framework: pytorch
        command: python unlucky.py
        preload: [torch]
        retries: 1
        roles: {worker: {replicas: 2, processes: 2}}
        """)
    result = run_across_hosts(hosts, "torch", job)
    assert result.values("preloaded") == ["True"] * 8
    assert result.values("resumed_step") == ["40"] * 4
    assert_one_world(covey("logs", "last", "--attempt", 2), 4)
    assert len(set(result.values("checksum"))) == 1
    assert [float(loss) for loss in result.values("last_loss")] == pytest.approx([0.061] * 4, 0.05)
    [failure] = covey.status()["failures"]
    assert (failure["rank"], failure["signal"], failure["host"]) == (3, "SIGKILL", "gpu-box2")
    covey("cp", "last", "home")
    assert [path.name for path in (covey.cwd / "home").iterdir()] == ["checkpoint.pt"]


@pytest.mark.parametrize("lost", ["box1", "box2"], ids=["the supervisor's", "another"])
def test_a_lost_host_leaves_no_checkpoint_with_shards_of_two_steps(hosts: Hosts, lost: str) -> None:
    covey = hosts.covey
    hosts.use_conda_env("torch")
    covey.write(
        "train.py",
        """
        import os, time, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
        from torch.distributed.tensor import Shard, zeros
        dist.init_process_group("gloo")
        mesh = dist.init_device_mesh("cpu", (2,))
        state = {"w": zeros(4, device_mesh=mesh, placements=[Shard(0)])}
        if os.environ["COVEY_ATTEMPT"] != "1":
            dcp.load(state, checkpoint_id="ckpt")
            print("resumed=" + "".join(str(int(n)) for n in state["w"].full_tensor()))
            raise SystemExit(dist.destroy_process_group())
        for step in (1, 2):
            state["w"] += 1
            dcp.save(state, checkpoint_id="ckpt")
            print(f"saved={step}")
            while not os.path.exists(os.path.expanduser(f"~/go{step}")):
                time.sleep(0.05)
        """,
    )
    running = hosts.start(spec("python train.py", 2, framework="pytorch", retries=1))
    copy = hosts["box2"].path(REMOTE)
    wait_until(
        lambda: len(paths_in(copy, "collected/workdir/ckpt/*.distcp")) == 2,
        "the copy of the first checkpoint",
        covey.patience,
    )
    hosts.touch("go1")
    running.await_output("saved=2", 2)
    hosts[lost].kill_processes()
    hosts[lost].mount(HOME, "size=1m")
    result = running.finish(0, covey.patience)
    # A collection may have come in between.
    assert result.values("resumed") in (["1111"] * 2, ["2222"] * 2)
    assert (".covey-incomplete" in result.err) == (result.values("resumed")[0] == "1111")


@pytest.mark.parametrize(
    ("example", "env", "size"),
    [("jax", "torch", 2), ("xgboost", "torch", 3), ("tensorflow", "tensorflow", 2)],
)
def test_an_unmodified_script_trains_one_model(
    hosts: Hosts, example: str, env: str, size: int
) -> None:
    # A lab's proxy, which is not for the hosts themselves.
    proxy = ("--env", "http_proxy=http://127.0.0.1:9") if example == "jax" else ()
    result = run_across_hosts(hosts, env, EXAMPLES / example / "job.yaml", *proxy)
    assert_one_world(result, size)
    assert_trained_one_model(result, size)


def test_lightgbm_finds_itself_among_the_machines(hosts: Hosts) -> None:
    assert_trained_one_model(run_across_hosts(hosts, "torch", EXAMPLES / "lightgbm/job.yaml"), 3)


@pytest.mark.parametrize("env", ["torch", "mpich"], ids=["openmpi", "mpich"])
@pytest.mark.parametrize("spec", ["job.yaml", "launcher.yaml"])
def test_mpi_needs_no_keys_between_hosts(hosts: Hosts, env: str, spec: str) -> None:
    result = run_across_hosts(hosts, env, EXAMPLES / "mpi" / spec)
    assert_one_world(result, 4)
    assert result.values("pi") == ["3.14159265"] * 4


def test_a_pool_of_actors_spans_the_hosts(pools: Pools, hosts: Hosts) -> None:
    write_driver(pools)
    # pip would install the program with the package.
    shutil.copy(BINARY, hosts["box1"].path("/run/hosts/covey"))
    for box in hosts:
        box.write(".bashrc", "export COVEY_BIN=/run/hosts/covey")
    assert run_across_hosts(hosts, "torch", hosts.covey.job(JOB)).values("hosts") == ["2"]


@pytest.mark.alone
def test_ray_has_a_node_on_each_host(hosts: Hosts) -> None:
    # As in `Covey.isolate_network`, so that Ray asks no cloud where it is.
    for box in hosts:
        box.write("ray_bootstrap_config.yaml", "max_workers: 0\n")
        box.write(".bashrc", "export RAY_USAGE_STATS_ENABLED=0 RAY_raylet_start_wait_time_s=240")
    result = run_across_hosts(hosts, "torch", EXAMPLES / "ray/job.yaml")
    assert "nodes=3 nodes_used=3 sum=332833500" in result.texts
