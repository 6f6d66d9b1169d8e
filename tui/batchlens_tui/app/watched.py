"""Fields whose changes others can follow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, overload

Value = TypeVar("Value")


class Watched(Generic[Value]):
    """A field of an `Observable`. Its value is replaced, and never changed in place."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial

    @overload
    def __get__(self, owner: None, kind: type) -> "Watched[Value]": ...

    @overload
    def __get__(self, owner: "Observable", kind: type) -> Value: ...

    def __get__(self, owner: "Observable | None", kind: type) -> Any:
        if owner is None:
            return self
        return owner._values.get(self, self._initial)

    def __set__(self, owner: "Observable", value: Value) -> None:
        with owner.together():
            owner._values[self] = value
            owner._changed.add(self)


class Observable:
    def __init__(self) -> None:
        self._values: dict[Watched[Any], Any] = {}
        self._changed: set[Watched[Any]] = set()
        self._followers: list[tuple[set[Watched[Any]], Callable[[], object]]] = []
        self._depth = 0

    def follow(self, callback: Callable[[], object], *fields: Watched[Any]) -> None:
        """Call back whenever any of these fields has been set."""
        self._followers.append((set(fields), callback))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Hold the callbacks until the end, so that none sees half of a change."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if self._depth:
            return
        changed, self._changed = self._changed, set()
        for fields, callback in self._followers:
            if fields & changed:
                callback()
