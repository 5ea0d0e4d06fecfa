"""`covey run --on kubernetes`: what a job finds in its pods, and what it leaves."""

import json
import re
import signal

import pytest
from harness import Covey, wait_until
from kube import COVEY_IMAGE, IMAGE, Kube
from manifests import container, core_object, kubeflow, replicas, write
from serving import await_state

RANKS = """
framework: pytorch
command: >
  echo rank=$RANK local=$LOCAL_RANK world=$WORLD_SIZE here=$LOCAL_WORLD_SIZE node=$GROUP_RANK
  role=$COVEY_ROLE replica=$COVEY_REPLICA attempt=$COVEY_ATTEMPT code=$(cat data/note.txt);
  echo $RANK > $COVEY_OUTPUT/rank-$RANK
roles:
  worker: {replicas: 2, processes: 2}
"""


@pytest.mark.parametrize(
    "options",
    [{}, {"supervisor": "client"}, {"agentImage": COVEY_IMAGE}],
    ids=["uploaded", "supervised-here", "agent-image"],
)
def test_a_job_has_the_ranks_of_a_local_run_and_leaves_only_logs_and_output(
    kube: Kube, options: dict[str, str]
) -> None:
    covey = kube.covey
    covey.write("data/note.txt", "shipped")
    kube.set_target("prod", **options)
    local = covey.run(RANKS)
    there = covey.run(RANKS, "--on", "prod")
    assert len(there.lines) == 4
    assert sorted(there.lines) == sorted(local.lines)
    assert kube.leftovers() == []

    assert sorted(covey("logs", "last").lines) == sorted(local.lines)
    status = covey.status()
    assert (status["state"], status["target"]) == ("Succeeded", "kubernetes")
    covey("cp", "last", "home")
    copied = {path.name: path.read_text() for path in (covey.cwd / "home").iterdir()}
    assert copied == {f"rank-{rank}": f"{rank}\n" for rank in range(4)}
    covey.await_no_processes()


def test_what_a_pod_is_given(kube: Kube) -> None:
    covey = kube.covey
    data, output = kube.add_claim("data"), kube.add_claim("results")
    (data / "input").write_text("claimed")
    kube.apply(core_object("Secret", "keys", stringData={"api": "from-the-cluster"}))
    covey.env["MY_TOKEN"] = "from-this-machine"
    covey.env["NOT_MENTIONED"] = "stays"
    covey.write("password", "from-a-file\n")
    covey.write(".coveyignore", "large\n")
    covey.write("large", "")
    kube.set_target(interface="eth0", shm="96Mi", pod={"metadata": {"labels": {"site": "a"}}})
    job = kube.start(
        """
        name: A very long name, with Ünïcode, that no object of Kubernetes could have as its own
        framework: pytorch
        env:
          ONE: {fromEnv: MY_TOKEN}
          TWO: {secret: keys/api}
          THREE: {fromFile: password}
          TEXT: "$(HOME) $$ 'a' \\"b\\""
        volumes: [{mountPath: /data, claim: data, readOnly: true}]
        output: {claim: results}
        command: |
          echo secrets=$ONE,$TWO,$THREE lengths=${#ONE},${#TWO},${#THREE} other=$NOT_MENTIONED
          echo "$TEXT"
          echo data=$(cat /data/input) files=$(ls | tr '\\n' ,)
          echo nccl=$NCCL_SOCKET_IFNAME gloo=$GLOO_SOCKET_IFNAME key=$COVEY_JOB_KEY
          echo shm=$(df -m /dev/shm | awk 'NR == 2 {print $1 "," $2}')
          mkdir -p $COVEY_OUTPUT/models; echo weights > $COVEY_OUTPUT/models/best
          echo waiting; until [ -e /data/go ]; do sleep 0.1; done
        roles:
          worker:
            resources: {cpu: 10m, memory: 200Mi}
            pod:
              metadata: {annotations: {team: vision}}
              spec:
                containers:
                  - {name: own}
                  - {name: side, image: "localhost/base:1", command: [echo, beside]}
        """
    )
    job.await_output("waiting")
    [pod] = kube.replica_pods()
    assert pod["metadata"]["labels"]["site"] == "a"
    assert pod["metadata"]["annotations"]["team"] == "vision"
    assert pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "200Mi"
    [service] = kube.items("services")
    assert service["spec"]["clusterIP"] == "None"
    assert all(each["metadata"]["ownerReferences"] for each in (pod, service))
    assert "from-this-machine" not in json.dumps(kube.items("pods,configmaps"))
    (data / "go").touch()

    result = job.finish()
    assert sorted(result.texts) == sorted(
        [
            "secrets=***,***,*** lengths=17,16,11 other=",
            "$(HOME) $$ 'a' \"b\"",
            "data=claimed files=job.yaml,",
            "nccl=eth0 gloo=eth0 key=",
            "shm=tmpfs,96",
            "waiting",
            "beside",
        ]
    )
    assert (output / "models/best").read_text() == "weights\n"
    assert covey.status()["output"] == "claim:results"
    covey("cp", "last:models/best", "home")
    assert (covey.cwd / "home/best").read_text() == "weights\n"
    assert "absent" in covey("cp", "last:absent", "home", code=2).err
    wait_until(lambda: not kube.names("pods"), "the pods that read it to go")


