"""Learn CartPole with policy gradients, from episodes that actors play side by side.

`python train.py` uses a private pool. `covey run job.yaml` runs the same as a job.
"""

import argparse

import covey
import gymnasium
import numpy as np

DISCOUNT = 0.99
LEARNING_RATE = 0.3
SOLVED = 475


@covey.remote_class(wait=False)
class Player:
    def __init__(self, seed: int) -> None:
        self.env = gymnasium.make("CartPole-v1")
        self.env.reset(seed=seed)
        self.chance = np.random.default_rng(seed)

    def play(self, weights: np.ndarray, episodes: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._play_one(weights) for _ in range(episodes)]

    def _play_one(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each step, the gradient of the action's log-probability and the return."""
        state, _ = self.env.reset()
        gradients, is_over = [], False
        while not is_over:
            right = 1 / (1 + np.exp(-state @ weights))
            action = int(self.chance.random() < right)
            gradients.append((action - right) * state)
            state, _, has_fallen, is_cut_off, _ = self.env.step(action)
            is_over = has_fallen or is_cut_off
        # Each step earns 1.
        returns = np.cumsum(DISCOUNT ** np.arange(len(gradients)))[::-1]
        return np.array(gradients), returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actors", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=100)
    args = parser.parse_args()

    covey.connect()
    players = [Player(seed) for seed in range(args.actors)]
    weights = np.zeros(4)
    for number in range(1, args.rounds + 1):
        shared = covey.put(weights)
        batches = covey.get([player.play(shared, episodes=4) for player in players])
        episodes = [episode for batch in batches for episode in batch]
        gradients, returns = map(np.concatenate, zip(*episodes, strict=True))
        mean_return = len(returns) / len(episodes)
        print(f"round={number} return={mean_return:.1f}")
        if mean_return >= SOLVED:
            break
        # A step along the natural gradient, which does not depend on the states' scales.
        slope = (returns - returns.mean()) / returns.std() @ gradients / len(returns)
        direction = np.linalg.solve(gradients.T @ gradients / len(returns), slope)
        weights += LEARNING_RATE * direction / np.sqrt(slope @ direction)


if __name__ == "__main__":
    main()
