"""Patterns such as `gpt*`, and the operations that use them. A backslash makes a sign plain."""

import re

from batchlens.sources.shell.state import UNKNOWN

_PART = re.compile(r"\\(.)|\[([!^]?)((?:[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[\w./])+)\]|(.)", re.DOTALL)
_MOST_STARS = 3
LONGEST_SUBJECT = 4096


def escaped(text: str) -> str:
    return re.sub(r"[\\*?\[\]()&#%]", r"\\\g<0>", text)


def compiled(pattern: str) -> re.Pattern[str] | None:
    """Return the regular expression for a pattern, or None if we do not follow it."""
    if UNKNOWN.search(pattern) or pattern.count("*") > _MOST_STARS:
        return None
    parts = []
    for plain, negated, members, other in _PART.findall(pattern):
        if other in ("[", "(", "\\") or any(a > b for a, b in re.findall("(.)-(.)", members)):
            return None
        if members:
            parts.append(f"[{'^' * bool(negated)}{members}]")
        else:
            parts.append({"*": ".*", "?": "."}.get(other) or re.escape(plain or other))
    return re.compile("".join(parts), re.DOTALL)


def matches(subject: str, pattern: str) -> bool | None:
    expression = compiled(pattern)
    if pattern == "*":
        return True
    if not expression or UNKNOWN.search(subject) or len(subject) > LONGEST_SUBJECT:
        return None
    return bool(expression.fullmatch(subject))


def trimmed(value: str, sign: str, pattern: re.Pattern[str]) -> str:
    """Return `${value#pattern}`, where the sign is one of #, ##, % and %%."""
    cuts = range(len(value) + 1)
    if sign in ("##", "%"):
        cuts = cuts[::-1]
    for cut in cuts:
        head, tail = value[:cut], value[cut:]
        kept, removed = (tail, head) if "#" in sign else (head, tail)
        if pattern.fullmatch(removed):
            return kept
    return value


def replaced(value: str, sign: str, pattern: re.Pattern[str], new: str) -> str:
    """Return `${value/pattern/new}`, where the sign is one of /, //, /# and /%."""
    anchored = {"/#": rf"\A{pattern.pattern}", "/%": rf"{pattern.pattern}\Z"}
    expression = anchored.get(sign, pattern.pattern)
    if sign not in anchored and (not expression or value):
        expression = rf"(?=.){expression}" if expression else "(?!)"
    return re.sub(expression, lambda _: new, value, count=sign != "//", flags=re.DOTALL)
