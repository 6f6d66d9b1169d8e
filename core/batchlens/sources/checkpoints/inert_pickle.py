"""Reading a pickle as plain data. No name in it is looked up, and nothing in it is called.

`pickle.Unpickler` is not used even with its names overridden: a few bytes can make it allocate
gigabytes, hash for ever or overflow the C stack. `pickletools` only cuts the bytes into steps.
"""

import pickletools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size

_LONGEST_KEY = 4096
_MOST_NAMES = 500_000
_GETS, _PUTS = {"BINGET", "LONG_BINGET", "GET"}, {"BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_INTEGERS = {"INT", "LONG", "LONG1", "LONG4"}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "FLOAT", "BINFLOAT", "STRING", "BINSTRING"),
    *("SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}


class Refused(Exception):
    """The file will not be read. The message is what follows the name of the file."""


@dataclass(eq=False, repr=False, slots=True)
class StandIn:
    """A name in a pickle, or what calling that name would have made."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __repr__(self) -> str:
        return "<object>"


Rebuild = Callable[[StandIn], object]
"""Gives the value to keep for a call."""


def unpickle(stream: BytesIO, rebuild: Rebuild = lambda call: call) -> Any:
    """Return the next pickle's value, which is safe to print and compare.

    Damage raises `ValueError`.
    """
    machine = _Machine(rebuild)
    try:
        for opcode, argument in _steps(stream, limits.PICKLE_STEPS):
            machine.step(opcode, argument)
        value = machine.stack.pop()
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError("the pickle's steps do not fit together") from error
    _check_size(value)
    return value


def scalars_in(stream: BytesIO) -> Iterator[Any]:
    """Yield a pickle's short strings and integers as they come, and None for its other steps.

    This builds nothing, so it suits a pickle that is too large to hold.
    """
    names: dict[int, str] = {}
    memoized, last = 0, None
    for opcode, argument in _steps(stream, limits.METADATA_STEPS):
        if opcode in _PUTS:
            if isinstance(last, str) and len(names) < _MOST_NAMES:
                names[memoized if argument is None else argument % 2**32] = last
            memoized += 1
        elif opcode != "FRAME":
            last = names.get(argument) if opcode in _GETS else argument
            is_name = isinstance(last, str) and len(last) <= _LONGEST_KEY
            last = last if is_name or isinstance(last, int) else None
            yield last


def _steps(stream: BytesIO, most: int) -> Iterator[tuple[str, Any]]:
    for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
        if count > most:
            raise Refused(f"holds a pickle past the limit of {most:,} steps")
        yield opcode.name, argument


class _Machine:
    """Python's pickle machine, with a stand-in wherever that would import or call."""

    def __init__(self, rebuild: Rebuild) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._rebuild = rebuild

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case _ if opcode in _GETS:
                stack.append(self._memo[argument])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case _ if opcode in _PUTS:
                if not 0 <= argument <= limits.PICKLE_STEPS:
                    raise ValueError("a memo index is out of range")
                self._memo[argument] = stack[-1]
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if opcode in _INTEGERS:
                stack.append(argument if argument.bit_length() <= 64 else StandIn("int"))
            case "MARK":
                self._marks.append(len(stack))
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._top(int(opcode[-1]))))
            case "TUPLE":
                stack.append(tuple(self._marked()))
            case "LIST" | "FROZENSET":
                stack.append(self._marked())
            case "DICT":
                stack.append(dict(_pairs(self._marked())))
            case "SETITEM" | "SETITEMS":
                items = self._top(2) if opcode == "SETITEM" else self._marked()
                if not isinstance(stack[-1], StandIn):
                    stack[-1].update(_pairs(items))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._top(1) if opcode == "APPEND" else self._marked()
                if not isinstance(stack[-1], StandIn):
                    list.extend(stack[-1], items)
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], StandIn):
                    stack[-1].state = state
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                called, arguments, *_ = self._top(3 if opcode == "NEWOBJ_EX" else 2)
                stack.append(self._call(called.name, arguments))
            case "OBJ":
                called, *arguments = self._marked()
                stack.append(self._call(called.name, tuple(arguments)))
            case "INST":
                stack.append(self._call(argument.replace(" ", "."), tuple(self._marked())))
            case "GLOBAL":
                stack.append(StandIn(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(StandIn(".".join(part[:200] for part in self._top(2))))
            case "EXT1" | "EXT2" | "EXT4" | "PERSID" | "NEXT_BUFFER":
                stack.append(StandIn(opcode))
            case "POP" if self._marks[-1:] != [len(stack)]:
                stack.pop()
            case "POP" | "POP_MARK":
                self._marked()
            case "DUP":
                stack.append(stack[-1])
            # The rest leave the stack as it is. So a persistent id stands for itself.

    def _marked(self) -> list[Any]:
        return self._top(len(self.stack) - self._marks.pop())

    def _top(self, count: int) -> list[Any]:
        start = len(self.stack) - count
        if not 0 <= start <= len(self.stack):
            raise ValueError("the stack is too short")
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _call(self, name: str, arguments: object) -> object:
        if not isinstance(arguments, tuple):
            raise ValueError("a call's arguments are not a tuple")
        if name in ("collections.OrderedDict", "collections.defaultdict"):
            return {}
        if name == "collections.deque":
            if arguments and isinstance(arguments[0], list):
                return arguments[0]
            return []
        return self._rebuild(StandIn(name, arguments))


def _pairs(items: list[Any]) -> Iterable[tuple[object, Any]]:
    return zip(map(_as_key, items[::2]), items[1::2], strict=True)


def _as_key(value: object) -> object:
    """Only what is quick to hash and to compare stays a key."""
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_KEY else StandIn("key")
    if value is None or isinstance(value, int | float | StandIn):
        return value
    return StandIn("key")


def _check_size(root: object) -> None:
    """Refuse a value that is too deep, or too large once its shared parts are written out."""
    values = characters = 0
    seen: set[StandIn] = set()
    waiting: list[tuple[Iterable[Any], int]] = [([root], 0)]
    while waiting:
        items, depth = waiting.pop()
        if depth > limits.NESTING:
            raise Refused(f"holds a pickle that nests deeper than the limit of {limits.NESTING}")
        for item in items:
            values += 1
            if isinstance(item, str | bytes | bytearray):
                characters += len(item)
            elif isinstance(item, list | tuple) and item:
                waiting.append((item, depth + 1))
            elif isinstance(item, dict) and item:
                waiting.append((chain(item, item.values()), depth + 1))
            elif isinstance(item, StandIn) and item not in seen:
                # Printing stops at a stand-in, so objects may refer to each other freely.
                seen.add(item)
                waiting.append(((item.arguments, item.state), 0))
        if values > limits.PICKLE_STEPS or characters > limits.PICKLE_BYTES:
            raise Refused(
                f"holds a pickle that expands past the limit of {limits.PICKLE_STEPS:,} values or "
                f"{byte_size(limits.PICKLE_BYTES)}"
            )
