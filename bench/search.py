"""Early stopping on a real model, beside a full random search and beside Optuna's pruners.

For each seed, all of them try the same points in the same order. Optuna is given as many training
steps as Covey has used, and goes on with points of its own if it has steps left.
"""

import math
import statistics
import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from bench.harness import Bench
from bench.serving import serving
from bench.table import Row
from bench.workflows import finish

MIN_STEPS, FACTOR = 100, 3
SPACE: dict[str, dict[str, list[float]]] = {
    "lr": {"log": [1e-4, 1]},
    "decay": {"log": [1e-6, 0.1]},
    "width": {"integer": [8, 128]},
}


def save_digits(path: str) -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    np.savez(path, images=images[order] / 16, labels=labels[order])


def optunas_best(pruner: Any, data: str, points: list[Any], seed: int, budget: int) -> float:
    """The trial in which the budget runs out may finish."""
    import optuna

    from bench.search_model import REPORT_EVERY, train

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed), pruner=pruner)
    for point in points:
        study.enqueue_trial({k: (int if k == "width" else float)(v) for k, v in point.items()})
    while budget > 0:
        trial, best = study.ask(), math.inf
        lr, decay = (trial.suggest_float(it, *SPACE[it]["log"], log=True) for it in ("lr", "decay"))
        low, high = map(int, SPACE["width"]["integer"])
        for step, loss in train(data, lr, decay, trial.suggest_int("width", low, high)):
            budget, best = budget - REPORT_EVERY, min(best, loss)
            trial.report(loss, step)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, best)
    return float(study.best_value)


def measure(bench: Bench) -> Iterator[Row]:
    from optuna import pruners

    from bench import search_model

    seeds, trials = (2, 4) if bench.quick else (10, 40)
    data = str(bench.scratch / "digits.npz")
    save_digits(data)
    peers = {
        "Optuna's successive halving": pruners.SuccessiveHalvingPruner(MIN_STEPS, FACTOR),
        "Optuna's median pruner": pruners.MedianPruner(n_warmup_steps=MIN_STEPS),
    }
    bests: dict[str, list[float]] = {name: [] for name in ("early", "full search", *peers)}
    steps = {"early": 0, "full search": 0}
    spec = {
        "command": [
            sys.executable,
            "-P",  # Its folder has a module named `operator`.
            search_model.__file__,
            data,
            *(f"${{{{ {it} }}}}" for it in SPACE),
        ],
        "env": {"OMP_NUM_THREADS": 1},
    }
    with serving(bench.binary, bench.store, "cpu=2") as server:
        for seed in range(seeds):
            sweep = {
                "params": SPACE,
                "trials": trials,
                "seed": seed,
                "goal": {"minimize": "val_loss"},
            }
            rule = {"earlyStop": {"minSteps": MIN_STEPS, "factor": FACTOR}}
            for name, more in (("full search", {}), ("early", rule)):
                result = finish(server, spec | {"sweep": sweep | more})
                used = sum(trial["step"] for trial in result["trials"])
                bests[name].append(result["best"]["value"])
                steps[name] += used
            jobs = server.call("GET", f"/jobs?group={result['id']}")["jobs"]
            points = [job["params"] for job in reversed(jobs)]
            for name, pruner in peers.items():
                bests[name].append(optunas_best(pruner, data, points, seed, used))

    early, full = (steps[name] / seeds for name in ("early", "full search"))
    yield Row(
        "Training steps with early stopping", "steps", early, "full search", full, Fraction(1, 3)
    )
    ours = statistics.mean(bests.pop("early"))
    for name, values in bests.items():
        theirs, noise = statistics.mean(values), statistics.stdev(values)
        yield Row("Best validation loss", "nats", ours, name, theirs)
        yield Row(
            "The same",
            "nats",
            ours,
            "that plus its deviation over seeds",
            theirs + noise,
            Fraction(1),
        )
