"""`--container` runs replicas in their image, through a podman with storage of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import Covey, Running, files_in, parent_of, read_proc, wait_until
from manifests import (
    claim,
    container,
    core_object,
    kubeflow,
    mounts,
    one_pod,
    replicas,
    run,
    volcano,
    write,
)

IMAGE = "localhost/trainer"

# These work without systemd, on hybrid cgroups, and where limits cannot be raised.
CONTAINERS_CONF = """
[containers]
default_ulimits = []
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{root}/tmp"
"""

STORAGE_CONF = """
[storage]
driver = "vfs"
graphroot = "{root}/graph"
runroot = "{root}/run"
"""


@dataclass
class Podman:
    root: Path
    env: dict[str, str]

    def __call__(self, *words: str | Path) -> str:
        done = subprocess.run(
            ["podman", *words],
            env=os.environ | self.env,
            capture_output=True,
            check=True,
            text=True,
        )
        return done.stdout

    def containers(self) -> list[str]:
        return self("ps", "--all", "--external", "--quiet").split()


def build_image(podman: Podman, root: Path, busybox: str) -> None:
    files = root / "image"
    for directory in ("bin", "app", "tmp"):
        (files / directory).mkdir(parents=True)
    shutil.copy(busybox, files / "bin")
    for name in ("sh", "cat", "sleep", "touch", "nc", "uname", "echo"):
        (files / "bin" / name).symlink_to("busybox")
    (files / "app/entry").write_text('echo "entry=$1,$2,$# here=$PWD baked=$BAKED"\n')
    changes = ('ENTRYPOINT ["sh", "entry"]', 'CMD ["default"]', "WORKDIR /app", "ENV BAKED=yes")
    archive = shutil.make_archive(str(files), "tar", files)
    podman("import", *(f"--change={change}" for change in changes), archive, IMAGE)


@pytest.fixture(scope="module")
def podman() -> Iterator[Podman]:
    busybox = shutil.which("busybox")
    if not busybox or not shutil.which("podman"):
        pytest.skip("needs podman and a static busybox")
    # Podman refuses a path as long as pytest's.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as name:
        root = Path(name)
        podman = Podman(root, {})
        for variable, text in (
            ("CONTAINERS_CONF", CONTAINERS_CONF),
            ("CONTAINERS_STORAGE_CONF", STORAGE_CONF),
        ):
            (root / variable).write_text(text.format(root=root))
            podman.env[variable] = str(root / variable)
        try:
            build_image(podman, root, busybox)
            podman("run", "--rm", "--init", "--network=host", IMAGE)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"podman cannot run a container here: {error.stderr.strip()}")
        yield podman


@pytest.fixture(autouse=True)
def _with_podman(covey: Covey, podman: Podman) -> Iterator[None]:
    covey.env |= podman.env | {"COVEY_CONTAINER_ENGINE": "podman"}
    covey.env["PATH"] += ":/usr/sbin"
    yield
    podman("rm", "--all", "--force", "--time=0")


def start_two_sleepers(covey: Covey, podman: Podman) -> Running:
    job = one_pod(container("echo up; exec sleep 600"), count=2, terminationGracePeriodSeconds=600)
    running = covey.start("run", write(covey, job), "--container")
    running.await_output("] up", 2)
    assert len(podman.containers()) == 2
    return running


def test_the_image_supplies_entry_point_directory_and_variables(covey: Covey) -> None:
    result = run(covey, one_pod(container(None)), "--container")
    assert result.texts == ["entry=default,,1 here=/app baked=yes"]
    assert "is not used" not in result.err
    result = run(covey, one_pod(container(None, args=["a b", "$(COVEY_ROLE)"])), "--container")
    assert result.texts == ["entry=a b,worker,2 here=/app baked=yes"]


def test_variables_volumes_and_init_containers(covey: Covey, podman: Podman) -> None:
    covey.env["INHERITED"] = "leaked"
    covey.write("da,ta:1/rows", "12")
    paths = mounts(data="/data", shared="/shared", settings="/etc/settings")
    script = """
        echo seen=$RATE,$INHERITED,`cat /data/rows /shared/note /etc/settings/lr`,`uname -n`
        touch /data/new $COVEY_OUTPUT/model
        ! touch /etc/settings/new
    """
    job = one_pod(
        container(script, env=[{"name": "RATE", "value": "0.5"}], volumeMounts=paths),
        container("exec sleep 600", "board"),
        initContainers=[container("echo -n 34 > /shared/note", "fetch", volumeMounts=paths)],
        volumes=[
            claim("data", "data"),
            {"name": "shared", "emptyDir": {}},
            {"name": "settings", "configMap": {"name": "settings"}},
        ],
    )
    documents = [core_object("ConfigMap", "settings", data={"lr": "56"}), job]
    result = run(covey, documents, "--container", "--volume", "data=da,ta:1", "--output", "./out")
    assert result.values("seen") == ["0.5,,123456,demo-worker-0"]
    assert (covey.cwd / "da,ta:1/new").exists()
    assert (covey.cwd / "out/model").exists()
    assert podman.containers() == []


def test_a_native_job_has_its_workdir(covey: Covey) -> None:
    covey.write("train.sh", "echo rank=$COVEY_RANK baked=$BAKED")
    result = covey.run(f"{{image: {IMAGE}, command: sh train.sh}}", "--container", "-n", 2)
    assert sorted(result.texts) == ["rank=0 baked=yes", "rank=1 baked=yes"]


@pytest.mark.parametrize("beside", ["/app/data", "/data"])
def test_what_a_container_writes_is_kept_for_its_next_run(
    covey: Covey, podman: Podman, beside: str
) -> None:
    covey.write("data/rows", "12")
    script = """
        busybox mkdir -p ckpt/__pycache__ /results; touch ckpt/__pycache__/a.pyc /tmp/junk
        echo -n $COVEY_ATTEMPT >> ckpt/m.pt; echo -n $COVEY_REPLICA > /results/rank
        busybox ln -sf ckpt/m.pt last; [ $COVEY_REPLICA$COVEY_ATTEMPT != 01 ]
    """
    main = container(script, volumeMounts=mounts(data=beside))
    job = one_pod(main, count=2, restart="OnFailure", volumes=[claim("data", "data")])
    job["spec"]["successPolicy"] = "AllWorkers"
    run(covey, job, "--container", "--volume", "data=data", "--output", "./out", "--retries", 1)
    for replica, attempts in (("0", "12"), ("1", "1")):
        kept = covey.cwd / f"out/containers/worker-{replica}.0"
        expected = {"app/ckpt/m.pt": attempts, "app/last": attempts, "results/rank": replica}
        assert files_in(kept) == expected
        assert (kept / "app/last").is_symlink()
    assert podman.containers() == []


def test_a_killed_containers_files_are_kept_and_never_replace_the_users(covey: Covey) -> None:
    job = one_pod(container("echo -n saved > m.pt; echo up; exec sleep 600", workingDir="/app"))
    running = covey.start("run", write(covey, job), "--container", "--output", "./out")
    running.await_output("] up")
    covey("cancel", "last", "--force")
    running.finish(1)
    assert files_in(covey.cwd / "out") == {"containers/worker-0.0/app/m.pt": "saved"}
    covey.write("src/m.pt", "mine")
    job = one_pod(container("cat m.pt", workingDir="/app"))
    assert run(covey, job, "--container", "--output", "./out", "--workdir", "src").texts == ["mine"]


def intercept(covey: Covey, pattern: str, script: str) -> None:
    """Have the engine run `script` first, when its arguments match the shell's `pattern`."""
    covey.install("engine", f'#!/bin/sh\ncase "$*" in {pattern}) {script};; esac; exec podman "$@"')
    covey.env["COVEY_CONTAINER_ENGINE"] = "engine"


