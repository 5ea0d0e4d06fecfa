"""Fit a linear classifier to random features of ./data, and save it in the job's output."""

import argparse
import os

import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--width", type=int, required=True)
args = parser.parse_args()

chance = np.random.default_rng(0)
waves, shifts = chance.normal(0, 2, (2, args.width)), chance.uniform(0, 7, args.width)
weights = np.zeros((args.width, 3))
train, held = dict(np.load("data/train.npz")), dict(np.load("data/validation.npz"))


def predict(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = np.cos(x @ waves + shifts)
    odds = np.exp(features @ weights)
    return features, odds / odds.sum(axis=1, keepdims=True)


for step in range(1, 2701):
    batch = chance.integers(len(train["y"]), size=64)
    features, odds = predict(train["x"][batch])
    weights -= args.lr * features.T @ (odds - np.eye(3)[train["y"][batch]]) / 64
    if step % 100 == 0:
        right = predict(held["x"])[1][np.arange(len(held["y"])), held["y"]]
        print(f"covey-metrics step={step} val_loss={-np.log(right).mean()}")
np.savez(f"{os.environ['COVEY_OUTPUT']}/model.npz", waves=waves, shifts=shifts, weights=weights)
