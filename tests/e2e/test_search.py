"""Sweeps that make their trials as they go, stop the bad ones, and rank them all."""

import json

import pytest
from harness import Covey
from queueing import Bench, until_exists
from serving import Server, submit

RANGES = {"lr": {"log": [1e-5, 0.1]}, "layers": {"integer": [2, 8]}, "size": ["s", "m b"]}


def search(command: str, **sweep) -> str:
    return json.dumps({"command": command, "sweep": sweep})


def points_of(covey: Covey, sweep: str) -> list[dict]:
    covey("wait", sweep)
    return [job["params"] for job in reversed(covey.jobs("--group", sweep))]


def test_trials_are_made_as_they_are_needed_and_a_seed_repeats_them(bench: Bench) -> None:
    covey = bench.covey
    bench.serve("cpu=2")
    command = f"echo ${{{{ size }}}} $FLAG > seen; touch $E2E_SANDBOX/up; {until_exists('go')}"
    sweep = submit(covey, search(command, params=RANGES, trials=6, seed=1), "-e", "FLAG=flag")
    bench.await_file("up")
    assert len(covey.jobs()) <= 2
    assert covey.status()["planned"] == 6
    bench.touch("go")
    points = points_of(covey, sweep)
    assert len({point["lr"] for point in points}) == 6
    assert all(1e-5 <= float(p["lr"]) <= 0.1 and 2 <= int(p["layers"]) <= 8 for p in points)
    newest = covey.jobs()[0]
    assert covey.fetch(newest["id"]) == {"workdir/seen": f"{newest['params']['size']} flag\n"}
    assert (
        points_of(covey, submit(covey, search("true", params=RANGES, trials=6, seed=1))) == points
    )

    unseeded = submit(covey, search("true", params=RANGES, trials=2), "--set", "layers=100")
    others = points_of(covey, unseeded)
    assert {point["layers"] for point in others} == {"100"}
    assert points_of(covey, covey("rerun", unseeded).out.strip()) == others


def test_bad_trials_of_several_ranks_are_stopped_with_no_callback(bench: Bench) -> None:
    covey = bench.covey
    covey.write(
        "train.sh",
        """
        [ $COVEY_RANK = 0 ] || exit 0
        echo "iter 9: val loss 100"
        echo "iter 10: val loss $1"
        case $1 in 5|3) echo "iter 20: val loss 0.$1";; *) sleep 600;; esac
        """,
    )
    spec = {
        "framework": "pytorch",
        "command": "sh train.sh ${{ x }}",
        "roles": {"worker": {"replicas": 2}},
        "metrics": r"iter (?P<step>\d+): val loss (?P<val>\S+)",
        "sweep": {
            "params": {"x": [5, 7, "nan", 3, 4]},
            "parallel": 1,
            "goal": {"minimize": "val"},
            "earlyStop": {"minSteps": 10},
        },
    }
    assert len(covey("submit", covey.job(json.dumps(spec))).lines) == 5
    covey("wait", "last")
    status = covey.status()
    assert [(t["params"]["x"], t["cause"], t["step"]) for t in status["trials"]] == [
        ("3", None, 20),
        ("5", None, 20),
        ("4", "stopped-early", 10),
        ("7", "stopped-early", 10),
        ("nan", "stopped-early", 10),
    ]
    assert status["best"] == {"id": status["trials"][0]["id"], "params": {"x": "3"}, "value": 0.3}
    assert bench.job_processes() == []


CURVES = """
    case $1 in
      crashed) set 0.001;; diverged) set 0.002 nan;; overfit) set 0.9 0.1 0.8;;
      steady) set 0.9 0.5 0.3;; silent) set --;;
    esac
    for loss; do echo covey-metrics step=$((step += 1)) loss=$loss; done
    [ $# != 1 ]
"""


@pytest.mark.parametrize("remote", [False, True])
def test_one_order_puts_the_best_value_first_and_wrecks_last(bench: Bench, remote: bool) -> None:
    covey = bench.covey
    if remote:
        Server(covey).use_remotely()
    covey.write("train.sh", CURVES)
    params = {"x": ["crashed", "diverged", "silent", "steady", "overfit"]}
    order = ["overfit", "steady", "silent", "crashed", "diverged"]
    plain = covey.status(submit(covey, search("sh train.sh ${{ x }}", params=params)).split()[0])
    covey("wait", plain["group"], code=1)
    rows = covey("metrics", plain["group"], "--sort", "loss", "--json").json
    assert [row["params"]["x"] for row in rows] == order
    assert [(row["value"], row["valueStep"], row["step"]) for row in rows[:2]] == [
        (0.1, 2, 3),
        (0.3, 3, 3),
    ]
    submit(covey, search("sh train.sh ${{ x }}", params=params, goal={"minimize": "loss"}))
    covey("wait", "last")
    for command in ("metrics", "status"):
        table = covey(command, "last").out
        assert sorted(order, key=lambda name: table.index(f"x={name}")) == order
    script = """
        import covey
        client = covey.Client()
        sweep = client.wait("last", check=True)
        assert sweep.best.value == 0.1 and client.trials(sweep)[0].id == sweep.best.id
        print(*(f"{trial.params['x']}:{trial.step}" for trial in client.metrics(sweep.id)))
    """
    assert covey.python(script).lines == ["overfit:3 steady:3 silent:None crashed:1 diverged:2"]


