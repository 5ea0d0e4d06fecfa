"""The batch Job and the JobSet, whose pods wire themselves, and the kinds that Covey only names."""

import json
from typing import Any

import pytest
from harness import Covey, Result, unshare, wait_until
from kube import IMAGE, Kube
from manifests import (
    Document,
    await_file,
    batch_job,
    complaints,
    container,
    convert,
    core_object,
    job_set,
    kubeflow,
    mounts,
    plan,
    process_of,
    replicas,
    run,
    runtime,
    train_job,
    write,
)
from slurm import Slurm

INDEX = "batch.kubernetes.io/job-completion-index"
WAIT = container("sleep 600")
# Waits for a name to resolve, and prints its address. BusyBox has no getent.
FIND = """find() {
    until { getent hosts $1 || ping -c1 -W1 $1; } 2>&- | grep -m1 -oE '[0-9]+(\\.[0-9]+){3}'
    do sleep 0.2; done
}
"""


@pytest.fixture
def views() -> None:
    if not unshare("--mount", "true"):
        pytest.skip("this user cannot make a mount namespace")


def field_ref(path: str) -> Document:
    return {"fieldRef": {"fieldPath": path}}


def from_pod(**paths: str) -> list[Document]:
    return [{"name": name, "valueFrom": field_ref(path)} for name, path in paths.items()]


def service(name: str, selector: dict[str, str]) -> Document:
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": selector}
    return core_object("Service", name, spec=spec)


def member(
    name: str, main: Document, pods: int = 1, batch: Document | None = None, **fields: Any
) -> Document:
    """A replicated job, which is Indexed without saying so."""
    job = batch_job(replicas(main, count=pods), completionMode=None, **(batch or {}))
    return {"name": name, "template": {"spec": job["spec"]}, **fields}


def self_describing_job() -> list[Document]:
    """Pod 0 ends last, since a name resolves only while its pod runs."""
    script = """
        leader=$(find leader)
        [ "$leader" = "$(find demo-0.peers)" ]
        [ "$leader" = "$(find demo-0.peers.$NAMESPACE.svc.cluster.local)" ]
        echo index=$JOB_COMPLETION_INDEX word=$0 host=$(uname -n) label=$LABEL job=$JOB \
            early=$EARLY file=$(cat /pod/index) init=$(cat /scratch/init) \
            listed=$(grep "completion-index" /pod/labels | tr -dc 0-9) ip=$IP leader=$leader
        touch /meet/$JOB_COMPLETION_INDEX; until [ -e /meet/1 ]; do sleep 0.1; done
        """
    env = from_pod(
        LABEL=f"metadata.labels['{INDEX}']",
        JOB="metadata.labels['batch.kubernetes.io/job-name']",
        NAMESPACE="metadata.namespace",
        IP="status.podIP",
    )
    env.append({"name": "EARLY", "value": "$(JOB_COMPLETION_INDEX)"})
    shared = {"image": IMAGE, "volumeMounts": mounts(pod="/pod", scratch="/scratch", meet="/meet")}
    files = {"index": f"metadata.annotations['{INDEX}']", "labels": "metadata.labels"}
    items = [{"path": path, **field_ref(source)} for path, source in files.items()]
    pods = replicas(
        container(["sh", "-ec", FIND + script, "$(JOB_COMPLETION_INDEX)"], env=env, **shared),
        count=2,
        subdomain="peers",
        initContainers=[container("echo $JOB_COMPLETION_INDEX >/scratch/init", "first", **shared)],
        volumes=[
            {"name": "pod", "downwardAPI": {"items": items}},
            {"name": "scratch", "emptyDir": {}},
            {"name": "meet", "persistentVolumeClaim": {"claimName": "meet"}},
        ],
    )
    everyone = {"job-name": "demo"}
    return [service("peers", everyone), service("leader", everyone | {INDEX: "0"}), batch_job(pods)]


