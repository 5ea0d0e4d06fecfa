"""How often `covey why` names the right rank and cause, over faults in real training jobs.

$FAULT_SEED draws other faults. The default is one that the diagnosis was not tuned on.
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from bench.faulty import train
from bench.harness import Bench, BenchError
from bench.table import Row

SEED = int(os.environ.get("FAULT_SEED", "2026"))
JOBS_AT_ONCE = 3
MEMORY_LIMIT = 2 << 30


@dataclass(frozen=True)
class Trial:
    number: int
    framework: str
    cause: str
    fault: str
    replicas: int
    processes: int
    rank: int
    step: int


def draw(repeats: int) -> Iterator[Trial]:
    chance = random.Random(SEED)
    kinds = [(name, cause) for name in train.FRAMEWORKS for cause in train.FAULTS] * repeats
    for number, (framework, cause) in enumerate(kinds):
        replicas, processes = chance.choice([(2, 1), (3, 1), (1, 3), (2, 2)])
        fault = chance.choice(list(train.FAULTS[cause]))
        rank, step = chance.randrange(replicas * processes), chance.randrange(60)
        yield Trial(number, framework, cause, fault, replicas, processes, rank, step)


@contextmanager
def memory_limit(name: str) -> Iterator[Path]:
    """Make a control group below this process's, and give the file that joins it."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" not in own:
        raise BenchError("the memory kills need version 1 of control groups, and root")
    group = Path(f"/sys/fs/cgroup/memory{own['memory']}", name)
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text(str(MEMORY_LIMIT))
        yield group / "cgroup.procs"
    finally:
        group.rmdir()


def is_diagnosed(bench: Bench, trial: Trial) -> bool:
    programs = bench.peers
    if trial.framework == "tensorflow":
        programs = programs.parents[1] / "tensorflow/bin"
    words = (
        programs / "python",
        train.__file__,
        trial.framework,
        trial.rank,
        trial.fault,
        trial.step,
    )
    name = f"fault-{os.getpid()}-{trial.number}"
    spec = {
        "name": name,
        "framework": trial.framework,
        "command": list(map(str, words)),
        "env": {"NO_GCE_CHECK": "true"},
        "stallTimeout": "6s",
        "gracePeriod": "3s",
        "timeout": "5m",
        "roles": {"worker": {"replicas": trial.replicas, "processes": trial.processes}},
    }
    env = os.environ | {"COVEY_HOME": str(bench.store)}
    with memory_limit(name) as members:
        join = ["sh", "-c", 'ulimit -c 0; echo $$ >"$0" && exec "$@"', str(members)]
        command = [*join, str(bench.binary), "run", "-"]
        ran = subprocess.run(command, input=json.dumps(spec).encode(), env=env, capture_output=True)
    why = json.loads(subprocess.check_output([bench.binary, "why", name, "--json"], env=env))
    is_right = (why["rank"], why["cause"]) == (trial.rank, trial.cause)
    if not is_right:
        said = ran.stderr.decode(errors="replace")
        print(f"missed {trial}:\n{said[said.rfind('covey: ') :]}", file=sys.stderr)
    return is_right


def measure(bench: Bench) -> Iterator[Row]:
    trials = list(draw(1 if bench.quick else 5))
    with ThreadPoolExecutor(JOBS_AT_ONCE) as runners:
        outcomes = list(runners.map(lambda trial: is_diagnosed(bench, trial), trials))
    misses = Counter(
        trial.cause for trial, right in zip(trials, outcomes, strict=True) if not right
    )
    for cause in train.FAULTS:
        count = len(trials) / len(train.FAULTS)
        yield Row(f"Wrong rank or cause, for `{cause}`", "jobs", misses[cause], "of", count)
    yield Row(
        "Wrong rank or cause, in all", "jobs", misses.total(), "of", len(trials), Fraction(1, 50)
    )
