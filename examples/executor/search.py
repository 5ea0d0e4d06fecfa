"""Try several learning rates as jobs, then train on with the best one in the background.

python search.py
python search.py --on slurm
python search.py --collect JOB    # later, from anywhere
"""

import argparse
import random
from dataclasses import dataclass

import covey


@dataclass
class Fit:
    lr: float
    slope: float
    loss: float


def train(lr: float, steps: int = 20) -> Fit:
    """Fit y = 3x by gradient descent."""
    noise = random.Random(0)
    points = [(x / 50, 3 * x / 50 + noise.gauss(0, 0.1)) for x in range(-50, 50)]
    slope = 0.0
    for _ in range(steps):
        slope -= lr * sum(2 * x * (slope * x - y) for x, y in points) / len(points)
    return Fit(lr, slope, sum((slope * x - y) ** 2 for x, y in points) / len(points))


def main() -> None:
    parser = argparse.ArgumentParser(description="Search for a learning rate.")
    parser.add_argument("--on", help="a target or a profile")
    parser.add_argument("--collect", metavar="JOB", help="print the result of an earlier call")
    args = parser.parse_args()

    if args.collect:
        fit = covey.Executor.future(args.collect).result()
        print(f"slope={fit.slope:.2f} loss={fit.loss:.4f}")
        return

    executor = covey.Executor(on=args.on, parallel=2, timeout="10m")
    fits = list(executor.map(train, [0.01, 0.1, 1.0, 3.0]))
    for fit in fits:
        print(f"lr={fit.lr} loss={fit.loss:.4f}")

    best = min(fits, key=lambda fit: fit.loss)
    # Nothing waits for this one, so it carries on after the script has ended.
    future = executor.submit(train, best.lr, steps=2000)
    print(f"best={best.lr} job={future.job_id}")


if __name__ == "__main__":
    main()
