"""Writes the directory that takes a call to the ranks. They need nothing installed but Python.

.covey-call/            run as `python .covey-call`
  __main__.py, _covey/, cloudpickle/
  call.pickle           the function and its arguments; the classes among them; the script's names
  sources.pickle        the lines of functions that went by value, for tracebacks
  settings.json
...                     for an image: the user's modules and files
"""

import json
import linecache
import os
import pickle
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

import cloudpickle

from covey._travel import add_note
from covey.jobs._modules import imports_of, own_directories, own_sources
from covey.jobs.errors import BadInput
from covey.jobs.spec import AnyPath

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
        return super().reducer_override(value)


class Parcel:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.runner = root / RUNNER
        # Where the ranks leave their outcomes, within the job's output.
        self.outcomes = root.name
        self.classes: Sequence[type] = ()

    def add_call(self, call: object, *, for_image: bool) -> None:
        self._copy(_HERE / "_entry.py", Path(RUNNER, "__main__.py"))
        self._copy(_HERE / "_rank.py", Path(RUNNER, "_covey/jobs/_rank.py"))
        self._copy(_HERE.parent / "_travel.py", Path(RUNNER, "_covey/_travel.py"))
        for file in Path(cloudpickle.__file__).parent.glob("*.py"):
            self._copy(file, Path(RUNNER, "cloudpickle", file.name))

        with (self.runner / "call.pickle").open("wb") as stream:
            pickler = _CallPickler(stream)
            try:
                pickler.dump(call)
            except (TypeError, pickle.PicklingError) as error:
                add_note(error, "covey.run pickles the function, its arguments and its globals.")
                raise
            # The pickler remembers these, so the ranks get the very classes that the call has.
            self.classes = tuple(pickler.classes)
            pickler.dump((self.classes, dict(pickler.main_names)))
        names = {code.co_filename for code in pickler.code}
        sources = {name: lines for name in names if (lines := linecache.getlines(name))}
        (self.runner / "sources.pickle").write_bytes(pickle.dumps(sources))

        settings = {
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            "outcomes": self.outcomes,
            "path": ["."] if for_image else own_directories(),
        }
        (self.runner / "settings.json").write_text(json.dumps(settings))
        if for_image:
            needed = pickler.modules.union(*map(imports_of, pickler.code))
            for place, file in own_sources(needed).items():
                self._copy(file, place)
            # The parcel may be inside a repository, whose rules are not meant for it.
            (self.root / ".coveyignore").write_text("!*\n")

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
