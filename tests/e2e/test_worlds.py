"""However a script is started, the planned world forms, or the job fails as `wrong-world`."""

import itertools
import json
import os
import shutil

import manifests
import pytest
from harness import CONDA_ENVS, FIXTURES, Covey
from sites import Site, but_not_over_ssh

pytestmark = pytest.mark.frameworks

FRAMEWORKS = {
    "torch": "pytorch",
    "lightning": "pytorch",
    "fabric": "pytorch",
    "accelerate": "pytorch",
    "transformers": "pytorch",
    "spawn": "pytorch",
    "jax": "jax",
    "mpi4py": "mpi",
    "horovod": "mpi",
}
SHAPES = {"1x2": (1, 2), "2x1": (2, 1), "2x2": (2, 2)}
# {script} is a module's name, {each} the ranks in a replica, and {all} those of the job.
WRAPPERS = {
    "plain": "python {script}.py",
    "module": "python -m {script}",
    "console-script": "train",
    "shell-script": "bash plain.sh",
    "make": "make plain",
    "uv": "uv run --no-project --offline {script}.py",
    "conda": "conda run -p {prefix} python {script}.py",
}
PYTORCH_LAUNCHERS = {
    "torchrun": "torchrun {script}.py",
    "standalone": "torchrun --standalone {script}.py",
    "torchrun-in-script": "bash torchrun.sh",
    "torchrun-in-make": "make torchrun",
    "torchrun-no-python": "torchrun --no-python sh -c 'python {script}.py'",
    "torchrun-by-uv": "uv run --no-project --offline -m torch.distributed.run {script}.py",
    "accelerate": "accelerate launch {script}.py",
    "accelerate-cpu": "accelerate launch --cpu --num_processes {all} {script}.py",
    "accelerate-launch": "accelerate-launch {script}.py",
    "accelerate-module": "python -m accelerate.commands.launch {script}.py",
    "fabric-run": "fabric run {script}.py",
    "deepspeed": "deepspeed --no_local_rank {script}.py",
}
MPI_LAUNCHERS = {
    "mpirun": "mpirun -np {all} bash -c 'python {script}.py'",
    "mpirun-in-script": "bash mpirun.sh",
}
HOROVOD_LAUNCHERS = {
    "horovodrun": "horovodrun -np {all} python {script}.py",
    "horovodrun-in-script": "bash horovodrun.sh",
}
WAYS = WRAPPERS | PYTORCH_LAUNCHERS | MPI_LAUNCHERS | HOROVOD_LAUNCHERS
FILES = {
    "plain.sh": "python {script}.py\necho finished",
    "torchrun.sh": "torchrun --standalone --nproc_per_node={each} {script}.py\necho after=$RANK",
    "mpirun.sh": "mpirun -np {all} python {script}.py",
    "horovodrun.sh": "horovodrun python {script}.py",
    "Makefile": "plain:\n\tpython {script}.py\ntorchrun:\n\ttorchrun {script}.py\n",
}


def every_case():
    for script, framework in FRAMEWORKS.items():
        launchers = {"pytorch": PYTORCH_LAUNCHERS, "mpi": MPI_LAUNCHERS}.get(framework, {})
        ways = {"horovod": HOROVOD_LAUNCHERS, "spawn": ["plain", "shell-script"]}.get(script)
        for way, shape in itertools.product(ways or WRAPPERS | launchers, SHAPES):
            # These start all ranks on the machine that they are on.
            if shape == "1x2" or not (way in MPI_LAUNCHERS or script == "spawn"):
                yield f"{way}/{script}/{shape}"


