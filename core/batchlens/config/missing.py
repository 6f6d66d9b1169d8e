"""What is not known is a value. It becomes an error only where an answer depends on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from batchlens.errors import BatchlensError, DataError, MissingSetting

Value = TypeVar("Value")


@dataclass(frozen=True)
class Missing:
    """Stands in for a value that the settings or the files do not give."""

    error: BatchlensError = field(compare=False)
    """Names the flag or the file."""

    def __str__(self) -> str:
        return str(self.error)


def or_missing(
    work: Callable[[], Value],
    causes: tuple[type[BatchlensError], ...] = (MissingSetting, DataError),
) -> Value | Missing:
    """Return the result of the work, or keep the reason why there is none."""
    try:
        return work()
    except causes as error:
        return Missing(error)


def need(value: Value | Missing) -> Value:
    if isinstance(value, Missing):
        raise value.error
    return value


def known(value: Value | Missing | None) -> Value | None:
    return None if isinstance(value, Missing) else value
