"""What a pod asks for holds on the host, and each system's rules hold while the job runs."""

import base64
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BINARY, Covey, Result, bytes_in, unshare
from manifests import (
    Document,
    await_file,
    claim,
    container,
    core_object,
    kubeflow,
    mounts,
    one_pod,
    replicas,
    run,
    train_job,
    volcano,
    write,
)

NOBODY = 65534
# `chown -R` fails if an earlier job removes one of its files meanwhile.
HAND_OVER = f"""
import contextlib, os, sys
for parent, folders, files in os.walk(sys.argv[1]):
    for name in (".", *folders, *files):
        with contextlib.suppress(FileNotFoundError):
            os.lchown(os.path.join(parent, name), {NOBODY}, {NOBODY})
"""
FOREVER = "exec sleep 600"
# Prints how often this replica has started, and keeps that in $n.
COUNT_STARTS = (
    "me=$COVEY_ROLE-$COVEY_REPLICA; echo >> $me; n=`wc -l < $me`; echo start=$me.$n; touch $me.$n; "
)


def need_views() -> None:
    if not unshare("--mount", "true"):
        pytest.skip("this user cannot make a mount namespace")


@pytest.fixture(params=["root", "user"])
def anyone(request: pytest.FixtureRequest, covey: Covey) -> Iterator[Covey]:
    """A sandbox for root, who mounts directly, and one for a user, who needs a user namespace."""
    need_views()
    if (request.param == "root") == (os.geteuid() == 0):
        yield covey
        return
    if request.param == "root":
        pytest.skip("needs root")
    become = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
    if subprocess.run([*become, "unshare", "-Urm", "true"], check=False).returncode != 0:
        pytest.skip("an ordinary user cannot make a mount namespace")
    # Only root can reach pytest's directories, and perhaps the binary.
    with tempfile.TemporaryDirectory() as root:
        sandbox = Covey(Path(root))
        sandbox.binary = Path(shutil.copy(BINARY, sandbox.bin))
        hand_over = shlex.join([sys.executable, "-S", "-c", HAND_OVER, root])
        sandbox.wrapper = ("sh", "-c", f'{hand_over} && exec "$@"', "sh", *become)
        yield sandbox
        sandbox.close()


