"""Train one boosted classifier with LightGBM's data-parallel learner."""

import os
import zlib

import lightgbm as lgb
import numpy as np


def main() -> None:
    # LightGBM reads no variables itself. It needs every worker's HOST:PORT, in rank order.
    machines = os.environ["LIGHTGBM_MACHINES"]
    rank, world = int(os.environ["RANK"]), len(machines.split(","))
    params = {
        "objective": "binary",
        "tree_learner": "data",
        "pre_partition": True,
        "machines": machines,
        "num_machines": world,
        "local_listen_port": int(os.environ["LIGHTGBM_LOCAL_LISTEN_PORT"]),
        "verbosity": -1,
    }

    x = np.random.default_rng(rank).normal(size=(1000, 8))
    data = lgb.Dataset(x, label=x[:, 0] + x[:, 1] * x[:, 2] > 0)
    history: dict[str, dict[str, list[float]]] = {}
    booster = lgb.train(
        params, data, 20, valid_sets=[data], callbacks=[lgb.record_evaluation(history)]
    )

    # The root of a tree counts the rows of all workers.
    trees = booster.dump_model()["tree_info"]
    print(f"rank={rank} world={world} rows={trees[0]['tree_structure']['internal_count']}")
    losses = history["training"]["binary_logloss"]
    print(
        f"rank={rank} first_loss={losses[0]:.4f} last_loss={losses[-1]:.4f}"
        f" checksum={zlib.crc32(repr(trees).encode())}"
    )


if __name__ == "__main__":
    main()
