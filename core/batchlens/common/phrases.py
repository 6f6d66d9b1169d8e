"""Numbers, lists and names as a person reads them."""

import re
from collections.abc import Iterable
from itertools import takewhile


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def brief(count: float, units: tuple[str, ...] = ("", "K", "M", "B", "T")) -> str:
    """Return the number with about three significant digits, such as 535M."""
    for unit in units:
        if count < 999.5 or unit == units[-1]:
            break
        count /= 1000
    return f"{count:.{0 if count >= 99.95 or unit == units[0] else 1}f}{unit}"


def byte_size(count: float) -> str:
    return brief(count, (" B", " kB", " MB", " GB", " TB", " PB"))


def percent(part: float, whole: float = 1) -> str:
    """Return a percentage that reads 0% or 100% only if it is exactly that."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1:
        return "<0.1%"
    if 99.9 < share < 100:
        return ">99.9%"
    return f"{share:.1f}%".replace(".0%", "%")


def listed(items: Iterable[object], most: int = 5) -> str:
    words = [f"{item:,}" if isinstance(item, int) else str(item) for item in items]
    return ", ".join(words[:most]) + (", ..." if len(words) > most else "")


def shortened(text: str, most: int) -> str:
    """Return the first `most` characters, with an ellipsis if there are more."""
    if len(text) <= most:
        return text
    return f"{text[:most]}…"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this keeps the capitals that follow the first letter."""
    return text[:1].upper() + text[1:]


def distinct_names(paths: Iterable[str]) -> dict[str, str]:
    """Shorten paths by the beginning and the end that they all share, cutting between words."""
    words = {path: re.split(r"(?<=[/_.-])|(?=[/_.-])", path) for path in paths}
    if len(words) < 2:
        return {}
    every = list(words.values())
    room = min(map(len, every)) - 1
    head = min(room, _shared_start(every))
    tail = min(room - head, _shared_start([each[::-1] for each in every]))
    return {
        path: "".join(each[head : len(each) - tail]).strip("/_.-") or path
        for path, each in words.items()
    }


def _shared_start(lists: list[list[str]]) -> int:
    alike = (len(set(column)) == 1 for column in zip(*lists, strict=False))
    return len(list(takewhile(bool, alike)))
