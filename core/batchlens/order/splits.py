"""Cutting a corpus's documents into train, valid and test, and adding weights as trainers do."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import add

import numpy as np

from batchlens.config.kinds import is_number, real_number
from batchlens.errors import TrainerStops


def plain_sum(values: Iterable[float]) -> float:
    """Add from left to right. From Python 3.12 `sum` compensates, and one bit reorders a blend."""
    return reduce(add, values, 0.0)


def compensated_sum(values: Iterable[float]) -> float:
    """Add as the built-in `sum` does from Python 3.12, whichever Python runs this."""
    total = error = 0.0
    for value in values:
        larger, smaller = (total, value) if abs(total) >= abs(value) else (value, total)
        total += value
        error += (larger - total) + smaller
    return total + error


def plainly_normalised(values: Sequence[float], compensated: bool = False) -> list[float]:
    total = compensated_sum(values) if compensated else plain_sum(values)
    return [value / total for value in values]


def normalised(values: Sequence[float]) -> list[float]:
    """Divide by numpy's sum, which adds eight or more values in another order."""
    array = np.array(values, dtype=np.float64)
    return [float(share) for share in array / np.sum(array)]


def listed_shares(split: str, compensated: bool = False) -> list[float]:
    """Return the shares of `--split` as every trainer but Megatron Core reads them."""
    try:
        values = [real_number(word) for word in split.split("," if "," in split else "/")]
    except ValueError as error:
        raise TrainerStops(f"--split {split}: {error}") from None
    values = [*values, 0.0, 0.0][:3]
    if min(values) < 0 or not any(values):
        raise TrainerStops(f"--split {split} needs shares of 0 or more, and one above 0")
    return plainly_normalised(values, compensated)


def core_shares(split: str) -> list[float]:
    """Return the shares of `--split` as Megatron Core reads them: any text separates numbers."""
    words = re.findall(r"[\d.]+", split)
    values = list(map(float, words)) if all(map(is_number, words)) else []
    if len(values) > 3 or not 0 < sum(values) < math.inf:
        raise TrainerStops(f"--split {split} needs one to three shares, and one above 0")
    return normalised([*values, 0.0, 0.0][:3])


@dataclass(frozen=True)
class RoundedApart:
    """A stream's documents where each share is rounded alone, and train absorbs the error."""

    shares: tuple[float, ...]
    stream: int

    def __call__(self, documents: int) -> range:
        ends = list(accumulate(round(share * documents) for share in self.shares))
        bounds = [0, *(end - (ends[-1] - documents) for end in ends)]
        if bounds[1] < 0:
            raise TrainerStops(f"--split leaves train fewer than 0 of {documents:,} documents")
        return range(bounds[self.stream], bounds[self.stream + 1])


@dataclass(frozen=True)
class Between:
    """The documents between two fractions of a corpus."""

    start: float
    end: float

    def __call__(self, documents: int) -> range:
        return range(round(self.start * documents), round(self.end * documents))


def rounded_together(shares: Sequence[float], stream: int) -> Between:
    """Return a stream's cut where the running total of the shares is rounded."""
    return Between(plain_sum(shares[:stream]), plain_sum(shares[: stream + 1]))
