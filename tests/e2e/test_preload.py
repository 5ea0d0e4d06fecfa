"""Ranks that are forked from a process which has imported `preload`."""

import json
import os
import signal

import pytest
from harness import Covey, parent_of
from sites import Site

HEAVY = "import os\nprint(f'loaded={os.getpid()}')\nPID = os.getpid()\n"

SELF_PORTRAIT = """
import json, os, signal, sys
print(json.dumps({
    "name": __name__, "file": globals().get("__file__"), "names": sorted(globals()),
    "is_main": sys.modules["__main__"].__dict__ is globals(), "argv": sys.argv,
    "whole_argv": sys.orig_argv, "path": sys.path, "cwd": os.getcwd(), "input": sys.stdin.read(),
    "env": {k: v for k, v in os.environ.items() if k in ("COVEY_RANK", "LOCAL_RANK", "OWN")},
    "signals": [str(signal.getsignal(n)) for n in (2, 10, 12, 13, 15, 17)],
    "leads": os.getpgrp() == os.getpid(),
}))
"""


def spec(command: str | list[str], preload: str = "heavy", **fields: object) -> str:
    return json.dumps({"command": command, "preload": preload.split(), **fields})


def test_modules_are_imported_once_for_all_ranks_and_attempts(site: Site) -> None:
    site.covey.write("heavy.py", HEAVY)
    site.covey.write(
        "train.py",
        """
        import heavy, os, sys, time
        attempt = os.environ["COVEY_ATTEMPT"]
        print(f"attempt={attempt} forked={heavy.PID != os.getpid()}")
        meeting = os.environ.get("MEETING") or os.environ["COVEY_OUTPUT"]
        open(f"{meeting}/{attempt}-{os.environ['COVEY_RANK']}", "w").close()
        while attempt != "3":
            if len(os.listdir(meeting)) == 4 * int(attempt):
                sys.exit(9) if os.environ["COVEY_RANK"] == "3" else time.sleep(600)
            time.sleep(0.02)
        """,
    )
    result = site.run(
        command="python train.py",
        preload=["heavy"],
        retries={"max": 2, "backoff": 0},
        roles={"worker": {"replicas": 2, "processes": 2}},
    )
    assert result.values("attempt") == sorted("123" * 4)
    assert set(result.values("forked")) == {"True"}
    assert len(result.values("loaded")) == 2
    assert [failure["exitCode"] for failure in site.covey.status()["failures"]] == [9, 9]
    site.covey.await_no_processes()


@pytest.mark.parametrize(
    "command",
    [
        "python sub/show.py 'a b' $COVEY_RANK",
        ["python3", "-u", "-W", "ignore", "-m", "sub.show", "--flag"],
        ["python", "-c", SELF_PORTRAIT, "x"],
    ],
    ids=["script", "module", "text"],
)
def test_a_forked_rank_sees_what_a_cold_one_does(covey: Covey, command: str | list[str]) -> None:
    covey.write("sub/show.py", SELF_PORTRAIT)
    fields = {"framework": "pytorch", "env": {"OWN": "1"}, "roles": {"worker": {"processes": 2}}}
    portraits = []
    for preload in ("", "decimal"):
        with covey.write("input", "typed").open() as typed:
            result = covey("run", covey.job(spec(command, preload, **fields)), stdin=typed)
        assert "starting cold" not in result.err
        portraits.append([json.loads(text) for text in sorted(result.texts)])
    assert portraits[0] == portraits[1]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("raise SystemExit(5)", ("exit", 5, None)),
        ("import os; os.kill(os.getpid(), 11)", ("signal", None, "SIGSEGV")),
        ("1 / 0", ("exception", 1, None)),
    ],
)
def test_a_forked_rank_ends_as_a_cold_one_does(covey: Covey, code: str, expected: tuple) -> None:
    covey.write("train.py", f"import atexit\natexit.register(print, 'bye')\n{code}")
    endings = []
    for preload in ("", "decimal"):
        result = covey.run(spec("python train.py", preload), code=1)
        why = covey("why", "last", "--json").json
        assert (why["cause"], why["exitCode"], why["signal"]) == expected
        endings.append((result.texts, why["lines"]))
    assert endings[0] == endings[1]


@pytest.mark.parametrize(
    ("command", "module", "reason"),
    [
        ("sh run.sh", "", "the command is not `python`"),
        ("cd . && python train.py", "", "the command is more than one program"),
        ("python -I train.py", "", "Python's option -I is in the way"),
        (
            "python train.py",
            "import threading, time\n"
            "threading.Thread(target=time.sleep, args=[600], daemon=True).start()",
            "a preloaded module started a thread",
        ),
        ("python train.py", "import absent", "importing heavy raised ModuleNotFoundError"),
        ("python train.py", "import os; os._exit(3)", "the process that preloads has ended"),
        ("python train.py", "import os; os.getenv('COVEY_RANK')", "heavy reads COVEY_RANK as it"),
    ],
    ids=["shell", "compound", "option", "thread", "missing", "crash", "variable"],
)
def test_where_a_fork_is_unsafe_it_starts_cold_and_says_why(
    covey: Covey, command: str, module: str, reason: str
) -> None:
    covey.write("heavy.py", module)
    covey.write("run.sh", "python train.py")
    covey.write("train.py", "import os\nprint('rank=' + os.environ['COVEY_RANK'])")
    result = covey.run(spec(command, roles={"worker": {"processes": 2}}))
    assert f"starting cold, because {reason}" in result.err
    assert result.values("rank") == ["0", "1"]
    assert covey.processes() == {}


def test_a_cancel_while_it_loads_and_a_killed_agent_leave_nothing(covey: Covey) -> None:
    covey.write("heavy.py", "import time\nprint('loading')\ntime.sleep(600)")
    covey.write("train.py", "import time\nprint('ready')\ntime.sleep(600)")
    running = covey.start("run", covey.job(spec("python train.py", gracePeriod="10m")))
    running.await_output("loading")
    running.press_ctrl_c()
    running.finish(130)
    assert covey.processes() == {}

    running = covey.start("run", covey.job(spec("python train.py", "decimal")))
    running.await_output("ready")
    os.kill(parent_of(covey.status()["replicas"][0]["pids"][0]), signal.SIGKILL)
    running.finish(1)
    assert covey.status()["cause"] == "node-lost"
    assert covey.processes() == {}


@pytest.mark.frameworks
def test_forked_ranks_share_no_seed_and_find_torchs_late_imports_done(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.write(
        "train.py",
        """
        import sys
        print(f"warm={'torch._dynamo' in sys.modules}")
        import numpy, random, torch
        print(f"a={random.random()} b={numpy.random.rand()} c={torch.rand(1, dtype=float).item()}")
        """,
    )
    fields = {"framework": "pytorch", "roles": {"worker": {"processes": 3}}}
    result = covey.run(spec("python train.py", "torch numpy.random", **fields))
    assert result.values("warm") == ["True"] * 3
    assert [len(set(result.values(key))) for key in "abc"] == [3, 3, 3]
