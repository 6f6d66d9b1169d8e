"""Shell arithmetic, $(( … )): whole numbers of 64 bits, with the operators of C."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from batchlens.common import limits
from batchlens.sources.shell.state import State

_BITS = 64


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a: int, b: int) -> int:
    if b < 0:
        raise ValueError
    return int(a ** min(b, _BITS))


# From the loosest to the tightest.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << range(_BITS).index(b), ">>": lambda a, b: a >> range(_BITS).index(b)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
    {"**": _power},
]
_LEVEL = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
    "~": operator.invert,
}
_BUMPS = {"++": 1, "--": -1}
_ASSIGNS = r"(?:<<|>>|[-+*/%&|^])?=(?!=)"
_TOKEN = re.compile(rf"[\w#]+|\+\+|--|\*\*|&&|\|\||{_ASSIGNS}|<<|>>|[<>=!]=|\S")
_TARGET = re.compile(
    rf"\b([A-Za-z_]\w*)(?=(?:\[[^]]{{0,99}}\])?\s*(?:{_ASSIGNS}|\+\+|--))"
    r"|(?:\+\+|--)\s*([A-Za-z_]\w*)"
)


class _NotKnown(Exception):
    """Raised with the marker of an operand that is unknown."""


def calculate(expression: str, state: State) -> str:
    """Return the value of an already expanded expression, or a marker if it is unknown."""
    try:
        return str(_evaluate(expression, state, 0))
    except _NotKnown as cause:
        unknown = str(cause.args[0])
    except (ValueError, LookupError, ArithmeticError, RecursionError):
        unknown = state.unknown(f"$(({expression.strip()[:60]})) is not arithmetic that we follow")
    for names in _TARGET.findall(expression):
        state.give_up("".join(names), f"${''.join(names)} is calculated from something unknown")
    return unknown


def _evaluate(expression: str, state: State, depth: int) -> int:
    state.step()
    state.spend(512 * len(expression))
    unknown = state.derived_from(expression)
    if unknown:
        raise _NotKnown(unknown)
    if depth > limits.NESTING // 4:
        raise RecursionError
    calculator = _Calculator(["", *reversed(_TOKEN.findall(expression) or ["0"])], state, depth)
    value = calculator.sequence(live=True)
    calculator.expect("")
    return value


@dataclass
class _Calculator:
    """Evaluates while it parses. A side that `&&`, `||` or `?` skips is parsed, but not live."""

    tokens: list[str]
    """The next is the last."""
    state: State
    depth: int

    def expect(self, token: str) -> None:
        if self.tokens.pop() != token:
            raise ValueError

    def sequence(self, live: bool) -> int:
        value = self._assignment(live)
        while self._takes(","):
            value = self._assignment(live)
        return value

    def _takes(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def _assignment(self, live: bool) -> int:
        if not (self.tokens[-1].isidentifier() and re.fullmatch(_ASSIGNS, self.tokens[-2])):
            return self._choice(live)
        name = self.tokens.pop()
        sign = self.tokens.pop()[:-1]
        old = self._read(name, live and bool(sign))
        value = self._assignment(live)
        return self._write(name, _apply(sign, old, value) if sign and live else value, live)

    def _choice(self, live: bool) -> int:
        condition = self._binary(0, live)
        if not self._takes("?"):
            return condition
        then = self.sequence(live and bool(condition))
        self.expect(":")
        otherwise = self._choice(live and not condition)
        return then if condition else otherwise

    def _binary(self, loosest: int, live: bool) -> int:
        left = self._operand(live)
        while _LEVEL.get(self.tokens[-1], -1) >= loosest:
            sign = self.tokens.pop()
            skipped = sign == ("||" if left else "&&")
            right = self._binary(_LEVEL[sign] + (sign != "**"), live and not skipped)
            left = _apply(sign, left, right) if live else 0
        return left

    def _operand(self, live: bool) -> int:
        token = self.tokens.pop()
        if token == "(":
            value = self.sequence(live)
            self.expect(")")
            return value
        if token in _UNARY:
            return int(_UNARY[token](self._operand(live)))
        if token in _BUMPS and self.tokens[-1].isidentifier():
            name = self.tokens.pop()
            return self._write(name, self._read(name, live) + _BUMPS[token], live)
        if not token.isidentifier():
            return _number(token)
        value = self._read(token, live)
        if self.tokens[-1] in _BUMPS:
            self._write(token, value + _BUMPS[self.tokens.pop()], live)
        return value

    def _read(self, name: str, live: bool) -> int:
        if not live:
            return 0
        first, *_ = self.state.items(name) or [self.state.unset(name)]
        return _evaluate(first, self.state, self.depth + 1)

    def _write(self, name: str, value: int, live: bool) -> int:
        if live:
            self.state.store(name, str(_fitting(value)))
        return value


def _apply(sign: str, left: int, right: int) -> int:
    return _fitting(int(_LEVELS[_LEVEL[sign]][sign](left, right)))


def _number(token: str) -> int:
    parts = re.fullmatch(r"(\d\d?#|0[xX]|0(?=.)|)([\da-fA-F]{1,64})", token)
    if not parts:
        raise ValueError
    base = {"": 10, "0": 8, "0x": 16}.get(parts[1].lower()) or int(parts[1][:-1])
    return _fitting(int(parts[2], base))


def _fitting(value: int) -> int:
    if abs(value) >= 2 ** (_BITS - 1):
        raise OverflowError
    return value
