"""Manifests of other systems really train or reduce on one machine, with the real framework."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from harness import EXAMPLES, Covey, Result, Word, unshare, wait_until
from manifests import container, convert, kubeflow, replicas, run, volcano
from test_examples import assert_one_world, assert_trained_one_model

pytestmark = pytest.mark.frameworks

TRAIN = EXAMPLES / "pytorch/train.py"
PI = EXAMPLES / "mpi/app.py"
SSHD = "mkdir -p /var/run/sshd; /usr/sbin/sshd"


@pytest.fixture(autouse=True)
def _offline_and_on_cpus(covey: Covey) -> None:
    if not unshare("--mount", "true"):
        pytest.skip("this user cannot make a mount namespace")
    covey.isolate_network()
    covey.env["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(params=["torch", "mpich"], ids=["openmpi", "mpich"])
def implementation(request: pytest.FixtureRequest, covey: Covey) -> str:
    covey.use_conda_env(request.param)
    return "MPICH" if request.param == "mpich" else "OpenMPI"


def torchrun(covey: Covey) -> list[Word]:
    # Ranks share their torchrun's pipe, where only buffered lines arrive whole.
    covey.install("buffered", '#!/bin/sh\nunset PYTHONUNBUFFERED\nexec python "$@"\n')
    return ["torchrun", "--no-python", "buffered", TRAIN]


def assert_trained(result: Result, size: int) -> None:
    assert_one_world(result, size)
    assert_trained_one_model(result, size)


def assert_pi(covey: Covey, result: Result, size: int) -> None:
    assert_one_world(result, size)
    assert result.values("pi") == ["3.14159265"] * size
    assert covey.processes() == {}


def test_a_tfjob_from_ksonnet_trains_with_master_workers_and_ps(covey: Covey) -> None:
    covey.use_conda_env("tensorflow")
    covey.write(
        "components/params.libsonnet",
        "{global: {}, components: {train: {name: 'linear', numWorkers: 1, numPs: 1}}}",
    )
    covey.write(
        "components/train.jsonnet",
        """
        local params = std.extVar('__ksonnet/params').components.train;
        local k = import 'k.libsonnet';
        local role(count) = {
          replicas: count,
          template: {spec: {
            containers: [{
              name: 'tensorflow',
              image: 'localhost/trainer',
              command: ['python', 'task.py'],
              workingDir: '/covey-code',
              volumeMounts: [{name: 'code', mountPath: '/covey-code'}],
            }],
            volumes: [{name: 'code', persistentVolumeClaim: {claimName: 'models'}}],
            terminationGracePeriodSeconds: 1,
          }},
        };
        k.core.v1.list.new([{
          apiVersion: 'kubeflow.org/v1alpha2',
          kind: 'TFJob',
          metadata: {name: params.name, namespace: std.extVar('__ksonnet/environments').namespace},
          spec: {tfReplicaSpecs: {
            Master: role(1), Worker: role(params.numWorkers), Ps: role(params.numPs),
          }},
        }])
        """,
    )
    covey.write(
        "claim/task.py",
        """
        import os
        import parameter_server
        # TensorFlow 2 knows the master only as the chief.
        config = os.environ["TF_CONFIG"]
        assert '"master"' in config
        os.environ["TF_CONFIG"] = config.replace('"master"', '"chief"')
        parameter_server.main()
        """,
    )
    shutil.copy(EXAMPLES / "tensorflow/parameter_server.py", covey.cwd / "claim")
    result = covey(
        "run", "components/train.jsonnet", "--set", "numWorkers=2", "--volume", "models=claim"
    )
    [cluster] = result.records("weights_on")
    assert (cluster["workers"], cluster["ps"], cluster["weights_on"]) == ("2", "1", "ps")
    [loss] = result.records("last_loss")
    assert float(loss["last_loss"]) < float(loss["first_loss"]) / 2
    assert covey.processes() == {}


def test_a_pytorchjob_runs_a_plain_script(covey: Covey) -> None:
    covey.use_conda_env("torch")
    # The operator does not set these, and the script reads them.
    local = [{"name": "LOCAL_RANK", "value": "0"}, {"name": "LOCAL_WORLD_SIZE", "value": "1"}]
    pod = replicas(container(["python", TRAIN], "pytorch", env=local))
    assert_trained(run(covey, kubeflow("PyTorchJob", {"Master": pod, "Worker": pod})), 2)


def test_a_pytorchjob_runs_torchrun(covey: Covey) -> None:
    covey.use_conda_env("torch")
    pod = replicas(container(torchrun(covey), "pytorch"))
    job = kubeflow("PyTorchJob", {"Master": pod, "Worker": pod}, nprocPerNode="2")
    assert_trained(run(covey, job), 4)


def test_an_elastic_pytorchjob_meets_at_its_rendezvous(covey: Covey) -> None:
    covey.use_conda_env("torch")
    workers = replicas(container(torchrun(covey), "pytorch"), count=2)
    policy = {"rdzvBackend": "c10d", "minReplicas": 2, "maxReplicas": 2, "nProcPerNode": 1}
    assert_trained(run(covey, kubeflow("PyTorchJob", {"Worker": workers}, elasticPolicy=policy)), 2)


@pytest.mark.parametrize("hostfile", [False, True], ids=["bare", "hostfile"])
def test_an_mpijob_needs_no_sshd(covey: Covey, implementation: str, hostfile: bool) -> None:
    had_etc_mpi = Path("/etc/mpi").exists()
    hosts = ["-hostfile", "/etc/mpi/hostfile"] if hostfile else ["-n", "4"]
    roles = {
        "Launcher": replicas(container(["mpirun", *hosts, "python", PI])),
        "Worker": replicas(container(["/usr/sbin/sshd"], args=["-De"]), count=2),
    }
    job = kubeflow("MPIJob", roles, "v2beta1", slotsPerWorker=2, mpiImplementation=implementation)
    assert_pi(covey, run(covey, job), 4)
    assert Path("/etc/mpi").exists() == had_etc_mpi


def test_an_mpijobs_launcher_may_work_alone(covey: Covey) -> None:
    covey.use_conda_env("torch")
    launcher = replicas(container(["mpirun", "-hostfile", "/etc/mpi/hostfile", "python", PI]))
    job = kubeflow(
        "MPIJob", {"Launcher": launcher}, "v2beta1", runLauncherAsWorker=True, slotsPerWorker=3
    )
    assert_pi(covey, run(covey, job), 3)


@pytest.mark.parametrize("hosts", [["-np", "2"], ["--hostfile", "/etc/mpi/hostfile"]], ids="".join)
def test_an_mpijob_of_v1_has_workers_with_no_command(covey: Covey, hosts: list[str]) -> None:
    covey.use_conda_env("torch")
    roles = {
        "Launcher": replicas(container(["mpirun", *hosts, "python", PI])),
        "Worker": replicas(container(None), count=2),
    }
    assert_pi(covey, run(covey, kubeflow("MPIJob", roles)), 2)


def is_free(path: str) -> bool:
    """It is missing, or is the mount point of another test's job, which has the sticky bit."""
    try:
        return bool(os.lstat(path).st_mode & stat.S_ISVTX)
    except FileNotFoundError:
        return True


