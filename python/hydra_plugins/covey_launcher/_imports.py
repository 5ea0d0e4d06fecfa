"""Has a rank import the user's modules as the script did: in its order, and under its seeds.

A module may draw its data split or set a seed as it is imported. So a rank runs the script as far
as its last import of such a module. It runs no more, since the rest may clear a folder of results.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.jobs._modules import own_sources


class _CalledOnLoading:
    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return self._function, ()


@functools.cache
def _through_own_imports(source: bytes) -> bytes:
    own = {place.parts[0].removesuffix(".py") for place in own_sources(())}

    def is_own(node: ast.AST) -> bool:
        if isinstance(node, ast.ImportFrom):
            return node.level > 0 or str(node.module).partition(".")[0] in own
        return isinstance(node, ast.Import) and any(
            alias.name.partition(".")[0] in own for alias in node.names
        )

    end: int | None = 0
    for statement in ast.parse(source).body:
        if any(map(is_own, statement.body if isinstance(statement, ast.Try) else [statement])):
            end = statement.end_lineno
    return b"".join(source.splitlines(keepends=True)[:end])


def _first_arguments(script: ModuleType) -> list[str]:
    """Return the script's, before it took its own flags out for Hydra. Python 3.9 does not say."""
    words = getattr(sys, "orig_argv", [])
    name = getattr(script.__spec__, "name", sys.argv[0]).removesuffix(".__main__")
    return words[words.index(name) + 1 :] if name in words else sys.argv[1:]


def after_scripts_imports(
    runner: Callable[[bytes], Any], read_source: Callable[[Path], bytes], *, shares_directory: bool
) -> Callable[[bytes], Any]:
    """The imports come before `runner` is unpickled. They use no function of this package."""
    script = sys.modules["__main__"]
    file = Path(getattr(script, "__file__", "")).absolute()
    if file.suffix != ".py" or not file.is_file():
        return runner
    source, path, package = _through_own_imports(read_source(file)), str(file), script.__package__
    # Where a rank with a directory of its own would have the script.
    copy = os.path.join(*(package or "").split("."), file.name)
    arguments = _first_arguments(script)

    def run_imports() -> None:
        module = sys.modules["__script__"] = ModuleType("__script__")
        module.__file__ = path if shares_directory else os.path.abspath(copy)
        module.__package__ = package
        directory, words, sys.argv = os.getcwd(), sys.argv, [module.__file__, *arguments]
        # An image need not have what only the sweeper uses. What the task needs fails again.
        with contextlib.suppress(Exception):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        sys.argv = words
        os.chdir(directory)

    return functools.partial(
        lambda _, run, packed: run(packed), _CalledOnLoading(run_imports), runner
    )
