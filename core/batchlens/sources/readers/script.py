"""A launch script as a source. It is parsed, and never executed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from batchlens.common.phrases import listed
from batchlens.common.progress import Silent, note, observed_by
from batchlens.config.config import SettingValue, as_flag
from batchlens.config.kinds import SWITCH, is_number
from batchlens.errors import BatchlensError, DataError
from batchlens.sources import deepspeed_config, flags
from batchlens.sources.readers import neox_yaml
from batchlens.sources.shell.files import Files
from batchlens.sources.shell.state import UNKNOWN, State, agreed
from batchlens.sources.source_config import ReadOptions, SourceConfig
from batchlens.trainers import unmodelled
from batchlens.trainers.registry import BY_NAME

_TORCH_LAUNCHER = re.compile(r"(.*/)?torchrun|torch\.distributed\.(launch|run)")
_RANK_FLAGS = ("nproc_per_node", "nnodes")
_FOLLOWS_UNSET = "it follows from a variable that is unset here, and that the job may have set"


def recognises(path: Path, head: str) -> bool:
    named = (name.replace("-", "_") for name in re.findall(r"--([a-z][\w-]*)", head))
    launches = "deepy.py" in head or any(map(flags.matters, named))
    return "\0" not in head and (head.startswith("#!") or launches)


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    source, trusted_caller = _follow(paths, options, doubts_caller=False)
    if trusted_caller:
        _mark_assumptions(source, _certain_values(paths, options))
    return source


def _certain_values(paths: list[Path], options: ReadOptions) -> dict[str, SettingValue]:
    """Return the values as they are known if the job may have set any variable that is unset."""
    with suppress(BatchlensError), observed_by(Silent()):  # Its notes are not about this run.
        return _follow(paths, options, doubts_caller=True)[0].values
    return {}


def _mark_assumptions(source: SourceConfig, certain: dict[str, SettingValue]) -> None:
    for name, given in source.values.items():
        other = certain.get(name)
        if not other or other.words != given.words:
            why = other.unknown if other else None
            source.values[name] = replace(given, assumed=why or _FOLLOWS_UNSET)
    for name, other in certain.items():
        if name not in source.values and name != unmodelled.DEEPSPEED_CONFIG:
            source.left_out[name] = other.unknown or _FOLLOWS_UNSET


def _follow(
    paths: list[Path], options: ReadOptions, doubts_caller: bool
) -> tuple[SourceConfig, bool]:
    """Return what the scripts say, and whether they took a variable to be unset."""
    from batchlens.sources.shell.interpreter import follow_script  # It loads tree-sitter.

    source = SourceConfig(lacks_ranks=paths[0].name)
    trusted_caller = False
    for path in paths:
        source.lies_at(path)
        files = Files([Path(), *source.folders], options.moves, [path])
        state = State("", files=files, doubts_caller=doubts_caller)
        try:
            walker = follow_script(path, options.script_arguments, state)
        except RecursionError:
            raise DataError(f"{path} is nested too deeply. Give the run's log or flags") from None
        source.folders = files.folders
        configurations = _neox_configurations(walker.commands, state)
        if configurations:
            neox = neox_yaml.read(configurations, options)
            source.values |= neox.values
            source.flags_seen |= neox.flags_seen
        else:
            launcher, trainer = _training_command(walker.commands, state)
            _take_ranks(launcher, state, source)
            _take_flags(trainer, state, source)
            if unmodelled.DEEPSPEED_CONFIG in source.values:
                for text in [*walker.here_documents, *_deepspeed_configs(walker.commands, files)]:
                    deepspeed_config.check(text, path.name)
        source.cautions += state.cautions
        source.files += files.included
        source.paths_named += files.named
        trusted_caller |= state.trusted_caller
    return source, trusted_caller


def _deepspeed_configs(commands: list[list[str]], files: Files) -> Iterator[str]:
    """Yield the text that the script would write to each config that it names."""
    for words in commands:
        for before, word in pairwise(words):
            flag, _, name = word.partition("=") if word.startswith("--") else (before, "", word)
            if flag.replace("-", "_") == f"__{unmodelled.DEEPSPEED_CONFIG}" and name:
                yield from files.texts(name)


def _training_command(commands: list[list[str]], state: State) -> tuple[list[str], list[str]]:
    """Return the launcher's words, and the trainer's from its program on."""

    def weight(words: list[str]) -> int:
        named = (word[2:].partition("=")[0] for word in words if word.startswith("--"))
        return sum(name.replace("-", "_") in BY_NAME for name in named)

    def program(words: list[str]) -> str:
        return next((word for word in reversed(words) if word.endswith(".py")), "")

    best = max(commands, key=weight, default=[])
    if not weight(best):
        raise DataError(
            f"{state.script} runs no command with a trainer's flags. Give the script that "
            "starts the trainer, or the run's log"
        )
    rivals = [c for c in commands if program(c) == program(best) and 2 * weight(c) > weight(best)]
    unmodelled.refuse_programs([program(best)])
    state.line = 1
    varying = state.undecided("the script starts the trainer several times, with different values")
    starts = [_start_of_trainer(words) for words in rivals]
    launchers = [words[:start] for words, start in zip(rivals, starts, strict=True)]
    trainers = [words[start:] for words, start in zip(rivals, starts, strict=True)]
    return agreed(list(map(_ranks_in, launchers)), varying), agreed(trainers, varying)


def _start_of_trainer(words: list[str]) -> int:
    """Return the place of the trainer's program or, if that has no name, of its first flag."""
    programs = [place for place, word in enumerate(words) if word.endswith(".py")]
    if programs:
        return programs[-1]
    launchers = [place for place, word in enumerate(words) if _TORCH_LAUNCHER.fullmatch(word)]
    if not launchers:
        return 0
    for place in range(launchers[-1] + 1, len(words)):
        takes_it = words[place - 1].startswith("--") and "=" not in words[place - 1]
        if not words[place].startswith("-") and not takes_it:
            return place
    return 0