# Each way, each script and each shape is among them. ALL_WORLDS=1 runs every combination.
COVERING = """
    plain/lightning/1x2 plain/spawn/1x2 module/fabric/2x1 console-script/jax/2x1
    shell-script/mpi4py/2x2 make/mpi4py/1x2 uv/mpi4py/2x1 conda/mpi4py/1x2
    torchrun/transformers/2x1 standalone/torch/2x1 torchrun-in-script/torch/1x2
    torchrun-in-make/torch/2x2 torchrun-no-python/torch/1x2 torchrun-by-uv/torch/1x2
    accelerate/accelerate/2x1 accelerate-cpu/accelerate/1x2 accelerate-launch/torch/1x2
    accelerate-module/torch/2x1 deepspeed/torch/2x2 mpirun/mpi4py/1x2 mpirun-in-script/mpi4py/1x2
    fabric-run/fabric/1x2 horovodrun/horovod/2x1 horovodrun-in-script/horovod/1x2
    """


@pytest.fixture
def scripts(covey: Covey) -> Covey:
    covey.use_conda_env("torch")
    covey.env |= {"HF_HUB_OFFLINE": "1", "CONDA_OFFLINE": "true"}
    shutil.copytree(FIXTURES / "scripts", covey.cwd, dirs_exist_ok=True)
    return covey


def assert_one_world(result, size):
    seen = result.records("weights")
    assert sorted((int(one["rank"]), int(one["world"])) for one in seen) == [
        (rank, size) for rank in range(size)
    ], result.out + result.err
    assert len({one["weights"] for one in seen}) == 1


@pytest.mark.parametrize(
    "case", list(every_case()) if "ALL_WORLDS" in os.environ else COVERING.split()
)
def test_the_planned_world_forms_and_trains_as_one(scripts: Covey, case: str) -> None:
    way, script, shape = case.split("/")
    replicas, each = SHAPES[shape]
    if script == "horovod":
        scripts.use_conda_env("horovod")
    if way == "deepspeed":
        # conda-forge has it only for CUDA. This is a directory with its package and its programs.
        if not (home := os.environ.get("DEEPSPEED_HOME")):
            pytest.skip("DEEPSPEED_HOME is not set")
        scripts.env |= {"PYTHONPATH": home, "PATH": f"{scripts.env['PATH']}:{home}/bin"}
    facts = {"script": f"with_{script}", "each": each, "all": replicas * each}
    for name, text in FILES.items():
        (scripts.cwd / name).write_text(text.format(**facts))
    entry = f"import sys; sys.path.insert(0, ''); from with_{script} import main; sys.exit(main())"
    scripts.install("train", f"#!{CONDA_ENVS}/torch/bin/python\n{entry}\n")
    command = WAYS[way].format(**facts, prefix=CONDA_ENVS / "torch")
    roles = {"worker": {"replicas": replicas, "processes": each}}
    spec = {"framework": FRAMEWORKS[script], "command": command, "roles": roles}
    result = scripts.run(json.dumps(spec))
    assert_one_world(result, replicas * each)
    if way == "torchrun-in-script":
        assert len(result.values("after")) == replicas


def test_a_hidden_torchrun_spans_the_replicas_on_every_target(site: Site) -> None:
    shutil.copytree(FIXTURES / "scripts", site.covey.cwd, dirs_exist_ok=True)
    site.covey.write("train.sh", "torchrun --standalone with_torch.py")
    roles = {"worker": {"replicas": 2}}
    assert_one_world(site.run(framework="pytorch", command="bash train.sh", roles=roles), 2)


def test_lightning_spans_the_pods_of_a_pytorchjob(scripts: Covey) -> None:
    options = {"name": "TRAINER", "value": '{"num_nodes": 2, "devices": 1, "strategy": "ddp"}'}
    pod = manifests.replicas(manifests.container(["python", "with_lightning.py"], env=[options]))
    job = manifests.kubeflow("PyTorchJob", {"Master": pod, "Worker": pod})
    assert_one_world(manifests.run(scripts, job), 2)


