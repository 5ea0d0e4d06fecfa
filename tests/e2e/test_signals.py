"""Signals reach the training program, and it gets its grace period."""

import signal

import pytest
from harness import Covey, Running

PROGRAM = """
    import os, signal, sys, time
    def report(number, frame):
        os.write(1, f"got {signal.Signals(number).name}\\n".encode())
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, report)
    os.write(1, b"ready\\n")
    while not os.path.exists("go"):
        time.sleep(0.02)
    time.sleep(float(sys.argv[1]))
    print("saved")
    """

each_kind_of_command = pytest.mark.parametrize(
    "command",
    ["[python, train.py, '%s']", "python train.py %s", "cd . && python train.py %s && true"],
    ids=["list", "string", "compound"],
)


def start(covey: Covey, command: str = "python train.py 0", grace: str = "10m") -> Running:
    covey.write("train.py", PROGRAM)
    job = covey.job(f"name: a\ngracePeriod: {grace}\ncommand: {command}")
    run = covey.start("run", job, "--replicas", 2)
    run.await_output("ready", 2)
    return run


@each_kind_of_command
def test_user_signals_reach_every_rank_and_the_job_goes_on(covey: Covey, command: str) -> None:
    run = start(covey, command % 0)
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        run.send(number)
        run.await_output(f"got {number.name}", 2)
    covey.write("go", "")
    assert len(run.finish().texts) == 2 * len(["ready", "SIGUSR1", "SIGUSR2", "saved"])


def test_a_user_signal_spares_the_rest_of_a_pipeline(covey: Covey) -> None:
    run = start(covey, "python train.py 0 | tee /dev/null")
    run.send(signal.SIGUSR1)
    run.await_output("got SIGUSR1", 2)
    covey.write("go", "")
    assert run.finish().texts.count("saved") == 2


@each_kind_of_command
def test_sigterm_is_passed_on_once_and_leaves_time_to_save(covey: Covey, command: str) -> None:
    # Longer than what Covey gives to processes that a rank merely left behind.
    run = start(covey, command % 3)
    run.send(signal.SIGTERM)
    run.await_output("got SIGTERM", 2)
    covey.write("go", "")
    texts = run.finish(143).texts
    assert (texts.count("got SIGTERM"), texts.count("saved")) == (2, 2)
    assert covey.status()["state"] == "Cancelled"


@each_kind_of_command
def test_a_rank_that_outstays_the_grace_period_is_killed(covey: Covey, command: str) -> None:
    run = start(covey, command % 0, grace="1s")
    run.send(signal.SIGTERM)
    run.finish(143)
    assert covey.processes() == {}


def test_a_second_ctrl_c_kills_at_once(covey: Covey) -> None:
    run = start(covey)
    run.press_ctrl_c()
    run.await_output("got SIGTERM", 2)
    run.await_output("a second Ctrl-C")
    run.press_ctrl_c()
    run.finish(130)
    assert covey.processes() == {}


def test_a_hang_up_ends_the_job_unless_under_nohup(covey: Covey) -> None:
    run = covey.start("run", "--", "echo ready; exec sleep 600")
    run.await_output("ready")
    run.send(signal.SIGHUP)
    run.finish(129)

    covey.wrapper = ("nohup",)
    run = start(covey)
    run.send(signal.SIGHUP)
    run.send(signal.SIGUSR1)
    run.await_output("got SIGUSR1", 2)
    covey.write("go", "")
    run.finish(0)
