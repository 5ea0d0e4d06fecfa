"""Tell three spirals apart with a small network in NumPy, and report the curves."""

import argparse

import numpy as np

ARMS, BATCH, STEPS, REPORT_EVERY = 3, 64, 3000, 25


def spirals(count: int, chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    arm, radius = chance.integers(ARMS, size=count), chance.random(count)
    angle = 2 * np.pi * (arm / ARMS + radius) + chance.normal(0, 0.3, count)
    return 3 * radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1), arm


def train(lr: float, width: int) -> None:
    chance = np.random.default_rng(0)
    shapes = [(2, width), (width,), (width, ARMS)]
    weights = [chance.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
    velocities = [np.zeros(shape) for shape in shapes]

    def predict(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        hidden = np.maximum(x @ weights[0] + weights[1], 0)
        odds = np.exp(hidden @ weights[2])
        odds /= odds.sum(axis=1, keepdims=True)
        return hidden, odds, -np.log(odds[np.arange(len(y)), y]).mean()

    held_x, held_y = spirals(2000, chance)
    for step in range(1, STEPS + 1):
        x, y = spirals(BATCH, chance)
        hidden, odds, loss = predict(x, y)
        error = (odds - np.eye(ARMS)[y]) / BATCH
        inner = error @ weights[2].T * (hidden > 0)
        gradients = [x.T @ inner, inner.sum(axis=0), hidden.T @ error]
        for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            velocity[...] = 0.9 * velocity + gradient
            weight -= lr * velocity
        if step % REPORT_EVERY == 0:
            _, odds, held_loss = predict(held_x, held_y)
            accuracy = (odds.argmax(axis=1) == held_y).mean()
            # With Covey's Python package, covey.report(step=step, loss=loss) prints this.
            print(f"covey-metrics step={step} loss={loss} val_loss={held_loss} accuracy={accuracy}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--width", type=int, required=True)
    train(**vars(parser.parse_args()))
