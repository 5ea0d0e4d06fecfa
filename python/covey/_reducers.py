"""Pickles things that scripts often have and cloudpickle cannot send. Loading needs no Covey."""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

_CACHED_FUNCTION = type(functools.cache(id))


def reduce_beyond_cloudpickle(value: Any) -> Any:
    """Return what `reducer_override` should, or None for any other value."""
    kind = type(value)
    if kind is functools.cached_property:
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is _CACHED_FUNCTION and value.__module__ in ("__main__", "__mp_main__"):
        settings = value.cache_parameters()
        return lambda function: functools.lru_cache(**settings)(function), (value.__wrapped__,)
    # Like `torch.backends.cudnn`.
    if kind is not ModuleType and issubclass(kind, ModuleType):
        name = value.__name__
        return (importlib.import_module, (name,)) if sys.modules.get(name) is value else None
    return None
