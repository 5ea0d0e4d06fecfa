"""`covey run --on slurm`: what is asked of Slurm, and what a job finds on its nodes."""

import json
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import bytes_in, read_proc, wait_until
from serving import Server, await_state, submit
from slurm import PROGRAMS, Slurm

AWKWARD = "a b 'c' \"d\" %j $HOME `id` #e \\f"

SHOW_ENVIRONMENT = """
import json, os
print(json.dumps(dict(os.environ, NODE=os.uname().nodename, CWD=os.getcwd())))
"""


def environments(texts: list[str]) -> list[dict[str, str]]:
    found = [json.loads(text) for text in texts]
    return sorted(found, key=lambda env: (env["COVEY_ROLE"], int(env.get("COVEY_RANK", 0))))


def test_ranks_have_a_local_runs_variables_and_slurms_own(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.write("show.py", SHOW_ENVIRONMENT)
    covey.env |= {"INHERITED": "yes", "SBATCH_PARTITION": "closed"}
    slurm.set_target(partition="short", setup=["export LOADED=$#:$PWD", "echo modules are loaded"])
    spec = """
        name: resnet
        framework: pytorch
        command: python show.py
        timeout: 2h
        roles:
          worker: {replicas: 4, processes: 2, resources: {cpu: 4, memory: 1Gi, gpu: 2}}
        """
    result = slurm.run(spec)
    assert "modules are loaded" in result.err
    there = environments(result.texts)
    here = environments(covey.run(spec, "--no-gpu").texts)
    same = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK", "NODE_RANK"]
    same += ["COVEY_REPLICA", "COVEY_ATTEMPT", "INHERITED", "CWD"]
    assert [[env[name] for name in same] for env in there] == [
        [env[name] for name in same] for env in here
    ]
    for rank, env in enumerate(there):
        assert env["NODE"] == f"node{rank // 4 + 1}"
        assert (env["MASTER_ADDR"], env["MASTER_PORT"]) == ("node1", there[0]["MASTER_PORT"])
        assert (env["SLURM_JOB_NODELIST"], env["SLURM_SUBMIT_DIR"]) == ("node1,node2", env["CWD"])
        assert env["CUDA_VISIBLE_DEVICES"] == ("0,1", "2,3")[rank // 2 % 2]
        assert (env["LOADED"], env["OMP_NUM_THREADS"]) == (f"0:{covey.cwd}", "2")
        names = ("PROCID", "LOCALID", "NODEID", "NTASKS", "NNODES", "NTASKS_PER_NODE", "JOB_NAME")
        expected = (rank, rank % 2, rank // 2, 8, 4, 2, "resnet")
        assert [env[f"SLURM_{name}"] for name in names] == list(map(str, expected))
    slurm.await_jobs("COMPLETED")
    # The timeout is more than the partition allows at a time.
    assert slurm.jobs("%j %P %D %C %l") == ["resnet short 2 16 10:00"]
    assert slurm.granted() == ["cpu=16,mem=4G"]
    slurm.await_nothing_left()


def test_roles_of_different_sizes_are_a_heterogeneous_job(slurm: Slurm) -> None:
    slurm.covey.write("show.py", SHOW_ENVIRONMENT)
    spec = """
        framework: tensorflow
        command: python show.py
        roles:
          ps: {resources: {memory: 100Mi}, completion: required}
          worker: {replicas: 2, resources: {cpu: 3, gpu: 2}}
        """
    ps, *workers = environments(slurm.run(spec).texts)
    assert [env.get("CUDA_VISIBLE_DEVICES") for env in (ps, *workers)] == [None, "0,1", "2,3"]
    cluster = json.loads(ps["TF_CONFIG"])["cluster"]
    assert cluster["ps"][0].startswith(ps["NODE"] + ":")
    assert [address.split(":")[0] for address in cluster["worker"]] == [w["NODE"] for w in workers]
    assert len(set(cluster["worker"])) == 2
    assert ps["NODE"] != workers[0]["NODE"]
    # The role that states no memory has the partition's default, not the other role's amount.
    assert slurm.granted() == ["cpu=1,mem=100M", "cpu=6,mem=3G"]


def test_awkward_text_stays_text_and_secrets_stay_out_of_sight(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.env |= {"COVEY_HOME": str(covey.root / "store 100%j $x"), "MY_TOKEN": "from-my-shell"}
    workdir = covey.cwd / f"{AWKWARD}\nEND_OF_JOB\r\n#SBATCH --hold"
    workdir.mkdir()
    covey.write("password", "from-a-file\n")
    slurm.set_target(setup=['echo "set-up sees $MY_TOKEN"'], sbatch=[f"--wckey={AWKWARD}"])
    program = """
        import json, os, time
        print(json.dumps([os.getcwd(), os.environ["TEXT"], os.environ["SLURM_JOB_NAME"]]))
        print(os.environ["ONE"], os.environ["TWO"], len(os.environ["ONE"] + os.environ["TWO"]))
        while not os.path.exists("go"):
            time.sleep(0.05)
        """
    env = {"TEXT": workdir.name, "ONE": {"fromEnv": "MY_TOKEN"}, "TWO": {"fromFile": "password"}}
    command = ["python", str(covey.write("main.py", program))]
    spec = {"name": AWKWARD, "workdir": str(workdir), "env": env, "command": command}
    running = slurm.start(json.dumps(spec))
    running.await_output("*** *** 24")
    assert slurm.jobs("%j") == [AWKWARD]
    seen = slurm("scontrol", "write", "batch_script", slurm.number(1), "-") + "".join(
        read_proc(pid, "cmdline").decode() for pid in covey.processes()
    )
    assert "covey_supervise" in seen
    assert "from-my-shell" not in seen
    assert "from-a-file" not in seen
    (workdir / "go").touch()
    result = running.finish()
    assert json.loads(result.texts[0]) == [str(workdir), workdir.name, AWKWARD]
    assert "set-up sees ***" in result.err
    slurm.await_nothing_left()
    stored = b"".join(bytes_in(covey.store).values())
    assert b"from-my-shell" not in stored
    assert b"from-a-file" not in stored


def test_what_could_never_run_is_refused_before_it_is_queued(slurm: Slurm) -> None:
    covey = slurm.covey
    three_sizes = ", ".join(f"r{cpu}: {{resources: {{cpu: {cpu}}}}}" for cpu in (1, 2, 3))
    for options, lines, complaint in [
        ("partition: shrot", "", "job.yaml:2:34: error: target.partition: Slurm has no partition"),
        ("partition: shrot", "", "did you mean 'short'?"),
        (
            "",
            "roles: {worker: {resources: {gpu: 5}}}",
            "the most on one node is 8 CPUs, 16Gi and 4",
        ),
        ("gpuType: a100", "roles: {worker: {resources: {gpu: 1}}}", "0 GPUs of type a100"),
        ("", "roles: {worker: {replicas: 3, resources: {cpu: 8}}}", "partition main can hold 2"),
        ("", f"roles: {{{three_sizes}}}", "these need 3 nodes, and partition main has 2"),
        ("partition: short, timeLimit: 1h", "", "is over the 10m that partition short allows"),
        ("timeLimit: 5m", "gracePeriod: 5m", "gracePeriod: leaves no time to run"),
        ("", "workdir: nowhere", "there is no directory"),
        ("", "env: {A: {fromEnv: UNSET}}", "'UNSET' is not set"),
        ("sbatch: [--output=x]", "", "--output is not for a job of Covey's to set"),
        ("sbatch: [-N 2]", "", "a long option of sbatch"),
        ('account: "a\\n#SBATCH --hold"', "", "one line of text"),
        ("time: 1h", "", "it is called `timeLimit`"),
    ]:
        spec = f"command: 'true'\ntarget: {{type: slurm, {options}}}\n{lines}"
        assert complaint in covey.run(spec, code=2).err
    for options, complaint in [
        ("constraint: hopper", "Invalid feature"),
        ("sbatch: [--no-such-thing]", "unrecognized option"),
    ]:
        spec = f"command: 'true'\ntarget: {{type: slurm, {options}}}"
        assert complaint in covey.run(spec, code=3).err
    covey.env["SLURM_CLUSTERS"] = "other"
    assert "another cluster" in slurm.run("command: 'true'", code=2).err
    del covey.env["SLURM_CLUSTERS"]
    assert slurm.jobs() == []
    assert covey.jobs() == []


def test_convert_prints_the_script_that_is_submitted_and_it_works_by_hand(slurm: Slurm) -> None:
    covey = slurm.covey
    slurm.set_target(account="lab", setup=["export LOADED=yes"], timeLimit="90m")
    spec = """
        command: >
          until test -e go; do sleep 0.1; done;
          echo rank=$COVEY_RANK loaded=$LOADED; test $COVEY_RANK$COVEY_ATTEMPT != 21
        retries: 1
        roles: {worker: {replicas: 3}}
        """
    printed = covey("convert", covey.job(spec), "--to", "slurm").out
    running = slurm.start(spec)
    submitted = slurm("scontrol", "write", "batch_script", slurm.number(1), "-")
    (covey.cwd / "go").touch()
    running.finish()
    [placeholder] = re.findall(r'"id":"(\w+)"', printed)
    assert printed.replace(placeholder, covey.status()["id"]) == submitted
    for line in ("--account=lab", "--nodes=2", "--ntasks=3", "--time=90", "--signal=B:USR1@15"):
        assert f"#SBATCH {line}\n" in printed

    slurm("sbatch", covey.write("job.sbatch", printed))
    slurm.await_jobs("COMPLETED", "COMPLETED")
    log = (covey.cwd / f"slurm-{slurm.number(2)}.out").read_text()
    assert log.count("[worker:2] rank=2 loaded=yes") == 2
    assert "restarting the job" in log


def test_why_explains_a_wait_and_many_jobs_share_one_squeue(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.install("squeue", f'#!/bin/sh\ndate +%s%N >>"$HOME/asked"\nexec {PROGRAMS}/squeue "$@"\n')
    whole = "command: sleep 600\nroles: {worker: {replicas: 2, resources: {cpu: 8}}}"
    first = slurm.detach(whole)
    await_state(covey, first, "Running")
    second = slurm.detach(whole)
    slurm.await_reason(second, "(Resources): it is next, and waits for other jobs")
    assert covey.status(second)["state"] == "Queued"
    slurm.set_target(partition="closed")
    closed = slurm.detach("command: 'true'")
    slurm.await_reason(closed, "its partition is down")
    slurm.set_target(sbatch=["--hold"])
    held = slurm.detach("command: 'true'")
    slurm.await_reason(held, f"it is held, until `scontrol release {slurm.number(4)}`")
    slurm("scontrol", "suspend", slurm.number(1))
    slurm.await_reason(first, "its processes are frozen")
    slurm("scontrol", "hold", slurm.number(2))

    # Four deputies would each make a call in every interval. The bound is a lower one, which no
    # load on the machine can break; half the interval allows for a call that was slow to start.
    asked = Path(covey.env["HOME"], "asked")
    asked.write_text("")
    wait_until(lambda: len(asked.read_text().split()) >= 9, "more calls")
    times = [int(word) for word in asked.read_text().split()]
    assert (times[-1] - times[0]) / (len(times) - 1) > 150e6

    slurm("scontrol", "resume", slurm.number(1))
    wait_until(lambda: covey.status(first)["reason"] == "", "the job to run again")
    covey("cancel", second)
    slurm("scancel", slurm.number(3))
    assert "cancelled with scancel" in await_state(covey, closed, "Cancelled")["reason"]
    slurm("scontrol", "release", slurm.number(4))
    covey("cancel", first)
    await_state(covey, held, "Succeeded")
    slurm.await_jobs("CANCELLED", "CANCELLED", "CANCELLED", "COMPLETED")
    slurm.await_nothing_left()


def test_inside_an_allocation_run_uses_it(slurm: Slurm) -> None:
    covey = slurm.covey
    job = covey.job("""
        command: echo node=$(uname -n) job=$SLURM_JOB_ID gpus=$CUDA_VISIBLE_DEVICES
        roles: {worker: {replicas: 2, resources: {gpu: 1}}}
        """)
    ask = ("--nodes=2", "--gres=gpu:1")
    run = (covey.binary, "run", job)

    def expected(number: int) -> list[str]:
        return [f"[worker:{rank}] node=node{rank + 1} job={number} gpus=0" for rank in (0, 1)]

    printed = slurm("sbatch", "--wait", *ask, "-o", "out", "--wrap", shlex.join(map(str, run)))
    lines = (covey.cwd / "out").read_text().splitlines()
    assert sorted(line for line in lines if line.startswith("[")) == expected(1), printed
    assert not list(covey.store.glob("*.db"))

    assert sorted(slurm("salloc", *ask, *run).splitlines()) == expected(2)
    in_terminal = ("script", "--quiet", "--return", "--command")
    # Like an interactive shell, it ends at once in the task that has no terminal.
    shell = ("srun", "--pty", *ask, "sh", "-c", 'test -t 0 || exit 0; exec "$@"', "sh")
    slurm(*in_terminal, shlex.join(map(str, (*shell, *run))), "/dev/null")
    assert sorted(covey("logs", "last").lines) == expected(3)
    assert [job["state"] for job in covey.jobs()] == ["Succeeded"] * 3

    slurm("salloc", *ask, *run, "--gpus", 2, code=2)
    assert "node=login" in slurm("salloc", *ask, *run, "--on", "local", "--no-gpu")
    assert len(slurm.jobs()) == 5
    covey.env["SLURM_JOB_ID"] = "1"
    assert "Slurm job 1 is COMPLETED; unset SLURM_JOB_ID" in covey("run", job, code=3).err
    del covey.env["SLURM_JOB_ID"]

    covey.job("""
        command: trap 'sleep 1; echo saved; exit' TERM; echo ready; while :; do sleep 1; done
        roles: {worker: {replicas: 2}}
        """)
    slurm("sbatch", *ask, "-o", "out", "--wrap", "exec " + shlex.join(map(str, run)))
    wait_until(lambda: (covey.cwd / "out").read_text().count("ready") == 2, "the ranks")
    slurm("scancel", 6)
    await_state(covey, "last", "Cancelled")
    assert covey("logs", "last").texts.count("saved") == 2
    slurm.await_nothing_left()


def test_a_server_submits_snapshots_and_suspends_and_resumes(slurm: Slurm) -> None:
    covey = slurm.covey
    shared = covey.root / "shared"
    slurm.set_target(sharedDir=str(shared))
    covey.write("note", "snapshotted")
    server = Server(covey)
    covey("queue", "create", "hpc", "--target", "slurm")
    spec = """
        command: >
          echo note=$(cat note) attempt=$COVEY_ATTEMPT node=$(uname -n) in=$PWD out=$COVEY_OUTPUT;
          until test -e $COVEY_OUTPUT/go; do sleep 0.1; done
        roles: {worker: {replicas: 2}}
        """
    job = submit(covey, spec, "--on", "slurm", "--queue", "hpc")
    covey.write("note", "changed")
    wait_until(lambda: len(covey("logs", job).lines) == 2, "the ranks")
    covey("suspend", job)
    await_state(covey, job, "Suspended")
    slurm.await_jobs("CANCELLED")
    covey("resume", job)
    wait_until(lambda: len(covey("logs", job).lines) == 4, "the ranks")
    server.kill()
    (shared / "outputs" / job / "go").touch()
    slurm.await_jobs("CANCELLED", "COMPLETED")
    server.start()
    assert await_state(covey, job, "Succeeded")["target"] == "slurm"
    logs = covey("logs", job)
    assert logs.values("attempt") == ["1", "1", "2", "2"]
    assert logs.values("node") == ["node1", "node1", "node2", "node2"]
    assert set(logs.values("note")) == {"snapshotted"}
    assert all(Path(path).is_relative_to(shared) for path in logs.values("in"))
    wait_until(lambda: not list((shared / "jobs").iterdir()), "the copy of the code to go")

    slurm.set_target(partition="closed")
    waiting = submit(covey, "command: 'true'", "--queue", "hpc")
    slurm.await_reason(waiting, "its partition is down")
    covey("cancel", waiting)
    slurm.await_jobs("CANCELLED", "COMPLETED", "CANCELLED")


def test_packed_replicas_divide_their_nodes_cpus_and_run_a_checkout(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.commit(covey.write("repository/note", "committed").parent, "v1")
    # The testbed binds no task, so this binds the keeper as a real cluster would.
    cpus = sorted(os.sched_getaffinity(0))[:2]
    bind = f"taskset -c {cpus[0]},{cpus[-1]}"
    covey.install("keeper", f'#!/bin/sh\nexec {bind} {covey.binary} "$@"\n')
    slurm.set_target(pack=True, executable=str(covey.bin / "keeper"))
    spec = """
        code: {git: repository}
        command: echo $(cat note) $(uname -n) $(grep Cpus_allowed_list /proc/self/status)
        roles: {worker: {replicas: 2}}
        """
    assert sorted(slurm.run(spec).texts) == sorted(
        f"committed node1 Cpus_allowed_list: {cpu}" for cpu in (cpus[0], cpus[-1])
    )


def test_an_ordinary_user_needs_nothing_installed(slurm: Slurm) -> None:
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        shutil.chown(home, "nobody")
        binary = shutil.copy(slurm.covey.binary, home)
        become = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")
        settings = ("env", "-C", home, f"HOME={home}", f"COVEY_HOME={home}/store")
        job = ("--on", "slurm", "--replicas", 2, "--", "echo $(id -un) $(uname -n)")
        printed = slurm(*become, *settings, binary, "run", *job)
    assert sorted(printed.splitlines()) == ["[worker:0] nobody node1", "[worker:1] nobody node2"]


IN_AN_IMAGE = """
image: image
env: {TEXT: "$(id) 'x'", TOKEN: {fromEnv: HOME}}
volumes: [{mountPath: /data, path: data, readOnly: true}]
command: >
  echo rank=$COVEY_RANK from=$(cat /which) data=$(cat /data/input) code=$(cat note) token=$TOKEN;
  echo "$TEXT" > $COVEY_OUTPUT/$COVEY_RANK
roles: {worker: {replicas: 2}}
"""


def test_apptainer_runs_the_image(slurm: Slurm) -> None:
    covey = slurm.covey
    covey.use_conda_env("apptainer")
    if not (busybox := shutil.which("busybox")):
        pytest.skip("busybox-static is not installed")
    image = covey.write("image/which", "the-image").parent
    for name in ("bin", "etc", "dev", "proc", "sys", "tmp", "data"):
        (image / name).mkdir()
    shutil.copy(busybox, image / "bin")
    for name in ("sh", "cat"):
        (image / "bin" / name).symlink_to("busybox")
    covey.write("data/input", "mounted")
    covey.write("note", "shared")
    slurm.set_target(container="apptainer", setup=["export APPTAINER_USERNS=1"])
    result = slurm.run(IN_AN_IMAGE)
    assert sorted(result.texts) == [
        f"rank={rank} from=the-image data=mounted code=shared token=***" for rank in (0, 1)
    ]
    assert Path(covey.status()["output"], "1").read_text() == "$(id) 'x'\n"


def test_pyxis_is_asked_for_the_image_and_its_mounts(slurm: Slurm) -> None:
    """Debian has no Pyxis, so a stand-in notes its options and runs the step without them."""
    covey = slurm.covey
    covey.install(
        "srun",
        f"""
        #!/bin/bash
        for word; do
          [[ $word == --container-* ]] && echo "$word" >>"$HOME/asked" || rest+=("$word")
        done
        exec {PROGRAMS}/srun "${{rest[@]}}"
        """,
    )
    covey.write("data/input", "")
    slurm.set_target(container="pyxis")
    spec = """
        image: example.com/team/train:1
        volumes: [{mountPath: /data, path: data, readOnly: true}]
        command: echo agent=$(readlink /proc/$PPID/exe)
        """
    [agent] = slurm.run(spec).values("agent")
    image, mounts = Path(covey.env["HOME"], "asked").read_text().splitlines()
    assert image == "--container-image=example.com/team/train:1"
    output = covey.status()["output"]
    assert set(mounts.partition("=")[2].split(",")) == {
        f"{covey.cwd}/data:/data:ro",
        *(f"{path}:{path}" for path in (covey.cwd, output, Path(agent).parent)),
    }