def _ranks_in(launcher: list[str]) -> list[str]:
    """Return the flags of torch's launcher that count ranks, each followed by its value."""
    ranks = []
    is_torch = any(map(_TORCH_LAUNCHER.fullmatch, launcher))
    for word, following in pairwise([*launcher, ""]):
        flag, equals, value = word.partition("=")
        if is_torch and flag.startswith("--") and flag[2:].replace("-", "_") in _RANK_FLAGS:
            ranks += [f"--{flag[2:].replace('-', '_')}", value if equals else following]
    return ranks


def _take_ranks(ranks: list[str], state: State, source: SourceConfig) -> None:
    for flag, value in pairwise(ranks):
        if flag[2:] in _RANK_FLAGS:
            why = next((cause.why for cause in state.unknowns_in(value)), None)
            least, _, most = value.partition(":")
            if not why and not (least.isdecimal() and most in ("", least)):
                why = f"{state.script} gives {value!r}, which is settled when the job starts"
            source.set(flag[2:], ["?" if why else least], state.script, unknown=why)


def _take_flags(words: list[str], state: State, source: SourceConfig) -> None:
    line = flags.split_flags(words, {})
    unattached = [word for word in line.loose if UNKNOWN.fullmatch(word)]
    for flag in line.flags:
        source.flags_seen.add(flag.name)
        while _ends_in_nothing(flag.words, state):
            unattached.append(flag.words.pop())
        if not flags.matters(flag.name):
            unattached += filter(UNKNOWN.fullmatch, flag.words[-1:])  # A value, or more flags?
            meant = flags.near_miss(flag.name)
            if meant:
                note(
                    f"{state.script} has {as_flag(flag.name)}, which is ignored. Was "
                    f"{as_flag(meant)} meant?"
                )
            continue
        switch = flag.name not in BY_NAME or BY_NAME[flag.name].kind is SWITCH
        if switch and flag.words and _is_unset(flag.words[0], state):
            flag.words.clear()
        causes = state.unknowns_in("".join(flag.words))
        why = causes[0].why if causes else None
        if not (flag.words or switch):
            why = f"{state.script} gives it an empty value"
        source.set(flag.name, ["?"] if why else flags.words_of(flag), state.script, unknown=why)
    causes = state.unknowns_in("".join(unattached))
    if causes:
        note(f"Taken to add no flag that matters: {listed((cause.why for cause in causes), 3)}")


def _is_unset(word: str, state: State) -> bool:
    return bool(UNKNOWN.fullmatch(word)) and all(u.probably_empty for u in state.unknowns_in(word))


def _ends_in_nothing(words: list[str], state: State) -> bool:
    """`--data-path X $EXTRA`: a variable that is not set adds nothing, unless a value is owed."""
    return len(words) > 1 and _is_unset(words[-1], state) and not is_number(words[-2])


def _neox_configurations(commands: list[list[str]], state: State) -> list[Path]:
    """`deepy.py train.py [-d FOLDER] CONFIG…`"""
    for words in reversed(commands):
        if any(word.endswith("deepy.py") for word in words):
            after = words[max(i for i, word in enumerate(words) if word.endswith(".py")) + 1 :]
            causes = state.unknowns_in("".join(after))
            if causes:
                raise DataError(f"{causes[0].why}. Give the YAML files as sources instead")
            within, names = "", []
            for before, word in zip(["", *after], after, strict=False):
                if before in ("-d", "--conf_dir"):
                    within = word
                elif not (word.startswith("-") or before.startswith("-")):
                    names.append(word if word.endswith(neox_yaml.SUFFIXES) else f"{word}.yml")
            return [state.files.include(os.path.join(within, name)) for name in names]
    return []