@pytest.mark.usefixtures("implementation")
def test_the_usual_volcano_mpi_job_needs_no_sshd(covey: Covey) -> None:
    made = [path for path in ("/etc/volcano", "/run/sshd", "/usr/sbin/sshd") if is_free(path)]
    hosts = "$(cat /etc/volcano/mpiworker.host | tr '\\n' ',')"
    master = replicas(container(f"{SSHD}; mpiexec --host {hosts} -np 2 python {PI}"))
    tasks = {
        "mpimaster": master | {"policies": [{"event": "TaskCompleted", "action": "CompleteJob"}]},
        "mpiworker": replicas(container(f"{SSHD} -D;"), count=2, restart="OnFailure"),
    }
    assert_pi(covey, run(covey, volcano(tasks, plugins={"ssh": [], "svc": []})), 2)
    wait_until(lambda: not any(map(os.path.lexists, made)), "the mount points to go")


@pytest.mark.usefixtures("implementation")
def test_volcanos_mpi_plugin_names_the_hosts(covey: Covey) -> None:
    assert_pi(covey, covey("run", EXAMPLES / "imported/volcano.yaml"), 2)


def test_a_jobset_trains_under_its_own_torchrun(covey: Covey) -> None:
    covey.use_conda_env("torch")
    assert_trained(covey("run", EXAMPLES / "imported/jobset.yaml", "--retries", 0), 2)


def test_a_volcano_job_names_its_framework(covey: Covey) -> None:
    covey.use_conda_env("torch")
    pod = replicas(container(f"LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 python {TRAIN}"))
    assert_trained(run(covey, volcano({"master": pod, "worker": pod}, framework="pytorch")), 2)


def test_a_pytorch_job_written_for_volcano_keeps_its_world(covey: Covey) -> None:
    covey.use_conda_env("torch")
    native = {
        "framework": "pytorch",
        "command": [str(word) for word in torchrun(covey)[2:]],
        "roles": {"worker": {"replicas": 2, "processes": 2}},
    }
    assert_trained(run(covey, convert(covey, native, "volcano")), 4)


@pytest.mark.alone
def test_volcanos_ray_plugin_starts_a_cluster(covey: Covey) -> None:
    covey.use_conda_env("torch")
    covey.isolate_network(required=True)
    count_nodes = """
        import ray, time
        ray.init(logging_level="ERROR")
        while len(ray.nodes()) < 2:
            time.sleep(0.1)
        print(f"nodes={len(ray.nodes())}")
    """
    client = replicas(
        container(["python", covey.write("client.py", count_nodes)]), restart="OnFailure"
    )
    tasks = {name: replicas(container(None, name)) for name in ("head", "worker")}
    tasks["client"] = client | {"policies": [{"event": "TaskCompleted", "action": "CompleteJob"}]}
    assert run(covey, volcano(tasks, plugins={"ray": []})).values("nodes") == ["2"]
    assert covey.processes() == {}


def test_a_submarine_spec_trains_on_this_machine(covey: Covey) -> None:
    covey.use_conda_env("tensorflow")
    result = covey("run", EXAMPLES / "imported/submarine.yaml", "--on", "local", "--retries", 0)
    assert_trained(result, 2)


def test_a_submarine_experiment_trains_with_code_from_git(covey: Covey) -> None:
    covey.use_conda_env("torch")
    repository = covey.write("repository/train.py", TRAIN.read_text()).parent
    covey.commit(repository, tag="v1")
    (repository / "train.py").unlink()
    role = {"replicas": 1, "resources": "cpu=1,memory=512M"}
    experiment = {
        "meta": {
            "name": "demo",
            "framework": "PyTorch",
            "cmd": "python /code/current/train.py",
            "envVars": {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"},
        },
        "environment": {"image": "localhost/trainer"},
        "spec": {"Master": role, "Worker": role},
        "code": {"syncMode": "git", "git": {"url": repository.as_uri()}},
    }
    assert_trained(run(covey, experiment, "--on", "local", "--retries", 0), 2)
