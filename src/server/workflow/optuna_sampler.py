"""Asks the user's own Optuna for a search's trials. sampler.h is the other end.

Standard input is a socket. Each line on it asks for one trial, and tells of those that have ended.
"""

import json
import os
import socket
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState


def distribution_of(param: "dict[str, Any]") -> distributions.BaseDistribution:
    if param["kind"] == "list":
        return distributions.CategoricalDistribution(list(dict.fromkeys(param["values"])))
    if param["kind"] == "integer":
        return distributions.IntDistribution(int(param["low"]), int(param["high"]))
    return distributions.FloatDistribution(param["low"], param["high"], log=param["kind"] == "log")


def main() -> None:
    server = socket.socket(fileno=os.dup(0)).makefile("rw", encoding="utf-8")
    setup = json.loads(server.readline())
    space = {param["name"]: distribution_of(param) for param in setup["params"]}
    convert = {"list": str, "integer": int, "uniform": float, "log": float}
    types = {param["name"]: convert[param["kind"]] for param in setup["params"]}
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Without a constant liar, trials that run at once would all be alike.
    sampler = optuna.samplers.TPESampler(seed=setup["seed"], constant_liar=setup["parallel"] > 1)
    study = optuna.create_study(sampler=sampler)
    asked: dict[int, optuna.Trial] = {}
    for line in server:
        question = json.loads(line)
        for ended in question["ended"]:
            # Optuna learns nothing from a failure, and has to learn where training diverges.
            cost = float("inf") if ended["diverged"] else ended["cost"]
            state = TrialState.FAIL if cost is None else TrialState.COMPLETE
            if ended["key"] in asked:
                study.tell(asked.pop(ended["key"]), cost, state=state)
                continue
            params = {name: types[name](text) for name, text in ended["params"]}
            study.add_trial(
                optuna.trial.create_trial(
                    params=params, distributions=space, value=cost, state=state
                )
            )
        trial = asked[question["key"]] = study.ask(space)
        print(json.dumps([trial.params[name] for name in space]), file=server, flush=True)


main()
