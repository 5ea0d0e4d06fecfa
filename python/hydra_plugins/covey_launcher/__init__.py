"""`hydra/launcher=covey`: each trial of a multirun is a job.

Every Hydra program imports this file, so the rest is imported only for a launch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

# The keywords of covey.Executor. YAML reads the key `on` as true, so `target` says the same.
_SETTINGS = """
    on target parallel queue priority framework replicas processes resources roles image python
    files env output volumes plugins labels resumable retries timeout start_timeout grace_period
"""

# No dataclass, whose name would be in each trial's config, and so need Covey on the ranks.
ConfigStore.instance().store(
    group="hydra/launcher",
    name="covey",
    node={
        "_target_": "hydra_plugins.covey_launcher.CoveyLauncher",
        "name": "${hydra.job.name}",
        "quiet": True,
        **dict.fromkeys(_SETTINGS.split()),
    },
    provider="covey",
)


class CoveyLauncher(Launcher):
    def __init__(self, **settings: Any) -> None:
        """The settings are read from each trial's own config, since they may refer to it."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context = hydra_context
        self.task_function = task_function
        self.config = config

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> Sequence[JobReturn]:
        from ._batch import Batch

        batch = Batch(self.hydra_context, self.task_function, self.config)
        return batch.run(job_overrides, initial_job_idx)
