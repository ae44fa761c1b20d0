"""Trains a tiny neural network for about three seconds, with the standard library alone.

It knows nothing of joules. Measure it from outside:

    joules run python examples/train_loop.py
"""

from __future__ import annotations

import math
import random
import time

HIDDEN = 24
BATCH = 6000
LEARNING_RATE = 0.02
DURATION_S = 3.0


class Network:
    """One hidden layer of tanh units, from a number to a number."""

    def __init__(self, rng: random.Random) -> None:
        self.slopes = [rng.gauss(0, 1) for _ in range(HIDDEN)]
        self.biases = [rng.gauss(0, 1) for _ in range(HIDDEN)]
        self.weights = [0.0] * HIDDEN

    def learn(self, x: float, target: float, rate: float) -> float:
        """Takes one gradient step, and returns the squared error from before it."""
        hidden = [math.tanh(slope * x + bias) for slope, bias in zip(self.slopes, self.biases)]
        error = sum(weight * h for weight, h in zip(self.weights, hidden)) - target
        for i, h in enumerate(hidden):
            gradient = error * self.weights[i] * (1 - h * h)
            self.weights[i] -= rate * error * h
            self.slopes[i] -= rate * gradient * x
            self.biases[i] -= rate * gradient
        return error * error


def main() -> None:
    rng = random.Random(0)
    network = Network(rng)
    end_s = time.monotonic() + DURATION_S
    step = 0
    while time.monotonic() < end_s:
        step += 1
        rate = LEARNING_RATE / math.sqrt(step)
        inputs = [rng.uniform(-2, 2) for _ in range(BATCH)]
        loss = sum(network.learn(x, math.sin(3 * x), rate) for x in inputs) / BATCH
        print(f"step {step} loss={loss:.6f}", flush=True)


if __name__ == "__main__":
    main()
