"""The operator on the shared cluster, under upstream's CRDs where those are at hand."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, Covey, wait_until
from kube import IMAGE, Kube
from manifests import SHARED
from operating import (
    FOREVER,
    NOWHERE,
    await_pods,
    await_state,
    conditions,
    create,
    events_of,
    install_crd,
    job_object,
    kubeflow_job,
    patch,
    pods_of,
    start_operator,
    template,
    uids,
    variables,
)

LABEL = "training.kubeflow.org/"

# The requests of kubeflow-training's TrainingClient.
SDK_CALLS = """
import json, sys, time
from kubernetes import client, config

config.load_kube_config()
namespace, job = sys.argv[1], json.load(sys.stdin)
custom, core = client.CustomObjectsApi(), client.CoreV1Api()
where = ("kubeflow.org", "v1", namespace, "pytorchjobs")
custom.create_namespaced_custom_object(*where, job)
ended = set()
while not ended & {"Succeeded", "Failed"}:
    time.sleep(0.2)
    job = custom.get_namespaced_custom_object(*where, "sum")
    conditions = job.get("status", {}).get("conditions", [])
    ended = {entry["type"] for entry in conditions if entry["status"] == "True"}
selector = "training.kubeflow.org/job-name=sum,training.kubeflow.org/job-role=master"
pods = core.list_namespaced_pod(namespace, label_selector=selector).items
masters = [pod.metadata.name for pod in pods]
options = {"container": "pytorch", "_preload_content": False}
log = core.read_namespaced_pod_log(masters[0], namespace, **options).data.decode()
events = core.list_namespaced_event(namespace).items
events = [event.reason for event in events if event.involved_object.kind == "PyTorchJob"]
listed = custom.list_namespaced_custom_object(*where)["items"]
listed[0]["metadata"].pop("resourceVersion")
listed[0]["spec"]["runPolicy"]["cleanPodPolicy"] = "All"
custom.patch_namespaced_custom_object(*where, "sum", listed[0])
while core.list_namespaced_pod(namespace).items:
    time.sleep(0.2)
