"""Reports a training run's numbers, as a line of output that Covey reads."""

from __future__ import annotations

import operator
import os
import re
import sys
from collections.abc import Mapping
from typing import SupportsFloat, SupportsIndex

_NAME = re.compile(r"\w[^=]*")
_LONGEST_NAME = 128


def report(
    values: Mapping[str, SupportsFloat] | None = None,
    /,
    *,
    step: SupportsIndex | None = None,
    **more: SupportsFloat,
) -> None:
    """Report numbers, like `report(step=10, loss=0.5)` or `report({"val/loss": 0.7}, step=10)`.

    A value is anything that `float()` takes, such as a tensor of one element. Without a step, each
    report of a name comes one after its last.
    """
    words = [] if step is None else [f"step={operator.index(step)}"]
    # A launcher's ranks share one stream.
    names = ["RANK"] if "LOCAL_RANK" in os.environ else ["OMPI_COMM_WORLD_RANK", "PMI_RANK"]
    rank = next(filter(None, map(os.environ.get, names)), "")
    if rank.isdigit() and rank != os.environ.get("COVEY_RANK"):
        words.append(f"@rank={rank}")
    for given, value in {**(values or {}), **more}.items():
        name = "_".join(str(given).split())
        if not (_NAME.fullmatch(name) and name.isprintable()) or len(name.encode()) > _LONGEST_NAME:
            raise ValueError(
                f"{given!r} cannot name a metric: start with a letter or a digit, "
                f"leave out '=', and stay within {_LONGEST_NAME} bytes"
            )
        try:
            # A tensor that needs a gradient warns of float().
            words.append(f"{name}={float(getattr(value, 'detach', lambda v=value: v)())!r}")
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"the metric {given!r} is not one number: {error}") from None
    # In one write, so that another thread's output cannot come between.
    sys.stdout.write(f"covey-metrics {' '.join(words)}\n")
    sys.stdout.flush()
