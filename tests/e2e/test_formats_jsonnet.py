"""ksonnet components and plain Jsonnet are read with no `ks`."""

import ctypes.util
import json

import pytest
from harness import Covey, Word
from manifests import Document, complaints, shared_path

COMPONENT = "app/components/train.jsonnet"


@pytest.fixture(autouse=True)
def _with_jsonnet() -> None:
    if not ctypes.util.find_library("jsonnet"):
        pytest.skip("there is no libjsonnet")


@pytest.fixture
def app(covey: Covey) -> Covey:
    """An app whose component shows its parameters and namespace as variables."""
    covey.write(
        "app/components/params.libsonnet",
        """
        {
          global: {team: 'all'},
          components: {
            train: {count: 1, rate: 0.5, gpus: '0', debug: false, sizes: [1], team: 'own'},
            'train-big': {count: 8},
          },
        }
        """,
    )
    covey.write(
        COMPONENT,
        """
        local k = import 'k.libsonnet';
        local params = std.extVar('__ksonnet/params').components.train;
        k.core.v1.list.new((import 'show.libsonnet')(params))
        """,
    )
    covey.write(
        "app/lib/show.libsonnet",
        """
        function(params) {
          command: 'true',
          env: {
            PARAMS: std.toString(params),
            NAMESPACE: std.extVar('__ksonnet/environments').namespace,
          },
        }
        """,
    )
    return covey


def converted(covey: Covey, *words: Word) -> Document:
    return dict(covey("convert", "--json", *words).json)


def params(covey: Covey, *words: Word) -> Document:
    return dict(json.loads(converted(covey, *words)["env"]["PARAMS"]))


def test_the_published_component_takes_its_numbers_from_set(covey: Covey) -> None:
    component = shared_path("corpus/ksonnet/components/tf-training-job.jsonnet")

    def sizes(job: Document) -> Document:
        return {name: (x["replicas"], x.get("resources")) for name, x in job["roles"].items()}

    assert sizes(converted(covey, component)) == dict.fromkeys(
        ("master", "ps", "worker"), (1, None)
    )
    job = converted(covey, component, "--set", "numWorkers=3", "--set", "numGpu=1")
    assert sizes(job) == {
        "master": (1, {"gpu": 1}),
        "ps": (1, {"gpu": 1}),
        "worker": (3, {"gpu": 1}),
    }
    assert job["retries"] == {"max": "unlimited", "scope": "replica"}


def test_set_is_typed_like_the_default(app: Covey) -> None:
    values = ("count=3", "rate=1e-3", "gpus=2", "debug=True", "sizes=[2, 3]", "team=007")
    found = params(app, COMPONENT, *(word for value in values for word in ("--set", value)))
    expected = {"count": 3, "rate": 0.001, "gpus": "2", "debug": True, "sizes": [2, 3]}
    assert found == expected | {"team": "007"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--set", "count=many"), "expected a number"),
        (("--set", "sizes=2"), "expected a JSON array"),
        (("--set", "cuont=2"), "did you mean 'count'?"),
        (("--env", "prod"), "no environment 'prod'"),
    ],
)
def test_a_wrong_option_is_refused(app: Covey, words: tuple[str, str], message: str) -> None:
    assert message in app("check", COMPONENT, *words, code=2).err


def test_global_then_the_environment_then_set_override(app: Covey) -> None:
    app.write("app/app.yaml", "environments: {prod: {destination: {namespace: research}}}")
    app.write(
        "app/environments/prod/params.libsonnet",
        "std.extVar('__ksonnet/params') + {components+: {train+: {count: 4, rate: 2}}}",
    )
    assert converted(app, COMPONENT)["env"]["NAMESPACE"] == "default"
    assert converted(app, COMPONENT, "--env", "prod")["env"]["NAMESPACE"] == "research"
    found = params(app, COMPONENT, "--env", "prod", "--set", "rate=3")
    assert (found["team"], found["count"], found["rate"]) == ("all", 4, 3)


@pytest.mark.parametrize("name", ["other", "train"])
def test_set_reaches_the_parameters_that_the_component_reads(app: Covey, name: str) -> None:
    component = app.write(
        f"app/components/{name}.jsonnet",
        "(import 'show.libsonnet')(std.extVar('__ksonnet/params').components['train-big'])",
    )
    assert params(app, component, "--set", "count=2") == {"count": 2, "team": "all"}


def test_plain_jsonnet_takes_arguments_and_variables(covey: Covey) -> None:
    program = covey.write(
        "job.jsonnet",
        "function(n=1) {command: std.extVar('run'), roles: {worker: {replicas: n * 2}}}",
    )
    job = converted(covey, program, "--set", "n=3", "--set", "run=train")
    assert (job["command"], job["roles"]["worker"]["replicas"]) == ("train", 6)
    assert "--set NAME=VALUE" in covey("check", program, code=2).err


@pytest.mark.parametrize("mistake", ["name: 1 + ,", "name: missing,", "name: error 'no',"])
def test_an_error_has_its_line(covey: Covey, mistake: str) -> None:
    program = covey.write("job.jsonnet", f"{{\n  command: 'true',\n  {mistake}\n}}")
    assert [line for line, _ in complaints(covey, program, code=2)] == [mistake]


def test_endless_recursion_is_refused(covey: Covey) -> None:
    program = covey.write("job.jsonnet", "local f(n) = 1 + f(n + 1); f(0)")
    assert "stack" in covey("run", program, code=2).err


def test_an_endless_loop_is_refused_at_a_limit(covey: Covey) -> None:
    program = covey.write("job.jsonnet", "local f(n) = f(n + 1) tailstrict; f(0)")
    assert "limit of" in covey("run", program, code=2).err
    assert covey.processes() == {}
