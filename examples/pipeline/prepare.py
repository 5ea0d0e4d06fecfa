"""Write three noisy spirals to ./data, where the later steps find them."""

from pathlib import Path

import numpy as np

chance = np.random.default_rng(0)
Path("data").mkdir(exist_ok=True)
for name, count in (("train", 5000), ("validation", 1000), ("test", 1000)):
    arm, radius = chance.integers(3, size=count), chance.random(count)
    angle = 2 * np.pi * (arm / 3 + radius) + chance.normal(0, 0.3, count)
    points = 3 * radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    np.savez(f"data/{name}.npz", x=points, y=arm)
