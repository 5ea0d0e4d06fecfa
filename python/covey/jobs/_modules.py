"""Tells the user's own modules from installed ones, which an image is expected to have."""

import contextlib
import dis
import functools
import importlib.util
import os
import pkgutil
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import CodeType

_NEVER_SENT = ("", "__main__", "__mp_main__", "cloudpickle")


def own_directories() -> list[str]:
    """Return the part of `sys.path` that another interpreter would not have by itself."""
    paths = dict.fromkeys(os.path.abspath(entry) for entry in sys.path)
    installed = _installed_directories()
    return [path for path in paths if os.path.exists(path) and _is_own(Path(path), installed)]


def imports_of(code: CodeType) -> Iterator[str]:
    """Yield the modules that code imports, also inside its functions."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imports_of(constant)


def own_sources(needed: Iterable[str]) -> dict[Path, Path]:
    """Return the files of the user's modules, by their place on `sys.path`.

    These are the ones that are `needed` or already imported, and those that they import in turn.
    """
    installed = _installed_directories()
    # Covey's own package is of use to a rank only if the function says so.
    loaded = [name for name in list(sys.modules) if name.partition(".")[0] != "covey"]
    wanted = [*needed, *loaded]
    seen = set(_NEVER_SENT)
    sources: dict[Path, Path] = {}
    while wanted:
        name = wanted.pop().partition(".")[0]
        if name not in seen:
            seen.add(name)
            for place, file in _files_of(name, installed).items():
                sources[place] = file
                wanted += _imports_of_file(file, file.stat().st_mtime_ns)
    return sources


def neighbouring_sources() -> dict[Path, Path]:
    """As `own_sources`, for the modules and packages beside the script and in this directory.

    Code may import those by a name that it computes, or reads from a configuration.
    """
    installed = _installed_directories()
    near = {os.getcwd(), *map(os.path.abspath, sys.path[:1])}
    sources: dict[Path, Path] = {}
    for module in pkgutil.iter_modules([path for path in own_directories() if path in near]):
        if module.name.isidentifier() and module.name not in (*_NEVER_SENT, "covey"):
            files = _files_of(module.name, installed).items()
            sources |= {place: file for place, file in files if os.access(file, os.R_OK)}
    return sources


def _installed_directories() -> list[Path]:
    standard = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
    return [Path(path).resolve() for path in (*standard, *site.getsitepackages())]


def _is_own(path: Path, installed: list[Path]) -> bool:
    real = path.resolve()
    return not {"site-packages", "dist-packages"} & {*path.parts} and not any(
        real.is_relative_to(directory) for directory in installed
    )


def _files_of(name: str, installed: list[Path]) -> dict[Path, Path]:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return {}  # It was put into sys.modules by hand.
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        file = Path(spec.origin or "")
        is_own = file.suffix == ".py" and file.is_file() and _is_own(file, installed)
        return {Path(f"{name}.py"): file} if is_own else {}
    files: dict[Path, Path] = {}
    for root in map(Path, spec.submodule_search_locations):
        for file in _walk(root) if _is_own(root, installed) else ():
            # Half of a compiled package would hide the image's whole one.
            if file.name.endswith(tuple(EXTENSION_SUFFIXES)):
                return {}
            if file.suffix == ".py" and file.is_file():
                files.setdefault(name / file.relative_to(root), file)
    return files


def _walk(package: Path) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(package):
        subdirectories[:] = [name for name in subdirectories if name.isidentifier()]
        yield from (Path(directory, name) for name in names)


@functools.lru_cache(maxsize=1 << 16)
def _imports_of_file(file: Path, changed: int) -> list[str]:
    """`changed` is only for the cache."""
    # Whatever is wrong with a file matters only if a rank imports it.
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(imports_of(compile(file.read_bytes(), file, "exec", dont_inherit=True)))
    return []
