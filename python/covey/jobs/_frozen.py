"""Imports the caller's modules as they were when it submitted the call.

Each keeps its own `__file__`, so it finds the data that lies beside it. This file travels in the
parcel, as `_covey.jobs._frozen`.
"""

from __future__ import annotations

import linecache
import os
import pickle
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from typing import Any, NoReturn

# By a module's name, its file and what that held.
Modules = dict[str, tuple[str, bytes]]

FILE = "modules.pickle"


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return self._source if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> NoReturn:
        raise OSError("the bytecode on disk is not of this source")

    def exec_module(self, module: Any) -> None:
        lines = decode_source(self._source).splitlines(keepends=True)
        # With no time of change, linecache never looks for it on disk.
        linecache.cache[self.path] = (len(self._source), None, lines, self.path)
        super().exec_module(module)


class _Finder:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file, source = self._modules[name]
        return spec_from_file_location(name, file, loader=_Loader(name, file, source))


def install(parcel: str) -> None:
    """Does nothing for a parcel that has no such modules."""
    if os.path.exists(path := os.path.join(parcel, FILE)):
        with open(path, "rb") as file:
            sys.meta_path.insert(0, _Finder(pickle.load(file)))