def test_git_code_is_fetched_here_and_a_manifest_keeps_its_objects(kube: Kube) -> None:
    covey = kube.covey
    covey.write("project/train.sh", "echo version=1")
    covey.commit(covey.cwd / "project", "v1")
    covey.write("project/train.sh", "echo version=2")
    covey.commit(covey.cwd / "project", "v2")
    assert kube.run("code: {git: project, ref: v1}\ncommand: sh train.sh").texts == ["version=1"]

    settings = {"envFrom": [{"configMapRef": {"name": "settings"}}], "image": IMAGE}
    script = "ping -c1 $MASTER_ADDR >/dev/null; echo $LEVEL $(hostname) $RANK"
    # The job ends with its master.
    release = "until nc $MASTER_ADDR 7000 2>/dev/null; do sleep 0.2; done"
    roles = {
        "Master": replicas(container(f"{script}; nc -l -p 7000", "pytorch", **settings)),
        "Worker": replicas(container(f"{script}; {release}", "pytorch", **settings)),
    }
    objects = [core_object("ConfigMap", "settings", data={"LEVEL": "high"})]
    file = write(covey, [*objects, kubeflow("PyTorchJob", roles)])
    result = covey("run", file, "--on", "kubernetes")
    assert sorted(result.texts) == ["high demo-master-0 0", "high demo-worker-0 1"]
    wait_until(lambda: kube.names("configmaps") == ["kube-root-ca.crt"], "its objects to go")


def test_a_job_cannot_change_the_objects_of_another(kube: Kube) -> None:
    spec = """
        params: {lr: one, seconds: 0}
        objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: hp}, data: {lr: "${{ lr }}"}}]
        command: sleep ${{ seconds }}
        """
    first = kube.run(spec, "--set", "seconds=600", "--detach")
    assert "this machine" not in first.err
    kube.covey.close()  # Once it has been detached, it does without this machine.
    assert "with other contents" in kube.run(spec, "--set", "lr=two", code=1).err
    kube.run(spec)
    assert kube.get("configmap", "hp")["data"] == {"lr": "one"}
    assert kube.covey.status(first.out.strip())["state"] == "Running"


def test_a_role_may_leave_its_command_to_the_image(kube: Kube) -> None:
    main = container(None, "tensorflow", image=IMAGE, args=["sh", "-c", "echo $TF_CONFIG; exit 4"])
    file = write(kube.covey, kubeflow("TFJob", {"Worker": replicas(main, count=2)}))
    result = kube.covey("run", file, "--on", "kubernetes", code=1)
    assert len(json.loads(result.texts[0])["cluster"]["worker"]) == 2
    assert "exited with code 4" in result.err
    assert "only what it writes to a volume is kept; pass --command" in result.err
    assert kube.leftovers() == []


@pytest.mark.parametrize("supervisor", ["cluster", "client"])
def test_ctrl_c_gives_the_grace_period_and_cleans_up(kube: Kube, supervisor: str) -> None:
    kube.set_target(supervisor=supervisor)
    job = kube.start(
        """
        gracePeriod: 10m
        command: trap 'echo saved; exit' TERM; echo up; sleep 600 & wait
        roles: {worker: {replicas: 2}}
        """
    )
    job.await_output("] up", 2)
    job.press_ctrl_c()
    assert job.finish(130).texts.count("saved") == 2
    assert kube.covey.status()["state"] == "Cancelled"
    assert kube.leftovers() == []


