"""Kinds of setting: how many words each takes, and how they are read as people type them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from batchlens.common import limits
from batchlens.common.typed_numbers import byte_count
from batchlens.common.typed_numbers import whole_number as whole_number

Value = TypeVar("Value")

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Kind(Generic[Value]):
    metavar: str
    read: Callable[[Sequence[str]], Value]
    """Raises ValueError with what is wrong."""
    takes: Callable[[int, str], bool]
    """Whether a word, after so many others, still belongs to the flag."""
    choices: tuple[str, ...] = ()
    repeats: bool = False
    """Whether a command's flag, given again, adds to its value."""


def real_number(word: str) -> float:
    if not is_number(word) or not math.isfinite(float(word)):
        raise ValueError(f"{word!r} is not a number")
    return float(word)


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def one(metavar: str, read: Callable[[str], Value], choices: tuple[str, ...] = ()) -> Kind[Value]:
    return Kind(metavar, lambda words: read(_exactly(1, words)[0]), lambda n, _: n < 1, choices)


def several(
    metavar: str, read: Callable[[str], Value], pattern: str = "(?s).*"
) -> Kind[tuple[Value, ...]]:
    def read_all(words: Sequence[str]) -> tuple[Value, ...]:
        if not words:
            raise ValueError("it needs at least one value")
        return tuple(map(read, words))

    return Kind(
        f"{metavar}...", read_all, lambda n, word: not n or bool(re.fullmatch(pattern, word))
    )


def whole(least: int = 0, most: int = limits.SAMPLES) -> Kind[int]:
    return one("N", lambda word: whole_number(word, least, most))


def _interval(word: str) -> int:
    """People write a huge one for "never", and every one past the longest run means the same."""
    return min(whole_number(word, 1, 10**99), limits.SAMPLES)


def wholes(*names: str) -> Kind[tuple[int, ...]]:
    def read(words: Sequence[str]) -> tuple[int, ...]:
        return tuple(map(whole_number, _exactly(len(names), " ".join(words).split())))

    return Kind(
        " ".join(names),
        read,
        lambda n, word: n < len(names) and (not n or word[:1] in "-0123456789"),
    )


def choice(*choices: str) -> Kind[str]:
    def read(word: str) -> str:
        if word not in choices:
            raise ValueError(f"{word!r} is not one of {', '.join(choices)}")
        return word

    return one("|".join(choices), read, choices)


def text(metavar: str) -> Kind[str]:
    return one(metavar, str)


def texts(metavar: str) -> Kind[tuple[str, ...]]:
    """One word each time that the flag is given."""
    return Kind(metavar, several(metavar, str).read, lambda n, _: n < 1, repeats=True)


def _exactly(count: int, words: Sequence[str]) -> Sequence[str]:
    if len(words) != count:
        raise ValueError(f"it takes {count} value{'s' * (count > 1)}, and got {len(words)}")
    return words


def _truth(words: Sequence[str]) -> bool:
    word = _exactly(1, words or ["true"])[0]
    if word.lower() not in _TRUTHS:
        raise ValueError(f"{word!r} is neither true nor false")
    return _TRUTHS[word.lower()]


def _inclusive_range(word: str) -> tuple[int, int]:
    ends = [whole_number(end) for end in re.split("[-–]", word.rstrip(","), maxsplit=1)]
    if ends[0] > ends[-1]:
        raise ValueError(f"{word} is reversed: write the smaller number first")
    return ends[0], ends[-1]


SWITCH = Kind("", _truth, lambda n, word: n < 1 and word.lower() in _TRUTHS)
INTERVAL = one("N", _interval)
REAL = one("X", real_number)
SIZE = one("SIZE", byte_count)
PATH = text("PATH")
PATHS = several("PATH", str)
REST: Kind[tuple[str, ...]] = Kind("...", tuple, lambda *_: True)
"""Every later word, flags included."""
NUMBERS = several("N", lambda word: whole_number(word.rstrip(",")), r"[\d_,]+")
RANGES = several("A-B", _inclusive_range, r"[\d_,–-]+")
