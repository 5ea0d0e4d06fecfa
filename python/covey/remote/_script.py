"""Takes a class to an actor as PARL does: the actor runs the script up to the end of the class."""

from __future__ import annotations

import inspect
import os
import sys
import types
from dataclasses import dataclass
from typing import Any

from covey.remote import _by_value, _here


@dataclass(frozen=True)
class FromScript:
    """Unpickles as the class."""

    source: str
    file: str  # What the script finds in `__file__`, from the actor's directory.
    name: str
    is_conditional: bool  # It is under an `if`, say, so running the script may not define it.

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_script, (self.source, self.file, self.name)


def from_script(kind: type) -> FromScript | None:
    """Return None unless it is a class of the script, outside any function."""
    if kind.__module__ != "__main__" or "." in kind.__qualname__:
        return None
    try:
        own_lines, first = inspect.getsourcelines(kind)
        lines, _ = inspect.findsource(kind)
    except (OSError, TypeError):
        return None
    file, end = inspect.getfile(kind), first - 1 + len(own_lines)
    # Of two classes with one name, `inspect` may have found the earlier.
    codes = (one.__code__ for one in vars(kind).values() if inspect.isfunction(one))
    if any(code.co_filename == file and code.co_firstlineno > end for code in codes):
        return None
    return FromScript("".join(lines[:end]), file, kind.__qualname__, own_lines[0][0].isspace())


def _run_script(source: str, file: str, name: str) -> Any:
    import multiprocessing  # noqa: F401  # Its first import takes over the name below.

    # Under this name `if __name__ == "__main__"` is false, and the classes still go by value.
    script = _here.script = sys.modules["__mp_main__"] = types.ModuleType("__mp_main__")
    script.__file__ = os.path.abspath(file)
    _by_value.include_spawned_script()
    exec(compile(source, script.__file__, "exec", dont_inherit=True), vars(script))
    return getattr(script, name)
