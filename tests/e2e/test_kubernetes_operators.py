"""What Covey hands to a site's own operator, and to `kubectl apply`."""

import json
import re
from collections import defaultdict

import pytest
from harness import wait_until
from kube import IMAGE, Kube
from manifests import Document, container, core_object, kubeflow, replicas, shared_path, write
from operating import KINDS, install_crd, start_operator

# An operator may create one more pod as its job is deleted, which the cluster then has to collect.
COLLECTION_PATIENCE = 240

SPEC = """
name: handed
framework: pytorch
shipWorkdir: false
env: {TOKEN: {fromEnv: MY_TOKEN}, KEY: {secret: keys/api}}
command: |
  echo rank=$RANK token=$TOKEN,$KEY; sleep 1;
  [ $RANK = 0 ] || exit ${{ code }}; sleep ${{ last }}
params: {code: 0, last: 15}
roles: {worker: {replicas: 2}}
"""


@pytest.mark.parametrize(
    ("via", "kind", "plural"),
    [("kubeflow", "PyTorchJob", "pytorchjobs"), ("volcano", "VolcanoJob", "jobs.batch.volcano.sh")],
)
def test_a_job_goes_through_an_operator(kube: Kube, via: str, kind: str, plural: str) -> None:
    kube.covey.env["MY_TOKEN"] = "not-for-logs"
    kube.set_target(via=via)
    install_crd(kube, *KINDS[kind][:2])
    labels = "--labels=training.kubeflow.org/job-name=handed,volcano.sh/job-name=handed"
    owner = {"apiVersion": "v1", "kind": "Secret", "name": "keys"}
    kube.apply(core_object("Secret", "keys", stringData={"api": "from-the-cluster"}))
    owner["uid"] = kube.get("secret", "keys")["metadata"]["uid"]
    owned = json.dumps({"metadata": {"ownerReferences": [owner]}})
    kube("run", "anothers", "--image=localhost/pause:1", labels, f"--overrides={owned}")
    job = kube.start(SPEC)
    assert wait_until(lambda: kube.names(plural), "its object") == ["handed"]
    wait_until(lambda: "no operator" in kube.covey("why", "last").out, "the reason")
    start_operator(kube, [kind])
    result = job.finish()
    assert (result.values("rank"), result.values("token")) == (["0", "1"], ["***,***"] * 2)
    assert kube.names(f"pods,{plural}") == ["anothers"]

    # Under other names: the cluster is slow to collect what a kind that is new to it owns.
    failed = kube.run(SPEC, "--name=b", "--set=code=5", "--set=last=600", code=1)
    assert "exited with code 5" in failed.err
    endless = SPEC.replace("sleep 1;", "sleep 600;") + "gracePeriod: 1"
    kube.run(endless, "--name=c", "--timeout=2", code=1)
    wait_until(lambda: not kube.leftovers(), "its objects to go", COLLECTION_PATIENCE)


def test_a_submarine_job_with_a_kind_goes_through_that_operator(kube: Kube) -> None:
    start_operator(kube, ["TFJob"])
    file = kube.covey.job(
        f"""
        name: sub
        librarySpec: {{name: TensorFlow, image: "{IMAGE}", cmd: "sh -c 'echo up; sleep 600'"}}
        submitterSpec: {{type: k8s, namespace: {kube.namespace}, kind: TFJob, apiVersion: kubeflow.org/v1}}
        taskSpecs: {{Worker: {{replicas: 1, resources: "cpu=10m,memory=100M"}}}}
        """  # noqa: E501
    )
    job = kube.covey.start("run", file)
    job.await_output("] up")
    assert kube.names("tfjobs") == ["sub"]
    job.press_ctrl_c()
    job.finish(130)
    wait_until(lambda: not kube.names("pods,tfjobs"), "its objects to go", COLLECTION_PATIENCE)


def test_plain_objects_run_under_kubectl_alone(kube: Kube) -> None:
    script = "until nslookup $MASTER_ADDR >/dev/null || ping -c1 $MASTER_ADDR; do sleep 1; done"
    main = container(
        f"({script}) >/dev/null 2>&1; echo $RANK of $WORLD_SIZE", "pytorch", image=IMAGE
    )
    file = write(
        kube.covey, kubeflow("PyTorchJob", {"Master": replicas(main), "Worker": replicas(main)})
    )
    kube.apply(kube.covey("convert", file, "--to", "kubernetes", "--on", "kubernetes").out)
    kube("wait", "--for=jsonpath={.status.phase}=Succeeded", "pods", "--all", "--timeout=90s")
    assert [kube("logs", pod) for pod in kube.names("pods")] == ["0 of 2\n", "1 of 2\n"]


def converted_corpus(kube: Kube, target: str) -> list[Document]:
    corpus = shared_path("corpus")
    shared_path("reference/crds")
    rows = (corpus / "index.tsv").read_text().splitlines()
    column = rows[0].split("\t").index("file")
    files = sorted({row.split("\t")[column] for row in rows[1:]})
    documents, converted = [], 0
    for name in files:
        result = kube.covey("convert", corpus / name, "--to", target, "--json", code=None)
        assert result.code in (0, 2), result.err
        converted += result.code == 0
        documents += map(json.loads, result.lines)
    assert converted > len(files) / 2
    for each in documents:
        each["metadata"].pop("namespace", None)
    return documents


def test_the_api_server_accepts_every_published_job_converted(own_cluster: Kube) -> None:
    kube = own_cluster
    by_kind = defaultdict(list)
    for target in ("kubeflow", "volcano", "kubernetes"):
        for each in converted_corpus(kube, target):
            by_kind[each["kind"], each["apiVersion"]].append(each)
    for account in set(
        re.findall(r'"serviceAccount\w*": "(.+?)"', json.dumps(by_kind["Pod", "v1"]))
    ):
        kube("create", "serviceaccount", account, check=False)

    for (kind, version), documents in by_kind.items():
        if kind == "MPIJob":  # Its two versions have different CRDs of one name.
            kube("delete", "crd", "mpijobs.kubeflow.org", "--ignore-not-found")
        if version != "v1":
            install_crd(kube, version, f"{kind.lower()}s")
        text = "\n".join(map(json.dumps, documents))
        words = ("create", "--dry-run=server", "--validate=strict", "--cache-dir=", "-f", "-")
        assert kube(*words, text=text).count("(server dry run)") == len(documents)
