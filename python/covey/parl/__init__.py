"""`import covey.parl as parl`: PARL's cluster API on a Covey pool, and the rest from PARL."""

import importlib
import importlib.util
import sys
from typing import Any

from covey.parl import remote as remote
from covey.parl.remote import connect as connect
from covey.parl.remote import remote_class as remote_class

# Only these are worth importing PARL and its framework for. Pickle asks all modules for any name.
_OF_PARL = (
    "Agent Algorithm Model __version__ algorithms compile core env layers logger plutils utils"
)


def __getattr__(name: str) -> Any:
    if name not in _OF_PARL.split():
        if "parl" in sys.modules and not name.startswith("__"):
            return getattr(sys.modules["parl"], name)
        raise AttributeError(f"module 'covey.parl' has no attribute {name!r}")
    if "parl" not in sys.modules and importlib.util.find_spec("parl") is None:
        raise AttributeError(
            f"parl.{name} comes from PARL, which is not installed for {sys.executable}; "
            "covey.parl itself has only connect, remote_class and remote. Run: pip install parl"
        )
    return getattr(importlib.import_module("parl"), name)