@pytest.fixture
def no_namespaces(covey: Covey) -> Covey:
    """The limits are those of a user namespace that ends with the command."""
    forbid = 'for n in user mnt; do echo 0 > /proc/sys/user/max_${n}_namespaces; done; exec "$@"'
    covey.wrapper = ("unshare", "--map-root-user", "sh", "-ec", forbid, "sh")
    if subprocess.run([*covey.wrapper, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot make a user namespace with limits of its own")
    return covey


def starts(result: Result) -> list[str]:
    return result.values("start")


def counted(script: str, count: int = 1, restart: str = "Never") -> Document:
    return replicas(container(COUNT_STARTS + script), count=count, restart=restart)


def test_init_containers_run_first_and_in_order(anyone: Covey) -> None:
    shared = mounts(shared="/covey-shared")
    job = one_pod(
        container("echo order=`cat /covey-shared/log`", volumeMounts=shared),
        initContainers=[
            container(f"printf {name} >> /covey-shared/log", name, volumeMounts=shared)
            for name in "abc"
        ],
        volumes=[{"name": "shared", "emptyDir": {}}],
        count=2,
    )
    job["spec"]["successPolicy"] = "AllWorkers"
    assert run(anyone, job).values("order") == ["abc", "abc"]


def test_a_failed_init_container_fails_the_job_before_the_command(covey: Covey) -> None:
    job = one_pod(container("touch ran"), initContainers=[container("exit 9", "fetch")])
    result = run(covey, job, code=1)
    assert "fetch" in result.err
    assert "exited with code 9" in result.err
    assert not (covey.cwd / "ran").exists()


def test_sidecars_run_beside_the_command_and_stop_with_the_job(covey: Covey) -> None:
    job = one_pod(
        container(f"{await_file('board')}; {await_file('proxy')}"),
        container(f"touch board; {FOREVER}", "board"),
        initContainers=[container(f"touch proxy; {FOREVER}", "proxy", restartPolicy="Always")],
        terminationGracePeriodSeconds=600,
    )
    run(covey, job)
    assert covey.processes() == {}


def test_variables_come_from_objects_fields_and_each_other(covey: Covey) -> None:
    main = container(
        ["sh", "-c", 'env; echo "argument=$0" "escaped=$1" "unknown=$2"'],
        args=["$(BOTH)", "$$(RATE)", "$(HOME)"],
        resources={"limits": {"memory": "64Mi"}},
        envFrom=[{"prefix": "ALL_", "configMapRef": {"name": "settings"}}],
        env=[
            {"name": "RATE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "lr"}}},
            {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "MEMORY", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}},
            {"name": "BOTH", "value": "$(POD)/$(RATE)"},
        ],
    )
    result = run(covey, [core_object("ConfigMap", "settings", data={"lr": "0.5"}), one_pod(main)])
    assert {
        "ALL_lr=0.5",
        "RATE=0.5",
        "POD=demo-worker-0",
        f"MEMORY={64 << 20}",
        "argument=demo-worker-0/0.5 escaped=$(RATE) unknown=$(HOME)",
    } <= set(result.texts)


def test_secrets_reach_the_job_and_neither_its_output_nor_the_store(anyone: Covey) -> None:
    token, key = "token-4f9a1c77", "key-83be02d5"
    encoded = base64.b64encode(token.encode()).decode()
    main = container(
        'echo "$TOKEN $URL $1 `cat /covey-keys/key`" | tee seen; exit 1',
        args=["sh", "$(TOKEN)"],
        env=[
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}},
            {"name": "URL", "value": "db://$(TOKEN)"},
        ],
        volumeMounts=mounts(keys="/covey-keys"),
    )
    documents = [
        core_object("Secret", "login", data={"token": encoded}),
        core_object("Secret", "keys", stringData={"key": key}),
        one_pod(main, volumes=[{"name": "keys", "secret": {"secretName": "keys"}}]),
    ]
    result = run(anyone, documents, code=1)
    assert (anyone.cwd / "seen").read_text() == f"{token} db://{token} {token} {key}\n"
    assert "db://***" in result.out
    shown = [result, anyone("plan", "job.yaml"), anyone("plan", "--json", "job.yaml")]
    texts = [each.out_bytes + each.err_bytes for each in shown]
    texts += bytes_in(anyone.store).values()
    for secret in (token, encoded, key):
        assert not [text for text in texts if secret.encode() in text]


def test_volumes_are_mounted_without_touching_the_host(anyone: Covey) -> None:
    data = anyone.write("data/part/rows", "12").parents[1]
    host = anyone.write("host/rows", "34").parent
    paths = mounts(settings="/etc/covey-settings", host="/usr/covey-host/deep")
    paths += [
        {"name": "data", "mountPath": "/covey-data"},
        {"name": "data", "mountPath": "/covey-part", "subPath": "part", "readOnly": True},
        {"name": "settings", "mountPath": "/etc/covey-lr", "subPath": "lr"},
    ]
    script = """
        cat /etc/covey-settings/lr /etc/covey-lr /covey-part/rows /usr/covey-host/deep/rows; echo
        for place in /covey-data /usr/covey-host/deep /covey-part /etc/covey-settings; do
          if touch $place/new; then echo wrote=$place; fi
        done
        echo user=`id -u`
    """
    volumes = [
        claim("data", "training-data"),
        {"name": "host", "hostPath": {"path": str(host)}},
        {"name": "settings", "configMap": {"name": "settings"}},
    ]
    documents = [
        core_object("ConfigMap", "settings", data={"lr": "0.5,"}),
        one_pod(container(script, volumeMounts=paths), volumes=volumes),
    ]
    result = run(anyone, documents, "--volume", "training-data=data")
    assert "0.5,0.5,1234" in result.texts
    assert result.values("wrote") == ["/covey-data", "/usr/covey-host/deep"]
    assert result.values("user") == [str((data / "new").stat().st_uid)]
    assert (host / "new").exists()
    for path in [*(mount["mountPath"] for mount in paths), "/usr/covey-host"]:
        assert not os.path.lexists(path)


