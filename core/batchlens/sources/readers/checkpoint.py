"""A checkpoint of Megatron-LM, of its DeepSpeed forks or of GPT-NeoX as a source."""

import os
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import listed
from batchlens.common.progress import note
from batchlens.config.settings import DATA_PARALLEL_SIZE, TRAIN_ITERS, TRAIN_SAMPLES, TRAINER
from batchlens.errors import DataError
from batchlens.sources.checkpoints import layout
from batchlens.sources.checkpoints.inert_pickle import StandIn
from batchlens.sources.checkpoints.saved_state import saved_in
from batchlens.sources.checkpoints.torch_file import INSTEAD, is_torch_file
from batchlens.sources.logs.logged_job import SET_WHILE_RUNNING, LoggedJob
from batchlens.sources.readers import neox_yaml
from batchlens.sources.recorded import megatron_arguments
from batchlens.sources.source_config import (
    Checkpoint,
    ReadOptions,
    SourceConfig,
)
from batchlens.trainers.bigscience import BigScience


def recognises(path: Path, head: str) -> bool:
    if path.name in layout.TRACKERS:
        return recognises_folder(path.parent)
    named = path.suffix in (".pt", ".distcp") or path.name == layout.METADATA
    return (named or is_torch_file(path)) and not layout.is_of_bridge_or_nemo(path.parent)


def recognises_folder(path: Path) -> bool:
    if layout.is_of_bridge_or_nemo(path) or not os.access(path, os.R_OK | os.X_OK):
        return False
    file = layout.arguments_file(path)
    if file:
        # Other programs have a .metadata too.
        return file.name != layout.METADATA or (file.is_file() and any(path.glob("*.distcp")))
    latest = layout.latest_in(path)
    if latest and layout.is_of_bridge_or_nemo(latest):
        return False
    if os.path.isfile(path / layout.TRACKER) or any(path.glob("*.distcp")):
        return True
    if latest and latest.name in layout.tracked_names(path):
        return True
    # Without a tracker, a folder that holds corpora or other folders is more than its checkpoints.
    others = (path / n for n in layout.names_in(path) if not layout.ITERATION_FOLDER.fullmatch(n))
    return bool(latest) and not any(p.suffix == ".idx" or os.path.isdir(p) for p in others)


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    *others, file = files = [layout.locate(path) for path in paths]
    folder = layout.folder_of(file)
    ignored = [other for other in others if layout.folder_of(other) != folder]
    if ignored:
        note(f"Only the last checkpoint named is read, and not {listed(ignored, 3)}")
    named = file if file == paths[-1] and not _is_iteration_folder(folder) else folder
    saved: Any = saved_in(file)
    match saved:
        case {"args": StandIn(state=dict(arguments))} if "seq_length" in arguments:
            source = _of_megatron(named, _iteration(saved, folder), arguments)
        case {"args": dict(), "dp_world_size": ranks}:
            source = _of_neox(folder, _iteration(saved, folder), _count(ranks), options)
        case _:
            raise DataError(
                f"{file} holds no training arguments: it has only weights, as a Hugging Face model "
                "does, or an optimizer's state, or it is another trainer's. Give the folder that "
                "the trainer saved to, or the run's log or event file"
            )
    source.records_run = True
    source.folders = [folder.parent, *list(folder.absolute().parents)[1:4]]
    source.files += [part for each in files for part in _files_saved_with(each)]
    return source


def _is_iteration_folder(folder: Path) -> bool:
    return bool(layout.ITERATION_FOLDER.fullmatch(folder.name))


def _files_saved_with(file: Path) -> list[Path]:
    folder = layout.folder_of(file)
    inner = (name for name in layout.names_in(folder) if layout.RANK_FOLDER.fullmatch(name))
    folders = [folder, *(folder / name for name in inner)]
    parts = [each / name for each in folders for name in layout.names_in(each)]
    if not _is_iteration_folder(folder):  # It may hold anything else too, such as exports.
        parts = [p for p in parts if p.suffix in (".pt", ".distcp") or p.name == "metadata.json"]
    return [file, *parts, *(folder.parent / name for name in layout.TRACKERS)]


def _count(value: object) -> int | None:
    if type(value) is int and 0 <= value <= limits.SAMPLES:
        return value
    return None


def _iteration(saved: dict[Any, Any], folder: Path) -> int:
    stated = saved.get("iteration", saved.get("total_iters", saved.get("global_steps")))
    if folder.name == "release" or stated == "release":
        return 0
    iteration = _count(stated)
    if iteration is None:
        raise DataError(f"The checkpoint in {folder} does not state its iteration. {INSTEAD}")
    return iteration


def _of_megatron(path: Path, iteration: int, arguments: dict[Any, Any]) -> SourceConfig:
    printed = _as_printed(arguments, path)
    if arguments.get(TRAIN_SAMPLES.name):
        printed[TRAIN_ITERS.name] = "None"  # The trainer filled it in.
    source = megatron_arguments.settings_of(LoggedJob(path, printed, arguments_whole=True))
    source.flags_seen -= SET_WHILE_RUNNING
    trainer = source.values.get(TRAINER.name)
    is_bigscience = bool(trainer and trainer.words == (BigScience.name,))
    # That fork keeps the current iteration here.
    began = None if is_bigscience else _count(arguments.get("iteration"))
    began = began if began is not None and began < iteration else None
    consumed = _count(arguments.get("consumed_train_samples"))
    valid = _count(arguments.get("consumed_valid_samples"))
    source.checkpoint = Checkpoint(
        path, iteration, consumed, began, valid, hides_skips=is_bigscience
    )
    return source


def _of_neox(folder: Path, iteration: int, ranks: int | None, options: ReadOptions) -> SourceConfig:
    names = [name for name in layout.names_in(folder / "configs") if not name.startswith(".")]
    configs = list(filter(os.path.isfile, (folder / "configs" / name for name in names)))
    if not configs:
        raise DataError(
            f"{folder} is a GPT-NeoX checkpoint without its configs folder, which holds the "
            f"settings. Give the run's YAML files, with {DATA_PARALLEL_SIZE.flag} {ranks or 'N'}"
        )
    source = neox_yaml.read_in_any_order(configs, options)
    if ranks:
        source.set(DATA_PARALLEL_SIZE.name, [str(ranks)], folder.name, implied=True)
        source.lacks_ranks = None
    source.checkpoint = Checkpoint(layout.with_name(folder), iteration, None)
    return source


def _as_printed(arguments: dict[Any, Any], path: Path) -> dict[str, str]:
    """Return the arguments as a log's block would list them."""
    too_large = len(arguments) > limits.CHECKPOINT_ARGUMENTS
    named = (item for item in arguments.items() if isinstance(item[0], str) and not too_large)
    printed = {name: _printed(value) for name, value in named}
    values = sum(text.count(",") + text.count("[") for text in printed.values())
    if too_large or values > limits.CHECKPOINT_VALUES:
        raise DataError(
            f"{path} has more than the limit of {limits.CHECKPOINT_ARGUMENTS:,} arguments, or "
            f"{limits.CHECKPOINT_VALUES:,} values in them. {INSTEAD}"
        )
    return printed


def _printed(value: object) -> str:
    if isinstance(value, StandIn) and value.name.startswith("pathlib."):
        parts = [part[:4096] for part in value.arguments[:64] if isinstance(part, str)]
        value = os.path.join("", *parts)[:4096]
    text = str(list(value) if isinstance(value, tuple) else value)
    return text.replace("\0", "").encode(errors="replace").decode()
