"""What an action can put to the user, as plain values. The screens draw them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from batchlens.config.config import Setting

Typed = Mapping[Setting[Any], str]


@dataclass
class Prompt:
    label: str
    on_answer: Callable[[str], object]
    text: str = ""
    hint: str = ""
    on_tab: Callable[[], object] | None = None
    may_be_empty: bool = False
    """Whether an empty answer is delivered too."""


@dataclass(frozen=True)
class Line:
    text: str = ""
    look: str = ""
    go: Callable[[], object] | None = None


@dataclass(frozen=True)
class Report:
    heading: str
    lines: Sequence[Line]


@dataclass(frozen=True)
class Form:
    typed: Typed
    problem: str
    on_submit: Callable[[Typed], object]
    origins: Typed
    """Where each value came from."""
    on_compare: Callable[[Typed, Callable[[str], object]], Callable[[], object]] | None = None
    """Takes the values and what to call at the end, with any problem. Returns a way to stop."""
