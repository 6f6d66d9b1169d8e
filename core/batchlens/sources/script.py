"""A launch script as a source. It is parsed, and never executed."""

import json
import re
from contextlib import suppress
from pathlib import Path

from batchlens.common.phrases import listed
from batchlens.common.progress import note
from batchlens.config.config import as_flag
from batchlens.config.kinds import SWITCH, is_number
from batchlens.errors import DataError
from batchlens.sources import flags, neox_yaml
from batchlens.sources.shell.state import UNKNOWN, State, agreed
from batchlens.sources.source_config import SourceConfig
from batchlens.trainers import unmodelled
from batchlens.trainers.choosing import BY_NAME


def recognises(path: Path, head: str) -> bool:
    named = (name.replace("-", "_") for name in re.findall(r"--([a-z][\w-]*)", head))
    launches = "deepy.py" in head or any(map(flags.matters, named))
    return "\0" not in head and (head.startswith("#!") or launches)


def read(paths: list[Path], quickly: bool) -> SourceConfig:
    from batchlens.sources.shell.interpreter import Interpreter  # It loads tree-sitter.

    reading = SourceConfig(lacks_ranks=paths[0].name)
    for path in paths:
        reading.lies_at(path)
        walker = Interpreter(State(""), folders=[Path(), *reading.folders])
        try:
            walker.walk_file(path)
        except RecursionError:
            raise DataError(f"{path} nests deeper than we can follow") from None
        reading.folders = walker.folders
        if configurations := _neox_configurations(walker.commands, walker.state, reading.folders):
            reading.values |= neox_yaml.read(configurations, quickly).values
            continue
        _take_flags(_training_command(walker.commands, walker.state), walker.state, reading)
        if unmodelled.DEEPSPEED_CONFIG in reading.values:
            _check_deepspeed_configs(walker.here_documents, path.name)
    return reading


def _check_deepspeed_configs(here_documents: list[str], script: str) -> None:
    for document in here_documents:
        with suppress(ValueError, RecursionError):  # It is some other text.
            unmodelled.refuse_deepspeed_config(json.loads(UNKNOWN.sub("0", document)), script)


def _training_command(commands: list[list[str]], state: State) -> list[str]:
    def weight(words: list[str]) -> int:
        named = (word[2:].partition("=")[0] for word in words if word.startswith("--"))
        return sum(name.replace("-", "_") in BY_NAME for name in named)

    def program(words: list[str]) -> str:
        return next((word for word in reversed(words) if word.endswith(".py")), "")

    best = max(commands, key=weight, default=[])
    if not weight(best):
        raise DataError(f"{state.script} runs no command with a trainer's flags")
    rivals = [c for c in commands if program(c) == program(best) and 2 * weight(c) > weight(best)]
    unmodelled.refuse_programs([program(best)])
    state.line = 1
    varying = state.unknown("the script starts the trainer several times, with different values")
    return agreed(rivals, varying)


def _take_flags(words: list[str], state: State, reading: SourceConfig) -> None:
    programs = [place for place, word in enumerate(words) if word.endswith(".py")]
    line = flags.split_flags(words[max(programs, default=0) :], {})  # Without the launcher's.
    unattached = [word for word in line.loose if UNKNOWN.fullmatch(word)]
    for flag in line.flags:
        reading.flags_seen.add(flag.name)
        while _ends_in_nothing(flag.words, state):
            unattached.append(flag.words.pop())
        if not flags.matters(flag.name):
            unattached += filter(UNKNOWN.fullmatch, flag.words[-1:])  # A value, or more flags?
            if meant := flags.near_miss(flag.name):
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
        reading.set(flag.name, ["?"] if why else flags.words_of(flag), state.script, unknown=why)
    if causes := state.unknowns_in("".join(unattached)):
        note(f"Taken to add no flag that matters: {listed((cause.why for cause in causes), 3)}")


def _is_unset(word: str, state: State) -> bool:
    return bool(UNKNOWN.fullmatch(word)) and all(u.probably_empty for u in state.unknowns_in(word))


def _ends_in_nothing(words: list[str], state: State) -> bool:
    """`--data-path X $EXTRA`: a variable that is not set adds nothing, unless a value is owed."""
    return len(words) > 1 and _is_unset(words[-1], state) and not is_number(words[-2])


def _neox_configurations(
    commands: list[list[str]], state: State, folders: list[Path]
) -> list[Path]:
    """`deepy.py train.py [-d FOLDER] CONFIG…`"""
    for words in reversed(commands):
        if any(word.endswith("deepy.py") for word in words):
            after = words[max(i for i, word in enumerate(words) if word.endswith(".py")) + 1 :]
            if causes := state.unknowns_in("".join(after)):
                raise DataError(f"{causes[0].why}. Give the YAML files as sources instead")
            within, names = "", []
            for before, word in zip(["", *after], after, strict=False):
                if before in ("-d", "--conf_dir"):
                    within = word
                elif not (word.startswith("-") or before.startswith("-")):
                    names.append(word if word.endswith(neox_yaml.SUFFIXES) else f"{word}.yml")
            paths = [Path(within, name) for name in names]
            return [next((f / p for f in folders if (f / p).exists()), p) for p in paths]
    return []
