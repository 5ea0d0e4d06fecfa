"""Runs XGBoost's tracker until its workers have finished."""

import importlib.util
import os

# A LightGBM job needs none.
if importlib.util.find_spec("xgboost") is not None:
    import xgboost

    count = int(os.environ["DMLC_NUM_WORKER"])
    tracker = xgboost.tracker.RabitTracker(
        n_workers=count,
        host_ip=os.environ["DMLC_TRACKER_URI"],
        port=int(os.environ["DMLC_TRACKER_PORT"]),
        sortby="task",
    )
    if hasattr(tracker, "wait_for"):
        tracker.start()
        tracker.wait_for()
    else:  # Before XGBoost 2.1.
        tracker.start(count)
        tracker.join()