def assert_described_as_on_kubernetes(result: Result) -> None:
    records = sorted(result.records("index"), key=lambda record: record["index"])
    addresses = [record.pop("ip") for record in records]
    assert records == [
        dict.fromkeys(("index", "word", "label", "file", "init", "listed"), str(index))
        | {"host": f"demo-{index}", "job": "demo", "early": "$(JOB_COMPLETION_INDEX)"}
        | {"leader": addresses[0]}
        for index in range(2)
    ]


def test_an_indexed_job_is_what_kubernetes_own_controller_makes_of_it(kube: Kube) -> None:
    meet = kube.add_claim("meet")
    documents = self_describing_job()
    assert_described_as_on_kubernetes(run(kube.covey, documents, "--on", "kubernetes"))
    wait_until(lambda: not kube.names("services,pods"), "its Services and pods to go")

    (meet / "1").unlink()
    kube.apply(*documents)
    wait_until(lambda: kube.get("job", "demo")["status"].get("succeeded") == 2, "the Job")
    logs = kube("logs", "-l", "batch.kubernetes.io/controller-uid", "-c", "main")
    assert_described_as_on_kubernetes(Result(0, logs.encode(), b""))


@pytest.mark.usefixtures("views")
def test_an_indexed_job_is_the_same_here_and_as_a_job_file(covey: Covey) -> None:
    volume = f"--volume=meet={covey.cwd}"
    assert_described_as_on_kubernetes(run(covey, self_describing_job(), volume, "--name", "other"))
    (covey.cwd / "1").unlink()
    assert_described_as_on_kubernetes(run(covey, convert(covey, self_describing_job()), volume))


def test_an_indexed_job_is_the_same_on_slurm(slurm: Slurm) -> None:
    volume = f"--volume=meet={slurm.covey.cwd}"
    result = run(slurm.covey, self_describing_job(), volume, "--on", "slurm")
    assert_described_as_on_kubernetes(result)


def test_each_pod_of_a_jobset_knows_its_place(covey: Covey) -> None:
    keys = (
        "jobset-name replicatedjob-name replicatedjob-replicas job-index job-global-index "
        "global-replicas group-name group-replicas job-group-index coordinator"
    )
    paths = {key: f"metadata.annotations['jobset.sigs.k8s.io/{key}']" for key in keys.split()}
    paths |= {"JOB": "metadata.labels['job-name']", "POD": "metadata.name"}
    main = container("true", env=from_pod(**paths))
    manifest = job_set(
        member("lead", main, groupName="a"),
        member("idle", main, replicas=0),
        member("side", main),
        member("work", main, pods=2, replicas=2, groupName="a"),
        coordinator={"replicatedJob": "work", "jobIndex": 1},
        network={"subdomain": "net"},
    )

    def place(whole: Document, role: str, replica: int) -> str:
        env = process_of(whole, role, replica)["env"]
        return " ".join(env[name] for name in (*paths, "JOB_COMPLETION_INDEX"))

    for whole in (plan(covey, manifest), plan(covey, convert(covey, manifest))):
        assert list(whole["roles"]) == ["lead", "side", "work-0", "work-1"]
        assert [place(whole, *pod) for pod in (("lead", 0), ("side", 0), ("work-1", 1))] == [
            "demo lead 1 0 0 4 a 3 0 demo-work-1-0.net demo-lead-0 demo-lead-0-0 0",
            "demo side 1 0 1 4 default 1 0 demo-work-1-0.net demo-side-0 demo-side-0-0 0",
            "demo work 2 1 3 4 a 3 2 demo-work-1-0.net demo-work-1 demo-work-1-1 1",
        ]


def test_a_jobset_keeps_its_host_names_on_kubernetes(kube: Kube) -> None:
    # As in a program that puts the name together, the file does not show it.
    script = FIND + "find $SET-lead-0-0${DOT}$SET; echo at=$(uname -n)"
    env = from_pod(SET="metadata.annotations['jobset.sigs.k8s.io/jobset-name']")
    work = container(script, image=IMAGE, env=[*env, {"name": "DOT", "value": "."}])
    manifest = job_set(
        member("lead", WAIT | {"image": IMAGE}),
        member("work", work, replicas=2),
        successPolicy={"operator": "All", "targetReplicatedJobs": ["work"]},
    )
    result = run(kube.covey, manifest, "--on", "kubernetes")
    assert result.values("at") == ["demo-work-0-0", "demo-work-1-0"]


