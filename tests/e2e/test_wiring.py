"""The ranks, addresses and ports that each framework's processes are given."""

import json
import socket
from typing import Any

from harness import Covey, wait_until

PRINT_ENV = '[python, -c, "import json, os; print(json.dumps(dict(os.environ)))"]'


def environments(covey: Covey, framework: str, roles: str) -> dict[str, dict[str, Any]]:
    """Run a job and return each process's environment by its log label."""
    result = covey.run(f"name: a\nframework: {framework}\ncommand: {PRINT_ENV}\nroles: {roles}")
    labelled = (line[1:].split("] ", 1) for line in result.lines)
    return {label: json.loads(text) for label, text in labelled}


def test_pytorch_ranks_count_across_replicas_with_the_master_first(covey: Covey) -> None:
    envs = environments(covey, "pytorch", "{worker: {replicas: 2, processes: 2}, master: {}}")
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "COVEY_REPLICA")
    assert {label: " ".join(env[name] for name in names) for label, env in envs.items()} == {
        "master:0": "0 0 5 1 0",
        "worker:1": "1 0 5 2 0",
        "worker:2": "2 1 5 2 0",
        "worker:3": "3 0 5 2 1",
        "worker:4": "4 1 5 2 1",
    }
    [(address, _)] = {(env["MASTER_ADDR"], env["MASTER_PORT"]) for env in envs.values()}
    assert address == "127.0.0.1"


def test_a_role_outside_the_framework_has_no_rank_and_is_not_in_the_world(covey: Covey) -> None:
    envs = environments(covey, "pytorch", "{board: {}, worker: {replicas: 2}}")
    assert sorted(envs) == ["board-0", "worker:0", "worker:1"]
    assert not {"RANK", "COVEY_RANK", "WORLD_SIZE"} & envs["board-0"].keys()
    assert envs["worker:1"]["WORLD_SIZE"] == "2"


def test_tf_config_names_every_task_once(covey: Covey) -> None:
    roles = """{chief: {}, worker: {replicas: 2, completion: required},
                ps: {completion: required}, evaluator: {}}"""
    envs = environments(covey, "tensorflow", roles)
    configs = [json.loads(env["TF_CONFIG"]) for env in envs.values()]
    tasks = sorted((config["task"]["type"], config["task"]["index"]) for config in configs)
    assert tasks == [("chief", 0), ("evaluator", 0), ("ps", 0), ("worker", 0), ("worker", 1)]
    cluster = configs[0]["cluster"]
    assert all(config["cluster"] == cluster for config in configs)
    addresses = {*cluster["chief"], *cluster["ps"], *cluster["worker"]}
    assert len(addresses) == 4
    assert all(address.startswith("127.0.0.1:") for address in addresses)


def test_a_tensorflow_master_is_a_task_of_its_own_type(covey: Covey) -> None:
    envs = environments(covey, "tensorflow", "{master: {}, worker: {}}")
    assert json.loads(envs["master:0"]["TF_CONFIG"])["task"] == {"type": "master", "index": 0}


def test_paddle_trainers_know_every_endpoint_and_their_own(covey: Covey) -> None:
    envs = environments(covey, "paddle", "{worker: {replicas: 2}}")
    endpoints = envs["worker:0"]["PADDLE_TRAINER_ENDPOINTS"].split(",")
    assert len(set(endpoints)) == 2
    assert [envs[f"worker:{rank}"]["PADDLE_CURRENT_ENDPOINT"] for rank in (0, 1)] == endpoints


def test_every_mxnet_role_is_pointed_at_the_scheduler(covey: Covey) -> None:
    envs = environments(covey, "mxnet", "{scheduler: {}, server: {}, worker: {replicas: 2}}")
    roles = sorted(env["DMLC_ROLE"] for env in envs.values())
    assert roles == ["scheduler", "server", "worker", "worker"]
    [scheduler] = json.loads(envs["scheduler-0"]["MX_CONFIG"])["cluster"]["scheduler"]
    names = ("DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT", "DMLC_NUM_SERVER", "DMLC_NUM_WORKER")
    for env in envs.values():
        assert [env[name] for name in names] == ["127.0.0.1", str(scheduler["port"]), "1", "2"]


def test_twenty_runs_at_once_each_bind_a_port_of_their_own(covey: Covey) -> None:
    covey.write(
        "hold.py",
        """
        import os, socket, time
        held = socket.create_server((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])))
        print(f"port={held.getsockname()[1]}")
        while not os.path.exists("go"):
            time.sleep(0.2)
        """,
    )
    runs = [covey.start("run", "-f", "pytorch", "--", "python", "hold.py") for _ in range(20)]
    for run in runs:
        run.await_output("port=")
    covey.write("go", "")
    assert len({port for run in runs for port in run.finish().values("port")}) == 20
    assert [job["state"] for job in covey.jobs()] == ["Succeeded"] * 20


def test_a_port_is_reserved_even_before_the_job_binds_it(covey: Covey) -> None:
    holder = covey.detach("-f", "pytorch", "--", "echo port=$MASTER_PORT; exec sleep 600")
    [port] = wait_until(lambda: covey("logs", holder).values("port"), "the port")
    spec = (
        f"{{name: a, framework: pytorch, command: 'true', plugins: {{pytorch: {{port: {port}}}}}}}"
    )
    assert f"port {port} is not free" in covey.run(spec, code=1).err


def test_a_fixed_port_that_is_taken_is_explained(covey: Covey) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        plugins = f"plugins: {{pytorch: {{port: {port}}}}}"
        result = covey.run(f"name: a\nframework: pytorch\ncommand: touch ran\n{plugins}", code=1)
    assert f"port {port} is not free" in result.err
    assert not (covey.cwd / "ran").exists()


def test_the_hint_for_a_missing_worker_names_the_role_that_trains(covey: Covey) -> None:
    roles = "{prepare: {}, fit: {replicas: 2, dependsOn: {prepare: succeeded}}, report: {}}"
    errors = covey.run(f"framework: pytorch\ncommand: 'true'\nroles: {roles}", code=2).err
    assert "{worker: fit}" in errors


def test_whether_a_pod_with_a_claim_has_a_gpu_is_left_to_its_node(covey: Covey) -> None:
    pod = "{spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]}}"
    spec = f"framework: pytorch\nimage: i\ncommand: train\nroles: {{worker: {{pod: {pod}}}}}"
    [process] = covey.plan(spec, "--on", "kubernetes")
    assert "RANK" in process["env"]
    assert "ACCELERATE_USE_CPU" not in process["env"]


def test_a_launchers_plan_counts_the_slots_of_its_workers(covey: Covey) -> None:
    roles = "{launcher: {command: mpirun app}, worker: {replicas: 2, processes: 3}}"
    assert "world size 6" in covey("plan", covey.job(f"framework: mpi\nroles: {roles}")).out
