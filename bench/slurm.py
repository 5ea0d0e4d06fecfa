"""The Slurm target beside a plain sbatch script: how soon a job starts, and starts again."""

from collections.abc import Iterator
from fractions import Fraction

from bench import slurm_turns
from bench.harness import Bench
from bench.slurm_testbed import slurm_running
from bench.table import Row


def measure(bench: Bench) -> Iterator[Row]:
    with slurm_running(slurm_turns, COVEY_HOME=str(bench.store)) as run:
        covey, sbatch, restart = run(str(bench.binary), "1" if bench.quick else "20")
    what = "Submit to first instruction, 2 nodes"
    yield Row(what, "ms", covey, "sbatch and srun", sbatch, Fraction(6, 5))
    yield Row("Restart a gang, 2 nodes", "ms", restart, "submitting again", sbatch, Fraction(1, 3))
