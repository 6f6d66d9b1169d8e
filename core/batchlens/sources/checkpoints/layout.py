"""Where a checkpoint keeps its arguments: which folder, which file, and which of its bytes."""

import os
import re
from contextlib import suppress
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.common.progress import note
from batchlens.errors import DataError
from batchlens.sources.checkpoints.inert_pickle import Refused, scalars_in
from batchlens.sources.checkpoints.torch_file import INSTEAD, opened, read_torch_file

TRACKER, DEEPSPEED_TRACKER = TRACKERS = "latest_checkpointed_iteration.txt", "latest"
METADATA = ".metadata"
ITERATION_FOLDER = re.compile(r"(?:iter_|global_step)(\d{1,15})|release")
RANK_FOLDER = re.compile(r"mp_rank_\d+(_\d+)*")
_RANK_FILES = ("model_optim_rng.pt", "model_rng.pt")
_COMMON_STATE = "common_state/shard_0_1"
_PLACE = {"relative_path": str, "offset": int, "length": int}


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (NotADirectoryError, FileNotFoundError):
        return []


def arguments_file(folder: Path) -> Path | None:
    """Return the file of an iteration's folder, or a rank's, that leads to the arguments."""
    names = names_in(folder)
    ranks = filter(RANK_FOLDER.fullmatch, names)
    states = [name for name in names if name.endswith("_model_states.pt")]
    states.sort(key=lambda name: "expert" in name)  # An expert's file holds only its weights.
    candidates = [
        *(folder / name for name in ("common.pt", *_RANK_FILES) if name in names),
        *(folder / name for name in states),
        *(folder / rank / name for rank in ranks for name in _RANK_FILES),
        folder / METADATA,
    ]
    return next(filter(os.path.lexists, candidates), None)


def tracked_names(save: Path) -> list[str]:
    """Return the folders that the tracker files name. DeepSpeed's forks write both files."""
    names = []
    for tracker in filter(os.path.isfile, (save / name for name in TRACKERS)):
        with tracker.open("rb") as file:
            word = file.read(256).decode("utf-8-sig", "replace").strip()
        if re.fullmatch(r"[0-9]{1,15}", word) and tracker.name == TRACKER:
            names += [f"iter_{int(word):07}", f"global_step{int(word)}"]
        elif re.fullmatch(r"\w[\w.-]{0,60}", word):
            names.append(word)
    return names


def latest_in(save: Path) -> Path | None:
    """Return the iteration's folder that a tracker names, or else the last that has arguments."""
    saved = filter(None, map(ITERATION_FOLDER.fullmatch, names_in(save)))
    newest_first = sorted(saved, key=lambda match: -int(match[1] or 0))
    names = [*tracked_names(save), *(match[0] for match in newest_first)]
    return next((save / name for name in names if arguments_file(save / name)), None)


def locate(path: Path) -> Path:
    """Return the file to read for whatever part of a checkpoint was named."""
    if not path.is_dir():
        if path.name not in TRACKERS and path.suffix != ".distcp" and path.name != METADATA:
            return path
        path = path.parent
    if file := arguments_file(path):
        return file
    if not ((latest := latest_in(path)) and (file := arguments_file(latest))):
        raise DataError(
            f"{path} holds no checkpoint with its arguments: there is no model_optim_rng.pt, "
            f"common.pt, …_model_states.pt or {METADATA}, which a copy with * leaves out. {INSTEAD}"
        )
    if (tracked := tracked_names(path)) and latest.name not in tracked:
        note(f"{path / tracked[0]} is missing or incomplete, so {latest.name} is read instead")
    return file


def folder_of(file: Path) -> Path:
    """Return the iteration's folder."""
    folder = _with_name(file.parent)
    return _with_name(folder.parent) if RANK_FOLDER.fullmatch(folder.name) else folder


def _with_name(folder: Path) -> Path:
    return folder.resolve() if folder.name in ("", "..") else folder


def saved_in(file: Path) -> object:
    """Return the dictionary that holds the arguments, if the file is what it seems."""
    if file.name != METADATA:
        return read_torch_file(file)
    with opened(file) as stream:
        size = os.fstat(stream.fileno()).st_size
        head = stream.read(min(size, limits.METADATA_BYTES))
        with suppress(ValueError, DataError):
            match _read_place(file, *_likely_place(head)):
                case {"args": _} as saved:
                    return saved
        if _COMMON_STATE.encode() in head and (place := _scanned_place(head)):
            return _read_place(file, *place)
        if size > len(head):
            raise Refused(f"places no arguments within the limit of {byte_size(len(head))}")
    raise DataError(
        f"{file} places no arguments, and no common.pt is beside it. The checkpoint is "
        f"incomplete, or has the format torch_dcp or fsdp_dtensor, which is not read. {INSTEAD}"
    )


def _read_place(metadata: Path, name: str, offset: int, length: int) -> object:
    if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
        raise DataError(f"{metadata} places the arguments outside the checkpoint. {INSTEAD}")
    saved = read_torch_file(metadata.parent / name, range(offset, offset + length))
    return saved[0] if isinstance(saved, list) and len(saved) == 1 else saved


def _likely_place(head: bytes) -> tuple[str, int, int]:
    """Read the entry alone, since a large model's list of shards takes seconds to scan.

    A pickle spells each file's name only once, and torch lists the entries file by file.
    """
    start = head.index(_COMMON_STATE.encode(), head.index(b"storage_data")) + len(_COMMON_STATE)
    entry = BytesIO(head[start : start + 1024])
    offset, length = islice((each for each in scalars_in(entry) if type(each) is int), 2)
    end = head.rindex(b".distcp", 0, start + entry.tell()) + len(".distcp")
    return head[head.rindex(b"__", max(0, end - 64), end) : end].decode(), offset, length


def _scanned_place(head: bytes) -> tuple[str, int, int] | None:
    """Each key of `storage_data` has an `fqn`, and is followed by the fields of its value."""
    place: dict[str, Any] | None = None
    for field, value in pairwise(scalars_in(BytesIO(head))):
        if field == "fqn":
            place = {} if value == _COMMON_STATE else None
        elif place is not None and field in _PLACE and type(value) is _PLACE[field]:
            place[field] = value
            if len(place) == len(_PLACE):
                return place["relative_path"], place["offset"], place["length"]
    return None
