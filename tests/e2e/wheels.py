"""The oldest and the newest Python that the package is for, and the wheels that serve them."""

import zipfile
from pathlib import Path

import pytest
from harness import CONDA_ENVS, DIST, Covey

WHEEL_OF = {"3.9": "covey-*-cp39-cp39-*.whl", "3.15": "covey-*-cp312-abi3-*.whl"}


def python_of(version: str) -> Path:
    return CONDA_ENVS / f"python{version}/bin/python"


def wheel_for(version: str) -> Path:
    if not (DIST and python_of(version).exists()):
        pytest.skip(f"`make test` did not build a wheel for Python {version}")
    [wheel] = DIST.glob(WHEEL_OF[version])
    return wheel


def use_python(covey: Covey, version: str) -> None:
    """Run later programs, ranks and actors with that Python, and the package of its wheel."""
    with zipfile.ZipFile(wheel_for(version)) as wheel:
        package = [name for name in wheel.namelist() if name.startswith("covey/")]
        wheel.extractall(covey.root / "site", package)
    covey.env["PYTHONPATH"] = str(covey.root / "site")
    for name in ("python", "python3"):
        (covey.bin / name).unlink()
        (covey.bin / name).symlink_to(python_of(version))
