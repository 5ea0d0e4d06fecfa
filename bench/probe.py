"""What the probe, with its checks of the world, adds to a rank's start."""

import compileall
import sys
from collections.abc import Iterator
from fractions import Fraction

from bench.harness import Bench
from bench.table import Row

# PyTorch's own import varies by more than the probe costs, so empty modules stand in for its own.
MODULES = 1100
ALLOWANCE_MS = 5
JOIN = "from torch.distributed.distributed_c10d import init_process_group; init_process_group()"
UNHOOK = "sys.meta_path.remove(sys.modules['_covey_probe']._HookFinder)"


def measure(bench: Bench) -> Iterator[Row]:
    package = bench.scratch / "probe/torch"
    (package / "distributed").mkdir(parents=True)
    for number in range(MODULES):
        (package / f"m{number}.py").touch()
    (package / "__init__.py").write_text("".join(f"import torch.m{n}\n" for n in range(MODULES)))
    (package / "distributed/distributed_c10d.py").write_text("def init_process_group(): pass")
    compileall.compile_dir(package, quiet=1)
    commands = []
    for name, first_line in (("checked", ""), ("unchecked", UNHOOK)):
        script = package.parent / f"{name}.py"
        script.write_text(f"import functools, sys\n{first_line}\n{JOIN}")
        commands.append(bench.covey(sys.executable, str(script), processes=1))
    commands.append([*commands[0][:2], "--env", "COVEY_PROBE=off", *commands[0][2:]])
    checked, unchecked, bare = bench.take_turns(bench.milliseconds, commands, 101)
    what = "Checks of the world, in a rank's start"
    yield Row(what, "ms", checked - unchecked, "limit", ALLOWANCE_MS, Fraction(1))
    yield Row("A rank's start, with the whole probe", "ms", checked, "without it", bare)
