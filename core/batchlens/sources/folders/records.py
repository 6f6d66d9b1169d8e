"""What a trainer left in a folder: its logs, event files and checkpoints."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from batchlens.common.textfiles import decode
from batchlens.sources.checkpoints import layout
from batchlens.sources.readers import bridge_config, checkpoint, event_files, log, nemo_context
from batchlens.sources.source_config import Reader
from batchlens.sources.trainer_readers import trainer_readers

LOG, EVENTS, CHECKPOINT = "log", "TensorBoard folder", "checkpoint"
_CHECKPOINT_KINDS = (bridge_config, nemo_context, checkpoint)
# Names are looked at first: a data folder holds terabytes of text, and a look inside costs a call.
_LOG_NAME = re.compile(
    r"(.*\.(log|out|err|[oe]\d+)|(.*\.)?std(out|err)|.*(log|output).*\.txt)([.-]\d+)?(\.gz)?", re.I
)
_OF_A_CHECKPOINT = re.compile(
    r"latest(_checkpointed_iteration\.txt)?|run_config\.yaml|\.metadata|.*\.(pt|distcp)"
    r"|context|io\.json|mp_rank_[\d_]+|release|(iter_|global_step)\d+"
)
_HEAD = 2**15
_PARTS = ("configs", "context", "weights")


@dataclass(frozen=True)
class Record:
    kind: str
    path: Path
    read: Reader
    files: tuple[Path, ...]
    """What names it alone, where its folder would name more."""
    noun: str = ""
    """What to call it, if not by its kind."""


def records_in(folder: Path, subfolders: list[str], names: list[str]) -> Iterator[Record]:
    """Yield what may be records. A checkpoint's own folders are removed from `subfolders`."""
    for reader in trainer_readers():
        if reader.recognises_folder(folder, [*subfolders, *names]):
            yield Record(CHECKPOINT, folder, reader.read, (folder,), "run folder")
            subfolders[:] = [name for name in subfolders if not reader.is_part(name)]
            names = [name for name in names if not is_named_like_a_log(folder, name)]
    marks = sorted(filter(_OF_A_CHECKPOINT.fullmatch, [*subfolders, *names]))
    if marks:
        for kind in _CHECKPOINT_KINDS:
            if kind.recognises_folder(folder):
                yield Record(CHECKPOINT, folder, kind.read, (folder / marks[-1],))
                subfolders[:] = [name for name in subfolders if not _is_part(name)]
                break
    visible = [name for name in names if not name.startswith(".")]
    events = tuple(folder / name for name in visible if "tfevents" in name)
    if events:
        alone = event_files.recognises_folder(folder)
        yield Record(EVENTS, folder, event_files.read, (folder,) if alone else events)
    for name in visible:
        if is_named_like_a_log(folder, name) and os.path.isfile(folder / name):
            yield Record(LOG, folder / name, _reader_of_log(folder / name), (folder / name,))


def _reader_of_log(path: Path) -> Reader:
    with suppress(OSError), path.open("rb") as file:
        head = decode(file.read(_HEAD))
        for reader in trainer_readers():
            if reader.is_log(head):
                return reader.read
    return log.read


def is_named_like_a_log(folder: Path, name: str) -> bool:
    in_logs = folder.name.lower() in ("log", "logs")
    return bool(_LOG_NAME.fullmatch(name)) or (in_logs and name.endswith(".txt"))


def without_earlier_saves(records: list[Record]) -> list[Record]:
    """NeMo names its checkpoints freely. Several in one folder are one run's."""
    saves = Counter(r.path.parent for r in records if r.read is nemo_context.read)
    kept = []
    for record in records:
        folder = record.path.parent
        is_one_of_several = record.read is nemo_context.read and saves[folder] > 1
        if is_one_of_several and (record.path / "weights").exists():
            record = Record(CHECKPOINT, folder, record.read, (folder,))
        kept.append(record)
    return list(dict.fromkeys(kept))


def _is_part(name: str) -> bool:
    folders = layout.ITERATION_FOLDER, layout.RANK_FOLDER
    return name in _PARTS or any(pattern.fullmatch(name) for pattern in folders)
