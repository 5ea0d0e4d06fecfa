"""All of deploy/ as it is shipped. Its CRDs and rights are cluster-wide, so it gets a cluster."""

import base64
import subprocess

from harness import wait_until
from kube import COVEY_IMAGE, IMAGE, Kube
from operating import (
    DEPLOY,
    FOREVER,
    await_pods,
    await_served,
    await_state,
    conditions,
    create,
    cron_job,
    job_flow,
    job_object,
    job_template,
    kubeflow_job,
    one_task_spec,
    variables,
)

KUBECTL_IMAGE = "localhost/kubectl:1"


def deploy(kube: Kube) -> None:
    def everywhere(*words: str, text: str | None = None) -> None:
        subprocess.run([*kube.enter, "kubectl", *words], input=text, text=True, check=True)

    everywhere("create", "-f", str(DEPLOY / "crds"))
    for crd in kube.items("crd"):
        spec = crd["spec"]
        for version in spec["versions"]:
            await_served(kube, f"{spec['group']}/{version['name']}", spec["names"]["plural"])
    operator = (DEPLOY / "operator.yaml").read_text().replace("covey:0.1.0", COVEY_IMAGE)
    operator = operator.replace(
        "[covey, operator,", f'[covey, operator, "--kubectl-image={KUBECTL_IMAGE}",'
    )
    rights = [(DEPLOY / name).read_text() for name in ("rbac.yaml", "optional/mpijob-v1.yaml")]
    policies = [file.read_text() for file in DEPLOY.glob("admission-*.yaml")]
    everywhere("apply", "-f", "-", text="---\n".join([operator, *rights, *policies]))
    everywhere("create", "-f", str(DEPLOY / "runtimes"))


def test_the_operator_as_a_pod_under_its_own_rights(own_cluster: Kube) -> None:
    kube = own_cluster
    kubectl = subprocess.check_output([*kube.enter, "sh", "-c", "command -v kubectl"], text=True)
    kube.testbed("image", KUBECTL_IMAGE, f"{kubectl.strip()}:/usr/bin/kubectl")
    assert "has no CRD" in kube.covey("operator", "--namespaces", kube.namespace, code=3).err
    deploy(kube)

    reach = "cat /etc/mpi/hostfile; /etc/mpi/kubexec.sh old-worker-1 echo on '`hostname`'"
    old = kubeflow_job("MPIJob", "old", {"Launcher": (1, reach), "Worker": (2, FOREVER)})
    old["apiVersion"] = "kubeflow.org/v1"
    look = (
        "cat $OMPI_MCA_orte_default_hostfile /root/.ssh/authorized_keys; "
        "/etc/mpi/discover_hosts.sh; "
        "until ping -c1 new-worker-0 >/dev/null 2>&1; do sleep 0.2; done"
    )
    new = kubeflow_job(
        "MPIJob",
        "new",
        {"Launcher": (1, look), "Worker": (1, FOREVER)},
        slotsPerWorker=2,
        launcherCreationPolicy="WaitForWorkersReady",
        runPolicy={"cleanPodPolicy": "All", "ttlSecondsAfterFinished": 600},
    )
    native = {
        "image": IMAGE,
        "framework": "pytorch",
        "params": {"lr": 0.1},
        "env": {"PLACE": "here"},
        "command": "echo lr=${{ lr }} $PLACE rank=$RANK of=$WORLD_SIZE $MASTER_ADDR",
        "roles": {"worker": {"replicas": 2}},
    }
    many = job_object(
        "CoveyJob", "many", native | {"roles": {"worker": {"replicas": 2, "processes": 2}}}
    )
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    waiting = kubeflow_job("TFJob", "", {"Worker": (1, FOREVER)})["spec"]["tfReplicaSpecs"]
    stored = {
        "plugins": {"svc": [], "ssh": []},
        "volumes": [{"mountPath": "/data", "volumeClaim": claim}],
        "tasks": [{"name": "a", "replicas": 1, "template": waiting["Worker"]["template"]}],
    }
    trainer = {"image": IMAGE, "command": ["true"]}
    create(
        kube,
        old,
        new,
        job_object("CoveyJob", "native", native),
        job_object("CoveyJob", "typo", native | {"roles": {"worker": {"replicas": "two"}}}),
        many | {"metadata": {"name": "crowded"}},
        many | {"metadata": {"name": "many", "annotations": {"covey.dev/agent": "true"}}},
        job_object("VolcanoJob", "stored", stored),
        job_template("step", "true"),
        job_flow("flow", {"step": []}),
        cron_job(
            "tick",
            "@every 1s",
            one_task_spec(FOREVER),
            timeZone="Europe/Berlin",
            concurrencyPolicy="Forbid",
        ),
        job_object(
            "TrainJob",
            "shipped",
            {"runtimeRef": {"name": "torch-distributed"}, "trainer": trainer},
        ),
        kubeflow_job(
            "JAXJob", "brief", {"Worker": (1, "true")}, runPolicy={"ttlSecondsAfterFinished": 0}
        ),
    )

    assert await_state(kube, "mpijob", "old", "Succeeded")["spec"]["runPolicy"] == {}
    assert kube("logs", "old-launcher", "-c", "mpi").splitlines() == [
        "old-worker-0 slots=1",
        "old-worker-1 slots=1",
        "on old-worker-1",
    ]
    await_state(kube, "mpijob", "new", "Succeeded")
    launcher = await_pods(kube, "new", "launcher")["new-launcher"]
    assert variables(launcher)["K_MPI_JOB_ROLE"] == "launcher"
    hosts, public_key, discovered = kube("logs", "new-launcher").splitlines()
    assert (hosts, discovered) == (
        f"{discovered} slots=2",
        f"new-worker-0.new.{kube.namespace}.svc",
    )
    private_key = kube.covey.write("key", "")
    private_key.chmod(0o600)
    private_key.write_bytes(
        base64.b64decode(kube.get("secret", "new-ssh")["data"]["ssh-privatekey"])
    )
    derived = subprocess.check_output(["ssh-keygen", "-y", "-f", private_key], text=True)
    assert derived.strip() == public_key

    await_state(kube, "coveyjob", "native", "Succeeded")
    assert (
        kube("logs", "native-worker-1").strip() == "lr=0.1 here rank=1 of=2 native-worker-0.native"
    )
    await_state(kube, "coveyjob", "many", "Succeeded")
    assert sorted(kube("logs", "many-worker-1", "-c", "main").splitlines()) == [
        f"[worker:{rank}] lr=0.1 here rank={rank} of=4 many-worker-0.many" for rank in (2, 3)
    ]
    for name, said in (("typo", "spec.roles.worker.replicas: "), ("crowded", "covey.dev/agent")):
        assert (
            said in conditions(await_state(kube, "coveyjob", name, "Failed"))["Failed"]["message"]
        )
    await_state(kube, "trainjob", "shipped", "Complete")
    await_state(kube, "jobflow", "flow", "Succeed")
    wait_until(lambda: kube.get("cronvj", "tick").get("status"), "a scheduled run")
    await_pods(kube, "stored", "a-0")
    assert kube.names("pvc,networkpolicy") == ["stored", "stored-pvc-0"]
    wait_until(lambda: not kube.names("jaxjobs"), "the job to be deleted")

    logs = kube("-n", "covey-system", "logs", "--tail=-1", "-l", "app.kubernetes.io/name")
    assert (logs.count("leading"), logs.count("standing by")) == (1, 1)
    assert "forbidden" not in logs
    assert "PRIVATE KEY" not in logs