def test_with_its_client_killed_a_job_restarts_and_times_out(kube: Kube) -> None:
    covey = kube.covey
    shared = kube.add_claim("shared")
    job = kube.start(
        """
        retries: 1
        timeout: 45s
        output: {claim: shared}
        command: |
          echo attempt=$COVEY_ATTEMPT; cd $COVEY_OUTPUT; touch began-$COVEY_ATTEMPT
          trap 'touch stopped; exit' TERM
          until [ -e fail-$COVEY_ATTEMPT ]; do sleep 0.1; done; exit 1
        """
    )
    job.await_output("attempt=1")
    covey.close()
    (shared / "fail-1").touch()
    wait_until((shared / "stopped").exists, "the timeout")
    assert (shared / "began-2").exists()
    wait_until(lambda: not kube.replica_pods(), "the pods to go")

    attached = covey("attach", "last", code=1)
    assert attached.values("attempt") == ["1", "2"]
    status = covey.status()
    assert (status["state"], status["cause"], status["attempt"]) == ("Failed", "timeout", 2)
    assert kube.leftovers() == []


def test_a_closed_terminal_leaves_the_job_running(kube: Kube) -> None:
    covey = kube.covey
    job = kube.start("command: echo up; sleep 600")
    job.await_output("] up")
    job.send(signal.SIGHUP)
    job.finish(None)
    assert covey.status()["state"] == "Running"
    covey("cancel", "last")
    covey("wait", "last", code=1)
    assert kube.leftovers() == []


def test_a_servers_queue_runs_suspends_and_resumes_jobs_there(kube: Kube) -> None:
    covey = kube.covey
    shared = kube.add_claim("shared")
    covey.write("note.txt", "submitted")
    spec = """
        output: {claim: shared}
        command: |
          echo attempt=$COVEY_ATTEMPT note=$(cat note.txt)
          until [ -e $COVEY_OUTPUT/go ]; do sleep 0.1; done
        """
    job = covey("submit", covey.job(spec), "--on", "kubernetes").out.strip()
    covey.write("note.txt", "edited")
    wait_until(lambda: covey("logs", job).lines, "its first line")
    covey("suspend", job)
    await_state(covey, job, "Suspended")
    assert kube.leftovers() == []
    covey("resume", job)
    wait_until(lambda: "2" in covey("logs", job).values("attempt"), "its second attempt")

    covey("server", "stop")
    (shared / "go").touch()
    covey("wait", job)
    assert set(covey("logs", job).values("note")) == {"submitted"}
    assert kube.leftovers() == []


def test_names_stay_legal_and_apart_however_long(kube: Kube) -> None:
    role = "r" * 62
    spec = f"""
        name: {"N" * 250}
        command: echo host=$(hostname)
        roles: {{{role}a: {{replicas: 1}}, {role}b: {{replicas: 1}}}}
        """
    for job in [kube.start(spec), kube.covey.start("run", "job.yaml", "--on", "kubernetes")]:
        hosts = job.finish().values("host")
        assert len(set(hosts)) == 2
        assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", host) for host in hosts)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("target: kubernetes", "image: is required on Kubernetes"),
        ("image: a\ntarget: {type: kubernetes, namespce: b}", "namespace"),
        ("image: a\ntarget: {type: kubernetes, shm: lots}", "job.yaml:3:"),
        ("image: a\ntarget: {type: kubernetes, gang: kueue}", "needs a `queue`"),
        ("image: a\ntarget: kubernetes\nworkdir: absent", "shipWorkdir: false"),
        ("image: a\ntarget: kubernetes\noutput: pod:/data", "none of this job's volumes"),
        ("image: a\ntarget: kubernetes\nroles: {w: {workdir: ../b}}", "alone is shipped"),
        (
            "image: a\ntarget: {type: kubernetes, pod: {spec: {nodeSelector: "
            "{kubernetes.io/arch: s390x}}}}",
            "set `agentImage`",
        ),
    ],
)
def test_a_mistake_is_found_with_no_cluster(covey: Covey, spec: str, said: str) -> None:
    assert said in covey.run(f"command: 'true'\n{spec}", code=2).err
    assert covey.jobs() == []


def test_profiles(covey: Covey) -> None:
    covey.env["COVEY_CONFIG"] = str(
        covey.write(
            "config.yaml",
            """
            profiles:
              prod: {type: kubernetes, image: site, interface: ib0}
              broken: {type: kubernetes, supervisor: nobody}
            """,
        )
    )
    spec = "framework: pytorch\ncommand: 'true'"
    assert "ib0" in json.dumps(covey.plan(spec, "--on", "prod"))
    assert "prod" in covey.run(spec, "--on", "prd", code=2).err.split("no profile")[1]
    assert "config.yaml:3:" in covey.run(spec, "--on", "broken", code=2).err
    assert "there is no kubeconfig" in covey.run(spec, "--on", "prod", code=3).err
    assert covey.jobs() == []