custom.delete_namespaced_custom_object(*where, "sum")
print(json.dumps({"job": job, "masters": masters, "log": log, "events": events}))
"""

ALL_REDUCE = (
    "import torch, torch.distributed as d; d.init_process_group('gloo'); "
    "t = torch.tensor([d.get_rank() + 1]); d.all_reduce(t); print('sum', t.item()); "
    "d.destroy_process_group()"
)


@pytest.mark.frameworks
def test_pytorch_trains_through_the_calls_of_kubeflows_sdk(kube: Kube) -> None:
    conda = kube.conda_pod("torch")["spec"]
    start_operator(kube, ["PyTorchJob"])
    script = f'python -c "{ALL_REDUCE}"'
    job = kubeflow_job(
        "PyTorchJob",
        "sum",
        {"Master": (1, script), "Worker": (1, script)},
        pod={"volumes": conda["volumes"]},
        runPolicy={},
    )
    for role in job["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0].update(conda["containers"][0])
    done = subprocess.run(
        [*kube.covey.wrapper, sys.executable, "-c", SDK_CALLS, kube.namespace],
        input=json.dumps(job),
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["masters"] == ["sum-master-0"]
    assert "sum 3" in seen["log"]
    status = seen["job"]["status"]
    assert [(entry["type"], entry["status"]) for entry in status["conditions"]] == [
        ("Created", "True"),
        ("Running", "False"),
        ("Succeeded", "True"),
    ]
    assert status["conditions"][-1]["reason"] == "PyTorchJobSucceeded"
    assert {role: counts["succeeded"] for role, counts in status["replicaStatuses"].items()} == {
        "Master": 1,
        "Worker": 1,
    }
    assert status["startTime"] <= status["completionTime"]
    assert {"SuccessfulCreatePod", "SuccessfulCreateService", "PyTorchJobRunning"} <= {
        *seen["events"]
    }
    assert not kube.names("services")


def test_each_kind_gets_upstreams_names_labels_and_variables(kube: Kube) -> None:
    roles = {
        "TFJob": ["PS", "Worker"],
        "PyTorchJob": ["Master", "Worker"],
        "XGBoostJob": ["Master", "Worker"],
        "PaddleJob": ["Worker"],
        "JAXJob": ["Worker"],
        "MXJob": ["Scheduler", "Server", "Worker"],
    }
    start_operator(kube, [*roles])
    jobs = {
        kind: kubeflow_job(
            kind,
            kind.lower(),
            {role: (2 if role == "Worker" else 1, "true") for role in types},
            "OnFailure",
            NOWHERE,
        )
        for kind, types in roles.items()
    }
    jobs["PyTorchJob"]["spec"]["nprocPerNode"] = "4"
    jobs["MXJob"]["spec"]["jobMode"] = "MXTrain"
    ps = jobs["TFJob"]["spec"]["tfReplicaSpecs"]["PS"]["template"]["spec"]["containers"][0]
    ps["ports"] = [{"name": "tfjob-port", "containerPort": 3333}]
    create(kube, *jobs.values())
    wait_until(lambda: len(pods_of(kube)) == 17, "every pod")
    pods = pods_of(kube)
    assert kube.names("services") == sorted(pods)

    def host(pod: str, port: int) -> str:
        return f"tfjob-{pod}.{kube.namespace}.svc:{port}"

    assert json.loads(variables(pods["tfjob-worker-1"])["TF_CONFIG"]) == {
        "cluster": {
            "ps": [host("ps-0", 3333)],
            "worker": [host("worker-0", 2222), host("worker-1", 2222)],
        },
        "task": {"type": "worker", "index": 1},
        "environment": "cloud",
    }
    expected = {
        "pytorchjob-worker-1": "MASTER_ADDR=pytorchjob-master-0 MASTER_PORT=23456 WORLD_SIZE=12 "
        "RANK=2 PET_NODE_RANK=2 PET_NPROC_PER_NODE=4 PET_NNODES=3 PYTHONUNBUFFERED=1",
        "xgboostjob-worker-1": "MASTER_ADDR=xgboostjob-master-0 MASTER_PORT=9999 WORLD_SIZE=3 "
        "RANK=2 WORKER_PORT=9999 WORKER_ADDRS=xgboostjob-worker-0,xgboostjob-worker-1",
        "paddlejob-worker-0": "PADDLE_MASTER=$(POD_IP_DUMMY):36543 PADDLE_NNODES=2",
        "paddlejob-worker-1": "PADDLE_MASTER=paddlejob-worker-0:36543 PADDLE_JOB_ID=paddlejob",
        "jaxjob-worker-1": "COORDINATOR_ADDRESS=jaxjob-worker-0 COORDINATOR_PORT=6666 "
        "NUM_PROCESSES=2 PROCESS_ID=1",
        "mxjob-worker-1": "DMLC_PS_ROOT_URI=mxjob-scheduler-0 DMLC_PS_ROOT_PORT=9091 "
        "DMLC_ROLE=worker DMLC_WORKER_ID=1 DMLC_NUM_SERVER=1 DMLC_USE_KUBERNETES=1",
    }
    for name, words in expected.items():
        found = variables(pods[name])
        assert {*words.split()} <= {f"{key}={value}" for key, value in found.items()}, found
        assert "OMP_NUM_THREADS" not in found
    labels = {name: pod["metadata"]["labels"] for name, pod in pods.items()}
    assert {name for name in pods if labels[name].get(f"{LABEL}job-role") == "master"} == {
        "tfjob-worker-0",
        "pytorchjob-master-0",
        "xgboostjob-master-0",
        "jaxjob-worker-0",
        "mxjob-server-0",
    }
    service = kube.get("service", "tfjob-ps-0")["spec"]
    assert service["selector"].items() <= labels["tfjob-ps-0"].items()
    assert service["selector"] == {
        f"{LABEL}job-name": "tfjob",
        f"{LABEL}operator-name": "tfjob-controller",
        f"{LABEL}replica-type": "ps",
        f"{LABEL}replica-index": "0",
    }
    assert [port["port"] for port in service["ports"]] == [3333]
    assert pods["tfjob-ps-0"]["spec"]["restartPolicy"] == "OnFailure"

    kube("scale", "pytorchjob/pytorchjob", "--replicas=3")
    grown = await_pods(kube, "pytorchjob", "master-0", "worker-0", "worker-1", "worker-2")
    assert variables(grown["pytorchjob-worker-2"])["PET_NNODES"] == "4"
    kube("scale", "pytorchjob/pytorchjob", "--replicas=1")
    shrunk = await_pods(kube, "pytorchjob", "master-0", "worker-0")
    assert uids(shrunk).items() <= uids(pods).items()
    wait_until(lambda: "pytorchjob-worker-1" not in kube.names("services"), "its Service to go")


def test_run_policies_and_restarts(kube: Kube, tmp_path: Path) -> None:
    start_operator(kube, ["TFJob"])
    marks = {"volumes": [{"name": "marks", "hostPath": {"path": str(tmp_path)}}]}

    def job(name: str, script: str, restart: str = "Never", **policy: object) -> dict[str, object]:
        made = kubeflow_job(
            "TFJob", name, {"Worker": (1, script)}, restart, marks, runPolicy=policy
        )
        main = made["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
        main["volumeMounts"] = [{"name": "marks", "mountPath": "/marks"}]
        return made

    once = "test -e /marks/$COVEY_JOB && exit 0; touch /marks/$COVEY_JOB; exit "
    served = {"PS": (1, FOREVER), "Worker": (1, "true")}
    create(
        kube,
        job("in-place", once + "1", "OnFailure"),
        job("replaced", once + "137", "ExitCode"),
        job("permanent", "exit 3", "ExitCode"),
        job("limited", "exit 4", "OnFailure", backoffLimit=1, cleanPodPolicy="All"),
        job("late", FOREVER, activeDeadlineSeconds=1, cleanPodPolicy="Running"),
        job("fleeting", "true", ttlSecondsAfterFinished=1),
        job("held", FOREVER, suspend=True),
        kubeflow_job("TFJob", "served", served, runPolicy={"cleanPodPolicy": "Running"}),
    )
    assert "startTime" not in await_state(kube, "tfjob", "held", "Suspended")["status"]
    assert not pods_of(kube, "held")
    patch(kube, "tfjob", "held", {"runPolicy": {"suspend": False}})
    resumed = conditions(await_state(kube, "tfjob", "held", "Running"))
    assert resumed["Suspended"]["reason"] == "TFJobResumed"
    patch(kube, "tfjob", "held", {"runPolicy": {"suspend": True}})

    kube("wait", "--for=condition=Succeeded", f"--timeout={PATIENCE}s", "tfjob/in-place")
    assert (
        kube.get("pod", "in-place-worker-0")["status"]["containerStatuses"][0]["restartCount"] == 1
    )
    await_state(kube, "tfjob", "replaced", "Succeeded")
    assert variables(kube.get("pod", "replaced-worker-0"))["COVEY_ATTEMPT"] == "2"
    assert "exited with code 137" in events_of(kube, "replaced")["TFJobRestarting"]
    for name, why in (
        ("permanent", "worker-0) exited with code 3"),
        ("limited", "no retries are left"),
        ("late", "timeout of 1s"),
    ):
        failed = await_state(kube, "tfjob", name, "Failed")
        assert why in conditions(failed)["Failed"]["message"]
        assert "completionTime" in failed["status"]
    counts = await_state(kube, "tfjob", "served", "Succeeded")["status"]["replicaStatuses"]
    assert counts["Worker"]["succeeded"] == 1
    kept = {f"{name}-worker-0" for name in ("in-place", "replaced", "permanent", "served")}
    wait_until(lambda: {*pods_of(kube)} == kept, "the clean-up")
    wait_until(lambda: {*kube.names("services")} == kept, "the Services to go with their pods")
    assert "fleeting" not in kube.names("tfjobs")
    assert kube("get", "tfjob", "held", "--no-headers").split()[1] == "Suspended"


def test_it_leaves_others_jobs_alone_and_fails_only_the_invalid(kube: Kube) -> None:
    def job(name: str, **spec: object) -> dict[str, object]:
        return kubeflow_job("PyTorchJob", name, {"Master": (1, "true")}, pod=NOWHERE, **spec)

    install_crd(kube, "kubeflow.org/v1", "pytorchjobs")
    create(kube, job("theirs"))
    theirs = kube.get("pytorchjob", "theirs")
    owner = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "name": "theirs"}
    metadata = {
        "name": "theirs-elsewhere",
        "labels": {f"{LABEL}job-name": "theirs"},
        "ownerReferences": [{**owner, "uid": theirs["metadata"]["uid"], "controller": True}],
    }
    create(
        kube, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **template("", **NOWHERE)}
    )
    operator = start_operator(kube, ["PyTorchJob"])
    misnamed = job("misnamed")
    misnamed["spec"]["pytorchReplicaSpecs"]["Master"]["template"] = template("true")
    create(
        kube,
        job("managed", runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"}),
        kubeflow_job("PyTorchJob", "two", {"Master": (2, "true")}),
        kubeflow_job("PyTorchJob", "refused", {"Master": (1, "true")}, pod={"dnsPolicy": "Maybe"}),
        misnamed,
        job("n" * 60),
        job("sound"),
    )
    for name, field in (
        ("two", "spec.pytorchReplicaSpecs.Master.replicas"),
        ("misnamed", "spec.pytorchReplicaSpecs.Master.template.spec.containers"),
        ("refused", "spec.dnsPolicy"),
        ("n" * 60, "metadata.name"),
    ):
        failed = conditions(await_state(kube, "pytorchjob", name, "Failed"))["Failed"]
        assert field in failed["message"]
    before = await_pods(kube, "sound", "master-0")
    patch(kube, "pytorchjob", "sound", {"nprocPerNode": "many"})
    wait_until(lambda: "InvalidEdit" in events_of(kube, "sound"), "a word about the edit")
    assert "Failed" not in conditions(kube.get("pytorchjob", "sound"))
    operator.await_output("theirs has another controller's pods")
    assert kube.get("pytorchjob", "theirs") == theirs
    assert "status" not in kube.get("pytorchjob", "managed")
    assert {*pods_of(kube)} == {"theirs-elsewhere", *before}

    # Without pods it changes hands, with the Service that the other controller has left.
    left = {"metadata": metadata | {"name": "theirs-master-0"}, "spec": {"clusterIP": "None"}}
    create(kube, {"apiVersion": "v1", "kind": "Service", **left})
    kube("delete", "pod", "theirs-elsewhere")
    patch(kube, "pytorchjob", "theirs", {"runPolicy": {"backoffLimit": 1}})
    await_pods(kube, "theirs", "master-0")


def test_a_standby_takes_over_from_a_killed_leader(kube: Kube) -> None:
    lease = ("--lease-duration", "15s")
    leader = start_operator(kube, ["CoveyJob"], *lease)
    standby = start_operator(kube, ["CoveyJob"], *lease, leads=False)
    spec = {"image": IMAGE, "command": FOREVER, "framework": "pytorch", "retries": 1}
    spec["roles"] = {"worker": {"replicas": 2}}
    create(kube, job_object("CoveyJob", "calm", spec), job_object("CoveyJob", "hit", spec))
    for name in ("calm", "hit"):
        await_state(kube, "coveyjob", name, "Running")
    before = uids(pods_of(kube))
    leader.send(signal.SIGKILL)
    kube("delete", "pod", "hit-worker-1", "--wait=false")
    standby.await_output("leading")

    def is_second_attempt() -> bool:
        attempts = [variables(pod)["COVEY_ATTEMPT"] for pod in pods_of(kube, "hit").values()]
        return attempts == ["2", "2"]

    wait_until(is_second_attempt, "the whole gang to start again")
    await_state(kube, "coveyjob", "hit", "Running")
    assert uids(pods_of(kube, "calm")).items() < before.items()
    # The retry that has been used is in the cluster too.
    standby.send(signal.SIGTERM)
    standby.finish()
    assert not kube.get("lease", "covey-operator")["spec"].get("holderIdentity")
    third = start_operator(kube, ["CoveyJob"], *lease)
    kube("delete", "pod", "hit-worker-0", "--wait=false")
    failed = conditions(await_state(kube, "coveyjob", "hit", "Failed"))["Failed"]
    assert "worker-0 was lost: its pod was deleted; no retries are left" in failed["message"]
    assert uids(pods_of(kube, "calm")).items() < before.items()

    patch(kube, "lease", "covey-operator", {"holderIdentity": "another"})
    assert "lost the lease" in third.finish(3).err


def test_volcano_jobs_and_train_jobs(kube: Kube) -> None:
    install_crd(kube, "trainer.kubeflow.org/v1alpha1", "trainingruntimes")
    start_operator(kube, ["VolcanoJob", "TrainJob"])

    def task(name: str, replicas: int, script: str, **more: object) -> dict[str, object]:
        pod = template(script, restartPolicy="Never")
        return {"name": name, "replicas": replicas, "template": pod, **more}

    call = (
        "echo $MASTER_ADDR $RANK $VC_TASK_INDEX `cat /etc/volcano/worker.host` `ls /root/.ssh`; "
        "until nc $MASTER_ADDR 7000 </dev/null; do sleep 0.2; done"
    )
    ends_job = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    ring = {
        "schedulerName": "volcano",
        "plugins": {"env": [], "ssh": [], "pytorch": []},
        "tasks": [
            task("master", 1, f"nc -ll -p 7000 -e true & {FOREVER}"),
            task("worker", 2, call, policies=ends_job),
        ],
    }
    doomed = {
        "maxRetry": 2,
        "policies": [{"event": "PodFailed", "action": "RestartJob"}],
        "tasks": [task("only", 1, "exit 9")],
    }
    step = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    node = {"metadata": step, "spec": {"template": template("false", "node")}}
    runtime = {
        "mlPolicy": {"torch": {}},
        "template": {"spec": {"replicatedJobs": [{"name": "node", "template": node}]}},
    }
    script = "echo $PET_NODE_RANK/$PET_NNODES $PET_MASTER_ADDR `hostname`"
    trainer = {"numNodes": 2, "command": ["sh", "-c", script]}
    reference = {"name": "ours", "kind": "TrainingRuntime"}
    create(
        kube,
        job_object("VolcanoJob", "ring", ring),
        job_object("VolcanoJob", "doomed", doomed),
        job_object("TrainJob", "ours", runtime) | {"kind": "TrainingRuntime"},
        job_object("TrainJob", "tune", {"runtimeRef": reference, "trainer": trainer}),
        job_object("TrainJob", "astray", {"runtimeRef": {**reference, "name": "none"}}),
    )
    status = await_state(kube, "vcjob", "ring", "Completed")["status"]
    assert (status["succeeded"], status["minAvailable"]) == (2, 3)
    assert status["taskStatusCount"] == {"worker": {"phase": {"Succeeded": 2}}}
    assert kube("logs", "ring-worker-1").splitlines()[0] == (
        "ring-master-0.ring 2 1 ring-worker-0.ring ring-worker-1.ring "
        "authorized_keys config id_rsa id_rsa.pub"
    )
    pods = await_pods(kube, "ring", "worker-0", "worker-1")
    assert pods["ring-worker-1"]["metadata"]["labels"]["volcano.sh/task-index"] == "1"
    status = await_state(kube, "vcjob", "doomed", "Failed")["status"]
    assert status["retryCount"] == 2
    assert "Restarting" in [entry["status"] for entry in status["conditions"]]

    tune = await_state(kube, "trainjob", "tune", "Complete")
    assert [(job["name"], job["succeeded"]) for job in tune["status"]["jobsStatus"]] == [
        ("node", 1)
    ]
    selector = "jobset.sigs.k8s.io/jobset-name=tune,batch.kubernetes.io/job-completion-index=1"
    assert kube("logs", "-l", selector).strip() == "1/2 tune-node-0-0.tune tune-node-0-1"
    failed = conditions(await_state(kube, "trainjob", "astray", "Failed"))["Failed"]
    assert "spec.runtimeRef.name" in failed["message"]


@pytest.mark.parametrize("scheduler", ["volcano", "plugged"])
def test_a_pod_group_lasts_as_long_as_the_pods(kube: Kube, scheduler: str) -> None:
    if not (SHARED / "reference/crds").exists():
        pytest.skip("upstream's CRDs are not at hand")
    is_volcano = scheduler == "volcano"
    version = "scheduling.volcano.sh/v1beta1" if is_volcano else "scheduling.x-k8s.io/v1alpha1"
    groups = "podgroups." + version.partition("/")[0]
    install_crd(kube, version, "podgroups")
    start_operator(kube, ["JAXJob"], "--gang-scheduler", scheduler)
    policy = {"schedulingPolicy": {"queue": "night", "scheduleTimeoutSeconds": 9}}
    job = kubeflow_job("JAXJob", "gang", {"Worker": (2, "true")}, runPolicy=policy)
    main = job["spec"]["jaxReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    main["resources"] = {"limits": {"nvidia.com/gpu": 3}}
    create(kube, job)
    pod = await_pods(kube, "gang", "worker-0", "worker-1")["gang-worker-1"]
    assert pod["spec"]["schedulerName"] == scheduler
    marks = pod["metadata"]["labels"] | pod["metadata"]["annotations"]
    mark = "scheduling.k8s.io/group-name" if is_volcano else "scheduling.x-k8s.io/pod-group"
    assert marks[mark] == "gang"
    own = {"queue": "night"} if is_volcano else {"scheduleTimeoutSeconds": 9}
    sizes = {"minMember": 2, "minResources": {"nvidia.com/gpu": "6"}}
    assert kube.get(groups, "gang")["spec"] == sizes | own
    kube("scale", "jaxjob/gang", "--replicas=3")
    wait_until(lambda: kube.get(groups, "gang")["spec"]["minMember"] == 3, "the group to grow")
    patch(kube, "jaxjob", "gang", {"runPolicy": {"suspend": True}})
    wait_until(lambda: not kube.names(groups), "the group to go")
    patch(kube, "jaxjob", "gang", {"runPolicy": {"suspend": False}})
    wait_until(lambda: kube.names(groups), "the group to come back")


def test_an_edit_whose_pod_is_refused_does_not_fail_a_running_job(kube: Kube) -> None:
    start_operator(kube, ["JAXJob"])
    job = kubeflow_job("JAXJob", "long", {"Worker": (1, FOREVER)})
    create(kube, job)
    await_state(kube, "jaxjob", "long", "Running")
    worker = job["spec"]["jaxReplicaSpecs"]["Worker"]
    worker["replicas"] = 2
    main = worker["template"]["spec"]["containers"][0]
    main["resources"] = {"requests": {"cpu": "20m"}, "limits": {"cpu": "10m"}}
    patch(kube, "jaxjob", "long", job["spec"])
    wait_until(lambda: "InvalidEdit" in events_of(kube, "long"), "the event")
    main["resources"] = {}
    patch(kube, "jaxjob", "long", job["spec"])
    await_pods(kube, "long", "worker-0", "worker-1")
    await_state(kube, "jaxjob", "long", "Running")


def test_a_pod_that_a_quota_forbids_is_tried_again(kube: Kube) -> None:
    kube("create", "quota", "few", "--hard=pods=1")
    start_operator(kube, ["JAXJob"])
    create(kube, kubeflow_job("JAXJob", "wide", {"Worker": (2, "true")}, pod=NOWHERE))
    wait_until(lambda: "quota" in events_of(kube, "wide").get("FailedCreate", ""), "the event")
    assert [*conditions(kube.get("jaxjob", "wide"))] == ["Created"]
    kube("delete", "quota", "few")
    await_pods(kube, "wide", "worker-0", "worker-1")


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--kinds=PyTorchJb", "did you mean 'PyTorchJob'"),
        ("--namespaces=,", "--namespaces is empty"),
        ("--namespaces=a/b", "cannot name a namespace"),
        ("--lease-duration=0", "from 1s to 1h"),
    ],
)
def test_bad_flags(covey: Covey, flag: str, said: str) -> None:
    assert said in covey("operator", flag, code=2).err
