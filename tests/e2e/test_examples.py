"""Every example really trains or reduces across processes, with the real framework."""

import pytest
from harness import EXAMPLES, Covey, Result
from queueing import Bench

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def _offline_and_on_cpus(covey: Covey) -> None:
    covey.isolate_network()
    covey.env["CUDA_VISIBLE_DEVICES"] = ""


def assert_one_world(result: Result, size: int) -> None:
    """Each rank reports the sum of rank + 1 over the world that it is in."""
    seen = sorted((int(r["rank"]), int(r["world"]), int(r["sum"])) for r in result.records("world"))
    assert seen == [(rank, size, size * (size + 1) // 2) for rank in range(size)]


def assert_trained_one_model(result: Result, size: int) -> None:
    ranks = result.records("checksum")
    assert len(ranks) == size
    assert len({rank["checksum"] for rank in ranks}) == 1
    for rank in ranks:
        assert float(rank["last_loss"]) < float(rank["first_loss"]) / 2


def assert_pytorch_losses(result: Result) -> None:
    assert_trained_one_model(result, 4)
    for rank in result.records("checksum"):
        assert float(rank["first_loss"]) == pytest.approx(1.4791, abs=2e-3)
        assert float(rank["last_loss"]) == pytest.approx(0.0610, abs=2e-3)


def test_pytorch_trains_one_model_across_two_replicas_of_two(covey: Covey) -> None:
    covey.use_conda_env("torch")
    result = covey("run", EXAMPLES / "pytorch/job.yaml")
    assert_one_world(result, 4)
    assert_pytorch_losses(result)
    places = {r["rank"]: (r["local_rank"], r["local_world"]) for r in result.records("world")}
    assert places == {"0": ("0", "2"), "1": ("1", "2"), "2": ("0", "2"), "3": ("1", "2")}


def test_pytorch_resumes_from_the_output_of_an_earlier_run(covey: Covey) -> None:
    covey.use_conda_env("torch")
    job = (EXAMPLES / "pytorch/job.yaml", "-n", 1)
    first = covey("run", *job, "--set", "steps=40")
    second = covey("run", *job, "--output", "last")
    assert second.values("resumed_step") == ["40", "40"]
    assert second.values("first_loss") == first.values("last_loss")
    assert second.values("step") == ["100", "60", "80"]


def test_torchrun_as_the_command_needs_no_flags(covey: Covey) -> None:
    covey.use_conda_env("torch")
    script = EXAMPLES / "pytorch/train.py"
    # Ranks share their torchrun's pipe, where only buffered lines arrive whole.
    covey.install("buffered", '#!/bin/sh\nunset PYTHONUNBUFFERED\nexec python "$@"\n')
    command = ("torchrun", "--no-python", "buffered", script)
    result = covey("run", "-f", "pytorch", "--replicas", 2, "-n", 2, "--", *command)
    assert_one_world(result, 4)
    assert_pytorch_losses(result)


@pytest.mark.parametrize(
    ("example", "env", "size"),
    [
        ("lightning", "torch", 4),
        ("accelerate", "torch", 4),
        ("xgboost", "torch", 3),
        ("jax", "torch", 2),
        ("tensorflow", "tensorflow", 2),
    ],
)
def test_an_unmodified_script_trains_one_model(
    covey: Covey, example: str, env: str, size: int
) -> None:
    covey.use_conda_env(env)
    result = covey("run", EXAMPLES / example / "job.yaml")
    assert_one_world(result, size)
    assert_trained_one_model(result, size)


def test_xgboosts_workers_wait_for_a_slow_tracker(covey: Covey) -> None:
    covey.use_conda_env("torch")
    # The tracker is late, and never comes if a worker has started before it.
    python = covey.write(
        "slow/python",
        """
        #!/bin/sh
        case $2 in
          *RabitTracker*) sleep 3; [ ! -e started ] || sleep 600 ;;
          "") touch started ;;
        esac
        exec python "$@"
        """,
    )
    python.chmod(0o755)
    result = covey("run", "-f", "xgboost", "-n", 2, "--", python, EXAMPLES / "xgboost/train.py")
    assert_one_world(result, 2)


def test_xgboosts_workers_do_not_wait_for_a_tracker_that_has_failed(covey: Covey) -> None:
    covey.write("xgboost.py", "raise ImportError('a broken install')")
    result = covey("run", "-f", "xgboost", "--replicas", 2, "--", "python", "-c", "print('ran')")
    assert result.texts == ["ran", "ran"]
    assert "a broken install" in result.err


@pytest.mark.parametrize("command", ["[echo, ran]", "echo ran"])
def test_lightgbm_needs_no_python(covey: Covey, command: str) -> None:
    (covey.bin / "python3").unlink()
    covey.install("python3", "#!/bin/sh\nexit 127")
    assert covey.run(f"framework: xgboost\ncommand: {command}").texts == ["ran"]


def test_lightgbm_grows_its_trees_from_the_rows_of_every_worker(covey: Covey) -> None:
    covey.use_conda_env("torch")
    result = covey("run", EXAMPLES / "lightgbm/job.yaml")
    assert result.values("rows") == ["3000"] * 3
    assert_trained_one_model(result, 3)


def test_tensorflow_trains_on_a_parameter_server_and_then_stops_it(covey: Covey) -> None:
    covey.use_conda_env("tensorflow")
    result = covey("run", EXAMPLES / "tensorflow/parameter-server.yaml")
    [cluster] = result.records("weights_on")
    assert (cluster["workers"], cluster["ps"], cluster["weights_on"]) == ("2", "1", "ps")
    [loss] = result.records("last_loss")
    assert float(loss["last_loss"]) < float(loss["first_loss"]) / 2
    assert covey.processes() == {}


@pytest.mark.parametrize("env", ["torch", "mpich"], ids=["openmpi", "mpich"])
@pytest.mark.parametrize("spec", ["job.yaml", "launcher.yaml"])
def test_mpi_makes_one_comm_world(covey: Covey, env: str, spec: str) -> None:
    covey.use_conda_env(env)
    result = covey("run", EXAMPLES / "mpi" / spec)
    assert_one_world(result, 4)
    assert result.values("pi") == ["3.14159265"] * 4
    assert covey.processes() == {}


@pytest.mark.parametrize("env", ["torch", "mpich"], ids=["openmpi", "mpich"])
def test_the_mpi_rank_that_fails_is_named_rather_than_mpirun(covey: Covey, env: str) -> None:
    covey.use_conda_env(env)
    covey.write(
        "app.py",
        """
        import os
        from mpi4py import MPI
        MPI.COMM_WORLD.Barrier()
        if MPI.COMM_WORLD.rank == 2:
            print("bad shard")
            os._exit(7)
        MPI.COMM_WORLD.Barrier()
        """,
    )
    result = covey("run", "-f", "mpi", "--replicas", 3, "--", "python", "app.py", code=1)
    assert "rank 2 (worker-2) exited with code 7" in result.err
    assert "  | bad shard" in result.err
    assert covey.processes() == {}


@pytest.mark.alone
def test_ray_runs_the_driver_once_every_node_has_joined(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.isolate_network(required=True)
    result = covey("run", EXAMPLES / "ray/job.yaml")
    assert "nodes=3 nodes_used=3 sum=332833500" in result.texts
    assert covey.processes() == {}


def test_the_sweep_reports_each_runs_accuracy(covey: Covey) -> None:
    covey.use_conda_env("torch")
    jobs = covey("submit", EXAMPLES / "sweep/job.yaml").lines
    covey("wait", *jobs)
    accuracies = [covey.status(job)["metrics"]["accuracy"]["value"] for job in jobs]
    assert len(accuracies) == 6
    assert min(accuracies) > 0.4 and max(accuracies) > 0.95


def test_the_pipeline_evaluates_the_best_model_of_its_search(bench: Bench) -> None:
    covey = bench.covey
    covey.use_conda_env("torch")
    covey.wrapper = ()
    [accuracy] = covey("run", EXAMPLES / "pipeline/job.yaml").values("test_accuracy")
    assert float(accuracy) > 0.6


def test_the_search_finds_a_good_model_in_a_part_of_the_steps(bench: Bench) -> None:
    covey = bench.covey
    covey.use_conda_env("torch")
    covey.wrapper = ()
    covey("wait", covey("submit", EXAMPLES / "sweep/search.yaml").out.strip())
    status = covey.status()
    assert status["best"]["value"] < 0.3
    assert sum(trial["step"] for trial in status["trials"]) < 16 * 3000