@pytest.mark.parametrize("end", ["exec sleep 600", "exit 1"], ids=["killed", "out of space"])
def test_a_checkpoint_outlives_a_copy_that_is_cut_short(
    covey: Covey, podman: Podman, end: str
) -> None:
    covey.write("out/containers/worker-0.0/app/m.pt", "all of the weights")
    covey.write("half/app/m.pt", "all of")
    intercept(covey, '"cp --archive"*', f'cd {covey.cwd}; podman cp half/. "$4"; touch cut; {end}')
    job = write(covey, one_pod(container("true")))
    running = covey.start("run", job, "--container", "--output", "./out")
    wait_until((covey.cwd / "cut").exists, "half of the copy")
    if "sleep" in end:
        covey("cancel", "last", "--force")
    running.finish(1)
    assert files_in(covey.cwd / "out") == {"containers/worker-0.0/app/m.pt": "all of the weights"}
    assert podman.containers() == []


def test_a_half_removed_container_goes(covey: Covey, podman: Podman) -> None:
    script = "echo -n saved > m.pt; cd /tmp; busybox seq 20000 | busybox xargs touch; echo up"
    job = write(covey, one_pod(container(script)))
    running = covey.start("run", job, "--container", "--output", "./out")
    running.await_output("] up")
    # The files make the removal last long enough for the kill to fall into it.
    layers = podman.root / "graph/vfs-layers/layers.json"
    wait_until(lambda: "incomplete" in layers.read_text() or running.process.poll() == 0, "removal")
    covey("cancel", "last", "--force", code=None)
    running.finish(None)
    assert files_in(covey.cwd / "out") == {"containers/worker-0.0/app/m.pt": "saved"}
    assert podman.containers() == []


