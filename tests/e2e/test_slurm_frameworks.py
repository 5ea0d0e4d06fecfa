"""The examples, unchanged, across Slurm's two nodes."""

import pytest
from harness import EXAMPLES, Result, Word
from slurm import Slurm
from test_examples import assert_one_world, assert_pytorch_losses, assert_trained_one_model

pytestmark = pytest.mark.frameworks


def run_across_nodes(slurm: Slurm, env: str, *words: Word) -> Result:
    slurm.covey.use_conda_env(env)
    slurm.covey.env["CUDA_VISIBLE_DEVICES"] = ""
    result = slurm.covey("run", "--on", "slurm", *words)
    assert {replica["host"] for replica in slurm.covey.status()["replicas"]} == {"node1", "node2"}
    slurm.await_nothing_left()
    return result


def test_pytorch_resumes_from_its_checkpoint_when_a_rank_is_killed(slurm: Slurm) -> None:
    slurm.covey.write(
        "unlucky.py",
        f"""
        import os, runpy, signal, torch
        steps, step = iter(range(1, 101)), torch.optim.SGD.step
        def fatal_step(optimizer):
            if next(steps) == 50:
                os.kill(os.getpid(), signal.SIGKILL)
            step(optimizer)
        if (os.environ["RANK"], os.environ["COVEY_ATTEMPT"]) == ("3", "1"):
            torch.optim.SGD.step = fatal_step
        runpy.run_path("{EXAMPLES}/pytorch/train.py", run_name="__main__")
        """,
    )
    size = ("-f", "pytorch", "--replicas", 2, "-n", 2, "--retries", 1)
    result = run_across_nodes(slurm, "torch", *size, "--", "python", "unlucky.py")
    assert result.values("resumed_step") == ["40"] * 4
    assert_one_world(slurm.covey("logs", "last", "--attempt", 2), 4)
    assert len(set(result.values("checksum"))) == 1
    assert [float(loss) for loss in result.values("last_loss")] == pytest.approx([0.061] * 4, 0.05)
    [failure] = slurm.covey.status()["failures"]
    assert (failure["rank"], failure["signal"], failure["host"]) == (3, "SIGKILL", "node2")
    assert len(slurm.jobs()) == 1


def test_a_kubeflow_pytorchjob(slurm: Slurm) -> None:
    # Ranks share their torchrun's pipe, where only buffered lines arrive whole.
    slurm.covey.install("buffered", '#!/bin/sh\nshift\nunset PYTHONUNBUFFERED\nexec python "$@"\n')
    slurm.covey.env["PYTHON_EXEC"] = str(slurm.covey.bin / "buffered")
    result = run_across_nodes(slurm, "torch", EXAMPLES / "imported/pytorchjob.yaml")
    assert_one_world(result, 4)
    assert_pytorch_losses(result)


@pytest.mark.parametrize(
    ("example", "words"),
    [("jax", ()), ("lightning", ("--set", "devices=1"))],
    ids=["jax", "lightning"],
)
def test_a_framework_that_reads_slurms_variables(
    slurm: Slurm, example: str, words: tuple[str, ...]
) -> None:
    result = run_across_nodes(slurm, "torch", EXAMPLES / example / "job.yaml", *words)
    assert_one_world(result, 2)
    assert_trained_one_model(result, 2)


# It knows nothing of Covey or of checkpoints. Its first run waits at step 5 for the warning.
LIGHTNING = """
import glob, os, time
import lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def on_train_start(self):
        print(f"first_step={self.global_step} world={self.trainer.world_size}")
    def on_train_batch_end(self, *_):
        if self.global_step == 5 and is_first_run:
            print("waiting")
            time.sleep(600)
    def training_step(self, batch):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

is_first_run = not glob.glob("hpc_ckpt_*")
trainer = lightning.Trainer(
    num_nodes=int(os.environ["WORLD_SIZE"]), max_steps=8, enable_progress_bar=False
)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(64, 2)))
print(f"last_step={trainer.global_step}")
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_lightning_saves_on_the_warning_and_resumes_by_itself(slurm: Slurm, ranks: int) -> None:
    covey = slurm.covey
    covey.use_conda_env("torch")
    covey.write("train.py", LIGHTNING)
    slurm.set_target(warningSignal="SIGUSR1")
    spec = "framework: pytorch\ncommand: python train.py\nresumable: true\ngracePeriod: 2m"
    running = slurm.start(spec, "--replicas", ranks)
    running.await_output("waiting", ranks, covey.patience)
    # This is how Slurm warns of the time limit.
    slurm("scancel", "--batch", "--signal=USR1", slurm.number(1))
    result = running.finish(0, covey.patience)
    assert result.values("first_step") == ["0"] * ranks + ["5"] * ranks
    assert result.values("last_step") == ["8"] * ranks
    assert set(result.values("world")) == {str(ranks)}
    status = covey.status()
    assert (status["attempt"], status["failures"]) == (2, [])
    slurm.await_jobs("COMPLETED")


def test_tensorflow_with_a_parameter_server(slurm: Slurm) -> None:
    result = run_across_nodes(slurm, "tensorflow", EXAMPLES / "tensorflow/parameter-server.yaml")
    [cluster] = result.records("weights_on")
    assert (cluster["workers"], cluster["ps"], cluster["weights_on"]) == ("2", "1", "ps")
    [loss] = result.records("last_loss")
    assert float(loss["last_loss"]) < float(loss["first_loss"]) / 2


@pytest.mark.parametrize(
    ("env", "spec", "interface"),
    [
        ("torch", "job.yaml", "pmix"),
        ("torch", "launcher.yaml", "pmix"),
        ("mpich", "job.yaml", "pmi2"),
        ("mpich", "launcher.yaml", "pmi2"),
    ],
)
def test_mpi_makes_one_comm_world(slurm: Slurm, env: str, spec: str, interface: str) -> None:
    slurm.set_target(mpi=interface)
    result = run_across_nodes(slurm, env, EXAMPLES / "mpi" / spec)
    assert_one_world(result, 4)
    assert result.values("pi") == ["3.14159265"] * 4


def test_workers_that_share_a_node_give_mpirun_all_their_gpus(slurm: Slurm) -> None:
    slurm.covey.use_conda_env("mpich")
    spec = """
        framework: mpi
        roles:
          launcher: {command: "mpirun sh -c 'echo at=$(uname -n):$CUDA_VISIBLE_DEVICES'"}
          worker: {replicas: 2, resources: {gpu: 2}}
        """
    assert slurm.run(spec).values("at") == ["node2:0,1,2,3"] * 2


def test_lightgbm_finds_itself_among_the_machines(slurm: Slurm) -> None:
    assert_trained_one_model(run_across_nodes(slurm, "torch", EXAMPLES / "lightgbm/job.yaml"), 3)
