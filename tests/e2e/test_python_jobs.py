"""`covey.Client`, from users' scripts. Those make their own assertions, and exit with 0."""

import importlib.util
import json
import shutil

import pytest
from harness import PACKAGES, Covey


def test_a_file_a_dict_and_typed_objects_are_the_same_job(covey: Covey) -> None:
    covey.write("code/say.sh", 'echo "$COVEY_RANK $1 $MY_NAME"')
    covey.job(
        """
        name: greet
        workdir: code
        params: {the_word: hello}
        command: sh say.sh ${{ the_word }}
        env: {MY_NAME: 1.5}
        gracePeriod: 90s
        roles: {my_role: {replicas: 2, resources: {cpu: 100m}}}
        """
    )
    covey.python(
        """
        import datetime, pathlib, covey
        shared = {"name": "greet", "command": "sh say.sh ${{ the_word }}", "env": {"MY_NAME": 1.5}}
        role = {"replicas": 2, "resources": {"cpu": "100m"}}
        plain = {"workdir": "code", "params": {"the_word": "hello"}, "roles": {"my_role": role}}
        typed = covey.Job(
            **shared,
            workdir=pathlib.Path("code"),
            params={"the_word": None},
            grace_period=datetime.timedelta(seconds=90),
            roles={"my_role": covey.Role(**role)},
        )
        client = covey.Client()
        for source in ("job.yaml", pathlib.Path("."), shared | plain, typed, typed.to_dict()):
            job = client.submit(source, params={"the_word": "-a b; $HOME 😀"}, labels={"a_b": "c"})
            status = client.wait(job, check=True)
            assert (status.state, status.name, status.ranks) == ("Succeeded", "greet", 2)
            assert status.created_at <= status.ended_at and status.labels == {"a_b": "c"}
            lines = sorted((line.rank, line.role, str(line)) for line in client.logs(job.id))
            assert lines == [(n, "my_role", f"{n} -a b; $HOME 😀 1.5") for n in (0, 1)], lines
        assert [line.rank for line in client.logs("greet", rank=1)] == [1]
        assert len(client.list(labels={"a_b": "c"}, state=status.state)) == 5
        assert [it.id for it in client.list(limit=1)] == [job.id]
        assert client.list(state="failed") == []
        """
    )


def test_why_a_job_waits_and_why_it_failed(covey: Covey) -> None:
    covey("server", "start", "--capacity", "cpu=1")
    covey.python(
        """
        import pickle, covey, pytest
        client = covey.Client()
        first = client.submit({"command": "sleep 600"})
        second = client.submit({"command": "echo sorry >&2; exit 7"})
        with pytest.raises(TimeoutError, match="is still Queued") as caught:
            client.wait(second, timeout=0)
        assert pickle.loads(pickle.dumps(caught.value)).status.id == second.id
        assert client.why(second).waiting.short["cpu"] == 1
        assert client.suspend(second).state == "Suspended"
        assert client.cancel(first, force=True).state == "Cancelled"
        client.resume(second)

        assert client.wait(second).failure.exit_code == 7
        with pytest.raises(covey.JobFailed, match="[|] sorry") as caught:
            client.wait(second, check=True)
        why = pickle.loads(pickle.dumps(caught.value)).why
        assert (why.cause, why.rank, why.exit_code, why.lines) == ("exit", 0, 7, ["sorry"])
        """
    )


def test_logs_stream_while_the_job_runs_and_stop_when_closed(covey: Covey) -> None:
    covey.python(
        """
        import os, covey
        def children():
            return open(f"/proc/self/task/{os.getpid()}/children").read().split()
        client = covey.Client()
        script = "echo one; until [ -e go ]; do sleep 0.02; done; printf 'two \\\\377' >&2"
        job = client.submit({"command": script}, snapshot=False)
        closed, followed = client.logs(job, follow=True), client.logs(job, follow=True)
        assert next(closed).text == "one" and len(children()) == 1
        closed.close()
        assert children() == []
        assert next(followed).text == "one" and not client.status(job).state.is_final
        open("go", "w").close()
        assert [(line.stream, line.text) for line in followed] == [("stderr", "two \\ufffd")]
        """
    )