@pytest.mark.usefixtures("views")
def test_a_subdomain_whose_service_selects_one_pod_names_that_pod(covey: Covey) -> None:
    def documents(script: str) -> list[Document]:
        pods = replicas(container(script), count=3, subdomain="head")
        return [service("head", {"job-name": "demo", INDEX: "1"}), batch_job(pods)]

    result = run(covey, documents("echo found=$(getent hosts head | awk '{print $2}')"))
    assert result.values("found") == ["demo-1"] * 3
    both = write(covey, documents("ping head; ping demo-0.head"))
    assert "is also the subdomain of all" in str(complaints(covey, both, code=2))


def runs_of(result: Result) -> dict[str, int]:
    names = result.values("ran")
    return {name: names.count(name) for name in names}


def counting(script: str) -> Document:
    """`$n` is how often this replica has run, this time included."""
    me = "$COVEY_ROLE$COVEY_REPLICA"
    return container(f"echo ran={me}; echo >>{me}; n=$(wc -l <{me}); {script}")


def exit_codes(action: str, *codes: int) -> Document:
    return {"action": action, "onExitCodes": {"operator": "In", "values": list(codes)}}


def test_indexes_fail_by_themselves_and_the_job_only_at_the_end(covey: Covey) -> None:
    last = await_file("twice")
    script = f"""case $JOB_COMPLETION_INDEX in
        0) [ $n = 1 ] || touch twice; exit 1;; 1) exit 42;; 2) [ $n = 2 ];; 3) {last};; esac"""
    manifest = batch_job(
        replicas(counting(script), count=4),
        backoffLimit=None,
        backoffLimitPerIndex=1,
        podFailurePolicy={"rules": [exit_codes("FailIndex", 42)]},
    )
    result = run(covey, manifest, code=1)
    assert runs_of(result) == {"worker0": 2, "worker1": 1, "worker2": 2, "worker3": 1}

    pods = replicas(container("[ $JOB_COMPLETION_INDEX = 2 ]; sleep 600"), count=3)
    run(
        covey,
        batch_job(pods, backoffLimit=None, backoffLimitPerIndex=0, maxFailedIndexes=1),
        code=1,
    )


@pytest.mark.parametrize(
    "rule", [{"succeededIndexes": "1"}, {"succeededIndexes": "0-1", "succeededCount": 1}]
)
def test_a_leader_ends_an_indexed_job(covey: Covey, rule: Document) -> None:
    script = f"""case $JOB_COMPLETION_INDEX in
        0) sleep 600;; 1) {await_file("other")}; sleep 0.3; echo leader=done;;
        2) touch other;; esac"""
    manifest = batch_job(replicas(container(script), count=3), successPolicy={"rules": [rule]})
    assert run(covey, manifest).values("leader") == ["done"]


@pytest.mark.parametrize(
    ("action", "most", "code", "runs"),
    [
        ("FailJobSet", 5, 42, {"a0": 1, "b0": 1}),
        ("RestartJobSet", 0, 42, {"a0": 1, "b0": 1}),
        ("RestartJobSet", 1, 0, {"a0": 2, "b0": 2}),
        ("RestartJobSetAndIgnoreMaxRestarts", 0, 0, {"a0": 2, "b0": 2}),
        ("RestartJob", 1, 0, {"a0": 2, "b0": 1}),
        ("RestartJobAndIgnoreMaxRestarts", 0, 0, {"a0": 2, "b0": 1}),
    ],
)
def test_the_first_matching_failure_rule_of_a_jobset_acts(
    covey: Covey, action: str, most: int, code: int, runs: dict[str, int]
) -> None:
    fails_once = counting(f"{await_file('b0')}; [ $n = 2 ] || exit 42; touch done")
    batch = {"backoffLimit": 3, "podFailurePolicy": {"rules": [exit_codes("FailJob", 42)]}}
    rules = [
        {"action": "FailJobSet", "targetReplicatedJobs": ["b"]},
        {"action": "FailJobSet", "onJobFailureReasons": ["BackoffLimitExceeded"]},
        {"action": action, "onJobFailureReasons": ["PodFailurePolicy"]},
    ]
    manifest = job_set(
        member("a", fails_once, batch=batch),
        member("b", counting(await_file("done"))),
        failurePolicy={"maxRestarts": most, "rules": rules},
    )
    result = covey("run", write(covey, manifest), code=None)
    assert (result.code != 0, runs_of(result)) == (code != 0, runs)


