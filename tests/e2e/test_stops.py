"""A stop lets the script save: it gets SIGTERM once, and its helpers live until it has."""

import json
import signal
from pathlib import Path

import pytest
from harness import CONDA_ENVS, Covey, files_in, wait_until
from queueing import tidy_bench
from sites import TARGETS, Site

# It can save only while its helper answers, as a rank can only while its data loader lives.
SAVER = """
    import os, signal, subprocess, sys, time
    helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    signals = []
    signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    place = os.path.join(os.environ["COVEY_OUTPUT"], os.environ.get("RANK", "0"))
    mark = os.path.join(os.environ["MEETING"], "0") if "MEETING" in os.environ else place
    open(mark + ".training", "w").close()
    while not signals:
        time.sleep(0.02)
    if os.environ.get("RANK") == "1":
        sys.exit(143)
    time.sleep(1.5)
    helper.stdin.write(b"x")
    assert helper.stdout.read(1) == b"x"
    open(place + ".saved", "w").write(str(len(signals)))
    print("SAVED")
    """
WITH_LOADER = """
    import os, signal, time, torch
    signals = []
    signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
    place = os.path.join(os.environ["COVEY_OUTPUT"], "0")
    batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=1))
    next(batches)
    open(place + ".training", "w").close()
    while not signals:
        time.sleep(0.02)
    for _ in range(10):
        time.sleep(0.1)
        next(batches)
    open(place + ".saved", "w").write(str(len(signals)))
    """
WAYS = {
    "plain": "python train.py",
    "lines": "python train.py\ntouch next-line",
    "pipe": "python train.py | tee log",
    "script": "bash train.sh",
    "forwarding-script": "bash forward.sh",
    "make": "make",
    "driver": "python driver.py",
    "timeout": "timeout 600 python train.py",
    "uv": "uv run --no-project --offline train.py",
    "conda": f"conda run -p {CONDA_ENVS}/torch python train.py",
    "torchrun": "torchrun --standalone --nproc_per_node=2 train.py",
    "spawn": "python spawn.py",
    "mpirun": "mpirun --allow-run-as-root -np 1 python train.py",
}


def await_training(output: Path, ranks: int = 1) -> None:
    wait_until(lambda: len(list(output.glob("*.training"))) == ranks, "training", 300)


@pytest.mark.parametrize("way", WAYS)
def test_the_script_gets_one_sigterm_through_any_wrapper(covey: Covey, way: str) -> None:
    if way in ("uv", "conda", "torchrun", "spawn", "mpirun"):
        covey.use_conda_env("torch")
    covey.write("train.py", SAVER)
    covey.write("train.sh", "python train.py\ntouch next-line")
    covey.write("forward.sh", "trap 'kill $pid; wait' TERM\npython train.py & pid=$!\nwait")
    covey.write("Makefile", "all:\n\tpython train.py\n\ttouch next-line\n")
    covey.write("driver.py", "import subprocess\nsubprocess.run(['python', 'train.py'])")
    covey.write(
        "spawn.py",
        """
        import torch.multiprocessing
        def run(rank): import train
        if __name__ == "__main__": torch.multiprocessing.spawn(run)
        """,
    )
    output = covey.root / "output"
    spec = {"command": WAYS[way], "gracePeriod": "10m", "output": str(output)}
    job = covey.detach(covey.job(json.dumps(spec)))
    await_training(output, 2 if way == "torchrun" else 1)
    covey("cancel", job)
    assert (output / "0.saved").read_text() == "1"
    assert "SAVED" in covey("logs", job).out
    assert not (covey.cwd / "next-line").exists()
    covey.await_no_processes()


STOPS = [
    (target, cause)
    for target in TARGETS
    for cause in ("cancel", "suspension", "preemption", "time-limit")
    if (target, cause) != ("ssh", "preemption")  # Nothing there takes a host from a job.
]


@pytest.mark.parametrize(("site", "cause"), STOPS, indirect=["site"])
def test_every_kind_of_stop_lets_it_save(site: Site, cause: str, request) -> None:
    covey = site.covey
    # Slurm preempts by signalling every process. Only a data loader's workers are shielded.
    is_slurms = (site.target, cause) == ("slurm", "preemption")
    covey.write("train.py", WITH_LOADER if is_slurms else SAVER)
    fields = {"command": "python train.py; true", "gracePeriod": "2m", "resumable": True}
    if cause == "time-limit":
        fields["timeout"] = {"local": "15s", "ssh": "15s", "kubernetes": "50s"}.get(
            site.target, "30s"
        )
    if is_slurms:
        request.getfixturevalue("slurm").set_target(partition="scavenge")
    for bench in tidy_bench(covey):
        if site.target == "local":
            bench.serve("cpu=1")
        job = covey("submit", site.spec(**fields), "--on", site.target).out.strip()
        await_training(site.meeting)
        if cause in ("cancel", "suspension"):
            covey("cancel" if cause == "cancel" else "suspend", job)
        elif is_slurms:
            request.getfixturevalue("slurm")("sbatch", "-N2", "--exclusive", "--wrap", "sleep 600")
        elif (site.target, cause) == ("local", "preemption"):
            bench.submit("urgent", priority=5)
        elif cause == "preemption":
            request.getfixturevalue("kube")("delete", "pods", "-l", "covey.dev/attempt=1")
        signals = wait_until(lambda: files_in(site.output).get("0.saved"), "the checkpoint")
        assert signals == "1" or is_slurms
        covey("cancel", job, code=None)


@pytest.mark.frameworks
def test_a_data_loader_lives_until_its_rank_has_saved(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.write("train.py", WITH_LOADER)
    output = covey.root / "output"
    job = covey.detach("--output", output, "--", "python", "train.py")
    await_training(output)
    covey("cancel", job)
    assert (output / "0.saved").read_text() == "1"


def test_a_user_signal_reaches_a_program_in_a_script_that_would_die_of_it(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
        print("ready")
        time.sleep(600)
        """,
    )
    covey.write("train.sh", "python train.py\necho carried on")
    running = covey.start("run", "--", "bash", "train.sh")
    running.await_output("ready")
    running.send(signal.SIGUSR1)
    assert running.finish().texts == ["ready", "carried on"]


def pytorch_job(**run_policy):
    def role(script):
        container = {"name": "pytorch", "image": "i", "command": ["sh", "-c", script]}
        return {"replicas": 1, "template": {"spec": {"containers": [container]}}}

    roles = {"Master": role("true"), "Worker": role("until [ -e go ]; do sleep .1; done; >done")}
    spec = {"pytorchReplicaSpecs": roles, "runPolicy": run_policy}
    head = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "a"}}
    return json.dumps(head | {"spec": spec})


def test_a_pytorchjobs_worker_may_outlast_its_master(covey: Covey) -> None:
    running = covey.start("run", covey.job(pytorch_job()))
    running.await_output("waits for its other roles to finish")
    covey.write("go", "")
    assert "it restarts without limit" in running.finish().err
    assert (covey.cwd / "done").exists()


def test_a_clean_pod_policy_still_ends_the_worker(covey: Covey) -> None:
    result = covey.run(pytorch_job(cleanPodPolicy="Running", backoffLimit=1))
    assert "without limit" not in result.err
    assert not (covey.cwd / "done").exists()
