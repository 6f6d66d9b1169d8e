"""The variables of a script, some of which cannot be known."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError
from batchlens.findings.finding import Finding
from batchlens.sources.shell.files import Files

Value = str | list[str]
Variables = dict[str, Value | None]
UNKNOWN = re.compile("\ue000(\\d{1,9})\ue001")
"""Marks a part of a string that cannot be known. Copies of the string keep the marker."""
ON = "on"
"""The value of an attribute that certainly holds."""
ALLEXPORT = "option allexport"
_STEP_BYTES = 4096
_BLANKS = " \t\n"
_SET_BY_BASH = re.compile(
    r"[$!?_-]|S?RANDOM|SECONDS|EPOCH\w+|LINENO|FUNCNAME|PIPESTATUS|BASH(PID|_\w+)?|E?UID|PPID"
)
_SET_AT_START = ("HOSTNAME", "HOSTTYPE", "MACHTYPE", "OSTYPE", "OPTIND")
_SET_BY_LAUNCHERS = ("SLURM_", "PMI_", "PMIX_", "OMPI_COMM_", "TORCHELASTIC_")
_SET_BY_TORCHRUN = re.compile(r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)")


def inherited() -> dict[str, str]:
    """Return our environment, without what describes the job that batchlens itself runs in."""
    variables = {}
    for name, value in os.environ.items():
        is_of_torchrun = "TORCHELASTIC_RUN_ID" in os.environ and _SET_BY_TORCHRUN.fullmatch(name)
        if not (name.startswith(_SET_BY_LAUNCHERS) or is_of_torchrun):
            variables[name] = value
    return variables


@dataclass(frozen=True)
class Unknown:
    why: str
    probably_empty: bool
    is_argument: bool = False
    one_word: bool = False
    """Whether it was quoted, so that the words after it keep their places."""
    is_gap: bool = False
    """Whether it is no word of its own, and only says that the words after it may have moved."""
    variable: str = ""
    """The variable or argument that it follows from, if only the script's caller can set that."""


