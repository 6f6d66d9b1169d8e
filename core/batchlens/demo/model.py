"""The demo's model: counts of token pairs, and an output bias that has a learning rate."""

from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array
from batchlens.demo.tokenizer import SIZE

_PRIOR = 20.0  # Observations that a context needs before its own counts outweigh the unigrams.
_DECAY = 0.1  # The share of the bias that a step takes away.


class Step(NamedTuple):
    loss: float
    gradient_norm: float


class Bigrams:
    """A token's chance is its smoothed count after the token before, scaled by exp(its bias)."""

    def __init__(self) -> None:
        self._pairs = np.zeros((SIZE, SIZE), np.float32)
        self._singles = np.ones(SIZE, np.float32)
        self._bias = np.zeros(SIZE, np.float32)

    def loss(self, batch: Array) -> float:
        """Return the mean cross-entropy of a batch, and learn nothing from it."""
        return self._predict(*_inputs_and_targets(batch))[0]

    def step(self, batch: Array, learning_rate: float) -> Step:
        """Learn from a batch, and return its figures from before the update."""
        inputs, targets = _inputs_and_targets(batch)
        loss, expected = self._predict(inputs, targets)
        seen = np.bincount(targets, minlength=SIZE)
        gradient = expected - seen

        # As with Adam, no step is larger than the learning rate.
        self._bias -= _DECAY * self._bias + learning_rate * gradient / (expected + seen + 1)
        np.add.at(self._pairs, (inputs, targets), np.float32(1))
        self._singles += seen
        return Step(loss, float(np.linalg.norm(gradient)) / len(targets))

    def _predict(self, inputs: Array, targets: Array) -> tuple[float, Array]:
        """Return the loss, and how often the model expects each token among the targets."""
        prior = _PRIOR * self._singles / self._singles.sum()
        scale = np.exp(self._bias)
        totals = self._pairs @ scale + prior @ scale
        chances = (self._pairs[inputs, targets] + prior[targets]) * scale[targets] / totals[inputs]
        weights = (np.bincount(inputs, minlength=SIZE) / totals).astype(np.float32)
        expected = (weights @ self._pairs + weights.sum() * prior) * scale
        return float(-np.log(chances).mean()), expected


def _inputs_and_targets(batch: Array) -> tuple[Array, Array]:
    return batch[:, :-1].ravel(), batch[:, 1:].ravel()
