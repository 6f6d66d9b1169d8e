"""Numbers that another rank's output cut in two. Their last digits then start a later line."""

import re

LAST_DIGITS = r"\d[\d.e+-]*(?: \||\n)"
UNCUT = r"(?!.{0,2000}\n+(?:.{1,2000}\n+){0,2}" + LAST_DIGITS + ")"
"""In a pattern, after a number: none of the next three lines starts with such digits."""

_NUMBER = re.compile(r"-?\d[\d.,e+-]*(?:, [\d.]+)*")
_STRAY_DIGITS = re.compile(r"^\d[\d., ]*(?:updated|default)?$", re.MULTILINE)


def is_cut(value: str, after: str, breaks_off: bool = False) -> bool:
    """Judge a row's value by the text up to the next row, and by whether its block ends early."""
    number = _NUMBER.match(value)
    if not number:
        return False
    has_intrusion = number.end() < len(value)
    return (breaks_off and (has_intrusion or not after)) or bool(_STRAY_DIGITS.search(after))
