"""`framework: actors`: a pool as a job, on each target."""

import textwrap

import pytest
from harness import BINARY, EXAMPLES, REPOSITORY, paths_in, wait_until
from kube import Kube
from pools import PRELUDE, Pools
from slurm import Slurm

JOB = """
    framework: actors
    command: python driver.py
    roles:
      driver: {}
      worker: {replicas: 2, processes: 2}
"""

DRIVER = """
    import numpy as np, socket
    covey.connect()
    until(lambda: covey.pool_status()["cpus"]["total"] == 4)
    actors = [Eager() for _ in range(4)]
    def look(weights, peer):
        import helper
        print("looking")
        return os.environ["COVEY_REPLICA"], int(weights.sum()), helper.NAME, open("data").read()
    ref = covey.put(np.ones(100_000))
    seen = sorted(covey.get([actor.call(look, ref, actors[0]) for actor in actors]))
    assert seen == [(replica, 100_000, "helper", "here") for replica in "0011"], seen
    relayed = [actor.call(lambda peer: peer.add().get(), actors[0]) for actor in actors[1:]]
    assert sorted(covey.get(relayed)) == [1, 2, 3]
    print("hosts=%d" % len(set(covey.get([actor.call(socket.gethostname) for actor in actors]))))
"""


def write_driver(pools: Pools) -> None:
    pools.covey.write("driver.py", PRELUDE + textwrap.dedent(DRIVER))
    pools.covey.write("helper.py", "NAME = 'helper'")
    pools.covey.write("data", "here")


def test_a_pool_runs_as_a_local_job(pools: Pools) -> None:
    write_driver(pools)
    result = pools.covey.run(JOB)
    assert result.values("hosts") == ["1"] and result.out.count("] looking") == 4
    pools.await_nothing_left()
    assert paths_in(pools.covey.store, "key") == []


def test_a_driver_alone_is_its_own_pool_and_its_failure_is_the_jobs(pools: Pools) -> None:
    pools.covey.write("driver.py", PRELUDE + "covey.connect(); Actor().call(divmod, 1, 0)")
    result = pools.covey("run", "-f", "actors", "--", "python", "driver.py", code=1)
    assert "Plain.call raised ZeroDivisionError" in result.out + result.err
    pools.await_nothing_left()


def test_a_pool_runs_on_kubernetes(pools: Pools, kube: Kube) -> None:
    write_driver(pools)
    pod = kube.conda_pod("torch")
    container = pod["spec"]["containers"][0]
    container["env"].append({"name": "PYTHONPATH", "value": pools.covey.env["PYTHONPATH"]})
    for name, path in (("sources", REPOSITORY / "python"), ("build", BINARY.parent)):
        container["volumeMounts"].append({"name": name, "mountPath": str(path), "readOnly": True})
        pod["spec"]["volumes"].append({"name": name, "hostPath": {"path": str(path)}})
    kube.set_target(pod=pod)
    assert kube.run(JOB).values("hosts") == ["2"]
    wait_until(lambda: not kube.leftovers(), "the job's objects to go")


def test_a_pool_runs_on_slurm(pools: Pools, slurm: Slurm) -> None:
    write_driver(pools)
    # A node has room for two of the three.
    size = "resources: {cpu: 4}"
    spread = JOB.replace("{}", f"{{{size}}}").replace("processes: 2", f"processes: 2, {size}")
    assert slurm.run(spread).values("hosts") == ["2"]
    slurm.await_nothing_left()


@pytest.mark.frameworks
def test_the_cartpole_example_learns(pools: Pools) -> None:
    pools.covey.use_conda_env("torch")
    result = pools.covey("run", EXAMPLES / "actors/job.yaml")
    returns = [float(record["return"]) for record in result.records("return")]
    assert returns[0] < 50 and returns[-1] >= 400


def test_an_actors_log_has_the_jobs_secrets_masked(pools: Pools) -> None:
    covey = pools.covey
    covey.env |= {"DECLARED": "declared-c7d8e9", "HF_TOKEN": "hf_c7d8e9"}
    show = 'lambda: print(os.environ["DB"], os.environ["HF_TOKEN"], "shown", flush=True)'
    covey.write("driver.py", f"{PRELUDE}\ncovey.connect()\ncovey.get(Eager().call({show}))")
    covey.run("framework: actors\ncommand: python driver.py\nenv: {DB: {fromEnv: DECLARED}}")
    [log] = (covey.store / "pools/logs").iterdir()
    assert log.read_text() == "*** *** shown\n"
