"""How a program's files and import path get to its actors."""

from __future__ import annotations

import contextlib
import errno
import glob
import linecache
import logging
import os
import pickle
import shutil
import site
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from covey.remote.exceptions import Misuse

# By their place: a file's mode and content, or None for a directory.
Files = dict[str, Optional[tuple[int, bytes]]]


@dataclass(frozen=True)
class Shipment:
    """A tree of files. It begins above the program's directory if a pattern has `..` in it."""

    files: bytes
    home: str  # The program's directory, within the tree.


@dataclass(frozen=True)
class Surroundings:
    """What an actor needs before its class can be imported."""

    files: str | None  # The blob that has them. None: the actor sees the program's directory.
    home: str  # As in Shipment.
    directory: str
    path: list[str]
    script: str | None
    argv: list[str]
    log_level: int | None  # If the program has set up logging.
    variables: dict[str, str]  # Those that it has set since its private pool started.


def main_script() -> str | None:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.path.abspath(script) if script and os.path.isfile(script) else None


def matches_of(patterns: Iterable[str | os.PathLike[str]]) -> list[Path]:
    if isinstance(patterns, (str, os.PathLike)):
        raise Misuse("distributed_files is a list of patterns, not one")
    matches = []
    for pattern in (os.fspath(given) for given in patterns):
        if os.path.isabs(pattern):
            raise Misuse(
                f"distributed_files: {pattern!r} must be relative to the current directory"
            )
        if _height_of(Path(os.path.normpath(pattern))) > len(Path.cwd().parents):
            raise ValueError(f"distributed_files: {pattern!r} leads above the root directory")
        found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        if not found:
            raise ValueError(f"distributed_files: nothing in {os.getcwd()} matches {pattern!r}")
        matches += [Path(os.path.normpath(match)) for match in found]
    return matches


def _height_of(place: Path) -> int:
    return place.parts.count(os.pardir)


def read_files(matches: list[Path]) -> Shipment:
    """Return the modules beside the script, and the `matches` with all that is in them."""
    here = Path.cwd()
    top = [here, *here.parents][max(map(_height_of, matches), default=0)]
    home = here.relative_to(top)
    script = main_script()
    beside = Path(script).parent if script else Path()
    files: Files = {str(home): None}
    for module in beside.glob("*.py"):
        # One that nobody asked for should not stand in the way.
        with contextlib.suppress(OSError):
            files[str(home / module.name)] = _read(module) if module.is_file() else None
    for place in (place for match in matches for place in _tree_of(match, set())):
        files[os.path.relpath(place, top)] = None if place.is_dir() else _read(place)
    return Shipment(pickle.dumps(files), str(home))


def _read(file: Path) -> tuple[int, bytes]:
    return file.stat().st_mode & 0o777, file.read_bytes()


def _tree_of(path: Path, above: set[Path]) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.name != "__pycache__" and path.resolve() not in above:
        yield path
        for child in path.iterdir():
            yield from _tree_of(child, above | {path.resolve()})


def surroundings_of_this_program(
    files: str | None, home: str, earlier: dict[str, str] | None
) -> Surroundings:
    path = [entry for entry in sys.path if isinstance(entry, str)]
    if files is not None:
        # Another interpreter has its own.
        installed = (sys.prefix, sys.base_prefix, site.getuserbase())
        inside = tuple(os.path.join(prefix, "lib") for prefix in installed)
        path = [entry for entry in path if not entry.startswith(inside)]
    variables = {} if earlier is None else dict(os.environ.items() - earlier.items())
    variables.pop("CUDA_VISIBLE_DEVICES", None)
    level = logging.root.level if logging.root.handlers else None
    return Surroundings(files, home, os.getcwd(), path, main_script(), sys.argv, level, variables)


def settle_in(around: Surroundings, room: str, fetch: Callable[[str], Any]) -> None:
    """Take on a program's surroundings. Its actors on this machine share `room`."""
    sys.argv[:] = around.argv
    os.environ.update(around.variables)
    if around.log_level is not None:
        logging.basicConfig(level=around.log_level)
    if around.files is None:
        with contextlib.suppress(OSError):
            os.chdir(around.directory)
        sys.path[:] = dict.fromkeys([*around.path, *sys.path])
        return
    top = Path(room, around.files)
    if not top.is_dir():
        _unpack(fetch(around.files), top)
    home = str(top / around.home)
    os.chdir(home)
    copies = {around.directory.removesuffix(f"/{around.home}"): str(top), around.directory: home}
    if around.script:
        copies[os.path.dirname(around.script)] = home
    moved = [
        copy + entry[len(root) :]
        for entry in around.path
        for root, copy in copies.items()
        if f"{entry}/".startswith(f"{root}/")
    ]
    sys.path[:] = dict.fromkeys([home, *moved, *around.path, *sys.path])
    if around.script and not os.path.exists(around.script):
        # For tracebacks, which name the file where the program has it.
        lines = linecache.getlines(os.path.join(home, os.path.basename(around.script)))
        linecache.cache[around.script] = 0, None, lines, around.script


def _unpack(files: Files, top: Path) -> None:
    draft = top.with_suffix(f".{os.getpid()}")
    draft.mkdir(parents=True)
    for name, file in files.items():
        place = draft / name
        (place if file is None else place.parent).mkdir(parents=True, exist_ok=True)
        if file is not None:
            place.write_bytes(file[1])
            place.chmod(file[0] | 0o600)
    try:
        draft.rename(top)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        shutil.rmtree(draft)  # Another actor was quicker.
