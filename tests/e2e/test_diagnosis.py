"""Whom `covey why` blames, and for what."""

import pytest
from harness import REPOSITORY, Covey, bytes_in
from sites import Site

FAULTY = REPOSITORY / "bench/faulty/train.py"

# Rank 1 raises, and is slow to exit. Its peers notice, and are gone long before it.
LATE_CULPRIT = """
import atexit, os, time
from pathlib import Path
output = Path(os.environ.get("MEETING") or os.environ["COVEY_OUTPUT"])
rank = os.environ["COVEY_RANK"]
def load_shard():
    while len(list(output.iterdir())) < 3:
        time.sleep(0.02)
    atexit.register(time.sleep, 600)
    atexit.register((output / "broken").touch)
    raise ValueError("shard 7 is empty")
if rank == "1":
    load_shard()
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
(output / rank).touch()
while not (output / "broken").exists():
    time.sleep(0.02)
raise RuntimeError("Connection closed by peer [10.0.0.1]:4242")
"""


def test_the_culprit_is_named_though_its_victims_exit_first(site: Site) -> None:
    site.covey.write("train.py", LATE_CULPRIT)
    roles = {"worker": {"replicas": 2, "processes": 2}}
    result = site.run(1, command="python train.py", gracePeriod="10m", roles=roles)
    why = site.covey("why", "last", "--json").json
    assert (why["cause"], why["rank"], why["replica"], why["unclear"]) == ("exception", 1, 0, False)
    assert why["lines"][-1] == "ValueError: shard 7 is empty"
    assert why["host"] == site.covey.status()["replicas"][0]["host"]
    assert [peers["symptom"] for peers in why["peers"]] == ["raised RuntimeError on losing a peer"]
    for text in (result.err, site.covey("why", "last").out):
        assert "rank 1 (worker-0) raised ValueError" in text
        assert "in load_shard" in text
        assert text.count("on losing a peer") == 1
        assert "Next: mend what the traceback shows." in text


@pytest.mark.parametrize(
    ("code", "cause", "detail"),
    [
        ("import absent_module", "exception", "missing-module"),
        ("open('/dev/full', 'wb', 0).write(b'x')", "exception", "disk-full"),
        ("bytearray(1 << 60)", "out-of-memory", "allocation-failed"),
        ("raise RuntimeError('CUDA out of memory.')", "out-of-memory", "cuda-out-of-memory"),
        ("raise RuntimeError('NCCL error in: NCCLUtils.cpp')", "exception", "nccl"),
        ("raise SystemExit('no data')", "exit", None),
        ("import os; os._exit(1)", "exit", None),
        ("import ctypes; ctypes.string_at(0)", "signal", None),
        ("def broken(:", "exception", None),
    ],
)
def test_a_cause_and_its_detail(covey: Covey, code: str, cause: str, detail: str | None) -> None:
    covey.write("train.py", code)
    covey.run("command: python train.py", code=1)
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["detail"], why["rank"]) == (cause, detail, 0)
    assert why["advice"]


def test_a_missing_command_is_a_detail_however_it_is_run(covey: Covey) -> None:
    for command, cause in (("absent --flag", "exit"), ("[absent]", "start-failed")):
        covey.run(f"command: {command}", code=1)
        why = covey("why", "last", "--json").json
        assert (why["cause"], why["detail"]) == (cause, "missing-command")


def test_a_traceback_that_was_only_logged_is_no_cause(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        import sys, traceback
        try:
            1 / 0
        except ZeroDivisionError:
            traceback.print_exc()
        sys.exit(3)
        """,
    )
    covey.run("command: python train.py", code=1)
    assert covey.status()["cause"] == "exit"


def test_when_all_only_lost_a_peer_it_says_that_it_is_unclear(covey: Covey) -> None:
    covey.write("train.py", "raise RuntimeError('Connection reset by peer')")
    result = covey.run("command: python train.py\nroles: {worker: {replicas: 2}}", code=1)
    assert "It is unclear what went wrong first" in result.err
    assert covey("why", "last", "--json").json["unclear"]


def test_retries_go_by_the_culprits_exit_code(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        import atexit, os, sys, time
        from pathlib import Path
        if os.environ["COVEY_ATTEMPT"] == "2":
            sys.exit()
        if os.environ["COVEY_RANK"] == "1":
            while not Path("left").exists():
                time.sleep(0.01)
            raise RuntimeError("Connection closed by peer")
        class Slow:
            def __del__(self, touch=Path("left").touch, sleep=time.sleep):
                touch()
                sleep(0.3)
        slow = Slow()
        sys.exit(75)
        """,
    )
    spec = "command: python train.py\nretries: {max: 1, onExitCodes: [75]}\n"
    covey.run(spec + "roles: {worker: {replicas: 2}}")
    [failure] = covey.status()["failures"]
    assert (failure["rank"], failure["exitCode"]) == (0, 75)