def test_projected_files_have_the_pods_facts_and_their_modes(anyone: Covey) -> None:
    facts = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in ("name", "labels")
    ]
    script = {"name": "code", "items": [{"key": "show", "path": "show", "mode": 0o755}]}
    sources = [{"downwardAPI": {"items": facts}}, {"configMap": script}]
    job = one_pod(
        container(["/covey-pod/show"], volumeMounts=mounts(pod="/covey-pod")),
        volumes=[{"name": "pod", "projected": {"sources": sources}}],
        count=2,
    )
    job["spec"]["successPolicy"] = "AllWorkers"
    job["spec"]["tfReplicaSpecs"]["Worker"]["template"]["metadata"] = {"labels": {"team": "a"}}
    show = "#!/bin/sh\necho `cat /covey-pod/name` `cat /covey-pod/labels`"
    result = run(anyone, [core_object("ConfigMap", "code", data={"show": show}), job])
    assert sorted(result.texts) == [f'demo-worker-{n} team="a"' for n in (0, 1)]


def test_a_hook_and_a_pods_deadline_are_warned_of(covey: Covey) -> None:
    main = container("true", lifecycle={"postStart": {"exec": {"command": ["touch", "ran"]}}})
    errors = run(covey, one_pod(main, activeDeadlineSeconds=5)).err
    assert "lifecycle.postStart: hooks are not run" in errors
    assert "activeDeadlineSeconds: a pod's own deadline has no effect" in errors


def test_an_empty_dir_at_tmp_leaves_the_job_its_own_directories(anyone: Covey) -> None:
    anyone.write("input", "rows=7\n")
    with tempfile.NamedTemporaryFile(dir="/tmp") as outside:
        script = f"test ! -e {outside.name}; cat input; touch $COVEY_OUTPUT/model"
        main = container(script, volumeMounts=mounts(tmp="/tmp"))
        job = one_pod(main, volumes=[{"name": "tmp", "emptyDir": {}}])
        assert run(anyone, job, "--output", "./out").values("rows") == ["7"]
    assert (anyone.cwd / "out/model").exists()


def test_a_claim_that_is_not_supplied_names_the_flag(covey: Covey) -> None:
    main = container("touch ran", volumeMounts=mounts(data="/covey-data"))
    result = run(covey, one_pod(main, volumes=[claim("data", "training-data")]), code=2)
    assert "--volume training-data=DIR" in result.err
    assert covey.jobs() == []


def test_a_working_dir_that_only_the_image_has_shows_the_workdir(anyone: Covey) -> None:
    anyone.write("train.sh", "echo here=`pwd -P`; touch model")
    result = run(anyone, one_pod(container(["sh", "train.sh"], workingDir="/opt/covey-app")))
    assert result.values("here") == ["/opt/covey-app"]
    assert (anyone.cwd / "model").exists()
    assert not Path("/opt/covey-app").exists()


def test_pods_have_names_that_resolve_and_volcanos_host_files(anyone: Covey) -> None:
    before = socket.gethostname(), Path("/etc/hosts").read_text(), Path("/etc/volcano").exists()
    script = """
        echo name=`uname -n`,$HOSTNAME,$VC_TASK_INDEX
        for host in `cat /etc/volcano/worker.host` demo-ps-0.demo.default.svc.cluster.local; do
          echo found=$host@`getent hosts $host | cut -d' ' -f1`
        done
    """
    tasks = {"ps": replicas(container("true")), "worker": replicas(container(script), count=2)}
    result = run(anyone, volcano(tasks, plugins={"env": [], "svc": []}))
    assert result.values("name") == [f"demo-worker-{n},demo-worker-{n},{n}" for n in (0, 1)]
    hosts, addresses = zip(
        *(x.split("@") for x in sorted(set(result.values("found")))), strict=True
    )
    assert hosts[1:] == ("demo-worker-0.demo", "demo-worker-1.demo")
    assert len({address for address in addresses if address.startswith("127.")}) == 3
    after = socket.gethostname(), Path("/etc/hosts").read_text(), Path("/etc/volcano").exists()
    assert after == before


def test_ssh_reaches_a_pod_that_only_runs_sshd(anyone: Covey) -> None:
    script = """
        mkdir -p /var/run/sshd; /usr/sbin/sshd
        for host in `cat /etc/volcano/node.host`; do ssh $host 'echo on=`uname -n`'; done
    """
    tasks = {
        "head": replicas(container(script)),
        "node": replicas(container("mkdir -p /var/run/sshd; /usr/sbin/sshd -D"), count=2),
    }
    result = run(anyone, volcano(tasks, plugins={"ssh": [], "svc": []}))
    assert result.values("on") == ["demo-node-0", "demo-node-1"]