def test_a_restart_is_not_cut_short_by_the_first_attempts_deadline(covey: Covey) -> None:
    only = member("node", container("true", "node"), batch={"activeDeadlineSeconds": 20})
    policy = {"maxRestarts": 2}
    covey.write("own.json", json.dumps(runtime("own", [only], {}, failurePolicy=policy)))
    for manifest, timeout in (
        (job_set(only, failurePolicy=policy), "1m"),
        (train_job("own"), "1m"),
        (train_job("own", activeDeadlineSeconds=30), "30s"),
    ):
        result = covey("convert", write(covey, manifest), "--runtime", "own.json")
        assert f"timeout: {timeout}\n" in result.out
        assert "all attempts together get 1m" in result.err


def test_jobs_start_in_order_and_any_one_of_them_may_end_the_set(covey: Covey) -> None:
    covey.write(
        "serve.py",
        """
        import pathlib, socket, time
        other = socket.create_server(("127.0.0.1", 0))
        time.sleep(0.3)
        pathlib.Path("serving").touch()
        server = socket.create_server(("127.0.0.1", 8123))
        time.sleep(600)
        """,
    )
    covey.isolate_network(required=True)
    server = container("[ -e data ]; python serve.py", readinessProbe={"tcpSocket": {"port": 8123}})
    work = container("[ -e serving ]; [ $COVEY_ROLE = work-1 ] || sleep 600; echo ended=1")
    manifest = job_set(
        member("fetch", container("sleep 0.2; touch data"), replicas=2),
        member("serve", server, dependsOn=[{"name": "fetch", "status": "Complete"}]),
        member("work", work, 2, replicas=2, dependsOn=[{"name": "serve", "status": "Ready"}]),
        successPolicy={"operator": "Any", "targetReplicatedJobs": ["work"]},
    )
    assert run(covey, manifest).values("ended") == ["1", "1"]


def test_a_pod_ends_with_the_container_that_trains(covey: Covey) -> None:
    limits = {"limits": {"nvidia.com/gpu": 1}}
    pods = replicas(
        WAIT | {"name": "daemon"}, container("echo at=$JOB_COMPLETION_INDEX", resources=limits)
    )
    result = run(covey, batch_job(pods), "--no-gpu")
    assert result.values("at") == ["0"]
    assert "waits only for 'main'" in result.err


