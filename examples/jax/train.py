"""Fit a linear model on an array that is sharded across all processes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

FEATURES, SAMPLES, STEPS = 8, 256, 30


@jax.jit
def step(weights: jax.Array, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - y) ** 2))(weights)
    return weights - 0.05 * gradient, loss


def main() -> None:
    jax.distributed.initialize()
    rank, world = jax.process_index(), jax.process_count()
    total = multihost_utils.process_allgather(np.array(rank + 1)).sum()
    print(f"rank={rank} world={world} sum={total}")

    # Each process has different samples of the same linear function.
    local_x = np.random.default_rng(rank).normal(size=(SAMPLES, FEATURES))
    local_y = local_x @ np.linspace(0, 1, FEATURES)
    by_row = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))
    x = jax.make_array_from_process_local_data(by_row, local_x)
    y = jax.make_array_from_process_local_data(by_row, local_y)

    weights = jnp.zeros(FEATURES)
    losses = []
    for _ in range(STEPS):
        weights, loss = step(weights, x, y)
        losses.append(float(loss))
    print(
        f"rank={rank} first_loss={losses[0]:.4f} last_loss={losses[-1]:.4f}"
        f" checksum={np.asarray(weights).sum():.6f}"
    )
    jax.distributed.shutdown()


if __name__ == "__main__":
    main()
