"""Something in a loss curve that a person would point at."""

import math
from dataclasses import dataclass
from typing import Literal

Kind = Literal["spike", "gradient", "step", "divergence"]


@dataclass(frozen=True)
class Spike:
    onset: int
    peak: int
    before: int
    """The last iteration that has no part in the onset's loss, which a log gives as a mean."""
    level: float
    loss: float
    """At the peak. Infinite if it was NaN."""
    job: int = 1
    """The job that ran its onset."""
    rolled_back: bool = False
    kind: Kind = "spike"
    """`gradient` if only the gradient norm rose, `step` if the loss rose and stayed there, and
    `divergence` if it went on rising or stayed NaN."""
    recovered: int | None = None
    """The first iteration that was back at the level. None if the log shows none."""
    has_nan_gradient: bool = False

    @property
    def rise(self) -> float:
        return self.loss - self.level

    @property
    def came_straight_back(self) -> bool:
        """Whether it was back within two lines of its peak."""
        return bool(self.recovered and self.recovered <= self.peak + 2 * (self.onset - self.before))

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """Higher is worse: a NaN loss, then a NaN gradient, then the largest rise."""
        return math.isinf(self.loss), self.has_nan_gradient, self.rise

    @property
    def noun(self) -> str:
        if self.kind == "gradient":
            return "gradient spike"
        return self.kind
