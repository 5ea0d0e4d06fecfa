"""The admission policies and the runtimes of deploy/. Policies are cluster-wide, so a test that
applies them gets a cluster."""

import csv
import gzip
import json
import re
from pathlib import Path

import pytest
import yaml
from admission_cases import (
    COVEY,
    EDITS,
    KUBEFLOW,
    SURROUNDINGS,
    TRAINER,
    VOLCANO,
    named,
    task,
    training,
)
from harness import Covey, wait_until
from kube import Kube
from manifests import SHARED, Document, plan, shared_path, train_job
from operating import DEPLOY, await_served, create, job_object

# The API versions and kinds that a cluster has.
Served = set[tuple[str, str]]


def documents_in(*files: Path) -> list[Document]:
    return [each for file in files for each in yaml.safe_load_all(file.read_text()) if each]


RUNTIMES = documents_in(*sorted((DEPLOY / "runtimes").iterdir()))


def install_crds(kube: Kube, whose: str) -> Served:
    crds = {crd["metadata"]["name"]: crd for crd in documents_in(*(DEPLOY / "crds").iterdir())}
    if whose == "upstream":
        for file in sorted(shared_path("reference/crds").glob("*.yaml.gz")):
            crd = yaml.load(gzip.decompress(file.read_bytes()), yaml.CSafeLoader)
            crds[crd["metadata"]["name"]] = crd
    create(kube, *crds.values())
    served = set()
    for spec in (crd["spec"] for crd in crds.values()):
        for version in spec["versions"]:
            api_version = f"{spec['group']}/{version['name']}"
            await_served(kube, api_version, spec["names"]["plural"])
            served.add((api_version, spec["names"]["kind"]))
    return served


def refusals(kube: Kube, objects: list[Document]) -> list[str | None]:
    """Return what the API server says against each object, in a dry run of creating it."""
    folder = kube.covey.root / "objects"
    folder.mkdir(exist_ok=True)
    for stale in folder.iterdir():
        stale.unlink()
    # kubectl leaves the file's name out when there is only one refusal, so there are always more.
    padding = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} for name in "ab"]
    for index, each in enumerate([*objects, *padding]):
        (folder / f"{index}.json").write_text(json.dumps(each))
    said = kube("create", "--dry-run=server", "--validate=false", "-f", str(folder), check=False)
    found = dict(re.findall(r'error when creating ".*/(\d+)\.json": (.*)', said))
    assert said.count("(server dry run)") + len(found) == len(objects) + len(padding), said
    return [found.get(str(index)) for index in range(len(objects))]


def agrees(said: str | None, expected: str | None) -> bool:
    return said is None if expected is None else expected in (said or "")


def published(served: Served) -> list[Document]:
    """Return the corpus's objects of the kinds that are served."""
    if not (SHARED / "corpus").exists():
        return []
    rows = csv.DictReader((SHARED / "corpus/index.tsv").read_text().splitlines(), delimiter="\t")
    files = {row["file"] for row in rows if (row["apiVersion"], row["kind"]) in served}
    every = documents_in(*(SHARED / "corpus" / file for file in sorted(files)))
    objects = [each for each in every if (each["apiVersion"], each["kind"]) in served]
    for each in objects:
        each["metadata"].pop("namespace", None)
    return objects


def check_new_objects(kube: Kube) -> None:
    cases = [
        (named("new", each) if each["metadata"]["name"] == "demo" else each, expected)
        for each, expected in KUBEFLOW + TRAINER + VOLCANO + COVEY
    ]

    def mistakes() -> list[tuple[str | None, str | None]]:
        answers = zip(refusals(kube, [each for each, _ in cases]), cases, strict=True)
        return [(said, expected) for said, (_, expected) in answers if not agrees(said, expected)]

    # A policy takes effect some time after it is applied.
    try:
        wait_until(lambda: not mistakes(), "the policies")
    except pytest.fail.Exception:
        assert mistakes() == []


