"""Takes the seeds and torch's settings of the sweeper's process to a trial's ranks.

Scripts set those before they call their main function, and no pickle carries them.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.util
import operator
import random
import sys
from collections.abc import Callable
from typing import Any

# Each getter with its setter.
_TORCH_CALLS = {
    "get_default_dtype": "set_default_dtype",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "get_deterministic_debug_mode": "set_deterministic_debug_mode",
    "is_anomaly_enabled": "set_anomaly_enabled",
    "is_grad_enabled": "set_grad_enabled",
    "multiprocessing.get_sharing_strategy": "multiprocessing.set_sharing_strategy",
    **{
        f"backends.cuda.{kind}_sdp_enabled": f"backends.cuda.enable_{kind}_sdp"
        for kind in ("flash", "mem_efficient", "math", "cudnn")
    },
}
# Under `torch.backends`. A wider setting comes before the finer ones that it would overwrite.
_TORCH_FLAGS = (
    *("cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic", "cudnn.allow_tf32"),
    *("mkldnn.enabled", "fp32_precision", "cuda.matmul.fp32_precision", "cudnn.fp32_precision"),
    *("cudnn.conv.fp32_precision", "cudnn.rnn.fp32_precision"),
)


def _settings_of(torch: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    calls, flags = {}, {}
    # Some are missing from older releases, and newer ones refuse to sum up finer settings.
    for getter, setter in _TORCH_CALLS.items():
        with contextlib.suppress(AttributeError, RuntimeError):
            calls[setter] = operator.attrgetter(getter)(torch)()
    for name in _TORCH_FLAGS:
        with contextlib.suppress(AttributeError, RuntimeError):
            flags[f"backends.{name}"] = operator.attrgetter(name)(torch.backends)
    return calls, flags


def capture_globals() -> Callable[[int, int], None]:
    """Return a closure that applies them, and uses no function of this package.

    As under Hydra's own launcher, the first trial goes on from the generators' present state, and
    each other has numbers of its own that follow from that state.
    """
    states: dict[str, Any] = {"random": random.getstate()}
    seeded = set()
    calls: dict[str, Any] = {}
    flags: dict[str, Any] = {}
    if numpy := sys.modules.get("numpy.random"):
        kind, words, *rest = numpy.get_state()
        states["numpy"] = kind, words.tolist(), *rest
        # `seed` drops the entropy that the generator was made from.
        if numpy.mtrand._rand._bit_generator._seed_seq is None:
            seeded |= {"numpy", "random"}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.initial_seed(), bytes(torch.get_rng_state().tolist())
        calls, flags = _settings_of(torch)
        # A seed that torch has chosen has 64 random bits.
        if torch.initial_seed() < 2**32:
            seeded |= {"torch", "random"}

    def apply(trial: int, rank: int) -> None:
        def seed_of(name: str) -> int | None:
            """None for the sweeper's own state. Ranks draw alike only from what was seeded."""
            place = trial, 0 if name in seeded else rank
            digest = hashlib.sha256(repr((states[name], place)).encode()).digest()
            return int.from_bytes(digest[:4], "little") if any(place) else None

        def imported(name: str) -> Any:
            # An image need not have what only the sweeper uses, or the same release of it.
            is_wanted = name in states and importlib.util.find_spec(name)
            return importlib.import_module(name) if is_wanted else None

        if torch := imported("torch"):
            for setter, value in calls.items():
                with contextlib.suppress(AttributeError):
                    operator.attrgetter(setter)(torch)(value)
            for path, value in flags.items():
                owner, _, name = path.rpartition(".")
                with contextlib.suppress(AttributeError, RuntimeError):
                    if operator.attrgetter(path)(torch) != value:
                        setattr(operator.attrgetter(owner)(torch), name, value)
            if (seed := seed_of("torch")) is None:
                torch.manual_seed(states["torch"][0])
                torch.set_rng_state(torch.ByteTensor(list(states["torch"][1])))
            else:
                torch.manual_seed(seed)
        if numpy := imported("numpy"):
            if (seed := seed_of("numpy")) is None:
                numpy.random.set_state(states["numpy"])
            else:
                numpy.random.seed(seed)
        if (seed := seed_of("random")) is None:
            random.setstate(states["random"])
        else:
            random.seed(seed)

    return apply