def test_names_and_values_stay_text(covey: Covey) -> None:
    covey.write("-f.yaml", "command: printenv WORD > $COVEY_OUTPUT/word")
    covey.python(
        """
        import covey
        client = covey.Client()
        for number, word in enumerate(["--help", "-f", "[a,b]", "a:b", "--", "$(id) \\u2028"]):
            job = client.submit("-f.yaml", name=word, env={"WORD": word}, labels={"word": word})
            assert client.wait(word).id == client.cancel(word).id == client.why(word).id == job.id
            assert [it.id for it in client.list(name=word, labels={"word": word})] == [job.id]
            assert (client.copy_output(word, f"-{number}") / "word").read_text() == word + "\\n"
            assert list(client.logs(word)) == []
            client.remove(word, output=True)
        assert client.list() == []
        """
    )


def test_a_sweep_is_waited_for_as_one(covey: Covey) -> None:
    covey.python(
        """
        import covey
        client = covey.Client()
        job = covey.Job(command="exit ${{ code }}", params={"code": 0})
        group = client.submit(job, sweep={"code": [0, 3, 0.0]}, parallel=1).group
        assert client.wait(group).params["code"] != "0"
        states = {it.params["code"]: it.state for it in client.list(group=group)}
        assert states == {"0": "Succeeded", "3": "Failed", "0.0": "Failed"}, states
        """
    )


def test_errors_are_typed_and_located(covey: Covey) -> None:
    covey.job("command: x\nroles:\n  worker: {replicas: -1}\n")
    covey.env["FORCE_COLOR"] = "1"  # As in Jupyter.
    covey.python(
        """
        import os, covey, pytest
        from covey.jobs import BadInput, CoveyWarning, Unavailable
        client = covey.Client()
        with pytest.raises(BadInput, match="job.yaml:3:22: error") as caught:
            client.submit("job.yaml")
        [found] = caught.value.diagnostics
        assert (found.line, found.column, found.field) == (3, 22, "roles.worker.replicas")
        for action, kind, text in [
            (lambda: client.submit({"commnd": "x"}), BadInput, "did you mean 'command'"),
            (lambda: client.submit("none.yaml"), BadInput, "none.yaml"),
            (lambda: client.submit({"command": "x"}, name=""), BadInput, "name"),
            (lambda: client.submit({"command": "x"}, on="slrum"), BadInput, "mean 'slurm'"),
            (lambda: client.submit({"command": "x"}, env={"A=B": 1}), BadInput, "has an ="),
            (lambda: client.submit("job.yaml", sweep={"a": ["1,2"]}), BadInput, "comma"),
            (lambda: client.submit({"env": {"A": b""}}), TypeError, "env.A is of the type bytes"),
            (lambda: client.submit(7), TypeError, "not int"),
            (lambda: client.wait("nothing"), BadInput, "no job 'nothing'"),
            (lambda: list(client.logs("nothing")), BadInput, "no job 'nothing'"),
            (covey.Client(f"unix:{os.getcwd()}/none").list, Unavailable, "none"),
        ]:
            with pytest.raises(kind, match=text):
                action()
        assert client.list() == []
        with pytest.warns(CoveyWarning, match="template|workdir"):
            roles = {"worker": covey.Role(workdir="/")}
            client.wait(client.submit(covey.Job(command="true", roles=roles)), check=True)
        assert covey.Client(home="elsewhere").list() == []
        """
    )