def check_edits(kube: Kube) -> None:
    def answer(*words: str) -> str | None:
        said = kube(*words, "--dry-run=server", check=False)
        return said if re.search("^(Error|error|The )", said, re.MULTILINE) else None

    def edit(name: str, spec: Document) -> str | None:
        return answer("patch", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    for before, change, expected in EDITS:
        group = before["apiVersion"].partition("/")[0]
        said = edit(f"{before['kind']}.{group}/{before['metadata']['name']}", change)
        assert agrees(said, expected), (change, said)
    assert agrees(edit("queue/team", {"capability": {"cpu": 2}}), "squad cannot have more")
    assert agrees(answer("delete", "queue/team"), "the parent of squad")
    assert agrees(answer("delete", "queue/default"), "cannot be deleted")
    assert answer("delete", "queue/squad") is None
    assert answer("annotate", "pytorchjob/old", "still=writable") is None


def check_defaults(kube: Kube) -> None:
    assert kube.get("queue", "shut")["spec"]["weight"] == 1
    kube("apply", "--validate=false", "-f", str(DEPLOY / "optional/volcano-defaults.yaml"))
    tasks = [task(2), task(3, name="b", minAvailable=1)]
    job = job_object("VolcanoJob", "plain", {"tasks": tasks, "plugins": {"mpi": [], "ssh": ["-a"]}})

    def filled_in() -> Document:
        words = ("create", "--dry-run=server", "--validate=false", "-o", "json", "-f", "-")
        said = kube(*words, text=json.dumps(job), check=False)
        return json.loads(said)["spec"] if "default0" in said else {}

    spec = wait_until(filled_in, "the defaults")
    assert (spec["queue"], spec["maxRetry"], spec["minAvailable"]) == ("default", 3, 3)
    assert [(each["name"], each["minAvailable"]) for each in spec["tasks"]] == [
        ("default0", 2),
        ("b", 1),
    ]
    assert spec["plugins"] == {"mpi": [], "ssh": ["-a"], "svc": []}


@pytest.mark.parametrize("whose", ["covey", "upstream"])
def test_invalid_objects_are_refused_and_valid_ones_are_not(own_cluster: Kube, whose: str) -> None:
    kube = own_cluster
    served = install_crds(kube, whose)
    corpus = published(served)
    without_policies = refusals(kube, corpus)
    create(kube, named("old", training("PyTorchJob", {"Master": 2})))
    kube("apply", "--validate=false", *(f"-f={file}" for file in DEPLOY.glob("admission-*.yaml")))
    create(kube, *RUNTIMES, *SURROUNDINGS, *(before for before, _, _ in EDITS))
    closed = json.dumps({"status": {"state": "Closed", "allocated": {}}})
    kube("patch", "queue", "shut", "--subresource=status", "--type=merge", "-p", closed)

    check_new_objects(kube)
    answers = zip(without_policies, refusals(kube, corpus), strict=True)
    newly_refused = [now for before, now in answers if now and not before]
    assert [said for said in newly_refused if "already exists" not in said] == []
    check_edits(kube)
    check_defaults(kube)


def test_the_policy_for_coveyjobs_knows_every_field(covey: Covey) -> None:
    [policy, _] = documents_in(DEPLOY / "admission-covey.yaml")
    lists = {each["name"]: each["expression"] for each in policy["spec"]["variables"]}
    schema = covey("schema").json
    assert yaml.safe_load(lists["jobFields"]) == sorted(schema["properties"])
    role = schema["definitions"]["role"]["properties"]
    assert yaml.safe_load(lists["roleFields"]) == sorted(role)


@pytest.mark.parametrize("shipped", RUNTIMES, ids=lambda each: each["metadata"]["name"])
def test_a_shipped_runtime_runs_what_the_built_in_one_does(covey: Covey, shipped: Document) -> None:
    trainer = {"image": "localhost/trainer", "command": ["true"], "numNodes": 3}
    job = train_job(shipped["metadata"]["name"], trainer=trainer | {"numProcPerNode": 2})

    def processes(*documents: Document) -> list[Document]:
        # What follows `sshd -De` belongs to the image.
        every = plan(covey, list(documents))["processes"]
        return [process | {"command": process["command"][:2]} for process in every]

    built_in = processes(job)
    assert len(built_in) >= 3
    assert processes(shipped, job) == built_in
    assert "trainer.kubeflow.org/framework" in shipped["metadata"]["labels"]
