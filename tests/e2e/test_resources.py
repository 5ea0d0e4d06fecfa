"""GPUs, CPUs, memory and thread counts."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import FIXTURES, Covey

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
