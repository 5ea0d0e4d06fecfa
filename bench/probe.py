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


def measure(bench: Bench) -> Iterator[Row]:
    package = bench.scratch / "probe/torch"
    (package / "distributed").mkdir(parents=True)
    for number in range(MODULES):
        (package / f"m{number}.py").touch()
    (package / "__init__.py").write_text("".join(f"import torch.m{n}\n" for n in range(MODULES)))
    (package / "distributed/distributed_c10d.py").write_text("def init_process_group(): pass")
    script = package.parent / "train.py"
    script.write_text(
        "import functools, torch.distributed.distributed_c10d as d\nd.init_process_group()"
    )
    compileall.compile_dir(package, quiet=1)
    probed = bench.covey(sys.executable, str(script), processes=1)
    bare = [*probed[:2], "--env", "COVEY_PROBE=off", *probed[2:]]
    with_it, without = bench.take_turns(bench.milliseconds, [probed, bare], 101)
    yield Row(
        "The probe, in a rank's start", "ms", with_it - without, "limit", ALLOWANCE_MS, Fraction(1)
    )
