"""Writes the directory that takes a call to the ranks. They need nothing installed but Python.

.covey-call/            run as `python .covey-call`
  __main__.py, _covey/, cloudpickle/
  call.pickle           the function and each call's arguments; their classes; the script's names
  sources.pickle        the lines of functions that went by value, for tracebacks
  modules.pickle        for a queued call in the caller's directory: the user's modules
  settings.json
...                     for an image: the user's modules and files
"""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from covey._reducers import reduce_beyond_cloudpickle
from covey._travel import add_note
from covey.jobs import _frozen
from covey.jobs._modules import imports_of, neighbouring_sources, own_directories, own_sources
from covey.jobs.errors import BadInput
from covey.jobs.spec import AnyPath

Call = tuple[tuple[Any, ...], Mapping[str, Any]]

RUNNER = ".covey-call"
_HERE = Path(__file__).parent


class _CallPickler(cloudpickle.Pickler):
    """Notes what a call is made of."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.classes: list[type] = []
        self.code: list[CodeType] = []
        self.modules: set[str] = set()
        # The functions and classes that the script or notebook defines at its top level.
        self.main_names: dict[str, Any] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, type):
            self.classes.append(value)
        if kind is CodeType:
            self.code.append(value)
        elif issubclass(kind, ModuleType):
            self.modules.add(value.__name__)
        elif issubclass(kind, (type, FunctionType)):
            self.modules.add(str(value.__module__))
            name = value.__qualname__
            if value.__module__ == "__main__" and vars(sys.modules["__main__"]).get(name) is value:
                self.main_names[name] = value
        return reduce_beyond_cloudpickle(value) or super().reducer_override(value)


class Parcel:
    def __init__(self, root: Path, read_source: Callable[[Path], bytes]) -> None:
        self._read_source = read_source
        self.root = root
        self.runner = root / RUNNER
        self.classes: Sequence[type] = ()

    def add_calls(
        self,
        fn: Callable[..., Any],
        calls: Sequence[Call],
        *,
        for_image: bool,
        queued: bool,
        per_replica: Sequence[str],
    ) -> None:
        """A `queued` call starts later, in a copy of the parcel, and any process may collect it.

        `per_replica` has the roles that make the call once in each replica.
        """
        self._copy(_HERE / "_entry.py", Path(RUNNER, "__main__.py"))
        for name in ("_rank.py", "_frozen.py"):
            self._copy(_HERE / name, Path(RUNNER, "_covey/jobs", name))
        self._copy(_HERE.parent / "_travel.py", Path(RUNNER, "_covey/_travel.py"))
        for file in Path(cloudpickle.__file__).parent.glob("*.py"):
            self._copy(file, Path(RUNNER, "cloudpickle", file.name))

        with (self.runner / "call.pickle").open("wb") as stream:
            pickler = _CallPickler(stream)
            try:
                pickler.dump((fn, list(calls)))
            except (TypeError, pickle.PicklingError) as error:
                add_note(error, "Covey pickles the function, its arguments and its globals.")
                raise
            # The pickler remembers these, so the ranks get the very classes that the call has.
            self.classes = tuple(pickler.classes)
            pickler.dump((self.classes, dict(pickler.main_names)))
        names = {code.co_filename for code in pickler.code}
        sources = {name: lines for name in names if (lines := linecache.getlines(name))}
        (self.runner / "sources.pickle").write_bytes(pickle.dumps(sources))

        path = own_directories()
        settings = {
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            "queued": queued,
            "arguments": sys.argv[1:],
            "perReplica": list(per_replica),
            "directory": os.getcwd() if queued and not for_image else None,
            "path": ["."] if for_image else path,
            "callersPath": path,
        }
        (self.runner / "settings.json").write_text(json.dumps(settings))
        if not (for_image or queued):
            return
        files = neighbouring_sources() if queued else {}
        files |= own_sources(pickler.modules.union(*map(imports_of, pickler.code)))
        if for_image:
            for place, file in files.items():
                (self.root / place).parent.mkdir(parents=True, exist_ok=True)
                (self.root / place).write_bytes(self._read_source(file))
                shutil.copymode(file, self.root / place)
        else:
            self._freeze(files)
        # The parcel may be inside a repository, whose rules are not meant for it.
        (self.root / ".coveyignore").write_text("!*\n")

    def _freeze(self, files: Mapping[Path, Path]) -> None:
        modules: _frozen.Modules = {}
        # A package comes last, since it hides a module of the same name.
        for place in sorted(files, key=lambda place: place.stem == "__init__"):
            name = ".".join(place.with_suffix("").parts).removesuffix(".__init__")
            modules[name] = (os.path.abspath(files[place]), self._read_source(files[place]))
        (self.runner / _frozen.FILE).write_bytes(pickle.dumps(modules))

    def add_files(self, places: Sequence[Path]) -> None:
        for place in places:
            if place.is_dir():
                shutil.copytree(place, self.root / place, dirs_exist_ok=True, ignore=self._left_out)
            else:
                self._copy(place, place)

    def _left_out(self, directory: str, names: list[str]) -> list[str]:
        unwanted = (".git", ".gitignore", ".coveyignore", "__pycache__", self.root.name)
        return [name for name in names if name in unwanted]

    def _copy(self, file: Path, place: Path) -> None:
        copy = self.root / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        shutil.copy(file, copy)


@contextlib.contextmanager
def new_parcel(
    directory: Path | None = None, read_source: Callable[[Path], bytes] = Path.read_bytes
) -> Iterator[Parcel]:
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
    # Not a TemporaryDirectory, which a fork of the caller would delete as it exits.
    root = Path(tempfile.mkdtemp(prefix=".call-", suffix=os.urandom(4).hex(), dir=directory))
    try:
        yield Parcel(root, read_source)
    finally:
        shutil.rmtree(root, ignore_errors=True)


def places_of(files: Sequence[AnyPath]) -> list[Path]:
    """Return `files` relative to the current directory, which has to hold them."""
    if isinstance(files, (str, os.PathLike)):
        raise TypeError("files is a list of paths, not one path")
    places = [Path(os.path.relpath(file)) for file in files]
    for file, place in zip(files, places):
        if not place.exists():
            raise BadInput(f"files: there is no {os.fspath(file)!r}")
        if os.pardir in place.parts:
            raise BadInput(f"files: {os.fspath(file)!r} is outside the current directory")
    return places
