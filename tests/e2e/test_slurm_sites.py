"""What a site's settings and habits do to a job."""

import pytest
from harness import Covey
from slurm import Slurm


def test_replicas_share_the_nodes_that_there_are(slurm: Slurm) -> None:
    spec = """
        command: echo gpu=$SLURMD_NODENAME/$CUDA_VISIBLE_DEVICES
        roles: {worker: {replicas: 3, resources: {gpu: 1}}}
        """
    gpus = slurm.run(spec).values("gpu")
    assert len(set(gpus)) == 3
    assert {gpu.split("/")[0] for gpu in gpus} == {"node1", "node2"}
    slurm.set_target(sbatch=["--exclude=node1"])
    assert slurm.run(spec).values("gpu") == ["node2/0", "node2/1", "node2/2"]

    slurm.set_target()
    slurm.covey.env["SBATCH_PARTITION"] = "short"
    slurm.run("command: 'true'\ntimeout: 9h")
    assert slurm.jobs("%P")[-1] == "short"


def test_any_command_of_the_set_up_may_fail_it_and_none_needs_to_keep_slurm(slurm: Slurm) -> None:
    slurm.covey.write("activate", "false\nexport ACTIVE=yes")
    slurm.set_target(setup=["source ./activate", "export PATH=/nowhere; unset SLURM_CONF"])
    assert slurm.run("command: [/bin/sh, -c, echo $ACTIVE]").texts == ["yes"]
    slurm.set_target(setup=["trap 'echo bye' EXIT", "source /absent\nexport A=1"])
    assert "set-up line 2" in slurm.run("command: 'true'", code=1).err


def test_a_job_outlasts_signals_from_scancel_and_a_suspension(slurm: Slurm) -> None:
    job = slurm.start(
        """
        command: [sh, -c, "trap 'echo saved' USR1; echo up; until [ -e go ]; do sleep 1 & wait; done"]
        roles: {worker: {replicas: 2}}
        """  # noqa: E501
    )
    job.await_output("] up", 2)
    number = slurm.number(1)
    slurm("scancel", "--signal=USR1", number)
    job.await_output("] saved", 2)
    slurm("scontrol", "suspend", number)
    slurm.await_reason("last", "its processes are frozen")
    slurm("scontrol", "resume", number)
    slurm.covey.write("go", "")
    job.finish()


def test_requeues_at_the_time_limit_come_to_an_end(slurm: Slurm) -> None:
    slurm.set_target(timeLimit="1m", maxRequeues=0)
    spec = "command: sleep 600\ngracePeriod: 50s\nresumable: true"
    assert "`maxRequeues` is 0" in slurm.run(spec, code=1).err
    assert slurm.covey.status()["cause"] == "timeout"


def test_a_program_that_requeues_its_own_job_is_held_to_the_same_end(slurm: Slurm) -> None:
    slurm.set_target(maxRequeues=0)
    spec = """
        resumable: true
        command: trap 'scontrol requeue $SLURM_JOB_ID; exit' TERM; echo ready; sleep 600 & wait
        """
    running = slurm.start(spec)
    running.await_output("ready")
    slurm("scancel", "--batch", "--signal=USR1", slurm.number(1))
    assert "`maxRequeues` is 0" in running.finish(1).err
    slurm.await_jobs("CANCELLED")


@pytest.mark.parametrize(
    ("option", "fields", "said"),
    [
        ("--arr=1-2", "", "--sweep"),
        ("--mem=1G", "roles: {a: {resources: {memory: 1Gi}}}", "keep one of the two"),
        ("--nodelist=a,b", "roles: {a: {}, b: {resources: {cpu: 2}}}", "use --exclude"),
        ("--exclusive", "env: {KEY: {fromFile: key}}", "is not UTF-8"),
    ],
)
def test_what_could_not_work_is_refused(covey: Covey, option: str, fields: str, said: str) -> None:
    (covey.cwd / "key").write_bytes(b"ab\xff")
    spec = f"command: 'true'\ntarget: {{type: slurm, sbatch: ['{option}']}}\n{fields}"
    assert said in covey.run(spec, code=2).err


def test_jobs_in_one_allocation_get_different_gpus(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.write(
        "hold.sh",
        "echo gpus=$CUDA_VISIBLE_DEVICES; touch $1; until [ -e go ]; do sleep 0.1; done",
    )
    covey.write(
        "both.sh",
        f"""
        run="{covey.binary} run --gpus 1 -- sh hold.sh"
        $run first &
        until [ -e first ]; do sleep 0.1; done
        $run second &
        until [ -e second ]; do sleep 0.1; done
        $run third
        touch go
        wait
        """,
    )
    slurm("salloc", "--nodes=1", "--gres=gpu:2", "sh", "both.sh")
    third, *others = covey.jobs()
    assert "other jobs in this allocation leave 0 of 2" in third["reason"]
    assert sorted(covey("logs", job["id"]).values("gpus") for job in others) == [["0"], ["1"]]


def test_a_node_whose_gpus_slurm_does_not_count_decides_for_itself(slurm: Slurm) -> None:
    spec = "framework: pytorch\ncommand: echo cpu=${ACCELERATE_USE_CPU-unset}"
    assert slurm.run(spec).values("cpu") == ["unset"]
