"""Measure Covey against its peers, and print one table. Exits with 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from bench import (
    actors,
    backlog,
    check,
    dashboard,
    faults,
    idle,
    logs,
    memory,
    operator,
    pods,
    probe,
    restart,
    results,
    scaling,
    search,
    server,
    simulate,
    slurm,
    ssh,
    startup,
    takeover,
    workflows,
)
from bench.harness import Bench, BenchError
from bench.table import Row, format_table

BENCHMARKS: dict[str, Callable[[Bench], Iterable[Row]]] = {
    "startup": startup.measure,
    "probe": probe.measure,
    "memory": memory.measure,
    "scaling": scaling.measure,
    "logs": logs.measure,
    "idle": idle.measure,
    "check": check.measure,
    "server": server.measure,
    "backlog": backlog.measure,
    "workflows": workflows.measure,
    "search": search.measure,
    "results": results.measure,
    "simulate": simulate.measure,
    "pods": pods.measure,
    "operator": operator.measure,
    "slurm": slurm.measure,
    "ssh": ssh.measure,
    "actors": actors.measure,
    "restart": restart.measure,
    "takeover": takeover.measure,
    "faults": faults.measure,
    "dashboard": dashboard.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--covey", type=Path, default=Path("build/covey"), help="the binary")
    parser.add_argument(
        "--peers",
        type=Path,
        default=Path(sys.executable).parent,
        help="the directory of mpirun and torchrun (default: this Python's)",
    )
    parser.add_argument(
        "--quick", action="store_true", help="one small round, to see that it works"
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    for name in args.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    return args


def restart_isolated() -> NoReturn:
    """Run this program again in a network namespace that has only loopback."""
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    again = [sys.executable, "-m", "bench", "--isolated", *sys.argv[1:]]
    os.execvp(unshare[0], [*unshare, *with_loopback, *again])


def main() -> int:
    args = parse_arguments()
    if not args.isolated:
        restart_isolated()

    rows: list[Row] = []
    failed = False
    for name in args.names or BENCHMARKS:
        print(f"measuring {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="covey-bench-") as scratch:
            bench = Bench(args.covey.resolve(), args.peers.resolve(), Path(scratch), args.quick)
            try:
                rows += BENCHMARKS[name](bench)
            except (BenchError, OSError) as error:
                print(f"{name} failed: {error}", file=sys.stderr)
                failed = True
    print(format_table(rows))
    return 1 if failed or any(row.missed for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
