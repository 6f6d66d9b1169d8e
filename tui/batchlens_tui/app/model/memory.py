"""What the app remembers of a run. It is only a convenience, so a damaged file is ignored."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from batchlens.common.textfiles import read_json, read_text
from batchlens.common.user_files import state_folder, write_whole
from batchlens.config import settings
from batchlens.config.config import FLAGS
from batchlens.config.path_maps import PathMap
from batchlens.errors import DataError
from batchlens.run.address import Address
from batchlens.run.identity import RunKey, folders_of
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import SourceConfig
from batchlens.storage.urls import is_url

_VERSION = 1
_FILE, _THEME_FILE = "app.json", "theme"


@dataclass(frozen=True)
class LastTriage:
    """Only its range is kept. It is run again, so the result fits the data as it is then."""

    stream: str
    first: int
    last: int
    of_samples: bool = False
    dp_rank: int | None = None
    line: int | None = None


@dataclass(frozen=True)
class Memory:
    address: Address | None = None
    digest: str | None = None
    """Of the window that was on screen."""
    line: int | None = None
    """The job in which the line ended, if that is not the one that survives."""
    on_timeline: bool = False
    path_map: tuple[str, ...] = ()
    tokenizer: str | None = None
    history: dict[str, list[str]] = field(default_factory=dict)
    triage: LastTriage | None = None


@dataclass
class Recalled:
    """What was remembered when the run was opened, and what has become of it."""

    sources: tuple[str, ...]
    words: list[str]
    """The whole command line, with the remembered flags."""
    memory: Memory
    flags: list[str]
    """The words that were added to the command line."""
    has_changed: bool = False
    triage_was_repeated: bool = False


def recall(keys: list[RunKey]) -> Memory:
    try:
        files = [folder / _FILE for folder in folders_of(keys, state_folder() / "runs")]
        latest = max(filter(os.path.exists, files), key=os.path.getmtime)
        return _parsed(read_json(latest))
    except (DataError, OSError, ValueError, LookupError, TypeError, AttributeError):
        return Memory()


def keep(keys: list[RunKey], memory: Memory) -> None:
    """A home folder that is full or read-only must not get in the way of the work."""
    text = json.dumps({"version": _VERSION, **asdict(memory)}, indent=2)
    with suppress(OSError):
        write_whole(state_folder() / "runs" / keys[0].name / _FILE, text + "\n")


def recall_theme() -> str:
    try:
        return read_text(state_folder() / _THEME_FILE).strip()
    except (DataError, OSError):
        return ""


def keep_theme(name: str) -> None:
    with suppress(OSError):
        write_whole(state_folder() / _THEME_FILE, f"{name}\n")


def _parsed(content: dict[str, Any]) -> Memory:
    if content["version"] != _VERSION:
        return Memory()
    address = triage = None
    if content["address"]:
        at = content["address"]
        iteration, sample = _number(at["iteration"]), _number(at["sample"])
        address = Address(int(at["job"]), _stream(at["stream"]), iteration, sample)
    if content["triage"]:
        of = content["triage"]
        ends = int(of["first"]), int(of["last"])
        rank, line = _number(of["dp_rank"]), _number(of["line"])
        triage = LastTriage(_stream(of["stream"]), *ends, bool(of["of_samples"]), rank, line)
    return Memory(
        address=address,
        digest=content["digest"],
        line=_number(content["line"]),
        on_timeline=bool(content["on_timeline"]),
        path_map=tuple("=".join(PathMap.read(word)) for word in content["path_map"]),
        tokenizer=content["tokenizer"] and str(content["tokenizer"]),
        history={label: list(map(str, texts)) for label, texts in content["history"].items()},
        triage=triage,
    )


def _number(value: Any) -> int | None:
    return None if value is None else int(value)


def _stream(name: str) -> str:
    return settings.STREAMS[settings.STREAMS.index(name)]


def flags_to_add(inputs: Inputs, memory: Memory) -> SourceConfig:
    """Return the remembered flags that the command line leaves open, and whose files are there."""
    typed = inputs.arguments.flags.values
    added = SourceConfig()
    moves = [word for word in memory.path_map if _may_exist(Path(PathMap.read(word).new).parent)]
    if moves and settings.PATH_MAP.name not in typed:
        added.set(settings.PATH_MAP.name, moves, FLAGS)
    names_a_tokenizer = settings.TOKENIZER.name in inputs.said() or any(
        setting.name in typed
        for setting in (settings.TOKENIZER_TYPE, settings.VOCAB_FILE, settings.TOKENIZER_MODEL)
    )
    if memory.tokenizer and not names_a_tokenizer and _may_exist(Path(memory.tokenizer)):
        added.set(settings.TOKENIZER.name, [memory.tokenizer], FLAGS)
    return added


def with_flags(arguments: Arguments, added: SourceConfig) -> Arguments:
    flags = replace(arguments.flags, values=arguments.flags.values | added.values)
    return replace(arguments, flags=flags)


def _may_exist(path: Path) -> bool:
    """Paths are remembered as absolute ones, so anything else is a name on a server."""
    return is_url(path) or not path.is_absolute() or os.path.exists(path)
