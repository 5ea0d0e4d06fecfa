"""What jobs report, what they use, and what their processes were given."""

import csv
import io
import json
import subprocess

import pytest
from harness import Covey, wait_until
from rest import serve
from sites import Site

FORKS_AND_SPINS = """
import os, time
held = b"x" * (100 << 20)
for _ in range(7):
    if os.fork() == 0:
        time.sleep(600)
while True:
    pass
"""


def latest_of(covey: Covey, job: str = "last") -> dict:
    return {name: (it["step"], it["value"]) for name, it in covey.status(job)["metrics"].items()}


def ask_through_socket(covey: Covey, path: str) -> dict:
    """A testbed has a network of its own, so its server's port is out of reach."""
    words = ["curl", "-sf", "--unix-socket", "server.sock", f"http://localhost/api/v1/{path}"]
    return json.loads(subprocess.check_output(words, cwd=covey.store, env=covey.env))


def test_metrics_use_and_variables_come_from_every_target(site: Site) -> None:
    covey = site.covey
    covey.env["KEY"] = "hunter2-hunter2"
    script = """
        echo "covey-metrics step=1 loss=$COVEY_RANK.5"
        echo "epoch 7: accuracy 0.25" >&2
        until [ -e "${MEETING:-$COVEY_OUTPUT}/stop" ]; do sleep 0.1; done
        """
    running = site.start(
        command=script,
        metrics=r"epoch (?P<step>\d+): accuracy (?P<accuracy>\S+)",
        env={"PLAIN": "seen", "TOKEN": {"fromEnv": "KEY"}},
        roles={"worker": {"replicas": 2}},
    )
    running.await_output("accuracy 0.25", 2)
    expected = {"accuracy": (7, 0.25), "loss": (1, 0.5)}
    wait_until(lambda: latest_of(covey) == expected, "the values of rank 0")
    covey("server", "start")

    def usage() -> list[dict]:
        return [one["curves"] for one in ask_through_socket(covey, "jobs/last/usage")["replicas"]]

    wait_until(lambda: all(usage()), "a measurement of each replica")
    assert all(max(curves["memory"]["values"]) > 100_000 for curves in usage())
    [process] = ask_through_socket(covey, "jobs/last/environment?replica=1")["processes"]
    assert [process["env"][name] for name in ("COVEY_RANK", "PLAIN", "TOKEN")] == [
        "1",
        "seen",
        "***",
    ]
    (site.meeting / "stop").touch()
    assert len(running.finish().lines) == 2
    assert len(covey("metrics", "last", "--json").json) == 4
    assert "COVEY_RANK" not in covey("logs", "last").out


