"""Flags, as the trainers spell them and as people paste them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from batchlens.config.config import Setting, as_flag
from batchlens.config.kinds import REST, SWITCH
from batchlens.errors import SettingError
from batchlens.trainers import unmodelled
from batchlens.trainers.choosing import BY_NAME

_FLAG = re.compile(r"(?:--|[–—]-?)([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_SHORT_FLAG = re.compile(r"-[A-Za-z][\w=-]*")
_LAUNCHER = re.compile(
    r"(.*/)?(python[\d.]*|torchrun|deepspeed|srun|mpirun|mpiexec|.*\.py)|[A-Z_][A-Z\d_]*=.*"
)
# Real flags of the trainers that happen to lie close to one that matters.
_INNOCENT = frozenset(
    [
        "deepspeed",
        "tokenizer_metadata",
        "lr_decay_iters",
        "no_load_rng",
        "data_impl",
        "save_iters",
        "sample_rate",
        "pipeline_parallel_size",
        "expert_model_parallel_size",
        "iteration",
        "samples",
        "merge_files",
    ]
)


@dataclass
class Flag:
    name: str
    words: list[str] = field(default_factory=list)


@dataclass
class CommandLine:
    flags: list[Flag] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    """The words that belong to no flag."""


def split_flags(words: Iterable[str], options: Mapping[str, Setting[Any]]) -> CommandLine:
    """Give each word to its flag. One that we do not know takes all up to the next flag."""
    line = CommandLine()
    current: Flag | None = None
    remaining = iter(words)
    for word in remaining:
        setting = current and (options.get(current.name) or BY_NAME.get(current.name))
        if match := _FLAG.fullmatch(word.lstrip()):
            current = Flag(match[1].replace("-", "_"), [] if match[2] is None else [match[2]])
            line.flags.append(current)
            if current.name in options and options[current.name].kind is REST:
                current.words += remaining
        elif word == "--":
            line.loose += remaining
        elif current and setting and not current.words and setting.kind.takes(0, word):
            current.words.append(word)
        elif word.strip() in ("\\", ""):  # What is left of a pasted continuation line.
            continue
        elif _SHORT_FLAG.fullmatch(word):
            line.flags.append(current := Flag(word))
        elif current and _belongs(word, current, setting or None):
            current.words.append(word)
        else:
            current = None
            line.loose.append(word)
    unmodelled.refuse_programs(line.loose)
    return line


def _belongs(word: str, flag: Flag, setting: Setting[Any] | None) -> bool:
    return setting.kind.takes(len(flag.words), word) if setting else not word.endswith(".py")


def is_launcher(word: str) -> bool:
    return bool(_LAUNCHER.fullmatch(word))


def matters(name: str) -> bool:
    return name in BY_NAME or name in unmodelled.NAMES


def words_of(flag: Flag) -> list[str]:
    """With the value that a bare switch stands for."""
    if flag.words:
        return flag.words
    if flag.name in BY_NAME and BY_NAME[flag.name].kind is not SWITCH:
        raise SettingError(f"{as_flag(flag.name)} needs a value")
    return ["true"]


def near_miss(name: str, others: Iterable[str] = ()) -> str | None:
    """The flag that matters which this one was probably meant to be."""
    if name in _INNOCENT or name.startswith("-"):
        return None
    return min(_close_to(name, [*BY_NAME, *others]), default=(0, None))[1]


def _close_to(name: str, known: Sequence[str]) -> Iterator[tuple[int, str]]:
    for other in known:
        allowed = 2 if len(other) >= 12 else 1 if max(len(name), len(other)) > 3 else 0
        if len(name) >= 6 and other.startswith(name):
            yield allowed + 1 + len(other) - len(name), other
        elif abs(len(name) - len(other)) > allowed:
            continue
        elif (edits := _edits(name.lower(), other)) <= allowed:
            yield edits, other


def _edits(one: str, other: str) -> int:
    """Insertions, deletions, replacements and swaps of neighbours."""
    rows = [list(range(len(other) + 1))]
    for i, a in enumerate(one, 1):
        row = [i]
        for j, b in enumerate(other, 1):
            best = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a != b))
            swapped = i > 1 and j > 1 and (a, b) == (other[j - 2], one[i - 2])
            row.append(min(best, rows[-2][j - 2] + 1) if swapped else best)
        rows.append(row)
    return rows[-1][-1]
