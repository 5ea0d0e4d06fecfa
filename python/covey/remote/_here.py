"""What this process is to a pool."""

from __future__ import annotations

from types import ModuleType

from covey._native import Line

# The id of the actor that it is, or is a fork of.
actor: str | None = None
# An actor's line to its worker.
worker: Line | None = None
# The program's script, if the actor has had to run it.
script: ModuleType | None = None
