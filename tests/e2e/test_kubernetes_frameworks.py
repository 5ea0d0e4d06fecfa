"""Real frameworks train across real pods, from files that are not changed for it."""

import shutil

import pytest
from harness import EXAMPLES, Result, Word
from kube import IMAGE, Kube
from manifests import container, kubeflow, replicas, shared_path, write
from test_examples import assert_one_world, assert_pytorch_losses, assert_trained_one_model

pytestmark = pytest.mark.frameworks


def run_with(kube: Kube, env: str, *words: Word) -> Result:
    kube.set_target(pod=kube.conda_pod(env))
    return kube.covey("run", *words, "--on", "kubernetes")


def with_examples(kube: Kube, env: str) -> None:
    """For manifests, whose code is in their image."""
    pod = kube.conda_pod(env)
    pod["spec"]["volumes"].append({"name": "examples", "hostPath": {"path": str(EXAMPLES)}})
    main = pod["spec"]["containers"][0]
    main["volumeMounts"].append({"name": "examples", "mountPath": "/examples", "readOnly": True})
    main["workingDir"] = "/examples/imported"
    kube.set_target(pod=pod)


def test_pytorch_trains_across_two_pods_of_two_ranks(kube: Kube) -> None:
    result = run_with(kube, "torch", EXAMPLES / "pytorch/job.yaml")
    assert_one_world(result, 4)
    assert_pytorch_losses(result)
    kube.covey("cp", "last", "home")
    assert (kube.covey.cwd / "home/checkpoint.pt").exists()


def test_a_gang_resumes_from_its_checkpoint_when_a_pod_is_deleted(kube: Kube) -> None:
    kube.set_target(pod=kube.conda_pod("torch"))
    kube.add_claim("checkpoints")
    job = kube.start(
        f"""
        framework: pytorch
        workdir: {EXAMPLES / "pytorch"}
        retries: 1
        output: {{claim: checkpoints}}
        command: |
          [ $COVEY_ATTEMPT = 1 ] && steps=10000000 || steps=1
          exec python train.py --steps $steps
        roles: {{worker: {{replicas: 2}}}}
        """
    )
    job.await_output("step=100 ", patience=300)
    kube("delete", "pods", "-l", "covey.dev/replica=1", "--wait=false")
    result = job.finish(patience=300)
    [first, second] = result.values("resumed_step")
    assert int(first) == int(second) >= 100
    assert all(float(loss) < 0.1 for loss in result.values("first_loss"))
    assert "(worker-1)" in result.err or "worker-1 " in result.err
    assert kube.covey.status()["attempt"] == 2


@pytest.mark.parametrize(("example", "size"), [("xgboost", 3), ("jax", 2)])
def test_an_unmodified_script_trains_one_model(kube: Kube, example: str, size: int) -> None:
    result = run_with(kube, "torch", EXAMPLES / example / "job.yaml")
    assert_one_world(result, size)
    assert_trained_one_model(result, size)


@pytest.mark.parametrize(("env", "spec"), [("torch", "job.yaml"), ("mpich", "launcher.yaml")])
def test_mpi_needs_no_sshd(kube: Kube, env: str, spec: str) -> None:
    result = run_with(kube, env, EXAMPLES / "mpi" / spec)
    assert_one_world(result, 4)
    assert result.values("pi") == ["3.14159265"] * 4


def test_an_mpi_job_that_was_written_for_ssh(kube: Kube) -> None:
    with_examples(kube, "torch")
    mpirun = ["mpirun", "--allow-run-as-root", "-n", 2, "python", "/examples/mpi/app.py"]
    roles = {
        "Launcher": replicas(container(mpirun, image=IMAGE)),
        "Worker": replicas(container(["/usr/sbin/sshd", "-De"], image=IMAGE), count=2),
    }
    file = write(kube.covey, kubeflow("MPIJob", roles, "v2beta1", sshAuthMountPath="/root/.ssh"))
    assert_one_world(kube.covey("run", file, "--on", "kubernetes"), 2)


@pytest.mark.alone
def test_ray_gets_a_pod_for_the_head_that_its_plugin_adds(kube: Kube) -> None:
    pod = kube.conda_pod("torch")
    # As in `Covey.isolate_network`, so that Ray asks no cloud where it is.
    settings = kube.covey.write("ray", "max_workers: 0\n")
    pod["spec"]["volumes"].append({"name": "ray", "hostPath": {"path": str(settings)}})
    main = pod["spec"]["containers"][0]
    main["volumeMounts"].append({"name": "ray", "mountPath": "/root/ray_bootstrap_config.yaml"})
    env = {"HOME": "/root", "RAY_USAGE_STATS_ENABLED": "0"}
    main["env"] += [{"name": name, "value": value} for name, value in env.items()]
    kube.set_target(pod=pod)
    result = kube.run(
        f"""
        framework: ray
        workdir: {EXAMPLES / "ray"}
        command: python driver.py
        roles: {{worker: {{replicas: 2}}}}
        """
    )
    assert "nodes=3 nodes_used=3 sum=332833500" in result.texts


def test_a_volcano_job(kube: Kube) -> None:
    with_examples(kube, "torch")
    text = (EXAMPLES / "imported/volcano.yaml").read_text().replace("example.com/mpi4py", IMAGE)
    assert_one_world(kube.run(text), 2)


def test_a_ksonnet_component_trains_on_a_parameter_server_with_a_claim(kube: Kube) -> None:
    covey = kube.covey
    shutil.copytree(shared_path("corpus/ksonnet/components"), covey.cwd / "components")
    script = covey.write(
        "train.py",
        """
        import json, os, sys
        config = json.loads(os.environ["TF_CONFIG"])
        # TensorFlow 2 has a chief where this component's time had a master.
        config["cluster"]["chief"] = config["cluster"].pop("master")
        config["task"]["type"] = config["task"]["type"].replace("master", "chief")
        os.environ["TF_CONFIG"] = json.dumps(config)
        import parameter_server
        parameter_server.main()
        os.makedirs(sys.argv[-1].removeprefix("--train_dir="))
        """,
    )
    image, folder = "localhost:5000/pets:1", "/models/research/object_detection/legacy"
    example = EXAMPLES / "tensorflow/parameter_server.py"
    kube.testbed(
        "image", image, f"{script}:{folder}/train.py", f"{example}:{folder}/{example.name}"
    )
    data = kube.add_claim("pets-pvc")
    kube.set_target(pod=kube.conda_pod("tensorflow"), namespace=kube.namespace)
    component = "components/tf-training-job.jsonnet"
    result = covey("run", component, "--set", f"image={image}", "--on", "kubernetes")
    [cluster] = result.records("weights_on")
    assert (cluster["workers"], cluster["ps"], cluster["weights_on"]) == ("1", "1", "ps")
    [loss] = result.records("last_loss")
    assert float(loss["last_loss"]) < float(loss["first_loss"]) / 2
    assert (data / "train").is_dir()
