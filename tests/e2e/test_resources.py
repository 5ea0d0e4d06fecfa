"""GPUs, CPUs, memory and thread counts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import FIXTURES, Covey
from manifests import train_job, write

TWO_BY_TWO = """
    name: a
    framework: pytorch
    command: echo "$COVEY_ROLE-$COVEY_REPLICA:$CUDA_VISIBLE_DEVICES"
    roles:
      worker: {replicas: 2, resources: {gpu: 2}}
      board: {}
    """


@pytest.fixture(scope="module")
def fake_nvml(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler to build a fake NVML with")
    library = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, FIXTURES / "fake_nvml.c"], check=True)
    return library


@pytest.fixture
def eight_gpus(covey: Covey, fake_nvml: Path) -> Covey:
    covey.env |= {"LD_LIBRARY_PATH": str(fake_nvml.parent), "FAKE_GPUS": "8"}
    covey.keep_gpus_apart()
    return covey


@pytest.mark.parametrize(
    ("visible", "first", "second"),
    [
        (None, "0,1", "2,3"),
        ("7,5,3,1,0", "7,5", "3,1"),
        ("GPU-4,GPU-5-fake,GPU-6,GPU-7", "GPU-4,GPU-5-fake", "GPU-6,GPU-7"),
    ],
)
def test_each_replica_gets_its_own_of_the_visible_gpus(
    eight_gpus: Covey, visible: str | None, first: str, second: str
) -> None:
    if visible:
        eight_gpus.env["CUDA_VISIBLE_DEVICES"] = visible
    texts = sorted(eight_gpus.run(TWO_BY_TWO).texts)
    assert texts == ["board-0:", f"worker-0:{first}", f"worker-1:{second}"]


@pytest.mark.parametrize(
    ("machine", "complaint"),
    [
        ({"FAKE_GPUS": "3"}, "this machine has 3"),
        ({"FAKE_GPUS": "8", "CUDA_VISIBLE_DEVICES": "0,1"}, "leaves 2"),
        ({"FAKE_GPUS": "8", "CUDA_VISIBLE_DEVICES": ""}, "leaves 0"),
        ({}, "no NVIDIA driver"),
    ],
)
def test_too_few_gpus_is_a_refusal_that_no_gpu_lifts(
    eight_gpus: Covey, machine: dict[str, str], complaint: str
) -> None:
    del eight_gpus.env["FAKE_GPUS"]
    eight_gpus.env |= machine
    errors = eight_gpus.run(TWO_BY_TWO, code=2).err
    for part in ("asks for 4 GPUs", complaint, "--no-gpu"):
        assert part in errors
    assert not eight_gpus.store.exists()
    texts = sorted(eight_gpus.run(TWO_BY_TWO, "--no-gpu").texts)
    assert texts == ["board-0:", "worker-0:", "worker-1:"]


def test_processes_gpu_means_one_for_each(eight_gpus: Covey) -> None:
    words = ("run", "-f", "pytorch", "--gpus", 3, "-n", "gpu")
    command = ("--", "echo $LOCAL_RANK/$CUDA_VISIBLE_DEVICES")
    assert sorted(eight_gpus(*words, *command).texts) == ["0/0,1,2", "1/0,1,2", "2/0,1,2"]
    assert eight_gpus(*words, "--no-gpu", *command).texts == ["0/"]


def test_a_job_that_asks_for_no_gpus_sees_what_its_user_sees(eight_gpus: Covey) -> None:
    eight_gpus.env["CUDA_VISIBLE_DEVICES"] = "6,7"
    assert eight_gpus("run", "--", "echo $CUDA_VISIBLE_DEVICES").texts == ["6,7"]


SHOW = 'echo "gpus=$CUDA_VISIBLE_DEVICES"; echo ready; until [ -e go ]; do sleep 0.1; done'


def test_runs_at_once_get_different_gpus(eight_gpus: Covey) -> None:
    asked = ("run", "--gpus", 3, "--", SHOW)
    unasked = ("run", "-f", "pytorch", "--replicas", 2, "--", SHOW)
    runs = []
    for words, ranks in ((asked, 1), (unasked, 2), (asked, 1)):
        runs.append(eight_gpus.start(*words))
        runs[-1].await_output("ready", ranks)
    assert "other runs have 6 of the 8 here" in eight_gpus(*asked, code=2).err
    eight_gpus.write("go", "")
    assert [run.finish().values("gpus") for run in runs] == [["0,1,2"], ["3", "4"], ["5,6,7"]]
    assert eight_gpus(*asked).values("gpus") == ["0,1,2"]


def variables(covey: Covey, names: str, *words) -> list[str]:
    processes = covey("plan", "--json", *words, "--", "python", "train.py").json["processes"]
    ranks = [one["env"] for one in processes if one["rank"] is not None]
    return ["/".join(env.get(name, "-") for name in names.split()) for env in ranks]


def test_ranks_that_ask_for_no_gpu_never_share_one_unawares(eight_gpus: Covey) -> None:
    words = ("CUDA_VISIBLE_DEVICES LOCAL_RANK", "-f", "pytorch", "--replicas", 2, "-n", 2)
    assert variables(eight_gpus, *words) == ["0,1/0", "0,1/1", "2,3/0", "2,3/1"]
    eight_gpus.env["FAKE_GPUS"] = "2"
    assert variables(eight_gpus, *words) == ["/0", "/1", "/0", "/1"]
    assert "gets none" in eight_gpus("run", *words[1:], "--", "true").err


def test_each_framework_finds_its_own_gpus_where_it_looks(eight_gpus: Covey) -> None:
    def seen(names: str, framework: str, *words) -> list[str]:
        return variables(eight_gpus, f"CUDA_VISIBLE_DEVICES {names}", "-f", framework, *words)

    jax = seen("JAX_LOCAL_DEVICE_IDS", "jax", "--replicas", 2)
    assert jax == ["0,1,2,3/0,1,2,3", "4,5,6,7/0,1,2,3"]
    assert seen("JAX_LOCAL_DEVICE_IDS", "jax", "-n", 2, "--gpus", 1) == ["0/0", "0/0"]
    assert seen("", "tensorflow", "-n", 2, "--gpus", 4) == ["0,1", "2,3"]
    assert seen("TF_FORCE_GPU_ALLOW_GROWTH", "tensorflow", "-n", 2, "--gpus", 1) == ["0/true"] * 2
    mpi = seen("COVEY_LOCAL_RANK NCCL_SOCKET_IFNAME", "mpi", "--replicas", 2, "--gpus", 1)
    assert mpi == ["0,1/0/lo", "0,1/1/lo"]


def test_amd_gpus_are_counted_and_dealt_out(covey: Covey) -> None:
    covey.keep_gpus_apart()
    covey.env |= {"ROCR_VISIBLE_DEVICES": "3,4,5,6,7", "HIP_VISIBLE_DEVICES": "1,2,3,4"}
    spec = """
        command: echo gpus=$ROCR_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES
        roles: {worker: {replicas: 2, processes: gpu, resources: {amd.com/gpu: 2}}}
        """
    assert covey.run(spec).values("gpus") == ["4,5/0,1"] * 2 + ["6,7/0,1"] * 2
    trainer = {"numNodes": 1, "command": ["torchrun", "train.py"]}
    trainer["resourcesPerNode"] = {"limits": {"cpu": 96, "amd.com/gpu": 8}}
    manifest = write(covey, train_job("torch-distributed", trainer=trainer))
    assert covey("plan", "--json", manifest).json["worldSize"] == 8
    pods = covey("convert", "--to", "kubeflow", manifest).out
    assert "amd.com/gpu" in pods
    assert "nvidia" not in pods


def test_more_cpu_or_memory_than_there_is_only_warns(covey: Covey) -> None:
    spec = "{name: a, command: echo ran, roles: {worker: {resources: 'cpu=4096,memory=60Ti'}}}"
    result = covey.run(spec)
    assert result.texts == ["ran"]
    assert result.err.count("warning") == 2
    assert "asks for 4096 CPUs" in result.err
    assert "GiB of memory" in result.err


def test_ranks_share_the_cpus_rather_than_each_taking_all(covey: Covey) -> None:
    two = sorted(os.sched_getaffinity(0))[:2]
    covey.wrapper = ("taskset", "-c", ",".join(map(str, two)))
    assert covey("run", "-n", 3, "--", "echo $OMP_NUM_THREADS").texts == ["1"] * 3
    [alone] = covey("run", "--", "echo $OMP_NUM_THREADS").texts
    assert 1 <= int(alone) <= len(two)


def test_a_thread_count_that_the_user_set_is_kept(covey: Covey) -> None:
    spec = "name: a\ncommand: echo $OMP_NUM_THREADS\n"
    assert covey.run(spec + "env: {OMP_NUM_THREADS: 77}").texts == ["77"]
    covey.env["OMP_NUM_THREADS"] = "55"
    assert covey.run(spec).texts == ["55"]
