"""The same rule for files where ranks share no disk with the store, or with each other."""

import json
import os
from pathlib import Path

import pytest
from harness import files_in, wait_until
from kube import IMAGE, Kube
from manifests import container
from serving import Server

COUNT = "echo $COVEY_ATTEMPT >>count; echo $COVEY_ATTEMPT >>$COVEY_OUTPUT/count"


@pytest.mark.parametrize("supervisor", ["cluster", "client"])
def test_two_ranks_that_write_one_name_both_keep_their_file(kube: Kube, supervisor: str) -> None:
    kube.set_target(supervisor=supervisor)
    script = "for d in . $COVEY_OUTPUT; do echo $COVEY_RANK >>$d/results.csv; echo x >$d/same; done"
    spec = f"command: {script}\nroles: {{worker: {{replicas: 2}}}}"
    kube.run(spec)
    kube.run(spec, "--output", "last")
    # Both start again from rank 0's file.
    files = {"results.csv": "0\n0\n", "results.csv.from-worker-1": "1\n", "same": "x\n"}
    files["results.csv.from-worker-1.2"] = "0\n1\n"
    assert kube.covey.fetch() == files | {f"workdir/{name}": files[name] for name in files}


def test_an_edit_is_not_hidden_by_an_earlier_pods_copy_of_the_file(kube: Kube) -> None:
    for text, words in (("old", ()), ("new", ("--output", "last"))):
        kube.covey.write("train.sh", f"echo {text}")
        assert kube.run("command: chmod +x train.sh; sh train.sh", *words).texts == [text]


@pytest.mark.parametrize("start", ["/", "/usr/src/app"])
def test_what_a_manifest_writes_into_its_image_is_kept_and_given_back(kube: Kube, start) -> None:
    script = """
        mkdir -p ckpt /results /root/.cache; echo x >/root/.cache/c; echo x >>/etc/passwd
        cat ckpt/last || :
        echo w >>ckpt/m.pt; ln -sf $(pwd -P)/ckpt/m.pt ckpt/last; echo r >/results/r
        [ $(wc -l <ckpt/m.pt) -gt 1 ]"""
    main = container(script, "pytorch", image=IMAGE, workingDir=start)
    master = {"restartPolicy": "OnFailure", "template": {"spec": {"containers": [main]}}}
    manifest = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "own"}}
    spec = json.dumps(manifest | {"spec": {"pytorchReplicaSpecs": {"Master": master}}})
    kube.run(spec)
    assert kube.run(spec, "--output", "last").texts == ["w", "w"]
    root = "workdir/container-root"
    saved = {f"{root}{start.rstrip('/')}/ckpt/{name}": "w\nw\nw\n" for name in ("m.pt", "last")}
    assert kube.covey.fetch() == saved | {f"{root}/results/r": "r\n"}


def test_shipped_code_keeps_its_writes_to_the_container_but_for_those_ignored(kube: Kube) -> None:
    kube.covey.write(".coveyignore", "container-root/data")
    kube.run("command: mkdir -p /data /usr/src; echo | tee /data/d /usr/src/r /usr/bin/tool")
    assert kube.covey.fetch() == {"workdir/container-root/usr/src/r": "\n"}
    locked = {"name": "main", "securityContext": {"readOnlyRootFilesystem": True}}
    spec = {"command": "true", "roles": {"worker": {"pod": {"spec": {"containers": [locked]}}}}}
    said = kube.run(json.dumps(spec), "--output", "last").err
    assert "worker-0 starts without the earlier files of /usr/src" in said
    assert kube.covey.fetch() == {"workdir/container-root/usr/src/r": "\n"}


def test_a_role_starts_with_the_files_of_one_that_it_waited_for(kube: Kube) -> None:
    result = kube.run("""
        roles:
          prepare: {command: echo rows >data}
          train: {command: cat data, dependsOn: {prepare: succeeded}}
    """)
    assert result.texts == ["rows"]


def test_pods_that_stay_for_the_next_attempt_get_each_others_files(kube: Kube) -> None:
    kube.set_target(pod=kube.conda_pod("torch"))
    kube.add_claim("out")
    kube.covey.write(
        "train.py",
        """
        import os, pathlib, time
        saved = pathlib.Path("ckpt")
        if os.environ["COVEY_ATTEMPT"] == "2":
            print(saved.read_text())
        elif os.environ["COVEY_RANK"] == "0":
            saved.write_text("step 7")
            raise SystemExit(1)
        else:
            time.sleep(600)
        """,
    )
    spec = {"command": "python train.py", "preload": ["json"], "retries": 1}
    spec |= {"output": {"claim": "out"}, "roles": {"worker": {"replicas": 2}}}
    assert kube.run(json.dumps(spec)).texts == ["step 7", "step 7"]
    assert kube.covey.fetch() == {"workdir/ckpt": "step 7"}


