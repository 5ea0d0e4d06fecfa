"""Submits a sweeper's batch of trials, and waits for them."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from covey.jobs import BadInput, Client, CoveyError, Executor, JobFailed, JobFuture, Role
from covey.jobs.future import as_ended, cancel_all
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from omegaconf.errors import OmegaConfBaseException

from ._imports import after_scripts_imports
from ._trial import SWEEP_FOLDER, pack, runner_for

log = logging.getLogger(__package__)


@dataclasses.dataclass
class _Trial:
    number: int
    overrides: Sequence[str]
    config: DictConfig
    settings: dict[str, Any]


# A sweeper may launch batches for hours, and all of them have to run the same code.
_first_source = functools.cache(Path.read_bytes)


class Batch:
    def __init__(self, context: HydraContext, task: TaskFunction, config: DictConfig) -> None:
        self._context = context
        self._task = task
        self._config = config
        self._trials: dict[JobFuture[Any], _Trial] = {}
        # Those whose directory has to be brought here.
        self._away: set[JobFuture[Any]] = set()

    def run(self, overrides: Sequence[Sequence[str]], first_number: int) -> list[JobReturn]:
        setup_globals()
        configure_log(self._config.hydra.hydra_logging, self._config.hydra.verbose)
        # Before the trials are composed, so that they have the same `${now:...}`.
        directory = Path(str(self._config.hydra.sweep.dir))
        directory.mkdir(parents=True, exist_ok=True)
        trials = [self._compose(*it) for it in enumerate(overrides, first_number)]
        endings = {}
        try:
            self._submit(trials)
            for future in as_ended(self._trials):
                endings[self._trials[future].number] = self._collect(future, directory)
        except BaseException:
            if self._trials:
                log.info("Cancelling the trials that have not ended")
            cancel_all(self._trials)
            raise
        return [endings[trial.number] for trial in trials]

    def _compose(self, number: int, overrides: Sequence[str]) -> _Trial:
        """Here and now, so that a queued trial is not changed by later edits."""
        config = self._context.config_loader.load_sweep_config(self._config, list(overrides))
        with open_dict(config):
            config.hydra.job.id = config.hydra.job.num = number
        # A config that is swept over may have chosen no launcher.
        is_ours = config.hydra.launcher._target_ == self._config.hydra.launcher._target_
        before = HydraConfig.instance().cfg
        HydraConfig.instance().set_config(config)
        try:
            # The ranks have to agree on the time in their directory's name.
            with contextlib.suppress(OmegaConfBaseException):
                OmegaConf.select(config, "hydra.sweep.subdir")
            launcher = (config if is_ours else self._config).hydra.launcher
            settings = OmegaConf.to_container(launcher, resolve=True)
        finally:
            HydraConfig.instance().cfg = before
        return _Trial(number, overrides, config, settings)

    def _submit(self, trials: Sequence[_Trial]) -> None:
        alike: dict[str, list[_Trial]] = {}
        for trial in trials:
            alike.setdefault(json.dumps(trial.settings, default=str), []).append(trial)
        # All are checked before any is submitted.
        groups = [(_executor_for(group[0].settings), group) for group in alike.values()]
        for executor, group in groups:
            shares = executor.shares_directory
            runner = runner_for(self._context, self._task, shares_directory=shares)
            runner = after_scripts_imports(runner, _first_source, shares_directory=shares)
            futures = executor.submit_map(runner, [pack(trial.config) for trial in group])
            self._trials.update(zip(futures, group))
            self._away.update(() if shares else futures)
            log.info(f"Launching {len(futures)} jobs with Covey, as {futures[0].group}")
            for future, trial in zip(futures, group):
                shown = " ".join(filter_overrides(trial.overrides))
                log.info(f"\t#{trial.number} : {shown} (job {future.job_id})")

    def _collect(self, future: JobFuture[Any], directory: Path) -> JobReturn:
        trial = self._trials[future]
        error = JobFailed(Client().why(future.job_id)) if future.cancelled() else future.exception()
        if future in self._away:
            try:
                Client().copy_output(future.job_id, directory, path=SWEEP_FOLDER, force=True)
            except CoveyError as trouble:
                log.warning(f"The directory of #{trial.number} was not copied: {trouble}")
        if error is None and future.result() is not None:
            log.info(f"#{trial.number} succeeded")
            return future.result()
        ending = _ending_of(trial)
        if error is None:  # It called sys.exit(0).
            log.info(f"#{trial.number} succeeded")
            ending.status = JobStatus.COMPLETED
        else:
            summary = str(error).partition("\n")[0]
            log.error(
                f"#{trial.number} failed with {type(error).__name__}: {summary}; "
                f"`covey logs {future.job_id}` has its output"
            )
            ending.status, ending.return_value = JobStatus.FAILED, error
        return ending


def _executor_for(settings: dict[str, Any]) -> Executor:
    keywords = {name: value for name, value in settings.items() if value is not None}
    del keywords["_target_"]
    if "target" in keywords and "on" in keywords:
        raise BadInput("hydra.launcher has both `on` and `target`, which mean the same")
    if "target" in keywords:
        keywords["on"] = keywords.pop("target")
    if "roles" in keywords:
        keywords["roles"] = {name: Role(**(it or {})) for name, it in keywords["roles"].items()}
    executor = Executor(**keywords)
    executor._read_source = _first_source
    return executor


def _ending_of(trial: _Trial) -> JobReturn:
    """Stands in for the one that rank 0 did not return."""
    config = copy.deepcopy(trial.config)
    with read_write(config), open_dict(config):
        del config["hydra"]
    return JobReturn(
        overrides=list(trial.config.hydra.overrides.task),
        cfg=config,
        hydra_cfg=OmegaConf.masked_copy(trial.config, "hydra"),
        task_name=trial.config.hydra.job.name,
    )