def test_mpi4py_gets_the_mpirun_of_its_own_mpi(scripts: Covey) -> None:
    other = CONDA_ENVS / "mpich/bin/mpirun"
    if not other.exists():
        pytest.skip("there is no MPICH")
    scripts.install("mpirun", f'#!/bin/sh\nexec {other} "$@"')
    scripts.env["PATH"] = f"{scripts.bin}:{scripts.env['PATH']}"
    assert_one_world(scripts("run", "-f", "mpi", "-n", 2, "--", "python", "with_mpi4py.py"), 2)
    compiled = scripts("plan", "-f", "mpi", "-n", 2, "--", "./solver").out
    assert "$ mpirun -n 2" in compiled
    scripts.run(
        f"""
        framework: mpi
        command: python with_mpi4py.py
        plugins: {{mpi: {{mpirun: [{other}]}}}}
        roles: {{worker: {{processes: 2}}}}
        """,
        code=1,
    )
    assert scripts.status()["cause"] == "wrong-world"
    assert "the mpirun of the MPI that mpi4py was built for" in scripts.status()["advice"]


@but_not_over_ssh
def test_jax_does_not_ask_a_proxy_for_its_coordinator(site: Site) -> None:
    shutil.copytree(FIXTURES / "scripts", site.covey.cwd, dirs_exist_ok=True)
    env = {"http_proxy": "http://127.0.0.1:9", "NO_PROXY": "mine.example"}
    roles = {"worker": {"replicas": 2}}
    command = "echo spared=$no_proxy; python with_jax.py"
    result = site.run(framework="jax", command=command, env=env, roles=roles)
    assert_one_world(result, 2)
    assert all(hosts.startswith("mine.example,") for hosts in result.values("spared"))


