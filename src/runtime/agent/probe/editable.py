"""Takes from a job's snapshot what an editable install would import from the workdir."""

import os
import sys


def point_into_snapshot(workdir: str, snapshot: str) -> None:
    originals = {}

    def within(path: str, directory: str) -> bool:
        return (path + "/").startswith(directory.rstrip("/") + "/")

    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    # An environment inside the workdir is not the user's code, even if it was shipped.
    staying = [prefix for prefix in prefixes if within(prefix, workdir)]

    def moved(value: object) -> object:
        if type(value) in (list, set):
            return type(value)(map(moved, value))  # type: ignore[call-arg, call-overload]
        if not isinstance(value, str) or not value.startswith("/"):
            return value
        real = os.path.realpath(value)
        if not within(real, workdir) or any(within(real, place) for place in staying):
            return value
        copy = os.path.normpath(os.path.join(snapshot, os.path.relpath(real, workdir)))
        # setuptools names a module without its suffix.
        if not os.path.exists(copy) and not os.path.exists(copy + ".py"):
            return value
        originals[copy] = real
        return copy

    def source_of(entry: str) -> str:
        """A strict install of setuptools is a tree of links, usually in an ignored build/."""
        if os.path.basename(entry).startswith("__editable__."):
            for directory, _, names in os.walk(entry):
                for link in (os.path.join(directory, name) for name in names):
                    real, tail = os.path.realpath(link), link[len(entry) :]
                    if os.path.islink(link) and real.endswith(tail):
                        return real[: -len(tail)]
        return entry

    # The originals stay, last, for what the snapshot left out, such as a package's metadata.
    for index, entry in enumerate(list(sys.path)):
        source = source_of(entry)
        copy = str(moved(source))
        if copy != source:
            sys.path[index] = copy
            sys.path.append(entry)
    # Each build backend's finder has tables of paths, in itself or in its module.
    for finder in sys.meta_path:
        home = getattr(finder, "__module__", "")
        if home.startswith("_frozen_importlib"):
            continue
        for owner in (finder, sys.modules.get(home)):
            for name, table in list(getattr(owner, "__dict__", {}).items()):
                if type(table) is dict and not name.startswith("__"):
                    table.update({key: moved(value) for key, value in table.items()})

    class LeftOutFinder:
        """Finds a moved package's modules that git ignores: extensions, or a _version.py."""

        @staticmethod
        def find_spec(name: str, path: "list[str] | None", target: object = None) -> object:
            from importlib.machinery import PathFinder

            places = [
                original + place[len(copy) :]
                for place in path or ()
                for copy, original in originals.items()
                if within(place, copy)
            ]
            return PathFinder.find_spec(name, places) if places else None

    if originals:
        sys.meta_path.append(LeftOutFinder)  # type: ignore[arg-type]
