"""From iterations to the tokens trained on by then, and back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from batchlens.common.arrays import Array

_FAR = 2**32  # Iterations. Past the run's end, the last batch size is taken to go on.


@dataclass(frozen=True, eq=False)
class TokenScale:
    iterations: Array
    tokens: Array
    """After each of these iterations. Between two of them it grows evenly."""

    @staticmethod
    def of(after: int, tokens: int, stretches: Iterable[tuple[int, int]]) -> "TokenScale":
        """Each stretch is its last iteration, and the tokens of one of its batches."""
        iterations, totals = [after], [float(tokens)]
        batch = 1
        for last, batch in stretches:
            totals.append(totals[-1] + (last - iterations[-1]) * batch)
            iterations.append(last)
        iterations.append(iterations[-1] + _FAR)
        totals.append(totals[-1] + _FAR * batch)
        return TokenScale(np.array(iterations, float), np.array(totals))

    def tokens_after(self, iteration: int) -> float:
        return float(np.interp(iteration, self.iterations, self.tokens))

    def iteration_reaching(self, tokens: float) -> int:
        return math.ceil(np.interp(tokens, self.tokens, self.iterations) - 1e-6)

    def translate(self, iterations: Array, other: "TokenScale") -> Array:
        """Return when the other run had trained on as many tokens, in its own iterations."""
        tokens = np.interp(iterations, self.iterations, self.tokens)
        return np.asarray(np.interp(tokens, other.tokens, other.iterations))

    def ticks(self, first: int, last: int, most: int) -> list[tuple[int, str]]:
        """Return round numbers of tokens, each at its iteration."""
        low, high = self.tokens_after(first), self.tokens_after(last)
        step = round_step(max(1, high - low) / max(1, most))
        counts = range(math.ceil(low / step) * step, int(high) + 1, step)
        return [(self.iteration_reaching(count), _in_full(count)) for count in counts]


def round_step(least: float) -> int:
    """Return the next of 1, 2, 5, 10, 20 and so on."""
    power: int = 10 ** max(0, math.floor(math.log10(least)))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= least)


def _in_full(tokens: int) -> str:
    for unit, size in ("T", 10**12), ("B", 10**9), ("M", 10**6), ("K", 10**3):
        if tokens >= size:
            return f"{tokens / size:.10g}{unit}"
    return str(tokens)