def test_without_namespaces_a_mount_is_refused(no_namespaces: Covey) -> None:
    main = container("true", volumeMounts=mounts(work="/covey-work"))
    job = one_pod(main, volumes=[{"name": "work", "emptyDir": {}}])
    result = run(no_namespaces, job, code=2)
    assert "mount namespaces are forbidden" in result.err
    assert "--container" in result.err
    assert "No space left" not in result.err


def test_without_namespaces_a_job_with_no_mounts_runs(no_namespaces: Covey) -> None:
    tasks = {"worker": replicas(container("echo hosts=$VC_WORKER_HOSTS"))}
    result = run(no_namespaces, volcano(tasks, plugins={"svc": []}))
    assert result.err.count("mount namespaces are forbidden") == 1
    assert result.values("hosts") == ["127.0.0.1"]
    assert "$COVEY_HOSTS_DIR" in result.err
    assert "$COVEY_HOST" not in run(no_namespaces, one_pod(container("true"))).err


def test_one_note_says_that_images_are_not_used(covey: Covey) -> None:
    roles = {"Chief": replicas(container("true")), "Worker": replicas(container("true"), count=2)}
    result = run(covey, kubeflow("TFJob", roles))
    assert result.err.count("'localhost/trainer' is not used") == 1


def test_command_fills_in_for_an_entry_point(covey: Covey) -> None:
    job = one_pod(container(None, args=["two words", "$(COVEY_ROLE)"]))
    assert "--command" in run(covey, job, code=2).err
    for command in ("printf %s, first", "true && printf '%s,' first"):
        assert run(covey, job, "--command", command).texts == ["first,two words,worker,"]


@pytest.mark.parametrize(
    ("submitter", "complaint", "code"), [("yarn", "YARN is not", 2), ("k8s", "no kubeconfig", 3)]
)
def test_a_submarine_submitter_is_overridden_by_on(
    covey: Covey, submitter: str, complaint: str, code: int
) -> None:
    spec = {
        "name": "demo",
        "librarySpec": {"name": "TensorFlow", "image": "trainer", "cmd": "echo ran=yes"},
        "submitterSpec": {"type": submitter},
        "taskSpecs": {"Worker": {"replicas": 1, "resources": "cpu=1,memory=64M"}},
    }
    refused = run(covey, spec, code=code)
    assert complaint in refused.err
    assert "--on local" in refused.err
    assert run(covey, spec, "--on", "local").values("ran") == ["yes"]


def test_a_native_job_has_code_and_volumes(anyone: Covey) -> None:
    repository = anyone.write("repository/train.sh", "cat /covey-data/rows; ! touch /covey-data/x")
    anyone.commit(repository.parent, tag="v1")
    anyone.write("repository/train.sh", "exit 1")
    anyone.commit(repository.parent, tag="v2")
    anyone.write("data/rows", "rows=7\n")
    spec = """
        code: {git: repository, ref: v1}
        volumes: [{mountPath: /covey-data, path: data, readOnly: true}]
        command: sh train.sh
    """
    assert anyone.run(spec).values("rows") == ["7"]
    assert "cannot fetch 'v3'" in anyone.run(spec.replace("v1", "v3"), code=2).err


def test_kubeflow_restarts_only_the_replica_that_failed(covey: Covey) -> None:
    roles = {
        "Master": counted(await_file("worker-0.3")),
        "Worker": counted("[ $n = 3 ]", restart="OnFailure"),
    }
    result = run(covey, kubeflow("PyTorchJob", roles))
    assert starts(result) == ["master-0.1", "worker-0.1", "worker-0.2", "worker-0.3"]


def test_kubeflow_gives_up_at_the_backoff_limit(covey: Covey) -> None:
    roles = {"Master": counted("exit 4", restart="OnFailure")}
    result = run(covey, kubeflow("PyTorchJob", roles, runPolicy={"backoffLimit": 1}), code=1)
    assert starts(result) == ["master-0.1", "master-0.2"]


