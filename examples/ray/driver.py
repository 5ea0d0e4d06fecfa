"""Sum the squares below 1,000, with one task on each node of a Ray cluster."""

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)  # A head often offers no CPUs.
def sum_squares(start: int, stride: int) -> tuple[str, int]:
    return ray.get_runtime_context().get_node_id(), sum(i * i for i in range(start, 1000, stride))


def main() -> None:
    ray.init()
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
    tasks = []
    for index, node in enumerate(nodes):
        on_node = NodeAffinitySchedulingStrategy(node, soft=False)
        tasks.append(sum_squares.options(scheduling_strategy=on_node).remote(index, len(nodes)))
    results = ray.get(tasks)
    used = {node for node, _ in results}
    print(f"nodes={len(nodes)} nodes_used={len(used)} sum={sum(part for _, part in results)}")
    ray.shutdown()


if __name__ == "__main__":
    main()
