"""The variables of a script, some of which cannot be known."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from batchlens.common import limits
from batchlens.errors import DataError

Value = str | list[str]
UNKNOWN = re.compile("\ue000(\\d+)\ue001")
"""Marks a part of a string that cannot be known. Copies of the string keep the marker."""


@dataclass(frozen=True)
class Unknown:
    why: str
    probably_empty: bool
    is_argument: bool = False


@dataclass
class State:
    script: str
    line: int = 0
    variables: dict[str, Value | None] = field(default_factory=dict)
    unknowns: list[Unknown] = field(default_factory=list)
    scheduled: bool = False
    """Whether Slurm sets variables for the script."""
    steps: int = 0

    @property
    def where(self) -> str:
        return f"{self.script}, line {self.line}"

    def refusal(self, why: str) -> DataError:
        return DataError(f"{self.where}: {why}")

    def step(self, size: int = 0) -> None:
        self.steps += 1 + size // 4096
        if self.steps > limits.SCRIPT_STEPS or size > limits.LINE_BYTES:
            raise self.refusal("the script expands past our limits")

    def unknown(self, what: str) -> str:
        return self._marker(Unknown(f"{self.where}: {what}", False))

    def unset(self, name: str) -> str:
        """Return the value of a variable that the script never set, but its caller may have."""
        argument = not name.isidentifier()
        what = "an argument of the script" if argument else "not set here or in the environment"
        return self._marker(Unknown(f"{self.where}: ${name} is {what}", True, argument))

    def derived_from(self, text: str) -> str | None:
        """Return a marker for a value computed from this text, if part of the text is unknown."""
        causes = self.unknowns_in(text)
        return self._marker(Unknown(causes[0].why, False)) if causes else None

    def _marker(self, unknown: Unknown) -> str:
        self.unknowns.append(unknown)
        return f"\ue000{len(self.unknowns) - 1}\ue001"

    def unknowns_in(self, text: str) -> list[Unknown]:
        return [self.unknowns[int(n)] for n in UNKNOWN.findall(text) if int(n) < len(self.unknowns)]

    def lookup(self, name: str) -> Value | None:
        if name in self.variables:
            return self.variables[name]
        if self.scheduled and name.startswith("SLURM_") and name not in os.environ:
            return self.unknown(f"Slurm sets ${name} when the job starts")
        if name in ("RANDOM", "SECONDS", "$", "!", "?"):
            return self.unknown(f"${name} is only known while the script runs")
        return os.environ.get(name)

    def either(self, values: Sequence[Value | None], unknown: str) -> Value | None:
        """Return what is known of a variable that may have any one of these values."""
        if all(value == values[0] for value in values):
            return values[0]
        if any(isinstance(value, list) for value in values):
            lists = [v if isinstance(v, list) else (v or "").split() for v in values]
            return agreed(lists, unknown)
        return " ".join(agreed([str(value or "").split() for value in values], unknown))


def agreed(alternatives: Sequence[Sequence[str]], unknown: str) -> list[str]:
    """Merge command lines into one, in which the flags that differ have an unknown value."""
    grouped = [_by_flag(words) for words in alternatives]
    words: list[str] = []
    for group in dict.fromkeys(group for groups in grouped for group in groups):
        if all(group in groups for groups in grouped):
            words += group
        elif group[0].startswith("--"):
            words += [group[0].partition("=")[0], unknown]
        else:
            words.append(unknown)
    return words or [unknown]


def _by_flag(words: Sequence[str]) -> list[tuple[str, ...]]:
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("--") or not groups:
            groups.append([])
        groups[-1].append(word)
    return list(map(tuple, groups))