@pytest.mark.skipif(not importlib.util.find_spec("kubernetes"), reason="needs its Python client")
def test_the_models_of_kubernetes_and_kubeflow_are_taken_as_they_are(covey: Covey) -> None:
    covey.write(
        "sdk.py",
        """
        from kubernetes.client import V1Container

        def model(**keys):
            '''Make a class as OpenAPI Generator does for both SDKs.'''
            def __init__(self, **values):
                vars(self).update(dict.fromkeys(keys), **values)
            body = {"openapi_types": keys, "attribute_map": keys, "to_dict": V1Container.to_dict}
            return type("Model", (), {"__init__": __init__, **body})

        PyTorchJob = model(
            api_version="apiVersion", kind="kind", metadata="metadata", spec="spec", status="status"
        )
        Spec = model(
            elastic_policy="elasticPolicy",
            nproc_per_node="nprocPerNode",
            pytorch_replica_specs="pytorchReplicaSpecs",
            run_policy="runPolicy",
        )
        Replicas = model(replicas="replicas", restart_policy="restartPolicy", template="template")
        RunPolicy = model(backoff_limit="backoffLimit", clean_pod_policy="cleanPodPolicy")
        """,
    )
    covey.python(
        """
        import datetime, random, re, types, covey, sdk
        from covey.jobs._documents import to_document
        from kubernetes import client as k8s

        command = ["sh", "-c", "echo $RANK/$WORLD_SIZE $my_name"]
        env = [k8s.V1EnvVar(name="my_name", value="my_value")]
        main = k8s.V1Container(name="pytorch", image="none", command=command, env=env)
        template = k8s.V1PodTemplateSpec(spec=k8s.V1PodSpec(containers=[main]))
        replicas = sdk.Replicas(replicas=1, restart_policy="Never", template=template)
        job = sdk.PyTorchJob(
            metadata=k8s.V1ObjectMeta(name="from-sdk", labels={"my_team": "a_b"}),
            spec=sdk.Spec(
                pytorch_replica_specs={"Master": replicas, "Worker": replicas},
                run_policy=sdk.RunPolicy(backoff_limit=0),
            ),
        )
        client = covey.Client()
        client.submit({"command": "true"})
        for source in (job, job.to_dict(), types.SimpleNamespace(to_dict=job.to_dict)):
            status = client.wait(client.submit(source), check=True)
            assert (status.name, status.labels) == ("from-sdk", {"my_team": "a_b"})
            lines = sorted(line.text for line in client.logs(status) if line.role)
            assert lines == ["0/2 my_value", "1/2 my_value"], lines

        # Whatever is set in a model, the client's own serialiser agrees on its document.
        chance = random.Random(7)
        loose = k8s.Configuration()
        loose.client_side_validation = False
        def sample(kind, density):
            if inner := re.fullmatch(r"list\\[(.*)\\]", kind):
                return [sample(inner[1], density)]
            if inner := re.fullmatch(r"dict\\(str, (.*)\\)", kind):
                return {key: sample(inner[1], density) for key in ("host_ipc", "api_version")}
            if not kind.startswith("V"):
                now = datetime.datetime(2024, 5, 6, 7, 8, 9, tzinfo=datetime.UTC)
                return {"int": 0, "bool": False, "datetime": now}.get(kind, "a_b")
            model = getattr(k8s, kind)
            chosen = (it for it in model.openapi_types.items() if chance.random() < density)
            values = {name: sample(part, density) for name, part in chosen}
            return model(local_vars_configuration=loose, **values)
        serialise = k8s.ApiClient(loose).sanitize_for_serialization
        kinds = ["V1Pod", "V1Job", "V1ConfigMap", "V1Secret", "V1PersistentVolumeClaim"]
        for density in [1] + [0.6] * 10:
            for kind in kinds:
                model = sample(kind, density)
                model.status = None
                expected = repr(serialise(model)).replace("+00:00", "Z")
                assert repr(to_document(model)) == expected, kind
                assert repr(to_document(model.to_dict())) == expected, kind
            pod = sample("V1PodTemplateSpec", density)
            expected = repr(serialise(pod)).replace("+00:00", "Z")
            for source in (pod, pod.to_dict()):
                assert repr(covey.Role(pod=source).to_dict()["pod"]) == expected
                assert repr(to_document({"target": {"pod": source}})["target"]["pod"]) == expected
        """
    )


def test_the_binary_that_came_with_the_package_is_found(covey: Covey) -> None:
    layouts = {
        "venv/lib/python3.11/site-packages": "venv/bin/covey",
        "usr/local/lib/python3.11/dist-packages": "usr/local/bin/covey",
        "target": "target/bin/covey",
        "checkout/python": "checkout/build/covey",
        "checkout/build/python": "checkout/build/covey",
        "bare": "path/covey",
    }
    for site, program in layouts.items():
        (covey.cwd / site / "covey").mkdir(parents=True)
        shutil.copy(PACKAGES / "covey/_binary.py", covey.cwd / site / "covey")
        covey.write(program, "").chmod(0o755)
    covey.python(
        """
        import json, os, runpy, sys, pytest
        os.environ["PATH"] = "path"
        for site, program in json.loads(sys.argv[1]).items():
            find_binary = runpy.run_path(f"{site}/covey/_binary.py")["find_binary"]
            os.environ["COVEY_BIN"] = "path/covey"
            assert find_binary() == os.path.abspath("path/covey")
            del os.environ["COVEY_BIN"]
            assert find_binary() == os.path.abspath(program), site
        os.remove("path/covey")
        with pytest.raises(FileNotFoundError, match="set COVEY_BIN"):
            find_binary()
        """,
        json.dumps(layouts),
    )
