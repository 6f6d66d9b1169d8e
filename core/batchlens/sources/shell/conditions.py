"""Evaluating `[ … ]` and `[[ … ]]`, when the values in them are known."""

import operator
import re
from contextlib import nullcontext
from itertools import accumulate

from batchlens.sources.shell import patterns
from batchlens.sources.shell.arithmetic import calculate
from batchlens.sources.shell.expansion import Expander
from batchlens.sources.shell.state import UNKNOWN, State, Unknown
from batchlens.sources.shell.syntax import masked, split_words

Truth = bool | None
"""None where it cannot be known."""

_MOST_WORDS = 100
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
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
    """Evaluate the arguments of `test` or `[`. A variable that is not set is taken as empty."""
    causes = state.unknowns_in("".join(words))
    if _hinders(causes, state, compares=len(words) > 2) or len(words) > _MOST_WORDS:
        return None
    kept = (word for word in words if UNKNOWN.sub("", word) or not state.miscounted([word]))
    return _test([UNKNOWN.sub("", word) for word in kept])


def _hinders(causes: list[Unknown], state: State, compares: bool) -> bool:
    if any(not cause.probably_empty or (cause.is_argument and compares) for cause in causes):
        return True
    return any(state.doubts(cause.variable) for cause in causes if cause.variable)


def _test(words: list[str]) -> Truth:
    match words:
        case [] | [_]:
            return any(words)
        case ["-z", value]:
            return not value
        case ["-n", value]:
            return bool(value)
        case [left, "=" | "==" | "!=" as sign, right]:
            return (left == right) == (sign != "!=")
        case [left, sign, right] if sign in _COMPARISONS:
            whole = _WHOLE.fullmatch(left) and _WHOLE.fullmatch(right)
            if whole:
                return bool(_COMPARISONS[sign](int(left), int(right)))
            return None
        case ["!", *rest] if len(rest) == 1 or (len(rest) < 4 and rest[0] not in ("-a", "-o")):
            return negated(_test(rest))
    for joiner, join in ("-o", either), ("-a", both):
        if joiner in words[1:-1] and "(" not in words:
            place = words.index(joiner, 1)
            sides = _test(words[:place]), _test(words[place + 1 :])
            return None if None in sides else join(*sides)
    return None


def extended_test(text: str, state: State) -> Truth:
    """Evaluate the text between `[[` and `]]`, whose words are not split."""
    words = split_words(text)
    if "=~" in words:
        state.give_up("BASH_REMATCH", "regular expressions are not followed")
    if len(words) <= _MOST_WORDS and not re.search(r"\S[()]|[()]\S|\S(&&|\|\|)", masked(text)):
        return _extended(words, state)
    with state.perhaps():
        Expander(state).value(text)
    return None


def _extended(words: list[str], state: State) -> Truth:
    depths = list(accumulate((word == "(") - (word == ")") for word in words))
    for joiner, join, decisive in ("||", either, True), ("&&", both, False):
        for place in (i for i, word in enumerate(words) if word == joiner and not depths[i]):
            left = _extended(words[:place], state)
            if left is decisive:
                return left
            with state.perhaps() if left is None else nullcontext():
                return join(left, _extended(words[place + 1 :], state))
    match words:
        case ["!", _, *_]:
            return negated(_extended(words[1:], state))
        case ["(", *inner, ")"]:
            return _extended(inner, state)
    return _compare(words, state)


def _compare(words: list[str], state: State) -> Truth:
    expander = Expander(state)
    is_match = len(words) == 3 and words[1] in ("=", "==", "!=")
    values = [
        expander.pattern(word) if is_match and place == 2 else expander.value(word)
        for place, word in enumerate(words)
    ]
    if _hinders(state.unknowns_in("".join(values)), state, compares=len(words) > 2):
        return None
    match [UNKNOWN.sub("", value) for value in values]:
        case [left, sign, right] if is_match:
            fits = patterns.matches(left, right)
            return negated(fits) if sign == "!=" else fits
        case [left, sign, right] if sign in _COMPARISONS:
            return _test([calculate(left, state), sign, calculate(right, state)])
        case [_] | ["-z" | "-n", _] as plain:
            return _test(plain)
    return None
