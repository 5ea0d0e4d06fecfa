"""Which modules are pickled by value, also with the cloudpickle 1.6 that PARL pins."""

import sys
from types import FunctionType
from typing import Any

import cloudpickle

# In a child that multiprocessing has spawned, this is the script's name.
_SPAWNED = "__mp_main__"

_HAS_REGISTRY = hasattr(cloudpickle, "register_pickle_by_value")


class _PicklerWithoutRegistry(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is FunctionType and value.__module__ == _SPAWNED:
            return self._dynamic_function_reduce(value)
        if issubclass(type(value), type) and value.__module__ == _SPAWNED:
            return cloudpickle.cloudpickle_fast._dynamic_class_reduce(value)
        return super().reducer_override(value)


Pickler: Any = cloudpickle.Pickler if _HAS_REGISTRY else _PicklerWithoutRegistry


def include_spawned_script() -> None:
    script = sys.modules.get(_SPAWNED)
    if _HAS_REGISTRY and getattr(script, "__name__", "") == _SPAWNED:
        cloudpickle.register_pickle_by_value(script)


def is_registered(module: str) -> bool:
    registered = cloudpickle.list_registry_pickle_by_value() if _HAS_REGISTRY else ()
    return any(f"{module}.".startswith(f"{package}.") for package in registered)
