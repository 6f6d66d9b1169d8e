"""Columns of numbers as a trainer prints them. A long log has millions, so they go as arrays."""

import re
from collections.abc import Sequence

import numpy as np

from batchlens.common.arrays import Array

_FORMAT = re.compile(rb"(\d{1,7})\.(\d{1,8})(E[-+]\d\d)? ")
_FEW = 200  # Numbers, below which one at a time is as quick.
_POWERS = np.array([float(10**exponent) for exponent in range(23)])  # These are exact.


def counts(words: Sequence[bytes]) -> Array:
    """Return −1 for each that was not printed."""
    if not all(words):
        words = [word or b"-1" for word in words]
    return np.fromstring(b" ".join(words), np.int64, sep=" ")


def measure(word: bytes) -> float:
    """Return a printed number: infinite for a printed NaN, and NaN for what is no number."""
    try:
        value = float(word)
    except ValueError:
        return np.nan
    return np.inf if np.isnan(value) else value


def measures(words: Sequence[bytes]) -> Array:
    """Return the `measure` of each, and NaN for each that was not printed."""
    if not any(words):
        return np.full(len(words), np.nan, np.float32)
    values = _of_one_format(words)
    if values is None:
        values = _one_by_one(words)
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _one_by_one(words: Sequence[bytes]) -> Array:
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
    except (TypeError, ValueError):
        return np.array([measure(word or b"") for word in words])
    values[np.isnan(values)] = np.inf
    return values


def _of_one_format(words: Sequence[bytes]) -> Array | None:
    """Return the very values of `float`, if every word has its digits in the same places."""
    if len(words) < _FEW or not all(words):
        return None
    text = b" ".join(words) + b" "
    first = _FORMAT.match(text)
    if not first or len(text) != first.end() * len(words):
        return None
    columns = np.frombuffer(text, np.uint8).reshape(len(words), -1).T.copy()
    digits = columns - np.uint8(ord("0"))
    for place, character in enumerate(first[0]):
        if chr(character).isdigit():
            fits = digits[place] <= 9
        else:
            fits = columns[place] == character
        if not fits.all():
            return None
    places = [*range(*first.span(1)), *range(*first.span(2))]
    whole = _POWERS[len(places) - 1 :: -1] @ digits[places]
    decimals = np.full(len(words), len(first[2]))
    if first[3]:
        exponents = 10 * digits[-3] + digits[-2]
        decimals += exponents if b"-" in first[3] else -exponents.astype(int)
    if decimals.min() < 0 or decimals.max() >= len(_POWERS):
        return None
    return np.asarray(whole / _POWERS[decimals])
