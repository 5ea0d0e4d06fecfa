"""The wheel, installed where there is no checkout and no other Covey."""

import os
import subprocess
import sys
import zipfile

import pytest
from harness import Covey

WHEEL = os.environ.get("COVEY_WHEEL", "")

PROGRAM = """
    import os, covey
    print(covey.__file__)
    covey.connect()
    assert covey.remote_class(dict)(answer=42).get("answer") == 42
    assert covey.run(os.getenv, ["RANK"], framework="pytorch", replicas=2) == ["0", "1"]
"""


@pytest.mark.skipif(not WHEEL, reason="`make test` builds the wheel, if it has conda")
def test_installing_the_wheel_is_the_whole_set_up(covey: Covey) -> None:
    assert {"covey/py.typed", "covey/_native.pyi"} <= set(zipfile.ZipFile(WHEEL).namelist())
    venv = covey.root / "venv"
    python = venv / "bin/python"
    for words in (
        (sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv),
        (python, "-m", "pip", "install", "--quiet", "--no-index", WHEEL),
    ):
        subprocess.run(words, env=covey.env, check=True)
    result = covey.start_program(python, covey.write("program.py", PROGRAM)).finish()
    assert result.lines[0].startswith(str(venv))

    covey.binary = venv / "bin/covey"
    address = covey("pool", "start", "--port", 0, "--cpus", 1).out.strip()
    program = (
        f"import covey; covey.connect({address!r}); print(covey.remote_class(list)('ab').pop())"
    )
    assert covey.start_program(python, "-c", program).finish().out == "b\n"
    covey.start_program(python, "-m", "covey", "pool", "stop").finish()
    covey.await_no_processes()
