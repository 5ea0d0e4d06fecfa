"""A submitted job imports the workdir's packages from its snapshot, however Python finds them."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Covey
from queueing import until_exists
from serving import Server, submit
from slurm import Slurm

# By the package's name: its folder, what setup.cfg says of that, and pip's further arguments.
LAYOUTS = {
    "by_pth": ("src", "package_dir = =src", []),
    "by_hook": ("lib", "package_dir = by_hook=lib/by_hook", []),
    "by_links": ("src", "package_dir = =src", ["--config-settings=editable_mode=strict"]),
}
PACKAGES = (*LAYOUTS, "by_path")

SHOW = f"""
import importlib
for name in {PACKAGES}:
    print(name + "=" + importlib.import_module(name + ".model").VERSION)
import importlib.metadata, by_hook._built
print("built=" + by_hook._built.VERSION, "release=" + importlib.metadata.version("by_pth"))
"""


def write_models(covey: Covey, version: str) -> None:
    for package in covey.cwd.glob("projects/*/*/by_*"):
        if package.name in PACKAGES:
            (package / "model.py").write_text(f"VERSION = {version!r}\n")


def install_editable_packages(covey: Covey) -> None:
    """With the real pip and setuptools, into an ignored environment inside the workdir."""
    if not all(map(importlib.util.find_spec, ("pip", "setuptools"))):
        pytest.skip("needs pip and setuptools")
    covey.write(".gitignore", ".venv\nbuild\n*.egg-info\n_built.py\n")
    covey.write("show.py", SHOW)
    covey.write("projects/by_path/src/by_path/__init__.py", "")
    for name, (folder, option, _) in LAYOUTS.items():
        covey.write(f"projects/{name}/{folder}/{name}/__init__.py", "")
        covey.write(f"projects/{name}/pyproject.toml", "")
        covey.write(
            f"projects/{name}/setup.cfg",
            f"[metadata]\nname = {name}\nversion = 1.5\n[options]\npackages = {name}\n"
            + option.replace("= ", "=\n  ", 1),
        )
    covey.write("projects/by_hook/lib/by_hook/_built.py", "VERSION = 'here'")
    write_models(covey, "old")
    venv = covey.cwd / ".venv"
    make = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv]
    subprocess.run(make, check=True)
    pip = [venv / "bin/python", "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    installs = [
        subprocess.Popen([*pip, "-q", *more, "-e", f"projects/{name}"], cwd=covey.cwd)
        for name, (_, _, more) in LAYOUTS.items()
    ]
    assert [install.wait() for install in installs] == [0] * len(LAYOUTS)
    assert len(list(venv.rglob("__editable___by_hook*finder.py"))) == 1
    (covey.root / "alias").symlink_to(covey.cwd)
    covey.env["PYTHONPATH"] = f"{covey.root}/alias/projects/by_path/src"
    covey.env["PATH"] = f"{venv}/bin:{covey.env['PATH']}"


def check_imports(covey: Covey, *words: str) -> None:
    """The jobs wait in a queue that has no room until the code has been edited."""
    install_editable_packages(covey)
    covey("queue", "create", "held", "--ceiling", "cpu=1")

    def queue(fields: str) -> str:
        spec = f"{{roles: {{worker: {{resources: cpu=1}}}}, {fields}}}"
        return submit(covey, spec, "--queue", "held", *words)

    queue(f"command: '{until_exists('go')}'")
    jobs = [queue(f"command: python show.py, preload: {names}") for names in ([], list(PACKAGES))]
    assert [covey.status(job)["attempt"] for job in jobs] == [0, 0]
    write_models(covey, "edited")
    (covey.root / "go").touch()
    for job in jobs:
        result = covey("attach", job)
        assert [result.values(name) for name in PACKAGES] == [["old"]] * len(PACKAGES)
        assert (result.values("built"), result.values("release")) == (["here"], ["1.5"])
        assert "starting cold" not in result.out + result.err


def test_imports_come_from_the_snapshot(covey: Covey) -> None:
    check_imports(covey)
    assert covey("run", "--", "python", "show.py").values("by_hook") == ["edited"]


def test_imports_come_from_the_snapshot_on_slurm(covey: Covey, slurm: Slurm) -> None:
    slurm.set_target(sharedDir=str(covey.root / "shared"))
    check_imports(covey, "--on", "slurm")


def test_pythonpath_is_changed_only_where_the_snapshot_has_a_copy(covey: Covey) -> None:
    server = Server(covey)
    for name in ("src/a.py", "vendored/b.py", "../work-too/c.py"):
        covey.write(name, "")
    covey.write(".coveyignore", "vendored\n")
    others = [f"{covey.cwd}/vendored", f"{covey.cwd}-too", "relative", ""]
    path = os.pathsep.join([f"{covey.cwd}/src/", str(covey.cwd), *others])
    show = "command: echo $PWD; echo $PYTHONPATH"
    job = submit(covey, f"{{{show}, env: {{COVEY_PROBE: 'off', PYTHONPATH: '{path}'}}}}")
    again = server.request("POST", f"/api/v1/jobs/{job}/rerun", "{}").json["id"]
    for each in (job, again):
        directory, seen = covey("attach", each).texts
        copy = Path(directory)
        assert seen.split(os.pathsep) == [str(copy / "src"), str(copy), *others]
