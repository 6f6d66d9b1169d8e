"""What an action can put to the user, as plain values. The screens draw them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from batchlens.common.escapes import escape
from batchlens.config.config import Setting
from batchlens_tui.app.model.rows import Row

Typed = Mapping[Setting[Any], str]
Keys = Mapping[str, Callable[[], object]]
"""Further keys of a report, from `REPORT_KEYS`. Each closes it first."""
REPORT_KEYS = "cdtM"


@dataclass
class Prompt:
    label: str
    on_answer: Callable[[str], object]
    text: str = ""
    hint: str = ""
    on_tab: Callable[[], object] | None = None
    may_be_empty: bool = False
    """Whether an empty answer is delivered too."""
    is_path: bool = False
    """Then Tab completes it. `on_tab` applies only until the text is edited."""


@dataclass(frozen=True)
class Line:
    text: str = ""
    style: str = ""
    go: Callable[[], object] | None = None
    tick: Callable[[], Sequence["Line"]] | None = None
    """Ticks or unticks it, and returns the report's new lines."""
    is_cut: bool = False
    """Whether a long text is cut at the edge, and not wrapped."""
    picture: Callable[[int], list[Row]] | None = None
    """In place of a text: rows for a given width."""
    keys: Keys = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    heading: str
    lines: Sequence[Line]
    markdown: Callable[[], str] | None = None
    """What is copied or written, where that is more than the lines."""
    keys: Keys = field(default_factory=dict)

    def as_markdown(self) -> str:
        if self.markdown:
            return self.markdown()
        body = "".join(f"    {escape(line.text)}".rstrip() + "\n" for line in self.lines)
        return f"## {escape(self.heading)}\n\n{body}"


@dataclass(frozen=True)
class Choice:
    name: str
    detail: str
    run: Callable[[], object]


@dataclass(frozen=True)
class Menu:
    heading: str
    choices: Sequence[Choice]
    on_escape: Callable[[], object] | None = None


@dataclass(frozen=True)
class Form:
    typed: Typed
    problem: str
    on_submit: Callable[[Typed], object]
    origins: Typed
    """Where each value came from."""
    on_compare: Callable[[Typed, Callable[[str], object]], Callable[[], object]] | None = None
    """Takes the values and what to call at the end, with any problem. Returns a way to stop."""
