"""Does for a Ray job what `ray start` cannot: `await NODES`, or `node CPUS GPUS STORE_BYTES`."""

import os
import sys
import time
import warnings

import ray


def join_head() -> None:
    """Retry, since the head's port opens before its node can take a driver or another node."""
    warnings.simplefilter("ignore", FutureWarning)
    give_up = time.monotonic() + 300
    while not ray.is_initialized():
        try:
            ray.init(logging_level="ERROR", log_to_driver=False)
        except ConnectionError:
            if time.monotonic() > give_up:
                raise
            ray.shutdown()
            time.sleep(0.2)


def await_nodes(count: int) -> None:
    while sum(node["Alive"] for node in ray.nodes()) < count:
        time.sleep(0.1)


def run_node(cpus: int, gpus: int, store_bytes: int) -> None:
    """Run a further node on loopback, where `ray start` offers only a head."""
    ray.shutdown()
    address = os.environ["RAY_ADDRESS"]
    # Left to Ray, nodes that start together would pick the same names for their sockets.
    sockets = f"{os.environ['RAY_TMPDIR']}/node-{os.getpid()}"
    options = ray._private.parameter.RayParams(
        gcs_address=address,
        node_ip_address=address.rpartition(":")[0],
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=store_bytes or None,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        raylet_socket_name=f"{sockets}/raylet",
        plasma_store_socket_name=f"{sockets}/plasma_store",
        dashboard_agent_listen_port=0,
        include_log_monitor=False,
    )
    node = ray._private.node.Node(options, head=False, shutdown_at_exit=True, spawn_reaper=False)
    while "raylet" not in dict(node.dead_processes()):
        time.sleep(1)
    sys.exit("the raylet has ended")


join_head()
if sys.argv[1] == "await":
    await_nodes(int(sys.argv[2]))
else:
    run_node(*map(int, sys.argv[2:]))