THREE = replicas(WAIT, count=3)
ATTEMPT = from_pod(N="metadata.annotations['jobset.sigs.k8s.io/restart-attempt']")
RANKED = container("true", env=from_pod(RANK=f"metadata.annotations['{INDEX}']"))
LEADER = {"successPolicy": {"rules": [{"succeededIndexes": "0"}]}}
PATTERN = {"action": "FailJobSet", "onJobFailureMessagePatterns": ["x"]}


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (batch_job(THREE, parallelism=2), "3 pods are to run 2 at a time"),
        (batch_job(THREE, completions=None), "is required in an Indexed Job"),
        (batch_job(replicas(RANKED), completionMode=None), "only the pods of an Indexed Job"),
        (batch_job(THREE, successPolicy={"rules": [{"succeededIndexes": "0,2"}]}), "several pods"),
        (batch_job(THREE, successPolicy={"rules": [{"succeededIndexes": "3"}]}), "below 3"),
        (job_set(member("a", WAIT, 2, LEADER), member("b", WAIT)), "while the others go on"),
        (job_set(member("a", container("true", env=ATTEMPT))), "COVEY_ATTEMPT"),
        (job_set(member("a", WAIT), coordinator={"replicatedJob": "a", "podIndex": 1}), "no pod 1"),
        (job_set(member("a", WAIT), failurePolicy={"rules": [PATTERN]}), "no messages"),
        (job_set(member("a", WAIT), failurePolicy={"restartStrategy": "InPlaceRestart"}), "agent"),
        (job_set(member("a", WAIT), successPolicy={"targetReplicatedJobs": ["b"]}), "job 'b'"),
        (job_set(member("a", WAIT, replicas=600), member("b", WAIT, replicas=600)), "1,000 Jobs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_rightly_is_refused(covey: Covey, manifest: Document, cause: str) -> None:
    [(line, said)] = complaints(covey, write(covey, manifest), code=2)
    assert line and cause in said


def test_volcano_gets_the_index_but_cannot_keep_host_names(covey: Covey) -> None:
    written = convert(covey, batch_job(replicas(RANKED, count=2)), "volcano")
    assert INDEX not in json.dumps(written)
    env = process_of(plan(covey, written), "worker", 1)["env"]
    assert (env["RANK"], env["JOB_COMPLETION_INDEX"]) == ("1", "1")
    named = write(covey, job_set(member("a", container("ping demo-a-0-1.demo"), 2)))
    assert "would have other names" in covey("convert", named, "--to", "volcano", code=2).err


def wrapped(*objects: Document, **metadata: Any) -> Document:
    return {
        "apiVersion": "workload.codeflare.dev/v1beta2",
        "kind": "AppWrapper",
        "metadata": {"name": "wrapper", **metadata},
        "spec": {"components": [{"template": each} for each in objects]},
    }


def test_a_job_is_found_inside_an_appwrapper(covey: Covey) -> None:
    env = from_pod(SPACE="metadata.namespace")
    main = container("echo got=$WORD.$SPACE", env=env, envFrom=[{"configMapRef": {"name": "map"}}])
    words = core_object("ConfigMap", "map", data={"WORD": "hello"})
    for job in (batch_job(replicas(main)), kubeflow("PyTorchJob", {"Master": replicas(main)})):
        assert run(covey, wrapped(words, job, namespace="team")).values("got") == ["hello.team"]
    server = {"apiVersion": "apps/v1", "kind": "Deployment"}
    [(line, said)] = complaints(covey, write(covey, wrapped(server)), code=2)
    assert (line, "never ends" in said) == ("kind: Deployment", True)


def test_a_batch_job_beside_a_training_job_is_left_out(covey: Covey) -> None:
    training = kubeflow("TFJob", {"Worker": replicas(container("echo kind=tf"))})
    result = run(covey, [batch_job(replicas(WAIT)), training])
    assert (result.values("kind"), "'Job' in this file is not used" in result.err) == (["tf"], True)


@pytest.mark.parametrize(
    ("version", "kind", "advice"),
    [
        ("ray.io/v1", "RayJob", "framework: ray"),
        ("ray.io/v1", "RayCluster", "no program to run"),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spark-submit"),
        ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "in a JobSet"),
        ("argoproj.io/v1alpha1", "Workflow", "Argo"),
        ("kubeflow.org/v1beta1", "Experiment", "`sweep`"),
        ("batch/v1", "Cronjob", "did you mean 'CronJob'?"),
        ("flow.volcano.sh/v1alpha1", "Jobflow", "did you mean 'JobFlow'?"),
        ("kubeflow.org/v1", "PytorchJb", "did you mean 'PyTorchJob'?"),
        ("jobset.x-k8s.io/v1alpha2", "Jobset", "did you mean 'JobSet'?"),
        ("example.com/v1", "MAXJob", "it reads TFJob"),
    ],
)
def test_another_kind_is_named_for_what_it_is(
    covey: Covey, version: str, kind: str, advice: str
) -> None:
    file = write(covey, {"apiVersion": version, "kind": kind})
    [(line, said)] = complaints(covey, file, code=2)
    assert (line, advice in said) == (f"kind: {kind}", True)