def test_report_takes_what_training_scripts_have(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        from fractions import Fraction
        import covey
        covey.report(step=1, loss=Fraction(1, 4))
        covey.report({"val loss": 1e-9, 'a,"b"': float("inf")}, step=2, loss=float("nan"))
        for wrong in ({"loss": "high"}, {"a=b": 1}, {"": 1}):
            try:
                covey.report(wrong)
            except (TypeError, ValueError) as error:
                print(type(error).__name__)
        """,
    )
    covey.env = covey.python_env
    texts = covey("run", "--", "python", "train.py").texts
    assert texts[2:] == ["TypeError", "ValueError", "ValueError"]
    assert latest_of(covey) == {'a,"b"': (2, "Infinity"), "loss": (2, "NaN"), "val_loss": (2, 1e-9)}
    assert "val_loss  1e-09" in covey("status", "last").out
    rows = list(csv.DictReader(io.StringIO(covey("metrics", "last").out)))
    cells = [(row["rank"], row["step"], row["loss"], row['a,"b"']) for row in rows]
    assert cells == [("0", "1", "0.25", ""), ("0", "2", "nan", "inf")]
    asked = """
        import covey
        client = covey.Client()
        print(client.status("last").metrics["loss"].value, client.metrics("last")[0].values)
        """
    assert covey.python(asked).out == "nan {'loss': 0.25}\n"


def test_report_tells_apart_the_ranks_under_a_launcher(covey: Covey) -> None:
    covey.write("train.py", "import covey, os\ncovey.report(loss=int(os.environ['RANK']))")
    covey.env = covey.python_env
    covey("run", "--", "for r in 1 0 2; do LOCAL_RANK=$r RANK=$r python train.py; done")
    assert [row["rank"] for row in covey("metrics", "last", "--json").json] == [1, 0, 2]
    assert latest_of(covey) == {"loss": (None, 0)}


@pytest.mark.frameworks
def test_report_takes_a_tensor_that_needs_a_gradient(covey: Covey) -> None:
    covey.use_conda_env("torch")
    script = "import covey, torch\ncovey.report(loss=torch.ones(1, requires_grad=True) / 2)"
    result = covey.python(script)
    assert (result.out, result.err) == ("covey-metrics loss=0.5\n", "")


def test_a_pattern_reads_progress_bars_and_coloured_lines(covey: Covey) -> None:
    covey.write("bar.sh", r"printf '1it loss=\033[1m3\033[0m\r2it loss=2\r3it loss=1'")
    covey.run(r"{command: sh bar.sh, metrics: ['(?<step>\d+)it loss=(?<loss>\d+)']}")
    rows = covey("metrics", "last", "--json").json
    assert [(row["step"], row["values"]["loss"]) for row in rows] == [(1, 3), (2, 2), (3, 1)]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("loss=(", "is not a regular expression"), (r"loss=(\S+)", "has no group that names")],
)
def test_a_wrong_pattern_is_refused_on_its_line(covey: Covey, pattern: str, words: str) -> None:
    said = covey.run(f"command: 'true'\nmetrics: '{pattern}'", code=2).err
    assert "job.yaml:2:" in said and words in said and "(?P<loss>" in said


def test_a_curve_carries_on_from_a_checkpoint_and_is_thinned(covey: Covey) -> None:
    script = """
        first=$((COVEY_ATTEMPT == 1 ? 1 : 2001))
        seq -f "covey-metrics step=%.0f attempt=$COVEY_ATTEMPT" $first $((first + 2999))
        [ $COVEY_ATTEMPT = 2 ]
        """
    covey.run(json.dumps({"command": script, "retries": 1}))
    assert latest_of(covey) == {"attempt": (5000, 2)}
    with serve(covey) as api:
        whole = api("GET", "jobs/last/curves?points=5000")["curves"]["attempt"]
        assert (whole["steps"], whole["values"]) == (list(range(1, 5001)), [1] * 2000 + [2] * 3000)
        thin = api("GET", "jobs/last/curves?points=100")["curves"]["attempt"]
        assert (thin["count"], len(thin["steps"]), thin["steps"][-1]) == (5000, 100, 5000)
        assert len(api("GET", "jobs/last/metrics")) == 6000
        stored = covey("metrics", "last").out
        api.server.use_remotely()
        assert covey("metrics", "last").out == stored


def test_a_sweeps_runs_are_compared(covey: Covey) -> None:
    spec = "command: echo covey-metrics loss=${{ x }}\nsweep: {params: {x: [10, nan, 2]}}"
    sweep = covey("submit", covey.job(spec), "--json").json["group"]
    covey("wait", sweep)

    def losses(*words: str) -> list[str]:
        return [line.split()[-1] for line in covey("metrics", sweep, *words).lines]

    assert losses() == ["loss", "10", "NaN", "2"]
    assert losses("--sort", "loss") == ["loss", "2", "10", "NaN"]
    assert losses("--sort", "loss", "--descending") == ["loss", "10", "2", "NaN"]
    assert "did you mean 'loss'?" in covey("metrics", sweep, "--sort", "los", code=2).err


def test_a_job_without_metrics_exports_none(covey: Covey) -> None:
    covey("run", "--", "echo", "covey-metrics and no numbers")
    assert covey("metrics", "last", "--json").json == []
    assert "has reported nothing" in covey("metrics", "last").err
    assert covey("metrics", "last").lines == ["time,attempt,role,replica,rank,step"]


def test_each_replica_is_measured_with_its_own_gpus(covey: Covey) -> None:
    covey.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    covey.keep_gpus_apart()
    rows = r"0, GPU-a, 50, 1024\n1, GPU-b, 100, 1024\n2, GPU-c, [N/A], 3\n3, GPU-d, 9, 9\n"
    covey.install("nvidia-smi", f"#!/bin/sh\nprintf '{rows}'")
    covey.write("busy.py", FORKS_AND_SPINS)
    roles = {
        "busy": {"command": "python busy.py; true", "resources": {"gpu": 2}},
        "idle": {"command": "sleep 600", "resources": {"gpu": 1}},
    }
    covey.detach(covey.job(json.dumps({"roles": roles})))
    with serve(covey) as api:

        def measured() -> list[dict]:
            busy, idle = (
                {name: curve["values"][-1] for name, curve in replica["curves"].items()}
                for replica in api("GET", "jobs/last/usage")["replicas"]
            )
            is_ready = (
                "gpu" in busy and "gpuMemory" in idle and 100 << 20 < busy["memory"] < 200 << 20
            )
            return [busy, idle] if is_ready and idle["cpu"] < 0.005 else []

        busy, idle = wait_until(measured, "both to be measured")
    assert (busy["gpu"], busy["gpuMemory"], 0 < busy["cpu"] < 1.2) == (1.5, 2 << 30, True)
    assert ("gpu" in idle, idle["gpuMemory"], idle["memory"] < 20 << 20) == (False, 3 << 20, True)
