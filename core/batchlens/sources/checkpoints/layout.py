"""The names of a checkpoint's folders and files, and which of them holds the latest arguments."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from batchlens.common.progress import note
from batchlens.common.textfiles import decode
from batchlens.errors import DataError
from batchlens.sources.checkpoints.torch_file import INSTEAD

TRACKER = "latest_checkpointed_iteration.txt"
TRACKERS = TRACKER, "latest"  # The second is DeepSpeed's.
METADATA = ".metadata"
BRIDGE_CONFIG, BRIDGE_STATE = "run_config.yaml", "train_state.pt"
BRIDGE_TRACKER = "latest_train_state.pt"
NEMO_CONTEXT = "context/io.json"
ITERATION_FOLDER = re.compile(r"(?:iter_|global_step)(\d{1,15})|release")
RANK_FOLDER = re.compile(r"mp_rank_\d+(_\d+)*")
_RANK_FILES = ("model_optim_rng.pt", "model_rng.pt")
_TRACKER_BYTES = 256


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (NotADirectoryError, FileNotFoundError):
        return []


def above(folder: Path) -> Path:
    """Return the parent, also of `.` and `..`."""
    return Path(os.path.normpath(folder / ".."))


def with_name(folder: Path) -> Path:
    """Return the folder under its own name, if it was given as `.` or `..`."""
    return folder.resolve() if folder.name in ("", "..") else folder


def is_of_bridge_or_nemo(folder: Path) -> bool:
    signs = BRIDGE_CONFIG, BRIDGE_STATE, BRIDGE_TRACKER, NEMO_CONTEXT, f"../{NEMO_CONTEXT}"
    return any(os.path.exists(folder / name) for name in signs)


def arguments_file(folder: Path) -> Path | None:
    """Return the file of an iteration's folder, or a rank's, that leads to the arguments."""
    names = names_in(folder)
    ranks = filter(RANK_FOLDER.fullmatch, names)
    states = [name for name in names if name.endswith("_model_states.pt")]
    states.sort(key=lambda name: "expert" in name)  # An expert's file holds only its weights.
    beside = [name for name in ("common.pt", *_RANK_FILES) if name in names]
    candidates = [folder / name for name in (*beside, *states)]
    for rank in ranks:
        candidates += [folder / rank / name for name in _RANK_FILES]
    candidates.append(folder / METADATA)
    return next(filter(os.path.lexists, candidates), None)


def tracked_names(save: Path) -> list[str]:
    """Return the folders that the tracker files name. DeepSpeed's forks write both files."""
    names = []
    for tracker in filter(os.path.isfile, (save / name for name in TRACKERS)):
        with tracker.open("rb") as file:
            word = decode(file.read(_TRACKER_BYTES)).strip()
        if re.fullmatch(r"[0-9]{1,15}", word) and tracker.name == TRACKER:
            names += [f"iter_{int(word):07}", f"global_step{int(word)}"]
        elif re.fullmatch(r"\w[\w.-]{0,60}", word):
            names.append(word)
    return names


def latest_in(
    save: Path, is_whole: Callable[[Path], object] = arguments_file, tracked: Sequence[str] = ()
) -> Path | None:
    """Return the iteration's folder that a tracker names, or else the last that is whole.

    A later folder than the tracker's may be one that was never finished.
    """
    saved = filter(None, map(ITERATION_FOLDER.fullmatch, names_in(save)))
    newest_first = sorted(saved, key=lambda match: -int(match[1] or 0))
    names = [*tracked_names(save), *tracked, *(match[0] for match in newest_first)]
    return next((save / name for name in names if is_whole(save / name)), None)


def locate(path: Path) -> Path:
    """Return the file to read for whatever part of a checkpoint was named."""
    if not path.is_dir():
        if path.name not in TRACKERS and path.suffix != ".distcp" and path.name != METADATA:
            return path
        path = path.parent
    file = arguments_file(path)
    if file:
        return file
    latest = latest_in(path)
    file = latest and arguments_file(latest)
    if not (latest and file):
        raise DataError(
            f"{path} holds no checkpoint with its arguments: there is no model_optim_rng.pt, "
            f"common.pt, …_model_states.pt or {METADATA}, which a copy with * leaves out. {INSTEAD}"
        )
    tracked = tracked_names(path)
    if tracked and latest.name not in tracked:
        note(f"{path / tracked[0]} is missing or incomplete, so {latest.name} is read instead")
    elif not tracked and (path / TRACKER).is_file():
        note(f"{path / TRACKER} names no iteration, so the last one, {latest.name}, is read")
    return file


def folder_of(file: Path) -> Path:
    """Return the iteration's folder."""
    folder = with_name(file.parent)
    if RANK_FOLDER.fullmatch(folder.name):
        return with_name(folder.parent)
    return folder
