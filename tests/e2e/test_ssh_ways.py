"""Other ways to bring a job to hosts, and back to it: git, a function, a queue, a new sign-in."""

import os
import signal

from harness import wait_until
from hosts import Hosts, until_exists
from queueing import Bench
from serving import await_state, submit
from test_ssh import spec
from test_terminal import Terminal


def test_git_code_is_fetched_on_the_laptop(hosts: Hosts) -> None:
    covey = hosts.covey
    covey.commit(covey.write("repository/note", "committed").parent, "v1")
    covey.write("repository/note", "edited")
    command = "echo note=$(cat note); echo $COVEY_RANK >made$COVEY_RANK"
    result = hosts.run(spec(command, 2, code={"git": "repository", "ref": "v1"}))
    assert result.values("note") == ["committed"] * 2
    assert covey.fetch() == {"workdir/made0": "0\n", "workdir/made1": "1\n"}
    hosts.await_nothing_left()


def test_a_function_returns_and_raises_across_hosts(hosts: Hosts) -> None:
    hosts.use_conda_env("torch")
    hosts.covey.write("helper.py", "def scale(n): return 10 * n")
    script = """
        import os, covey, helper
        def divide(n):
            return f"{os.uname().nodename}:{helper.scale(2) // (n + int(os.environ['RANK']))}"
        options = {"on": "ssh", "framework": "pytorch", "replicas": 2, "quiet": True}
        print(*covey.run(divide, [1], **options))
        try:
            covey.run(divide, [-1], **options)
        except ZeroDivisionError:
            print("raised")
        """
    assert hosts.covey.python(script).lines == ["box1:20 box2:10", "raised"]
    hosts.await_nothing_left()


def test_a_suspended_job_leaves_the_hosts_and_resumes_with_its_files(
    hosts: Hosts, bench: Bench
) -> None:
    covey = bench.covey
    command = f"""
        trap 'echo saved >ckpt$COVEY_RANK; exit 143' TERM
        echo had=$(cat ckpt0 ckpt1 2>/dev/null | wc -l); {until_exists("go")}
        """
    job = submit(covey, spec(command, 2, resumable=True), "--on", "ssh")
    wait_until(lambda: len(covey("logs", job).values("had")) == 2, "both replicas")
    covey("suspend", job)
    await_state(covey, job, "Suspended")
    hosts.await_nothing_left()
    hosts.touch("go")
    covey("resume", job)
    covey("wait", job)
    assert covey("logs", job).values("had") == ["0", "0", "2", "2"]
    hosts.await_nothing_left()


def test_attach_asks_for_the_password_after_the_session_has_broken(hosts: Hosts) -> None:
    covey, box = hosts.covey, hosts["box1"]
    box.forget_key()
    box.set_account(password="swordfish")
    covey.install("ask", "#!/bin/sh\necho swordfish\n")
    covey.env |= {"SSH_ASKPASS": str(covey.bin / "ask"), "SSH_ASKPASS_REQUIRE": "force"}
    job = hosts.detach(spec(f"{until_exists('go')}; echo done=$COVEY_RANK | tee -a made", 1))
    await_state(covey, job, "Running")
    covey.install("ask", "#!/bin/sh\nexit 1\n")
    [ssh] = (pid for pid, name in hosts.processes_on_laptop().items() if name == "ssh")
    os.kill(ssh, signal.SIGKILL)
    wait_until(lambda: "attach" in covey("why", job, code=None).out, "the advice to attach")
    hosts.touch("go")
    with Terminal(covey) as terminal:
        running = covey.start("attach", job)
        terminal.await_text("password:")
        os.write(terminal.keyboard, b"swordfish\n")
        terminal.await_text("done=0")
        running.finish()
    assert covey.fetch() == {"workdir/made": "done=0\n"}
    hosts.await_nothing_left()
