"""What each rank of a trial runs."""

from __future__ import annotations

import os
import pickle
import zlib
from collections.abc import Callable

import cloudpickle
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict, read_write

from ._globals import capture_globals

# Within the output of a job that cannot see the sweep's directory, what stands in for that.
SWEEP_FOLDER = "multirun"


def pack(config: DictConfig) -> bytes:
    """Every job gets the configs of the whole batch, and unpacks only its own."""
    return zlib.compress(cloudpickle.dumps(config))


def runner_for(
    context: HydraContext, task: TaskFunction, *, shares_directory: bool
) -> Callable[[bytes], JobReturn | None]:
    """Return a function that runs a packed config.

    It is a closure, and uses no function of this package, so that the ranks need only Hydra.
    """
    state = Singleton.get_state()
    apply_globals = capture_globals()

    def run_trial(packed: bytes) -> JobReturn | None:
        Singleton.set_state(state)
        setup_globals()
        config = pickle.loads(zlib.decompress(packed))
        rank = int(os.environ.get("COVEY_RANK", "0"))
        is_first = rank == 0
        apply_globals(config.hydra.job.num, rank)
        with read_write(config.hydra), open_dict(config.hydra):
            config.hydra.job.id = os.environ["COVEY_JOB"]
            if not is_first:
                config.hydra.output_subdir = None
            if not shares_directory:
                config.hydra.sweep.dir = os.path.join(os.environ["COVEY_OUTPUT"], SWEEP_FOLDER)
                config.hydra.runtime.cwd = os.getcwd()
        ending = run_job(
            hydra_context=context,
            task_function=task,
            config=config,
            job_dir_key="hydra.sweep.dir",
            job_subdir_key="hydra.sweep.subdir",
        )
        if ending.status == JobStatus.FAILED:
            # Hydra has caught it. Raised, it stops the other ranks, and counts for `retries`.
            raise ending._return_value
        return ending if is_first else None

    return run_trial
