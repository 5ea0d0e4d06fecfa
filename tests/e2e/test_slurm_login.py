"""`covey run --on slurm` from a laptop, which reaches the login node by ssh and shares no file."""

import json
import os
import re

import pytest
from harness import EXAMPLES, wait_until
from hosts import HOME, REMOTE, Login, until_exists
from serving import await_state, submit
from test_examples import assert_one_world
from test_metrics import ask_through_socket
from test_ssh import spec


def test_the_code_goes_up_the_job_has_the_clusters_environment_and_results_come_home(
    login: Login,
) -> None:
    covey = login.covey
    covey.env |= {
        "LAPTOPS_OWN": "leaked",
        "MY_TOKEN": "from-my-shell",
        "SBATCH_PARTITION": "closed",
    }
    covey.write("note", "sent")
    login.write(".bashrc", "echo Welcome; printf 'no end of line'")
    login.write(".bash_profile", ". ~/.profile 2>/dev/null; echo News; export FROM_PROFILE=yes")
    login.set_target(setup=["export LOADED=yes"])
    command = f"""
        echo $(uname -n) $(id -un) $(cat note) $FROM_PROFILE $LOADED $SLURM_JOB_PARTITION
        echo unwanted=$LAPTOPS_OWN$MY_TOKEN secret=$TOKEN,${{#TOKEN}} in=$PWD
        echo 7 >ckpt$COVEY_RANK; echo 8 >$COVEY_OUTPUT/step$COVEY_RANK; {until_exists("go")}
        """
    job = spec(command, 2, env={"TOKEN": {"fromEnv": "MY_TOKEN"}})
    running = login.start(job)
    running.await_output("secret=", 2)
    steps = [line.split() for line in login("squeue", "-h", "-s", "-o", "%i %N").splitlines()]
    assert [nodes for step, nodes in steps if step[-1].isdigit()] == ["node[1-2]"]
    assert "from-my-shell" not in login("scontrol", "write", "batch_script", login.number(1), "-")
    assert "from-my-shell" not in "".join(login.processes().values())
    login.write("go")
    result = running.finish()
    assert sorted(text for text in result.texts if text.startswith("node")) == [
        f"node{number} ml sent yes yes main" for number in (1, 2)
    ]
    assert (result.values("unwanted"), result.values("secret")) == ([""] * 2, ["***,13"] * 2)
    assert [path.startswith(f"{HOME}/{REMOTE}/") for path in result.values("in")] == [True] * 2
    assert re.search(r"sent \d+ files? \(.+?\) to login", result.err)
    assert login.sign_ins() == 1
    assert covey.fetch() == {
        name: text
        for rank in (0, 1)
        for name, text in ((f"step{rank}", "8\n"), (f"workdir/ckpt{rank}", "7\n"))
    }
    assert sorted(os.listdir(covey.cwd)) == ["job.yaml", "note"]
    login.await_nothing_left()
    assert not re.search(r"sent \d+ file", login.run(job).err)


def test_a_host_in_the_targets_name_and_a_shared_directory(login: Login) -> None:
    covey = login.covey
    login.set_target(login=None, sharedDir=f"{HOME}/scratch")
    result = covey.run(spec("echo in=$PWD; echo 7 >ckpt", 1), "--on", "slurm://ml@login")
    assert result.values("in")[0].startswith(f"{HOME}/scratch/")
    assert covey.fetch() == {"workdir/ckpt": "7\n"}


def test_every_command_works_from_the_laptop_with_one_sign_in(login: Login) -> None:
    covey = login.covey
    login.set_target(sbatch=["--hold"])
    script = "trap 'echo 7 >ckpt$COVEY_RANK; exit' TERM; echo up; sleep 600 & wait"
    job = login.detach(spec(script, 2))
    login.await_reason(job, "it is held")
    assert covey.status(job)["state"] == "Queued"
    following = covey.start("logs", "-f", job)
    login("scontrol", "release", login.number(1))
    following.await_output("] up", 2)
    replicas = await_state(covey, job, "Running")["replicas"]
    assert [replica["host"] for replica in replicas] == ["node1", "node2"]
    covey("cancel", job)
    following.finish(None)
    login.await_jobs("CANCELLED")
    assert covey.fetch(job) == {"workdir/ckpt0": "7\n", "workdir/ckpt1": "7\n"}
    assert login.sign_ins() == 1
    login.await_nothing_left()