def test_sys_exit_counts_only_where_it_ends_the_script(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        import atexit, pickle, sys, threading, time
        class Tool:
            leave = sys.exit
        try:
            Tool().leave(4)
        except SystemExit as error:
            assert pickle.loads(pickle.dumps(error)).code == 4
        threading.Thread(target=pickle.loads(pickle.dumps(sys.exit)), args=[5]).start()
        time.sleep(0.2)
        atexit.register(time.sleep, 600)
        sys.exit(6)
        """,
    )
    covey.run("command: python train.py\ngracePeriod: 1s", code=1)
    assert covey.status()["reason"] == "rank 0 (worker-0) exited with code 6"


def test_an_error_that_the_script_shows_and_survives_does_not_end_it(covey: Covey) -> None:
    covey.write(
        "train.py",
        """
        import sys, time
        try:
            1 / 0
        except ZeroDivisionError:
            sys.excepthook(*sys.exc_info())
        time.sleep(3)
        """,
    )
    covey.run("command: python train.py\ngracePeriod: 1s")


@pytest.mark.parametrize("preload", ["[]", "[json]"])
def test_an_exception_counts_as_code_1_though_the_process_lingers(
    covey: Covey, preload: str
) -> None:
    covey.write("own/sitecustomize.py", "import sys\nsys.excepthook = lambda *error: None")
    covey.env["PYTHONPATH"] = str(covey.cwd / "own")
    covey.write(
        "train.py",
        """
        import atexit, os, time
        if os.environ["COVEY_ATTEMPT"] == "1":
            atexit.register(time.sleep, 600)
            raise ValueError
        """,
    )
    spec = "command: python train.py\ngracePeriod: 1s\nretries: {max: 1, onExitCodes: [1]}"
    covey.run(f"{spec}\npreload: {preload}")
    [failure] = covey.status()["failures"]
    assert (failure["cause"], failure["exitCode"]) == ("exception", 1)


@pytest.mark.parametrize("fate", ["raise RuntimeError('gloo/transport/pair.cc')", "all_reduce()"])
def test_a_replica_that_left_with_0_is_blamed_by_those_that_miss_it(
    covey: Covey, fate: str
) -> None:
    covey.write(
        "train.py",
        f"""
        import json, os, subprocess, time
        def all_reduce():
            time.sleep(600)
        def has_left():
            status = subprocess.check_output(["{covey.binary}", "status", "last", "--json"])
            return json.loads(status)["replicas"][1]["state"] == "Succeeded"
        if os.environ["COVEY_RANK"] == "0":
            while not has_left():
                print("waiting")
            {fate}
        """,
    )
    covey.run("command: python train.py\nstallTimeout: 6s\nroles: {w: {replicas: 2}}", code=1)
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["rank"]) == ("exit", 1)
    assert "exited with code 0 while the others still needed it" in why["reason"]


def test_a_secret_in_an_exception_is_masked(covey: Covey) -> None:
    covey.env["KEY"] = "hunter2-hunter2"
    covey.write("train.py", "import os\nraise ValueError(os.environ['TOKEN'])")
    result = covey.run("command: python train.py\nenv: {TOKEN: {fromEnv: KEY}}", code=1)
    assert "  | ValueError: ***" in result.err
    assert not any(b"hunter2" in content for content in bytes_in(covey.store).values())


def test_the_probe_leaves_python_as_it_was(covey: Covey) -> None:
    covey.write("own/sitecustomize.py", "MARK = 'own'")
    covey.write("show.py", "import sys, sitecustomize as s\nprint(s.MARK, sys.path)")
    covey.env["PYTHONPATH"] = str(covey.cwd / "own")
    plain = covey.start_program(covey.bin / "python", "show.py").finish().lines
    assert covey.run("command: python show.py").texts == plain
    off = covey.run("command: echo $PYTHONPATH\nenv: {COVEY_PROBE: 'off'}")
    assert off.texts == [covey.env["PYTHONPATH"]]


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("framework", "fault", "cause"),
    [
        ("pytorch", "chained", "exception"),
        ("jax", "exit", "exit"),
        ("mpi", "division", "exception"),
        ("mpi", "SIGSEGV", "signal"),
        ("mpi", "sleep", "stalled"),
    ],
)
def test_a_fault_in_a_real_job(covey: Covey, framework: str, fault: str, cause: str) -> None:
    covey.use_conda_env("torch")
    covey.isolate_network()
    covey.run(
        f"""
        framework: {framework}
        command: python {FAULTY} {framework} 1 {fault} 7
        stallTimeout: {"20s" if cause == "stalled" else "1m"}
        gracePeriod: 2s
        roles: {{worker: {{replicas: 3}}}}
        """,
        code=1,
    )
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["rank"]) == (cause, 1)
    assert covey.processes() == {}


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("fault", "cause", "evidence"),
    [("{}['label']", "exception", "KeyError: 'label'"), ("os.abort()", "signal", "SIGABRT")],
)
def test_a_rank_under_torchrun_is_blamed_and_not_torchrun(
    covey: Covey, fault: str, cause: str, evidence: str
) -> None:
    covey.use_conda_env("torch")
    covey.write(
        "train.py",
        f"import os, time\ntime.sleep(600) if os.environ['RANK'] == '0' else {fault}",
    )
    covey("run", "-f", "pytorch", "-n", 2, "--", "torchrun", "train.py", code=1)
    why = covey("why", "last", "--json").json
    assert (why["cause"], why["rank"]) == (cause, 1)
    assert evidence in (why["lines"][-1], why["signal"])