@dataclass
class State:
    script: str
    line: int = 0
    variables: Variables = field(default_factory=dict)
    """Attributes are here too, as in "export NAME", so that branches and subshells treat them
    as they treat values. The arguments are the array "@"."""
    files: Files = field(default_factory=Files)
    unknowns: list[Unknown] = field(default_factory=list)
    scheduled: bool = False
    """Whether Slurm sets variables for the script."""
    environment: dict[str, str] = field(default_factory=inherited)
    doubts_caller: bool = False
    """Whether a default or a test is unknown where the script's caller may have set a variable."""
    trusted_caller: bool = False
    """Whether one of those was decided by taking a variable to be unset."""
    last_doubted: str = ""
    """The latest of those variables to be expanded. A branch that follows is put down to it."""
    cautions: list[Finding] = field(default_factory=list)
    """The lines that may have set variables or flags which we could not follow."""
    _work: int = 0

    @property
    def where(self) -> str:
        return f"{self.script}, line {self.line}"

    @property
    def separators(self) -> str:
        if self.lookup("IFS") is None:
            return _BLANKS
        return "".join(self.items("IFS"))

    def refusal(self, why: str) -> DataError:
        return DataError(f"{self.where}: {why}")

    def step(self, size: int = 0) -> None:
        """Count one step, which makes a value of this size."""
        if size > limits.LINE_BYTES:
            raise self.refusal(f"a value grows past the limit of {byte_size(limits.LINE_BYTES)}")
        self.spend(_STEP_BYTES + size)

    @property
    def share_spent(self) -> float:
        """How much of the limit of steps is used up."""
        return self._work / (limits.SCRIPT_STEPS * _STEP_BYTES)

    def spend(self, size: int) -> None:
        """Count work that takes as long as copying so many bytes."""
        self._work += size
        if self._work > limits.SCRIPT_STEPS * _STEP_BYTES:
            raise self.refusal(f"the script runs past the limit of {limits.SCRIPT_STEPS:,} steps")

    def unknown(self, what: str) -> str:
        return self._marker(Unknown(f"{self.where}: {what}", False))

    def unset(self, name: str) -> str:
        """Return the value of a variable that the script never set, but its caller may have."""
        argument = not name.isidentifier()
        what = "not set here or in the environment"
        if argument:
            what = "an argument of the script, which --script-args states"
        variable = name if self.is_left_to_caller(name) else ""
        why = f"{self.where}: ${name} is {what}"
        return self._marker(Unknown(why, True, argument, variable=variable))

    def doubts(self, name: str) -> bool:
        """Return whether to leave undecided what follows from this variable's being unset."""
        self.trusted_caller = True
        if self.doubts_caller:
            self.last_doubted = name
        return self.doubts_caller

    def doubted(self, name: str) -> str:
        """Return a marker for a value that the caller may have changed by setting a variable."""
        why = f"{self.script} takes ${name} to be unset, but the job may have set it"
        return self._marker(Unknown(why, False, variable=name))

    def undecided(self, what: str) -> str:
        """Return a marker for what differs between branches."""
        if self.last_doubted:
            return self.doubted(self.last_doubted)
        return self.unknown(what)

    def is_left_to_caller(self, name: str) -> bool:
        """Return whether nothing here tells what the caller gave for a variable or argument."""
        if name.isidentifier():
            return name not in self.variables
        return self.lookup("@") is None

    def derived_from(self, text: str) -> str | None:
        """Return a marker for a value computed from this text, if part of the text is unknown."""
        causes = self.unknowns_in(text)
        if causes:
            return self._marker(Unknown(causes[0].why, False, variable=causes[0].variable))
        return None

    def quoting(self, text: str, quoted: bool) -> str:
        """Return the text with markers that remember whether they stood in quotes."""

        def marked(marker: re.Match[str]) -> str:
            causes = self.unknowns_in(marker[0])
            for cause in causes:
                if self.doubts_caller and cause.variable and not cause.probably_empty:
                    self.last_doubted = cause.variable
            return "".join(self._marker(replace(cause, one_word=quoted)) for cause in causes)

        return UNKNOWN.sub(marked, text)

    def miscounted(self, items: Sequence[str]) -> str | None:
        """Return a marker if these items may really be more or fewer."""
        loose = (cause for cause in self.unknowns_in("".join(items)) if not cause.one_word)
        return next((self._marker(Unknown(cause.why, False)) for cause in loose), None)

    def _marker(self, unknown: Unknown) -> str:
        self.spend(_STEP_BYTES // 2)
        self.unknowns.append(unknown)
        return f"\ue000{len(self.unknowns) - 1}\ue001"

    def unknowns_in(self, text: str) -> list[Unknown]:
        return [self.unknowns[int(n)] for n in UNKNOWN.findall(text) if int(n) < len(self.unknowns)]

    def lookup(self, name: str) -> Value | None:
        if name in self.variables:
            return self.variables[name]
        if name == "IFS":
            return _BLANKS
        if self.scheduled and name.startswith("SLURM_"):
            return self.unknown(f"Slurm sets ${name} when the job starts")
        if _SET_BY_BASH.fullmatch(name) or (name in _SET_AT_START and name not in self.environment):
            return self.unknown(f"${name} is only known while the script runs")
        return self.environment.get(name)

    def items(self, name: str) -> list[str]:
        value = self.lookup(name)
        return [value] if isinstance(value, str) else value or []

    def store(self, name: str, value: Value) -> None:
        """Set a variable. As in bash, a single value replaces only the first item of an array."""
        self.step(sum(len(item) + 8 for item in value) if isinstance(value, list) else len(value))
        if self.variables.get(f"opaque {name}"):
            self.give_up_as_declared(name)
            return
        old = self.variables.get(name)
        if isinstance(value, str) and isinstance(old, list):
            value = [value, *filter(None, [self.miscounted(old[:1])]), *old[1:]]
        self.variables[name] = value
        exports = self.variables.get(ALLEXPORT)
        if exports and not self.has("export", name):
            self.variables[f"export {name}"] = exports

    def export(self, name: str, value: Value | None) -> None:
        self.variables[name] = value
        self.variables[f"export {name}"] = ON

    def give_up(self, name: str, why: str) -> None:
        """Make a variable unknown, with all its items."""
        self.forget_keys(name)
        self.variables[name] = [self.unknown(why)]

    def give_up_as_declared(self, name: str) -> None:
        self.give_up(name, f"${name} is declared in a way that is not followed")

    def forget_keys(self, name: str) -> None:
        self.spend(64 * len(self.variables))
        for key in [key for key in self.variables if key.startswith(f"{name}[")]:
            del self.variables[key]

    def has(self, attribute: str, name: str) -> bool | None:
        """Return whether a variable has an attribute, or None if that depends on a branch."""
        value = self.variables.get(f"{attribute} {name}")
        if value == ON:
            return True
        return None if value else False

    def outline(self, name: str) -> str:
        """Return a variable as text that is the same for any two markers of one kind."""

        def kind(marker: re.Match[str]) -> str:
            return str([(u.probably_empty, u.one_word) for u in self.unknowns_in(marker[0])])

        value = self.variables[name]
        text = "\0".join(["(", *value]) if isinstance(value, list) else str(value)
        self.spend(len(text))
        return UNKNOWN.sub(kind, text)

    def copy(self) -> Variables:
        self.step(64 * len(self.variables))
        return dict(self.variables)

    def merge(self, outcomes: Sequence[Variables]) -> None:
        """Keep what these outcomes agree on, and make the rest unknown."""
        unknown = self.undecided("which way the script goes here is only known when it runs")
        self.spend(256 * sum(map(len, outcomes)))
        merged = {}
        for name in dict.fromkeys(chain.from_iterable(outcomes)):
            values = [outcome.get(name, self.environment.get(name)) for outcome in outcomes]
            merged[name] = self.either(values, unknown)
        self.variables = merged

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Follow something that may not happen."""
        before = self.copy()
        yield
        if self.variables != before:
            self.merge([before, self.variables])

    def either(self, values: Sequence[Value | None], unknown: str) -> Value | None:
        """Return what is known of a variable that may have any one of these values."""
        if all(value == values[0] for value in values):
            return values[0]
        lists = [v if isinstance(v, list) else (v or "").split() for v in values]
        self.spend(256 * sum(map(len, lists)))
        # The run began, so it did not take a branch that leaves its whole command empty.
        commands = list(filter(None, lists))
        if commands and all(map(_program_in, commands)):
            if all(words == commands[0] for words in commands):
                return next(filter(None, values))
            lists = commands
        words = agreed(lists, unknown)
        columns = zip(words, *lists, strict=False)
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        if words[shared : shared + 1] != [unknown]:
            gap = replace(self.unknowns_in(unknown)[0], is_gap=True)
            words.insert(shared, self._marker(gap))
        if any(isinstance(value, list) for value in values):
            return words
        return " ".join(words)

    def without_gaps(self, words: list[str]) -> list[str]:
        gaps = set()
        for word in filter(UNKNOWN.fullmatch, words):
            if any(unknown.is_gap for unknown in self.unknowns_in(word)):
                gaps.add(word)
        return [word for word in words if word not in gaps]


def agreed(alternatives: Sequence[Sequence[str]], unknown: str) -> list[str]:
    """Merge command lines into one, in which the flags that differ have an unknown value."""
    programs = set(map(_program_in, alternatives))
    program = programs.pop() if len(programs) == 1 else None
    if not program:
        return _agreed_flags(alternatives, unknown) or [unknown]
    # The launchers may differ, while the program and its flags do not.
    launchers = [words[: words.index(program)] for words in alternatives]
    flags = [words[words.index(program) + 1 :] for words in alternatives]
    return [*_agreed_flags(launchers, unknown), program, *_agreed_flags(flags, unknown)]


def _program_in(words: Sequence[str]) -> str | None:
    """Return the Python program that these words run, unless they are only flags."""
    if not words or words[0].startswith("-"):
        return None
    return next((word for word in words if word.endswith(".py")), None)


def _agreed_flags(alternatives: Sequence[Sequence[str]], unknown: str) -> list[str]:
    grouped = [dict.fromkeys(_by_flag(words)) for words in alternatives]
    words: list[str] = []
    for group in dict.fromkeys(group for groups in grouped for group in groups):
        if all(group in groups for groups in grouped):
            words += group
        elif group[0].startswith("--"):
            words += [group[0].partition("=")[0], unknown]
        else:
            words.append(unknown)
    return words


def _by_flag(words: Sequence[str]) -> list[tuple[str, ...]]:
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("--") or not groups:
            groups.append([])
        groups[-1].append(word)
    return list(map(tuple, groups))
