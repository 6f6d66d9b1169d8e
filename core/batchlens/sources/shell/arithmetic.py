"""Shell arithmetic, $(( … )): whole numbers, with division as in C."""

import ast
import operator
import re
from collections.abc import Callable

from batchlens.common import limits
from batchlens.sources.shell.state import State


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda a, b: a - b * _divide(a, b),
    ast.Pow: lambda a, b: int(a ** min(b, 64)),
    ast.LShift: lambda a, b: a << min(b, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*(?:([-+*/%]?)=(?!=)(.*)|(\+\+|--)\s*)", re.DOTALL)
_NAME = re.compile(r"(?<![\w#])[A-Za-z_]\w*")


def calculate(expression: str, state: State, depth: int = 0) -> str:
    """Return the value of an already expanded expression, or a marker if it is unknown."""
    state.step(len(expression))
    if assignment := _ASSIGNMENT.fullmatch(expression):
        name, sign, value, bump = assignment.groups()
        value = f"{name} {bump[0]} 1" if bump else f"{name} {sign} ({value})" if sign else value
        state.variables[name] = result = calculate(value, state, depth + 1)
        return result

    def value_of(name: re.Match[str]) -> str:
        value = state.lookup(name[0])
        if value is None or depth > limits.NESTING // 4:
            return state.unset(name[0])
        first = "".join(value[:1]) if isinstance(value, list) else value
        return f"({calculate(first, state, depth + 1)})"

    plain = _NAME.sub(value_of, " ".join(expression.split()))
    if unknown := state.derived_from(plain):
        return unknown
    plain = re.sub(r"\b0(\d+)", r"0o\1", re.sub(r"\b10#0*(?=\d)", "", plain))
    try:
        return str(_evaluate(ast.parse(plain or "0", mode="eval").body))
    except (SyntaxError, ValueError, KeyError, ArithmeticError, RecursionError, MemoryError):
        return state.unknown(f"$(({expression.strip()[:60]})) is not arithmetic that we can follow")


def _evaluate(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(number)):
            result = number
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            result = -_evaluate(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            result = int(_OPERATORS[type(op)](_evaluate(left), _evaluate(right)))
        case _:
            raise ValueError
    if abs(result) >= 2**63:
        raise OverflowError
    return result