def test_optuna_closes_in_and_goes_on_after_the_server_has_died(bench: Bench) -> None:
    covey = bench.covey
    pytest.importorskip("optuna")
    covey.write(
        "train.sh",
        f"""
        echo >> $E2E_SANDBOX/count
        if [ $(wc -l < $E2E_SANDBOX/count) = 12 ]; then
          touch $E2E_SANDBOX/half; {until_exists("go")}
        fi
        awk "BEGIN {{ print \\"covey-metrics score=\\" 0 - ($1 - 70) ^ 2 }}"
        """,
    )
    params = {"x": {"uniform": [0, 100]}, **RANGES}
    options = {"method": "optuna", "trials": 40, "seed": 1, "parallel": 1}
    sweep = submit(
        covey, search("sh train.sh ${{ x }}", params=params, goal={"maximize": "score"}, **options)
    )
    bench.await_file("half")
    bench.kill_server()
    bench.touch("go")
    distances = [abs(float(point["x"]) - 70) for point in points_of(covey, sweep)]
    assert len(set(distances)) == 40
    # Half of random points would be further than 25.
    assert sorted(distances[20:])[10] < 12


def test_a_python_without_optuna_is_named_at_once(bench: Bench) -> None:
    covey = bench.covey
    covey.install("bare/python", '#!/bin/sh\nexec python3 -S "$@"\n')
    python = covey.bin / "bare/python"
    spec = search(
        f"{python} x.py", params=RANGES, method="optuna", trials=2, goal={"minimize": "l"}
    )
    assert "pip install optuna" in covey("submit", covey.job(spec), code=2).err
    server = Server(covey)
    sweep = server.request("POST", "/api/v1/jobs", spec.replace(str(python), f"env {python}")).json
    assert "No module named 'optuna'" in covey("wait", sweep["id"], code=1).err


def test_a_mistyped_goal_does_not_cost_all_trials(bench: Bench) -> None:
    covey = bench.covey
    options = {"trials": 50, "parallel": 1, "goal": {"minimize": "los"}}
    sweep = submit(covey, search("echo covey-metrics loss=1", params=RANGES, **options))
    assert "3 trials have ended without reporting los" in covey("wait", sweep, code=1).err
    assert len(covey.jobs()) == 3


def test_cancelling_a_search_makes_no_more_trials(bench: Bench) -> None:
    covey = bench.covey
    command = "touch $E2E_SANDBOX/up; sleep 600"
    sweep = submit(covey, search(command, params=RANGES, trials=1000, parallel=1))
    bench.await_file("up")
    assert "cancel it first" in covey("rm", sweep, code=2).err
    covey("cancel", sweep)
    assert [job["state"] for job in (covey.status(sweep), *covey.jobs())] == ["Cancelled"] * 2


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("{params: {x: {log: [-5, -1]}}, trials: 2}", "not exponents"),
        ("{params: {x: {uniform: [2, 1]}}, trials: 2}", "goes backwards"),
        ("{params: {x: {loguniform: [1, 2]}}, trials: 2}", "{log: [1e-5, 0.1]}"),
        ("{params: {x: {integer: [1, 2.5]}}, trials: 2}", "a whole number"),
        ("{params: {x: {integer: [1, 2]}}}", "sweep.trials: is required"),
        ("{params: {x: {integer: [1, 2]}}, method: grid}", "a list of values"),
        ("{params: {x: [1]}, earlyStop: {minSteps: 5}}", "sweep.goal: is required"),
        ("{params: {x: [1]}, goal: loss}", "{minimize: val_loss}"),
        ("{params: {x: {uniform: [1, 2]}}, trials: 2}", "replicas: expected a whole number"),
    ],
)
def test_a_search_that_cannot_work_is_refused(bench: Bench, sweep: str, message: str) -> None:
    spec = f"command: 'true'\nroles: {{w: {{replicas: '${{{{ x }}}}'}}}}\nsweep: {sweep}"
    assert message in bench.covey("submit", bench.covey.job(spec), code=2).err
    assert bench.covey.jobs() == []


def test_trials_that_come_to_one_point_do_not_share_an_output(bench: Bench) -> None:
    covey = bench.covey
    spec = {
        "command": "echo >> $COVEY_OUTPUT/steps; wc -l < $COVEY_OUTPUT/steps",
        "output": "runs/layers${{ layers }}",
        "sweep": {"params": {"layers": {"integer": [1, 2]}}, "trials": 3, "parallel": 1},
    }
    assert covey("attach", submit(covey, json.dumps(spec))).texts == ["1", "1", "1"]


@pytest.mark.parametrize(("between", "written"), [("", "*/*/model"), ("-", "*/model")])
def test_a_grids_trials_never_share_an_output(bench: Bench, between: str, written: str) -> None:
    covey = bench.covey
    spec = {
        "command": "touch $COVEY_OUTPUT/model; echo covey-metrics loss=1",
        "output": "runs/${{ a }}" + between + "${{ b }}",
        "sweep": {"params": {"a": [1, 11], "b": [1, 11]}, "goal": {"minimize": "loss"}},
    }
    submit(covey, json.dumps(spec))
    covey("wait", "last")
    assert len(list((covey.cwd / "runs").glob(written))) == 4


@pytest.mark.parametrize("method", ["grid", "random"])
def test_a_search_cannot_carry_on_in_a_jobs_output(bench: Bench, method: str) -> None:
    covey = bench.covey
    job = submit(covey, "command: 'true'")
    sweep = {"params": {"x": [1, 2]}, "method": method, "trials": 2, "goal": {"minimize": "loss"}}
    file = covey.job(json.dumps({"command": "true", "sweep": sweep}))
    assert "pass --after" in covey("submit", file, "--output", job, code=2).err
