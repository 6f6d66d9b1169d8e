"""The figures of iteration lines, as columns."""

from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Ints


class Lines(NamedTuple):
    """The figures of some iteration lines."""

    iteration: Ints
    consumed: Ints
    """−1 where the line has none."""
    loss: Array
    """NaN where the line has none; infinite where the loss itself was NaN or infinite."""
    gradient: Array
    learning_rate: Array
    """NaN where the line has none."""
    step_seconds: Array
    """The mean since the line before. NaN where the line has none."""

    def select(self, places: Array | slice) -> "Lines":
        return Lines(*(column[places] for column in self))

    @property
    def first(self) -> int | None:
        return int(self.iteration[0]) if len(self.iteration) else None

    @property
    def last(self) -> int | None:
        return int(self.iteration[-1]) if len(self.iteration) else None

    def until(self, last: float) -> "Lines":
        """The lines must be ascending."""
        if self.last is None or self.last <= last:
            return self
        return self.select(slice(np.searchsorted(self.iteration, int(last), "right")))

    def ascending(self) -> "Lines":
        """Return one line an iteration: the last that was logged."""
        if (np.diff(self.iteration) > 0).all():
            return self
        order = np.argsort(self.iteration, kind="stable")
        return self.select(order[np.diff(self.iteration[order], append=-1) != 0])

    def overlaid(self, upper: "Lines") -> "Lines":
        """Return a line for every iteration in either, with `upper`'s figures where it has any."""
        if not len(upper.iteration):
            return self
        if not len(self.iteration):
            return upper
        lower = self.ascending()
        upper = upper.ascending()
        iteration = np.concatenate([upper.iteration, lower.iteration])
        iteration.sort(kind="stable")  # This kind merges two ascending runs in one pass.
        iteration = iteration[np.diff(iteration, prepend=-1) != 0]
        lower_places = np.searchsorted(iteration, lower.iteration)
        upper_places = np.searchsorted(iteration, upper.iteration)

        def column(below: Array, above: Array) -> Array:
            is_count = above.dtype.kind == "i"
            figures = np.full(len(iteration), -1 if is_count else np.nan, above.dtype)
            figures[lower_places] = below
            stated = above >= 0 if is_count else ~np.isnan(above)
            figures[upper_places[stated]] = above[stated]
            return figures

        return Lines(iteration, *map(column, lower[1:], upper[1:]))

    @staticmethod
    def joined(several: list["Lines"]) -> "Lines":
        if len(several) == 1:
            return several[0]
        counts = np.empty(0, np.int64)
        measures = np.empty(0, np.float32)
        empty = Lines(counts, counts, measures, measures, measures, measures)
        if not several:
            return empty
        return Lines(*map(np.concatenate, zip(empty, *several, strict=True)))