def restarting(script: str) -> dict[str, Document]:
    pods = counted(script, restart="OnFailure")
    command = pods["template"]["spec"]["containers"][0]["command"]
    return {
        "kubeflow": kubeflow("PyTorchJob", {"Master": pods}),
        "volcano": volcano({"master": pods}),
        "trainer": train_job("torch-distributed", trainer={"command": command}),
    }


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("system", ["kubeflow", "volcano", "trainer"])
def test_retries_overrides_any_restart_policy(covey: Covey, system: str, retries: int) -> None:
    result = run(covey, restarting("exit 4")[system], "--retries", retries, code=1)
    assert len(starts(result)) == 1 + retries
    assert "exited with code 4" in result.err


@pytest.mark.parametrize("command", ["no-such-program", ["no-such-program"]], ids=["sh", "argv"])
def test_a_missing_command_is_not_restarted_for_ever(covey: Covey, command: str) -> None:
    pods = replicas(container(command), restart="OnFailure")
    for job in (kubeflow("PyTorchJob", {"Master": pods}), volcano({"master": pods})):
        assert "command not found" in run(covey, job, code=1).err
        assert covey.status()["attempt"] == 1


@pytest.mark.parametrize(("version", "code"), [("v1", 1), ("v2beta1", 0)])
def test_a_failed_mpi_worker_fails_only_a_v1_job(covey: Covey, version: str, code: int) -> None:
    roles = {"Launcher": counted(await_file("go")), "Worker": counted("exit 5")}
    running = covey.start("run", write(covey, kubeflow("MPIJob", roles, version)))
    running.await_output("exited with code 5")
    (covey.cwd / "go").touch()
    running.finish(code)


def test_exit_code_policy_restarts_after_a_high_code_and_not_a_low_one(covey: Covey) -> None:
    roles = {"Worker": counted("[ $n != 1 ] || exit 137; exit 3", restart="ExitCode")}
    result = run(covey, kubeflow("TFJob", roles), code=1)
    assert starts(result) == ["worker-0.1", "worker-0.2"]
    assert "exited with code 3" in result.err


def test_a_tfjob_succeeds_with_worker_0(covey: Covey) -> None:
    script = f"[ $COVEY_REPLICA = 0 ] || {FOREVER}; {await_file('worker-1.1')}"
    roles = {"Ps": counted(FOREVER), "Worker": counted(script, count=2)}
    for role in roles.values():
        role["template"]["spec"]["terminationGracePeriodSeconds"] = 1
    run(covey, kubeflow("TFJob", roles))
    assert covey.processes() == {}


def test_a_deadline_fails_a_kubeflow_job(covey: Covey) -> None:
    job = kubeflow("TFJob", {"Worker": counted(FOREVER)}, runPolicy={"activeDeadlineSeconds": 1})
    run(covey, job, code=1)
    assert covey.status()["state"] == "Failed"


def test_volcano_completes_the_job_with_one_task(covey: Covey) -> None:
    policies = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    tasks = {
        "ps": counted(FOREVER),
        "worker": counted(await_file("ps-0.1"), count=2) | {"policies": policies},
    }
    assert starts(run(covey, volcano(tasks))) == ["ps-0.1", "worker-0.1", "worker-1.1"]
    assert covey.processes() == {}


def test_volcano_restarts_the_whole_job_up_to_max_retry(covey: Covey) -> None:
    tasks = {"ps": counted(FOREVER), "worker": counted(await_file("ps-0.$n") + "; exit 1")}
    job = volcano(tasks, maxRetry=2, policies=[{"event": "PodFailed", "action": "RestartJob"}])
    assert starts(run(covey, job, code=1)) == ["ps-0.1", "ps-0.2", "worker-0.1", "worker-0.2"]


def test_volcano_succeeds_at_min_success(covey: Covey) -> None:
    tasks = {"worker": counted(f"[ $COVEY_REPLICA != 2 ] || {FOREVER}; echo done=$me", count=3)}
    assert run(covey, volcano(tasks, minSuccess=2)).values("done") == ["worker-0", "worker-1"]
    assert covey.processes() == {}


@pytest.mark.parametrize(("available", "code"), [(2, 0), (3, 1)])
def test_volcano_counts_successes_against_min_available(
    covey: Covey, available: int, code: int
) -> None:
    tasks = {"worker": counted("[ $COVEY_REPLICA != 2 ]", count=3) | {"minAvailable": available}}
    assert len(starts(run(covey, volcano(tasks, minAvailable=available), code=code))) == 3