@pytest.mark.parametrize("loss", ["evicted", "killed"])
def test_a_lost_pods_files_reach_the_next_one(kube: Kube, loss: str) -> None:
    covey = kube.covey
    first = "echo 1 >old; exec 3>torn; echo half >&3; trap 'echo 3 >last; exit' TERM; echo up"
    first += "; until [ -e /tmp/go ]; do sleep 0.1; done; rm old; echo 2 >new; sleep 600 & wait"
    command = f"if [ $COVEY_ATTEMPT = 1 ]; then {first}; else rm -f job.yaml; ls; fi"
    job = kube.start(json.dumps({"command": command, "retries": 1}))
    job.await_output("] up")
    [pod] = kube.names("pods", "-l", "covey.dev/role")
    [supervisor] = set(kube.names("pods")) - {pod}

    def await_collected(*names: str) -> None:
        look = ("exec", supervisor, "--", "ls", "/covey/job/workdir")
        wait_until(lambda: tuple(kube(*look).split()) == names, f"{names} to be collected")

    await_collected("old")
    kube("exec", pod, "--", "touch", "/tmp/go")
    if loss == "killed":
        await_collected("new")
        kube("exec", pod, "--", "sh", "-c", "kill -9 -1", check=False)
    else:
        wait_until(lambda: "new" in kube("exec", pod, "--", "ls", "/covey/code"), "the next file")
    kube("delete", "pod", pod, "--wait=false", check=False)
    expected = ["last", "new", "torn"] if loss == "evicted" else ["new"]
    assert job.finish().texts[1:] == expected
    assert sorted(covey.fetch()) == [f"workdir/{name}" for name in expected]


def test_a_lost_pod_leaves_no_checkpoint_with_shards_of_two_steps(kube: Kube) -> None:
    first = "echo 1 >shard$COVEY_RANK; trap 'echo 2 >shard$COVEY_RANK; exit' TERM; echo up"
    command = f"[ $COVEY_ATTEMPT != 1 ] || {{ {first}; sleep 600 & wait; }}; echo has=$(cat shard?)"
    roles = {"worker": {"replicas": 2}}
    job = kube.start(json.dumps({"command": command, "retries": 1, "roles": roles}))
    job.await_output("] up", 2)
    pods = sorted(kube.names("pods", "-l", "covey.dev/role"))
    [supervisor] = set(kube.names("pods")) - set(pods)
    look = ("exec", supervisor, "--", "ls", "/covey/job/workdir")
    wait_until(lambda: kube(*look).split() == ["shard0", "shard1"], "both shards")
    kube("exec", pods[1], "--", "sh", "-c", "kill -9 -1", check=False)
    kube("delete", "pod", pods[1], "--wait=false", check=False)
    result = job.finish()
    assert [text for text in result.texts if text != "up"] == ["has=1 1"] * 2
    assert ".covey-incomplete/1" in result.err
    assert kube.covey.fetch() == {
        "workdir/shard0": "1\n",
        "workdir/shard1": "1\n",
        "workdir/.covey-incomplete/1/worker-0/shard0": "2\n",
    }


def test_a_remote_server_brings_files_from_a_claim(kube: Kube) -> None:
    covey = kube.covey
    kube.add_claim("out")
    Server(covey).use_remotely()
    spec = covey.job(f"command: {COUNT}\noutput: {{claim: out}}")
    covey("attach", covey("submit", spec, "--on", "kubernetes").out.strip())
    assert covey.fetch() == {"count": "1\n", "workdir/count": "1\n"}


def test_results_stay_in_the_shared_directory_until_rm_with_output(slurm) -> None:
    covey = slurm.covey
    shared = covey.root / "shared"
    slurm.set_target(sharedDir=str(shared))
    covey.write("train.py", "code")

    def finish(script: str, *words: str) -> str:
        job = covey("submit", "--on", "slurm", *words, "--", "sh", "-c", script).out.strip()
        covey("wait", job)
        return job

    finish("true")
    first = finish(COUNT)
    second = finish(COUNT, "--output", first)
    assert covey.fetch(second) == {"count": "1\n1\n", "workdir/count": "1\n1\n"}
    assert files_in(Path(covey.status(first)["logs"]).with_name("code")) == {}
    assert str(shared / "jobs" / first) in covey("rm", first).err
    covey("rm", "--output", second)
    wait_until(lambda: os.listdir(shared / "jobs") == [first], "the rest to be removed")
    assert files_in(shared / "jobs") == {f"{first}/code/count": "1\n"}
