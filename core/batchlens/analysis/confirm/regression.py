"""How well the batches' measures predict the loss's wiggles, and how often chance would do so.

Each measure is centred on its corpus's mean, and the mixture is taken out of the loss: the mixture
is the same for every seed, so it confirms nothing. A straight line is taken out of each block, and
what is left is clipped and regressed. A wrong order's batches are independent of each other and of
the loss, so its R² has the usual beta distribution, whatever the loss does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlens.analysis.confirm.batches import Totals
from batchlens.analysis.confirm.blocks import Block
from batchlens.analysis.confirm.results import Wiggles
from batchlens.common.arrays import Array, Ints

_CLIP = 2.5  # Robust standard deviations.
_SD_PER_MAD = 1.4826
_MIXTURE_COLUMNS = 3
_TINY = 1e-9
_INTEGRAL_POINTS = 64


@dataclass(frozen=True)
class Fit:
    correlation: float
    chance: float
    """How often a wrong order fits as well."""
    freedom: int
    weights: Array
    predicted: Array


class Regression:
    """The lines of some blocks, with what one order read in them."""

    def __init__(self, blocks: Sequence[Block], totals: Sequence[Totals]) -> None:
        self.blocks = blocks
        self.iteration: Ints = np.concatenate([block.iteration for block in blocks])
        self._windows = np.concatenate([each.windows for each in totals])
        sums = np.concatenate([each.measures for each in totals])
        means = sums.sum(axis=0) / np.maximum(self._windows.sum(axis=0), 1)[:, None]
        sizes = np.maximum(self._windows.sum(axis=1), 1)
        self._sizes = sizes
        # While the batch grows, the early lines vary more. This evens them out.
        self._weights = np.sqrt(sizes / sizes.mean())
        self._centred = (sums - self._windows[..., None] * means) / sizes[:, None, None]
        self._block_of = np.repeat(np.arange(len(blocks)), [len(block.loss) for block in blocks])
        self._mixture = self._mixture_columns()
        self._freedom = len(self.iteration) - 2 * len(blocks) - self._mixture.shape[1]
        self.loss = self._prepared(self._evened_loss())[:, 0]

    @property
    def shares(self) -> Array:
        return np.asarray(self._windows.sum(axis=0) / self._sizes.sum())

    @property
    def windows_in_a_line(self) -> float:
        return float(np.median(self._sizes))

    @cached_property
    def measures(self) -> Array:
        return self.measures_of(slice(None))

    def measures_of(self, parts: Sequence[int] | slice) -> Array:
        return self._prepared(self._detrended(self._centred[:, parts].sum(axis=1)))

    @cached_property
    def fit(self) -> Fit:
        return self.fit_of(self.measures)

    def fit_of(self, measures: Array, given: Array | None = None) -> Fit:
        """Return how well these columns predict what the given ones leave of the loss."""
        loss, freedom = self.loss, self._freedom
        if given is not None:
            loss = _without(loss, given)
            measures = _without(measures, given)
            freedom -= given.shape[1]
        weights, _, rank, _ = np.linalg.lstsq(measures, loss, rcond=1e-6)
        predicted = measures @ weights
        freedom -= int(rank)
        if freedom < 1 or not rank or loss @ loss < _TINY**2:
            return Fit(0.0, 1.0, max(freedom, 0), weights, predicted)
        explained = min(float(predicted @ predicted / (loss @ loss)), 1 - _TINY)
        chance = _beta_tail(explained, int(rank), freedom)
        # Harder text never lowers the loss, so a fit of that sign is chance.
        sizes = np.maximum(np.linalg.norm(measures, axis=0), _TINY)
        if (loss @ measures / sizes).sum() <= 0:
            chance = 1.0
        return Fit(math.sqrt(explained), chance, freedom, weights, predicted)

    def slope_of(self, prediction: Array, given: Array) -> tuple[float, float]:
        """Return how far the loss follows a prediction, where 1 is fully, and the error of that."""
        loss, prediction = _without(self.loss, given), _without(prediction, given)
        size = max(float(prediction @ prediction), _TINY**2)
        slope = float(loss @ prediction) / size
        left = loss - slope * prediction
        return slope, math.sqrt(left @ left / max(1, self._freedom - given.shape[1] - 1) / size)

    @property
    def relative_noise(self) -> float:
        """The size of the loss's wiggles, in those of the measure that varies most."""
        return float(self.loss.std() / max(self.measures.std(axis=0).max(), _TINY))

    @property
    def smoothness(self) -> float:
        """The correlation of each wiggle with the next. Batches alone give about 0."""
        return float(self.loss[1:] @ self.loss[:-1] / max(self.loss @ self.loss, _TINY**2))

    @property
    def wiggles(self) -> Wiggles:
        order = np.argsort(self.iteration)
        return Wiggles(self.iteration[order], self.loss[order], self.fit.predicted[order])

    def _evened_loss(self) -> Array:
        """Return the loss's wiggles, with those of a wild block scaled down to the usual size."""
        loss = self._detrended(np.concatenate([block.loss for block in self.blocks])[:, None])
        counts = np.bincount(self._block_of)
        sizes = np.sqrt(np.bincount(self._block_of, loss[:, 0] ** 2) / counts) + _TINY
        scales = np.minimum(1, 1.25 * np.median(sizes) / sizes)
        return np.asarray(loss * scales[self._block_of, None])

    def _mixture_columns(self) -> Array:
        """Return the few ways in which the corpora's shares differ most between lines."""
        shares = self._detrended(self._windows / self._sizes[:, None])
        directions, sizes, _ = np.linalg.svd(shares, full_matrices=False)
        return directions[:, sizes > 1e-6][:, :_MIXTURE_COLUMNS]

    def _detrended(self, columns: Array) -> Array:
        block = self._block_of
        counts = np.bincount(block)
        starts = np.cumsum(counts) - counts
        x = (self.iteration - (np.bincount(block, self.iteration) / counts)[block])[:, None]
        centred = columns - (np.add.reduceat(columns, starts) / counts[:, None])[block]
        slopes = np.add.reduceat(x * centred, starts) / np.add.reduceat(x * x, starts)
        return np.asarray((centred - x * slopes[block]) * self._weights[:, None])

    def _prepared(self, columns: Array) -> Array:
        columns = columns - self._mixture @ (self._mixture.T @ columns)
        limits = _CLIP * _SD_PER_MAD * np.median(np.abs(columns), axis=0)
        return np.asarray(np.clip(columns, -limits, limits))


def _without(values: Array, columns: Array) -> Array:
    return np.asarray(values - columns @ np.linalg.lstsq(columns, values, rcond=1e-6)[0])


def _beta_tail(explained: float, columns: int, freedom: int) -> float:
    """Return how often so many columns of noise explain this share of a variance, or more."""
    a, b = columns / 2, freedom / 2
    # With u = (1 − x)^b, the density's steep factor drops out of the integral.
    left = (1 - explained) * ((np.arange(_INTEGRAL_POINTS) + 0.5) / _INTEGRAL_POINTS) ** (1 / b)
    mean = float(np.mean((1 - left) ** (a - 1)))
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return min(1.0, mean / b * math.exp(b * math.log1p(-explained) - log_beta))