def test_a_half_made_container_goes(covey: Covey, podman: Podman) -> None:
    # Podman enters a container in its storage first, and then in its database, which this forgets.
    database = podman.root / "graph/libpod/bolt_state.db"
    create = f'cp {database} db; shift; podman create "$@"; cp db {database}'
    intercept(covey, "run*", f"cd {covey.cwd}; {create}; echo up; exec sleep 600")
    running = covey.start("run", write(covey, one_pod(container("true"))), "--container")
    running.await_output("] up")
    assert "Storage" in podman("ps", "--all", "--external")
    covey("cancel", "last", "--force")
    running.finish(1)
    assert podman.containers() == []


def test_a_container_whose_files_cannot_be_saved_stays(covey: Covey, podman: Podman) -> None:
    covey.write("out/containers", "a file in the way")
    job = one_pod(container("touch m.pt"))
    result = run(covey, job, "--container", "--output", "./out", code=1)
    assert "cannot save what the container wrote" in result.err
    [left] = podman.containers()
    assert "A /app/m.pt" in podman("diff", left)


def test_replicas_reach_each_other_by_name(covey: Covey) -> None:
    covey.isolate_network(required=True)
    send = "until echo from=`uname -n` | nc $VC_SERVER_HOSTS 2222; do sleep 0.05; done"
    tasks = {
        "server": replicas(
            container(
                "sleep 600 | nc -l -p 2222 -e sh -c 'cat > /tmp/got' &\n"
                "until [ -s /tmp/got ]; do sleep 0.05; done; cat /tmp/got"
            )
        ),
        "client": replicas(container(send)),
    }
    result = run(covey, volcano(tasks, plugins={"svc": []}), "--container")
    assert "[server:0] from=demo-client-0" in result.lines


def test_an_exit_code_is_the_programs_own(covey: Covey, podman: Podman) -> None:
    roles = {"Ps": replicas(container("exec sleep 600")), "Worker": replicas(container("exit 7"))}
    result = run(covey, kubeflow("TFJob", roles), "--container", code=1)
    assert "exited with code 7" in result.err
    assert podman.containers() == []


def test_a_restarted_replica_gets_a_new_container(covey: Covey) -> None:
    script = "[ -e $COVEY_OUTPUT/once ] || { touch $COVEY_OUTPUT/once; exit 1; }; echo try=second"
    job = one_pod(container(script), restart="OnFailure")
    assert run(covey, job, "--container", "--retries", 1).values("try") == ["second"]


@pytest.mark.parametrize("words", [[], ["--force"]], ids=["gently", "by force"])
def test_cancel_leaves_no_container(covey: Covey, podman: Podman, words: list[str]) -> None:
    running = start_two_sleepers(covey, podman)
    covey("cancel", "last", *words)
    running.finish(1)
    assert podman.containers() == []


def test_a_program_gets_one_sigterm_and_its_grace_period(covey: Covey) -> None:
    script = "trap 'echo term=1; n=0' TERM; echo up; until [ $n ]; do sleep 0.05 || :; done"
    job = one_pod(container(f"{script}; sleep 0.5; echo saved=yes"))
    running = covey.start("run", write(covey, job), "--container")
    running.await_output("] up")
    covey("cancel", "last")
    result = running.finish(1)
    assert (result.values("term"), result.values("saved")) == (["1"], ["yes"])


@pytest.mark.parametrize("victim", ["covey", "supervisor", "agent"])
def test_a_killed_covey_leaves_no_container(covey: Covey, podman: Podman, victim: str) -> None:
    running = start_two_sleepers(covey, podman)
    agent = next(pid for pid, name in covey.processes().items() if name.startswith("agent"))
    pids = {"covey": running.process.pid, "supervisor": parent_of(agent), "agent": agent}
    os.kill(pids[victim], signal.SIGKILL)
    if victim == "supervisor":
        running.await_output("taken the job over")
        assert len(podman.containers()) == 2
        running.press_ctrl_c()
    running.finish(None)
    # Podman's listing can fail while a container is being removed.
    covey.await_no_processes()
    assert podman.containers() == []


def test_a_secret_is_in_no_command_line(covey: Covey) -> None:
    token = f"token-{os.urandom(8).hex()}"
    main = container(
        "echo $TOKEN > $COVEY_OUTPUT/seen; echo up $TOKEN; exec sleep 600",
        env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}}],
    )
    documents = [core_object("Secret", "login", stringData={"token": token}), one_pod(main)]
    running = covey.start("run", write(covey, documents), "--container", "--output", "./out")
    running.await_output("] up ***")
    assert (covey.cwd / "out/seen").read_text() == token + "\n"
    lines = [read_proc(pid, "cmdline") for pid in covey.processes()]
    assert any(b"--env=TOKEN\0" in line for line in lines)
    assert not any(token.encode() in line for line in lines)
    running.press_ctrl_c()
    running.finish(None)
