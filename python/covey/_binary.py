"""Finds the `covey` program."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def find_binary() -> str:
    """Return the absolute path of `$COVEY_BIN`, of this package's own program, or of PATH's.

    Raises FileNotFoundError if there is none.
    """
    if chosen := os.environ.get("COVEY_BIN"):
        if found := shutil.which(chosen):
            return os.path.abspath(found)
        raise FileNotFoundError(f"COVEY_BIN is {chosen!r}, which is not a program")
    # As it was imported first: a build directory may hold links to the sources.
    for module in (Path(os.path.abspath(__file__)), Path(__file__).resolve()):
        for candidate in _places_for(module.parent.parent):
            if candidate.is_file() and os.access(candidate, os.X_OK):
                return str(candidate)
    if found := shutil.which("covey"):
        return os.path.abspath(found)
    raise FileNotFoundError(
        f"the covey program is neither installed with {Path(__file__).parent} nor on PATH; "
        "install the package with pip, run `make build` in a checkout, or set COVEY_BIN"
    )


def _places_for(site: Path) -> Iterator[Path]:
    """Yield where the program may be, given the directory that holds the package."""
    yield site / "bin/covey"  # pip --target
    if site.parent.parent.name in ("lib", "lib64"):
        yield site.parent.parent.parent / "bin/covey"  # A venv, --user or --prefix
    if site.name == "python":
        yield site.parent / "covey"  # A build directory
        yield site.parent / "build/covey"  # A checkout
