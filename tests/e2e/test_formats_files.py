"""Manifests are read as people write them, and a broken one is refused with its line."""

import json

import pytest
import yaml
from harness import Covey
from manifests import (
    Document,
    complaints,
    container,
    convert,
    core_object,
    kubeflow,
    one_pod,
    plan,
    process_of,
    replicas,
    volcano,
    write,
)

PYTORCH_JOB = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: demo
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: trainer
              command: [train]
"""


def named(name: str) -> Document:
    return one_pod(container(["echo", name])) | {"metadata": {"name": name}}


def test_jobs_are_found_among_lists_empty_documents_and_other_objects(covey: Covey) -> None:
    items = [named("first"), core_object("ConfigMap", "settings", data={"lr": "1"})]
    documents = [
        {"apiVersion": "v1", "kind": "List", "items": items},
        core_object("Service", "web"),
        core_object("RayJob", "other") | {"apiVersion": "ray.io/v1"},
    ]
    text = "---\n# nothing\n---\n".join(map(yaml.safe_dump, [*documents, named("second")]))
    file = covey.job(f"---\n{text}---\n")
    result = covey("convert", file, "--json")
    jobs = [json.loads(line) for line in result.lines]
    assert [job["name"] for job in jobs] == ["first", "second"]
    assert [kept["kind"] for kept in jobs[1]["objects"]] == ["ConfigMap"]
    assert "'Service' in this file is not used" in result.err
    assert "--job NAME" in covey("run", file, code=2).err
    assert "did you mean 'second'?" in covey("run", file, "--job", "secnod", code=2).err
    assert covey("run", file, "--job", "second").texts == ["second"]


def test_objects_that_jobs_share_are_written_once(covey: Covey) -> None:
    claim = core_object("PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteMany"]})
    result = covey("convert", write(covey, [claim, named("a"), named("b")]), "--to", "kubeflow")
    kinds = [document["kind"] for document in yaml.safe_load_all(result.out)]
    assert kinds == ["PersistentVolumeClaim", "TFJob", "TFJob"]


def test_standard_input_and_json_are_read(covey: Covey) -> None:
    with covey.write("manifest", json.dumps(named("demo"), indent="\t")).open() as file:
        assert covey("run", "-", stdin=file).texts == ["demo"]


def test_generate_name_is_the_name_and_is_written_again(covey: Covey) -> None:
    job = named("") | {"metadata": {"generateName": "mnist-"}}
    assert convert(covey, job)["name"] == "mnist"
    assert convert(covey, job, "kubeflow")["metadata"] == {"generateName": "mnist-"}


def test_roles_have_any_letter_case_and_containers_any_name(covey: Covey) -> None:
    roles = {
        "MASTER": replicas(container(["lead"], "anything")),
        "worker": replicas(container(["watch"], "logs"), container(["train"], "pytorch")),
    }
    result = plan(covey, kubeflow("PyTorchJob", roles))
    mains = [process_of(result, role) for role in ("master", "worker")]
    assert [(x["command"], x["env"]["RANK"]) for x in mains] == [(["lead"], "0"), (["train"], "1")]


def test_any_extended_resource_is_kept(covey: Covey) -> None:
    limits = {"rdma/hca": 1, "huawei.com/Ascend910": 8, "hugepages-2Mi": "1Gi", "amd.com/gpu": 2}
    job = convert(covey, one_pod(container("true", resources={"limits": limits})), "volcano")
    [main] = job["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert {name: str(x) for name, x in main["resources"]["limits"].items()} == {
        name: str(x) for name, x in limits.items()
    }


def test_what_kubectl_adds_changes_nothing(covey: Covey) -> None:
    fetched = named("demo") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    fetched["metadata"] |= {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        "creationTimestamp": "2024-01-01T00:00:00Z",
        "managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}],
        "resourceVersion": "7",
        "uid": "0a1b",
    }
    listing = {"apiVersion": "v1", "kind": "List", "items": [fetched], "metadata": {}}
    assert complaints(covey, write(covey, listing)) == []
    assert convert(covey, listing) == convert(covey, named("demo"))


def with_line(after: str, line: str) -> str:
    """Return the job with a line added below the one that is `after`, as deep as that one."""
    [old] = [each for each in PYTORCH_JOB.splitlines(keepends=True) if each.strip() == after]
    indentation = old[: len(old) - len(old.lstrip())]
    return PYTORCH_JOB.replace(old, f"{old}{indentation}{line}\n")


@pytest.mark.parametrize(
    ("after", "line", "advice"),
    [
        ("name: demo", "lables: {}", "did you mean 'labels'?"),
        ("kind: PyTorchJob", "runPolicy: {}", "has no effect"),
        ("replicas: 2", "restartPolcy: Never", "did you mean 'restartPolicy'?"),
        ("replicas: 2", "containers: []", "goes under `template`"),
        ("replicas: 2", "replicas: 3", "duplicate key"),
        ("image: trainer", "limits: {cpu: 1}", "goes under `resources`"),
        ("image: trainer", "volumes: []", "beside `containers`"),
        ("image: trainer", "env: [{name: A, vlaue: b}]", "did you mean 'value'?"),
        ("image: trainer", "resources: {limit: {cpu: 1}}", "did you mean 'limits'?"),
    ],
)
def test_a_stray_field_is_warned_of_with_its_line(
    covey: Covey, after: str, line: str, advice: str
) -> None:
    [(found, message)] = complaints(covey, covey.job(with_line(after, line)))
    assert found == line
    assert message.startswith("warning")
    assert advice in message


def test_a_duplicate_key_is_an_error_only_in_covey_s_own_documents(covey: Covey) -> None:
    native = "command: echo apiVersion\nretries: 1\nretries: 2\n"
    file = covey.job(f"{with_line('replicas: 2', 'replicas: 3')}---\n{native}")
    found = [(line, message.split(":")[0]) for line, message in complaints(covey, file, code=2)]
    assert found == [("replicas: 3", "warning"), ("retries: 2", "error")]


def test_envsubst_fills_in_placeholders(covey: Covey) -> None:
    text = PYTORCH_JOB.replace(": 2", ": ${COUNT}").replace("[train]", "[$RUN, $UNSET, '${N:-5}']")
    covey.env |= {"COUNT": "3", "RUN": "a: [b"}
    [(line, message)] = complaints(covey, covey.job(text), code=2)
    assert (line, "--envsubst" in message) == ("replicas: ${COUNT}", True)
    worker = covey("convert", "job.yaml", "--envsubst", "--json").json["roles"]["worker"]
    assert (worker["replicas"], worker["command"]) == (3, ["a: [b", "$UNSET", "5"])


def test_a_submarine_template_takes_set(covey: Covey) -> None:
    experiment = {
        "meta": {"name": "demo", "framework": "TensorFlow", "cmd": "train {{rate}} {{size}}"},
        "environment": {"image": "trainer"},
        "spec": {"Worker": {"replicas": 1, "resources": "cpu=1, memory=2Gi,nvidia.com/gpu=1"}},
    }
    parameters = [{"name": "rate", "required": True}, {"name": "size", "value": 64}]
    file = write(covey, {"name": "t", "parameters": parameters, "experimentSpec": experiment})
    assert "--set rate=VALUE" in covey("check", file, code=2).err
    words = ("--set", "rate=0.1", "--set", "spec.Worker.replicas=4")
    job = covey("convert", file, "--json", *words).json
    assert job["command"] == ["train", "0.1", "64"]
    assert job["roles"]["worker"]["replicas"] == 4
    assert job["roles"]["worker"]["resources"] == {"cpu": 1, "memory": "2Gi", "gpu": 1}


def volcano_text(task: Document | None = None, **spec: object) -> str:
    return yaml.safe_dump(volcano({"a": replicas(container("true")) | (task or {})}, **spec))


# By the line that is to be blamed.
BROKEN = {
    "replicas: two": PYTORCH_JOB.replace(": 2", ": two"),
    "replicas: -1": PYTORCH_JOB.replace(": 2", ": -1"),
    "replicas: 1000000": PYTORCH_JOB.replace(": 2", ": 1000000"),
    "kind: PytorchJbo": PYTORCH_JOB.replace("PyTorchJob", "PytorchJbo"),
    "Wroker:": PYTORCH_JOB.replace("Worker", "Wroker"),
    "spec:": PYTORCH_JOB.replace("pytorchReplica", "tfReplica"),
    "command: {a: b}": PYTORCH_JOB.replace("[train]", "{a: b}"),
    "command: ['', a]": PYTORCH_JOB.replace("[train]", "['', a]"),
    "image: a: b": PYTORCH_JOB.replace("trainer", "a: b"),
    "restartPolicy: Sometimes": with_line("replicas: 2", "restartPolicy: Sometimes"),
    "resources: {limits: {cpu: x}}": with_line("image: trainer", "resources: {limits: {cpu: x}}"),
    "minAvailable: 2": volcano_text(minAvailable=2),
    "horovod: []": volcano_text(plugins={"horovod": []}),
    "- action: Retry": volcano_text(policies=[{"event": "PodFailed", "action": "Retry"}]),
    "name:": volcano_text({"dependsOn": {"name": ["missing"]}}),
    "name: caffe": "librarySpec:\n  name: caffe\n  cmd: t\ntaskSpecs: {Worker: {}}\n",
}


@pytest.mark.parametrize("line", BROKEN)
def test_a_broken_manifest_is_refused_with_its_line(covey: Covey, line: str) -> None:
    found = complaints(covey, covey.job(BROKEN[line]), code=2)
    assert [text for text, message in found if message.startswith("error")][:1] == [line]
    for command in ("run", "convert"):
        assert covey(command, "job.yaml", code=2).out == ""
    assert not covey.store.exists()


def test_an_alias_bomb_in_a_manifest_is_refused(covey: Covey) -> None:
    levels = [f"  x{n}: &x{n} [{', '.join([f'*x{n - 1}'] * 10)}]\n" for n in range(1, 30)]
    file = covey.job(f"{PYTORCH_JOB}status:\n  x0: &x0 a\n{''.join(levels)}")
    [(line, message)] = complaints(covey, file, code=2)
    assert line.startswith("x5:")
    assert "100,000 nodes" in message