def test_the_laptops_server_submits_and_serves_the_dashboards_api(login: Login) -> None:
    covey = login.covey
    covey.write("note", "snapshotted")
    script = f"cat note; echo; echo covey-metrics step=1 loss=0.5; {until_exists('go')}; exit 9"
    job = submit(covey, spec(script, 1), "--on", "slurm")
    covey.write("note", "changed")
    wait_until(lambda: ask_through_socket(covey, f"jobs/{job}")["metrics"], "the metrics")
    status = ask_through_socket(covey, f"jobs/{job}")
    assert (status["state"], status["replicas"][0]["host"]) == ("Running", "node1")
    login.write("go")
    covey("wait", job, code=1)
    why = ask_through_socket(covey, f"jobs/{job}/why")
    assert (why["cause"], why["exitCode"], why["host"]) == ("exit", 9, "node1")
    assert "snapshotted" in covey("logs", job).texts
    assert login.sign_ins() == 1
    login.await_nothing_left()


@pytest.mark.parametrize("absence", ["killed", "cut off"])
def test_nothing_has_to_keep_running_on_the_login_node_or_the_laptop(
    login: Login, absence: str
) -> None:
    covey = login.covey
    script = f"""
        echo up; {until_exists("go")}; [ $COVEY_ATTEMPT = 2 ] || [ $COVEY_RANK = 0 ] || exit 1
        [ $COVEY_ATTEMPT = 2 ] || sleep 600; echo finished; echo 7 >ckpt$COVEY_RANK
        """
    job = login.detach(spec(script, 2, retries=1))
    wait_until(lambda: covey("logs", job).texts == ["up"] * 2, "the ranks")
    login.kill_login_node() if absence == "killed" else login.cut_laptop()
    login.write("go")
    login.await_jobs("COMPLETED")
    login.restore_laptop()
    assert await_state(covey, job, "Succeeded")["attempt"] == 2
    assert sorted(covey("logs", job).texts) == ["finished"] * 2 + ["up"] * 4
    assert covey.fetch(job) == {"workdir/ckpt0": "7\n", "workdir/ckpt1": "7\n"}


def test_refusals_and_doctor_name_the_cause(login: Login) -> None:
    covey = login.covey

    def finding() -> dict[str, str]:
        found = covey("doctor", "--json", code=None).json
        return next(one for one in found if one["topic"] == "slurm")

    assert finding()["state"] == "ok" and "2 nodes up" in finding()["message"]
    login.set_target(partition="closed")
    assert finding()["state"] == "warning"
    login.set_target(executable="~/bin/covey")
    assert f"{HOME}/bin/covey, is no program" in login.run(spec(), code=3).err
    login.set_target(executable="/bin/true")
    assert "`executable`, /bin/true," in login.run(spec(), code=3).err
    login.set_target()
    login.write(".bash_profile", "exec sh")
    assert "as `exec zsh` does" in login.run(spec(), code=3).err
    (login.home / ".bash_profile").unlink()
    login.set_target(sharedDir="/usr/scratch")
    assert "cannot write to /usr/scratch" in login.run(spec(), code=3).err
    login.set_target(partition="shrot")
    assert "did you mean 'short'?" in login.run(spec(), code=2).err

    login.set_target(sshOptions=["-F", str(login.config), "-o", "PubkeyAuthentication=no"])
    assert re.search("login.*Permission denied", login.run(spec(), code=3).err)
    assert "Permission denied" in finding()["message"]
    login.set_target(login="-oProxyCommand=true")
    assert "-oProxyCommand" in login.run(spec(), code=2).err

    login.set_target(login=None, sshOptions=None)
    for said in (login.run(spec(), code=3).err, json.dumps(finding())):
        assert "`login" in said
        assert not re.search("DNS|res_nsearch|fetch_config", said)
    assert login.jobs() == [] and covey.jobs() == []


@pytest.mark.frameworks
def test_mpi_makes_one_comm_world(login: Login) -> None:
    login.use_conda_env("torch")
    login.set_target(mpi="pmix")
    result = login.covey("run", EXAMPLES / "mpi/job.yaml", "--on", "slurm")
    assert_one_world(result, 4)
    assert result.values("pi") == ["3.14159265"] * 4
