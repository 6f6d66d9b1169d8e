"""TensorBoard's event files as a source, named one by one or by their folder."""

import os
import re
from functools import partial
from pathlib import Path

from batchlens.findings import cautions
from batchlens.sources.source_config import ReadOptions, SourceConfig

_NAME = re.compile(r"events\.out\.tfevents\.\d")
_FIRST_RECORD = b"\x1a\x0dbrain.Event:"
_HEAD = 64
_ALSO_IN_THE_FOLDER = re.compile(
    r"\..*|plugins|hparams\.yaml|README.*|.*\.(md|png|csv|pt\.trace\.json(\.gz)?)"
)
"""What Lightning, profilers and people leave there, and that is no source."""


def is_event_file(path: Path) -> bool:
    """Judge by the first bytes, or by the name: the file may be damaged, or still empty."""
    if not os.path.isfile(path):
        return False
    if _NAME.search(path.name):
        return True
    try:
        with path.open("rb") as file:
            return _FIRST_RECORD in file.read(_HEAD)
    except OSError:
        return False


def recognises(path: Path, head: str) -> bool:
    return is_event_file(path)


def recognises_folder(path: Path) -> bool:
    """A folder with event files, and nothing that could be another source."""
    try:
        entries = (e for e in path.iterdir() if not _ALSO_IN_THE_FOLDER.fullmatch(e.name))
        first = next(entries, None)
        return bool(first and is_event_file(first) and all(map(is_event_file, entries)))
    except OSError:
        return False


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    from batchlens.sources.tensorboard.follower import EventFollower  # Few commands need it.

    follower = EventFollower(partial(_files_at, paths))
    log = follower.read(beginning_only=options.quickly)
    source = SourceConfig(log=log, files=follower.paths)
    for job in (job for job in log.jobs if job.arguments):
        source.lies_at(job.path)
        if not job.arguments_whole:
            source.cautions.append(cautions.cut_arguments(job.path.name))
    return source


def _files_at(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        else:  # A hidden file is a copy that is still on its way, or a Mac's notes on one.
            files += filter(is_event_file, sorted(path.glob("[!.]*")))
    return files
