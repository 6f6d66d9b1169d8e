"""Evaluating `[ … ]` and `[[ … ]]`, when the values in them are known."""

import fnmatch
import operator

from batchlens.sources.shell.state import UNKNOWN, State

Truth = bool | None
"""None where it cannot be known."""

_COMPARISONS = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def both(one: Truth, other: Truth) -> Truth:
    return False if False in (one, other) else one and other


def either(one: Truth, other: Truth) -> Truth:
    return negated(both(negated(one), negated(other)))


def test(words: list[str], state: State) -> Truth:
    for joiners, join in (("||", "-o"), either), (("&&", "-a"), both):
        for place, word in enumerate(words[1:-1], 1):
            if word in joiners and len(words) < 100:
                return join(test(words[:place], state), test(words[place + 1 :], state))
    unknowns, compares = state.unknowns_in("".join(words)), len(words) > 2
    if any(not u.probably_empty or (u.is_argument and compares) for u in unknowns):
        return None
    match [UNKNOWN.sub("", word) for word in words]:
        case ["!", *rest] if len(rest) < 4:
            return negated(test(rest, state))
        case ["-z", value]:
            return not value
        case ["-n", value] | [value]:
            return bool(value)
        case [left, "=" | "==" | "!=" as sign, right]:
            return fnmatch.fnmatchcase(left, right) == (sign != "!=")
        case [left, sign, right] if sign in _COMPARISONS and _is_whole(left) and _is_whole(right):
            return bool(_COMPARISONS[sign](int(left), int(right)))
    return None


def _is_whole(word: str) -> bool:
    return word.isdecimal() and len(word) < 19
