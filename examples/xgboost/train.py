"""Train one boosted classifier on data that is split across the workers."""

import os
import zlib

import numpy as np
import xgboost as xgb
from xgboost import collective


def train() -> None:
    rank, world = collective.get_rank(), collective.get_world_size()
    total = collective.allreduce(np.array([rank + 1]), collective.Op.SUM)[0]
    print(f"rank={rank} world={world} sum={total}")

    x = np.random.default_rng(rank).normal(size=(1000, 8))
    data = xgb.DMatrix(x, label=x[:, 0] + x[:, 1] * x[:, 2] > 0)
    history: xgb.callback.TrainingCallback.EvalsLog = {}
    booster = xgb.train(
        {"objective": "binary:logistic", "max_depth": 4},
        data,
        num_boost_round=20,
        evals=[(data, "train")],
        evals_result=history,
        verbose_eval=False,
    )
    losses = history["train"]["logloss"]
    print(
        f"rank={rank} first_loss={losses[0]:.4f} last_loss={losses[-1]:.4f}"
        f" checksum={zlib.crc32(booster.save_raw())}"
    )


def main() -> None:
    # XGBoost does not read these variables itself: they have to be passed.
    with collective.CommunicatorContext(
        dmlc_tracker_uri=os.environ["DMLC_TRACKER_URI"],
        dmlc_tracker_port=int(os.environ["DMLC_TRACKER_PORT"]),
        dmlc_task_id=os.environ["DMLC_TASK_ID"],
    ):
        train()


if __name__ == "__main__":
    main()
