"""A command that is a string stops at its first failure, and a swallowed crash is told."""

import json
import shutil

import pytest
from harness import Covey

CRASH = "python -c '1 / 0'"
ENDLESS = "python -c 'while True: print(1)' 2>/dev/null"


def run(covey: Covey, command: str, code: int = 0, **fields):
    return covey.run(json.dumps({"command": command, **fields}), code=code)


@pytest.mark.parametrize(
    "command",
    [
        f"{CRASH}\necho done",
        f"{CRASH}; echo done",
        f"{CRASH} | tee log",
        f"cd . && {CRASH} && echo done\necho after",
        f"{CRASH} 2>&1 | tee log | head -100\necho after",
        f"{CRASH} 2>&1 | grep -v warm | tee log\necho done",
        f"yes | head -1 >/dev/null\n{CRASH} | tee log\necho done",
        f"yes | head -1 >/dev/null && {CRASH} | tee log",
    ],
)
def test_a_crash_fails_the_job_whatever_follows_it(covey: Covey, command: str) -> None:
    assert "done" not in run(covey, command, code=1).texts
    assert covey.status()["cause"] == "exception"


@pytest.mark.parametrize(
    "command",
    [
        "false || echo ok",
        "false | cat || echo ok",
        f"{CRASH} 2>&- || echo ok",
        f"if ! {CRASH} 2>&-; then echo ok; fi",
        "yes ok | python -c 'print(input())'",
        "seq 999999 | sed 1q | awk '{print \"ok\"; exit}'",
        "yes ok | head -1",
        "yes ok|head -n 1|cat && true",
        "word=$(yes ok | head -1); echo $word",
        f"{ENDLESS} | head -1 >/dev/null; echo ok",
        "if yes | grep -q y; then echo ok; fi",
        "echo word=ok >settings; source ./settings; set -o pipefail; echo $word",
    ],
)
def test_what_is_no_failure_stays_none(covey: Covey, command: str) -> None:
    assert run(covey, command).texts == ["ok"]
    assert ("ZeroDivisionError" in covey.status()["reason"]) == (CRASH in command)
    assert "BrokenPipeError" not in covey.status()["reason"]


def test_a_silent_failure_is_put_down_to_the_shell(covey: Covey) -> None:
    assert "write `|| true`" in run(covey, "echo 1 | grep -v 1; echo done", code=1).err


def test_without_bash_a_failing_line_still_stops_the_command(covey: Covey) -> None:
    for name in ("sh", "yes", "head"):
        (covey.bin / name).symlink_to(shutil.which(name))
    covey.env["PATH"] = str(covey.bin)
    assert run(covey, f"yes ok | head -1; {CRASH} 2>&-; echo done", code=1).texts == ["ok"]


def test_shell_gives_the_words_before_the_command(covey: Covey) -> None:
    assert run(covey, "false; echo done", shell=["sh", "-c"]).texts == ["done"]
    assert run(covey, "print(6 * 7)", shell=["python", "-c"]).texts == ["42"]
    assert "shell: is the list of words" in run(covey, "true", code=2, shell="bash").err


def test_the_closing_message_tells_of_a_crash_that_a_script_swallowed(covey: Covey) -> None:
    covey.write("train.sh", f"{CRASH}\npython -c pass")
    message = covey("run", "-f", "pytorch", "--", "bash", "train.sh").err.splitlines()[-1]
    assert "succeeded" in message
    assert "rank 0 (worker-0) raised ZeroDivisionError, but its command went on" in message
