"""What the loss says about an order, as plain values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Ints, ints

Result = Literal["fits", "does-not-fit", "cannot-tell"]
FITS: Result = "fits"
DOES_NOT_FIT: Result = "does-not-fit"
CANNOT_TELL: Result = "cannot-tell"

Doubt = Literal[
    "no-loss",
    "few-lines",
    "early",
    "wild",
    "weak",
    "much-to-read",
    "slow-orders",
    "remote",
    "unreadable",
]
"""Why the loss cannot tell."""
NOT_TRIED: tuple[Doubt, ...] = "much-to-read", "slow-orders", "remote", "unreadable"
"""The doubts that asking for the check would remove, or explain."""


class Wiggles(NamedTuple):
    """The lines that were read, ascending, without their trend."""

    iteration: Ints = ints()
    logged: Array = np.empty(0)
    predicted: Array = np.empty(0)


class Better(NamedTuple):
    """A nearby order that the loss follows clearly better."""

    flags: list[str]
    correlation: float
    shift: int = 0
    """How many samples later it reads, if it is the same order."""


@dataclass(frozen=True)
class JobCheck:
    """The check of one job, or of a few short ones that read one order."""

    jobs: list[int]
    first: int
    last: int
    result: Result
    doubt: Doubt | None = None
    correlation: float | None = None
    corpora: dict[Path, Result] = field(default_factory=dict)
    better: Better | None = None
    wiggles: Wiggles = field(default_factory=Wiggles, repr=False, compare=False)

    @property
    def lines(self) -> int:
        return len(self.wiggles.iteration)

    @property
    def misfits(self) -> list[Path]:
        """The corpora that the loss does not follow, although it follows others."""
        if FITS not in self.corpora.values():
            return []
        return [path for path, result in self.corpora.items() if result == DOES_NOT_FIT]

    def as_dict(self) -> dict[str, object]:
        return {
            "jobs": self.jobs,
            "iteration_range": [self.first, self.last],
            "result": self.result,
            "why": self.doubt,
            "correlation": _rounded(self.correlation),
            "lines": self.lines,
            "better": self.better and self.better.flags,
        }


@dataclass(frozen=True)
class OrderCheck:
    checks: list[JobCheck]

    @property
    def result(self) -> Result:
        """A fit must cover at least half of the iterations."""
        if any(check.result == DOES_NOT_FIT for check in self.checks):
            return DOES_NOT_FIT
        covered = sum(_length(check) for check in self.checks if check.result == FITS)
        if covered and 2 * covered >= sum(map(_length, self.checks)):
            return FITS
        return CANNOT_TELL

    @property
    def deciding(self) -> list[JobCheck]:
        """The checks that the result rests on, the longest first."""
        result = self.result
        agreeing = [check for check in self.checks if check.result == result]
        return sorted(agreeing, key=_length, reverse=True)

    @property
    def doubt(self) -> Doubt | None:
        if not self.checks:
            return "no-loss"
        return self.deciding[0].doubt

    @property
    def lines(self) -> int:
        return sum(check.lines for check in self.deciding)

    @property
    def correlation(self) -> float | None:
        if not self.lines:
            return None
        return sum((check.correlation or 0) * check.lines for check in self.deciding) / self.lines

    @property
    def better(self) -> Better | None:
        return next((check.better for check in self.checks if check.better), None)

    @property
    def corpora(self) -> dict[Path, Result]:
        """A corpus fits if it does in some job, and fails in none."""
        results: dict[Path, Result] = {}
        for check in self.checks:
            for path, result in check.corpora.items():
                if result == DOES_NOT_FIT or results.get(path, CANNOT_TELL) == CANNOT_TELL:
                    results[path] = result
        return results

    def at(self, iteration: int) -> JobCheck | None:
        return next((each for each in self.checks if each.first <= iteration <= each.last), None)

    def as_dict(self) -> dict[str, object]:
        return {
            "result": self.result,
            "why": self.doubt,
            "correlation": _rounded(self.correlation),
            "lines": self.lines,
            "corpora": [{"path": str(path), "result": of} for path, of in self.corpora.items()],
            "better": self.better and self.better.flags,
            "checks": [check.as_dict() for check in self.checks],
        }


def _length(check: JobCheck) -> int:
    return check.last - check.first + 1


def _rounded(correlation: float | None) -> float | None:
    return None if correlation is None else round(correlation, 3)
