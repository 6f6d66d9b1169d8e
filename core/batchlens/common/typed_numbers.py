"""Whole numbers and sizes, read as people type them."""

import re
from decimal import Decimal

from batchlens.common import limits

_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)([kmbgt]?)")
_EXPONENTS = {"": 0, "k": 3, "m": 6, "b": 9, "g": 9, "t": 12}


def whole_number(word: str, least: int = 0, most: int = limits.SAMPLES) -> int:
    """Read a number such as 300000000, 300_000_000, 300,000,000, 3e8 or 300M."""
    plain = word.strip().lower().replace("_", "")
    match = _NUMBER.fullmatch(plain.replace(",", "") if _GROUPED.fullmatch(plain) else plain)
    number = Decimal(match[1]).scaleb(_EXPONENTS[match[2]]) if match and len(plain) < 40 else None
    if number is None or number != number.to_integral_value():
        raise ValueError(f"{word!r} is not a whole number")
    if number < least:
        raise ValueError(f"{word} is below {least:,}")
    if number > most:
        raise ValueError(f"{word} is over the limit of {most:,}")
    return int(number)


def byte_count(word: str) -> int:
    return whole_number(re.sub(r"(?i)\s*i?b$", "", word), 0, 2**60)
