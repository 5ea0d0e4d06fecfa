"""A network with one hidden layer that learns scikit-learn's handwritten digits."""

import sys
from collections.abc import Iterator

import numpy as np

STEPS, REPORT_EVERY, BATCH, TRAINING_ROWS = 2700, 50, 32, 1200


def train(data: str, lr: float, decay: float, width: int) -> Iterator[tuple[int, float]]:
    """Yield each reported step with its validation loss."""
    digits = dict(np.load(data))
    images, labels = digits["images"], np.eye(10)[digits["labels"]]
    chance = np.random.default_rng(0)
    weights = [chance.normal(0, rows**-0.5, (rows, n)) for rows, n in ((64, width), (width, 10))]
    velocities = [np.zeros_like(weight) for weight in weights]

    def predict(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(x @ weights[0], 0)
        scores = hidden @ weights[1]
        scores -= scores.max(axis=1, keepdims=True)
        return hidden, scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    for step in range(1, STEPS + 1):
        rows = chance.integers(TRAINING_ROWS, size=BATCH)
        hidden, logs = predict(images[rows])
        error = (np.exp(logs) - labels[rows]) / BATCH
        gradients = [images[rows].T @ (error @ weights[1].T * (hidden > 0)), hidden.T @ error]
        for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            velocity[...] = 0.9 * velocity + gradient + decay * weight
            weight -= lr * velocity
        if step % REPORT_EVERY == 0:
            logs = predict(images[TRAINING_ROWS:])[1]
            yield step, float(-(logs * labels[TRAINING_ROWS:]).sum(axis=1).mean())


if __name__ == "__main__":
    path, rate, penalty, size = sys.argv[1:]
    for reached, loss in train(path, float(rate), float(penalty), int(size)):
        print(f"covey-metrics step={reached} val_loss={loss}", flush=True)