JOIN = "import os, time, torch.distributed as d; d.init_process_group('gloo', {})"
ALONE = JOIN.format("store=d.HashStore(), rank=0, world_size=1")
WRONG = {
    "alone": ("-n 2", f'python -c "{ALONE}"', "a world of one"),
    "alone-for-long": ("-n 2", f'python -c "{ALONE}; time.sleep(600)"; true', "a world of one"),
    "too-many": ("-n 2", f'python -c "{JOIN.format("world_size=4")}"', "a world of 4"),
    "same-rank": ("--replicas 2", f'python -c "{JOIN.format("rank=1")}"', "and so is"),
    "same-rank-beside": ("-n 2", f'python -c "{JOIN.format("rank=1")}"', "and so is"),
    "absentee": ("-n 2", f'[ $RANK = 1 ] || python -c "{JOIN.format("")}"', "without joining"),
    "other-framework": ("-n 2", "python with_mpi4py.py", "framework: mpi"),
    "one-device": ("""-n 2 --env TRAINER={"devices":1}""", "python with_lightning.py", "`devices`"),
    "launcher-flag": ("-n 2", "torchrun --nproc_per_node=3 with_torch.py", "give the job -n 3"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_world_fails_the_job_with_a_remedy_and_no_retry(scripts: Covey, fault: str) -> None:
    flags, command, words = WRONG[fault]
    result = scripts("run", "-f", "pytorch", "--retries", 3, *flags.split(), "--", command, code=1)
    status = scripts.status()
    assert (status["cause"], status["attempt"]) == ("wrong-world", 1), result.err
    assert words in result.err
    assert f"Next: {status['advice']}" in result.err


def test_helpers_subgroups_and_shards_are_no_fault(scripts: Covey) -> None:
    scripts.write("helper.py", ALONE)
    scripts.write(
        "train.py",
        """
        import os, subprocess, sys, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.new_group([0])
        if dist.get_rank() == 0:
            subprocess.run([sys.executable, "helper.py"], check=True)
        dist.barrier()
        dist.destroy_process_group()
        """,
    )
    words = ("run", "-f", "pytorch", "-n", 2, "--")
    scripts(*words, "[ $RANK = 1 ] || python helper.py; python train.py")
    shard = "import os; print('shard=' + os.environ['RANK'])"
    assert scripts(*words, "python", "-c", shard).values("shard") == ["0", "1"]


@pytest.mark.parametrize(
    ("ranks", "options"), [(2, '{"strategy": "ddp_spawn"}'), (1, '{"devices": 2}')]
)
def test_lightning_that_would_start_its_own_ranks(scripts: Covey, ranks: int, options: str) -> None:
    words = ("run", "-f", "pytorch", "-n", ranks, "--env", f"TRAINER={options}")
    assert_one_world(scripts(*words, "--", "python", "with_lightning.py"), 2)


def test_a_script_may_train_on_all_ranks_and_then_evaluate_on_one(scripts: Covey) -> None:
    scripts.write(
        "flaky.py",
        """
        import os
        assert os.environ["TORCHELASTIC_RESTART_COUNT"] == "1"
        """,
    )
    scripts.write(
        "train.sh",
        """
        torchrun --nproc_per_node=2 with_torch.py
        torchrun --nproc_per_node=1 with_torch.py
        torchrun --nproc_per_node=1 --max-restarts=1 flaky.py
        """,
    )
    result = scripts("run", "-f", "pytorch", "-n", 2, "--", "bash", "train.sh")
    assert result.values("world") == ["1", "2", "2"]
    assert scripts.status()["reason"] == ""


def test_a_launcher_sizes_the_world_where_the_job_does_not(scripts: Covey) -> None:
    scripts.write("train.sh", "torchrun --nproc_per_node=2 with_torch.py")
    assert_one_world(scripts("run", "-f", "pytorch", "--", "bash", "train.sh"), 2)


@pytest.mark.parametrize(
    ("framework", "start"),
    [
        ("mpi", "from mpi4py import MPI; rank, wait = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.barrier"),
        (
            "jax",
            "import jax, time; jax.distributed.initialize()\n"
            "rank, wait = jax.process_index(), lambda: time.sleep(600)",
        ),
    ],
    ids=["mpi", "jax"],
)
@pytest.mark.parametrize("way_out", ["exit(3)", "raise SystemExit(3)"])
def test_a_rank_that_exits_does_not_hang_the_job(
    scripts: Covey, framework: str, start: str, way_out: str
) -> None:
    scripts.write("train.py", f"{start}\nif rank == 1:\n    {way_out}\nwait()\n")
    spec = {"framework": framework, "command": "python train.py", "gracePeriod": "10m"}
    # JAX takes SIGTERM for the notice of a preemption, and carries on.
    spec |= {"gracePeriod": "3s"} if framework == "jax" else {}
    scripts.run(json.dumps(spec), "-n", 2, code=1)
    failure = scripts.status()["failure"]
    assert (failure["rank"], failure["exitCode"]) == (1, 3)


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_mpirun_that_hangs_after_its_ranks_gets_no_grace_period(
    scripts: Covey, replicas: int
) -> None:
    scripts.write("hangs.sh", 'trap "" TERM\nenv --default-signal mpirun "$@"\nsleep 3600\n')
    scripts.write(
        "train.py",
        """
        from mpi4py import MPI
        if MPI.COMM_WORLD.rank == 1:
            exit(3)
        MPI.COMM_WORLD.barrier()
        """,
    )
    spec = {
        "framework": "mpi",
        "command": "python train.py",
        "gracePeriod": "1h",
        "plugins": {"mpi": {"mpirun": ["sh", "hangs.sh"]}},
        "roles": {"worker": {"replicas": replicas, "processes": 2 // replicas}},
    }
    scripts.run(json.dumps(spec), code=1)
    failure = scripts.status()["failure"]
    assert (failure["rank"], failure["exitCode"]) == (1, 3)


def test_horovodrun_in_a_launcher_role_finds_the_workers(scripts: Covey) -> None:
    scripts.use_conda_env("horovod")
    roles = {
        "launcher": {"command": "horovodrun python with_horovod.py"},
        "worker": {"replicas": 2},
    }
    assert_one_world(scripts.run(json.dumps({"framework": "mpi", "roles": roles})), 2)
