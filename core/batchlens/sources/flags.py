"""Flags, as the trainers spell them and as people paste them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from batchlens.common.progress import note
from batchlens.config.config import Setting, as_flag
from batchlens.config.kinds import REST, SWITCH, is_number
from batchlens.errors import SettingError
from batchlens.trainers import TRAINERS, known_flags, unmodelled
from batchlens.trainers.registry import BY_NAME

_FLAG = re.compile(r"(?:--|[–—]-?)[A-Za-z][\w-]*(?:=.*)?", re.DOTALL)
_SHORT_FLAG = re.compile(r"-[A-Za-z][\w=-]*")
_LAUNCHER = re.compile(
    r"(.*/)?(python[\d.]*|torchrun|deepspeed|srun|mpirun|mpiexec|.*\.py)|[A-Z_][A-Z\d_]*=.*"
)
# Of the flags that we ignore, those whose value may be a file or a folder, or be named like one.
_TAKES_A_PATH = re.compile(
    r"(.*_)?(paths?|dirs?|directory|folder|prefix|config|cfg|project|names?|output|(host)?files?)"
    r"|.*(filename|workdir)|save|((bert|ict|export_kd_teacher)_)?load|load_teacher"
    r"|pretrained_checkpoint|ckpt_convert_save|tokenizer_metadata|-[dHo]"
)
_SWITCH_OPENINGS = ("no_", "disable_", "use_")
_SHORT_NAME, _SHORTEST_ABBREVIATION = 7, 6


@dataclass
class Flag:
    name: str
    words: list[str] = field(default_factory=list)
    of_launcher: bool = False

    @property
    def typed(self) -> str:
        if self.name.startswith("-"):
            return self.name
        return as_flag(self.name)


@dataclass
class CommandLine:
    flags: list[Flag] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    """The words that belong to no flag."""


def split_flags(
    words: Iterable[str],
    options: Mapping[str, Setting[Any]],
    is_source: Callable[[str], bool] = lambda word: False,
) -> CommandLine:
    """Give each word to its flag. One that we ignore takes all up to the next flag or source."""
    line = CommandLine()
    current: Flag | None = None
    launched: int | None = None  # The number of flags before the launcher's name.
    in_launcher = False
    remaining = iter(words)
    for word in remaining:
        setting = current and (options.get(current.name) or BY_NAME.get(current.name))
        if current and not in_launcher and _may_end(current, options, word) and is_source(word):
            if not (current.words or setting):
                note(
                    f"Took {word} for a source. If it is the value of {current.typed}, write "
                    f"{current.typed}={word}"
                )
            current = None
            line.loose.append(word)
        elif _FLAG.fullmatch(word.lstrip()):
            current = _long_flag(word)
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
            current = Flag(word)
            line.flags.append(current)
        elif current and _belongs(word, current, setting or None):
            current.words.append(word)
        else:
            current = None
            line.loose.append(word)
            if word.endswith(".py") and launched is not None:
                for flag in line.flags[launched:]:
                    flag.of_launcher = True
            if is_launcher(word):
                launched = len(line.flags) if launched is None else launched
                in_launcher = not word.endswith(".py")
    unmodelled.refuse_programs(line.loose)
    return line


def _may_end(flag: Flag, options: Mapping[str, Setting[Any]], word: str) -> bool:
    """Return whether the flag can do without this word, which may then be a source."""
    if flag.name in options:  # Our switches also take 0 and 1, which may be the names of runs.
        return options[flag.name].kind is SWITCH and SWITCH.takes(0, word)
    if flag.name in BY_NAME or is_number(word) or word.startswith("-") or is_launcher(word):
        return False
    if flag.words:
        return not flag.name.endswith(("paths", "dirs", "files", "names"))
    return flag.name.startswith(_SWITCH_OPENINGS) or not _TAKES_A_PATH.fullmatch(flag.name)


def _long_flag(word: str) -> Flag:
    name, has_value, value = word.lstrip().lstrip("-–—").partition("=")
    return Flag(name.replace("-", "_"), [value] if has_value else [])


def _belongs(word: str, flag: Flag, setting: Setting[Any] | None) -> bool:
    if setting:
        return setting.kind.takes(len(flag.words), word)
    return not word.endswith(".py")


def is_launcher(word: str) -> bool:
    return bool(_LAUNCHER.fullmatch(word))


def matters(name: str) -> bool:
    return name in BY_NAME or name in unmodelled.NAMES


def is_unrecognised(name: str) -> bool:
    """Return whether neither we nor any known trainer or launcher has this flag."""
    if name.startswith("-") or matters(name) or known_flags.is_known(name):
        return False
    return not any(name in kind.evidence.identifying_flags for kind in TRAINERS)


def words_of(flag: Flag) -> list[str]:
    """Return the flag's words, or `true` for a bare switch."""
    if flag.words:
        return flag.words
    if flag.name in BY_NAME and BY_NAME[flag.name].kind is not SWITCH:
        raise SettingError(f"{as_flag(flag.name)} needs a value")
    return ["true"]


def near_miss(name: str, others: Iterable[str] = ()) -> str | None:
    """Return the known flag that this name probably misspells or abbreviates."""
    if not is_unrecognised(name):
        return None
    import difflib

    known = [*BY_NAME, *others]
    cutoff = 0.75 if len(name) <= _SHORT_NAME else 0.85  # One slip is much of a short name.
    close = difflib.get_close_matches(name.lower(), known, 1, cutoff)
    if not close and len(name) >= _SHORTEST_ABBREVIATION:
        close = [other for other in known if other.startswith(name)]
    return min(close, key=len, default=None)
