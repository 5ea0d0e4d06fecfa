"""Print a model's accuracy on the test set that the first step made."""

import sys

import numpy as np

model, test = np.load(sys.argv[1]), np.load("data/test.npz")
scores = np.cos(test["x"] @ model["waves"] + model["shifts"]) @ model["weights"]
print(f"covey-metrics test_accuracy={(scores.argmax(axis=1) == test['y']).mean()}")
