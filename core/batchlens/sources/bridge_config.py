"""Megatron-Bridge's run_config.yaml as a source, alone or in its checkpoint."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from batchlens.common.textfiles import read_text
from batchlens.config.settings import (
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    OURS,
    TRAIN_ITERS,
    TRAIN_SAMPLES,
    TRAINER,
    TRAINER_VERSION,
    VOCAB_SIZE,
)
from batchlens.errors import DataError
from batchlens.sources.logs import bridge_yaml
from batchlens.sources.logs.dialects import UNREADABLE
from batchlens.sources.saved_keys import OTHER_DATA, SavedKeys, count_in, last_jobs_checkpoint
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig
from batchlens.sources.torch_file import read_torch_file
from batchlens.sources.yaml_text import read_yaml
from batchlens.trainers import megatron_family as family
from batchlens.trainers.bridge import EVAL_CONTEXT_PARALLEL, NO_EVAL_INTERVAL, Bridge

Sections = Mapping[str, Mapping[str, Any]]

CONFIG, _STATE = "run_config.yaml", "train_state.pt"
_TRACKER, _LATEST_STATE = "latest_checkpointed_iteration.txt", "latest_train_state.pt"
_SIGN = re.compile(r"""^_target_: +["']?megatron\.bridge\.""", re.MULTILINE)
_ITERATION_FOLDER = re.compile(r"iter_(\d{1,15})")
_NOT_KEYS = {setting.name for setting in OURS if setting is not VOCAB_SIZE}
_PARALLEL = family.TENSOR_PARALLEL, family.PIPELINE_PARALLEL, family.CONTEXT_PARALLEL


def recognises(path: Path, head: str) -> bool:
    if path.name in (_STATE, _LATEST_STATE, _TRACKER):
        return path.name != _TRACKER or recognises_folder(path.parent)
    is_quoted = head.startswith("#!") or bridge_yaml.HEADING in head  # By a script or a log.
    return path.name == CONFIG or bool(_SIGN.search(head) and not is_quoted)


def recognises_folder(path: Path) -> bool:
    return os.path.isfile(path / CONFIG) or any(path.glob(f"iter_*/{CONFIG}"))


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    file = _config_of(paths[-1])
    content = read_yaml(file)
    found = content.items() if isinstance(content, dict) else ()
    sections = {name: section for name, section in found if isinstance(section, dict)}
    if not (sections.get("dataset") and sections.get("train")):
        raise DataError(
            f"{file} lacks the dataset and train sections of a Megatron-Bridge run. A converted "
            "model's has none: give a checkpoint that training saved, or the log"
        )
    reading = SourceConfig(files=[file, file.with_name(_STATE)], lacks_ranks=file.name)
    reading.records_run = True
    reading.checkpoint = _checkpoint(file.parent) if file.name == CONFIG else None
    reading.lies_at(file)
    if reading.checkpoint:
        save = Path(os.path.normpath(file.parent / ".."))
        reading.lies_at(save)
        reading.files += [save / _TRACKER, save / _LATEST_STATE]
    take_config(SavedKeys(reading, file.name), sections, release_of(sections))
    return reading


def _config_of(path: Path) -> Path:
    """Return the config that a file or a folder stands for: of several, the latest."""
    if not path.is_dir() and path.name not in (_STATE, _LATEST_STATE, _TRACKER):
        return path
    folder = path if path.is_dir() else path.parent
    saved = {
        int(number[1]): file
        for file in folder.glob(f"iter_*/{CONFIG}")
        if (number := _ITERATION_FOLDER.fullmatch(file.parent.name))
    }
    if not saved:
        return folder / CONFIG
    # A later folder than the tracker's may be one that was never finished.
    tracked = read_text(folder / _TRACKER).strip() if (folder / _TRACKER).is_file() else ""
    latest = int(tracked) if tracked.isdecimal() and len(tracked) < 16 else None
    if latest is None and (folder / _LATEST_STATE).is_file():
        latest = count_in(read_torch_file(folder / _LATEST_STATE), "step")
    return saved[latest if latest in saved else max(saved)]


def _checkpoint(folder: Path) -> Checkpoint | None:
    if (folder / _STATE).is_file():
        state = read_torch_file(folder / _STATE)
        if (step := count_in(state, "step")) is None:
            raise DataError(f"{folder / _STATE} is not Megatron-Bridge's: it holds no step")
        return last_jobs_checkpoint(folder, step, count_in(state, "consumed_train_samples"))
    number = _ITERATION_FOLDER.fullmatch(folder.absolute().name)
    return last_jobs_checkpoint(folder, int(number[1]), None) if number else None


def release_of(sections: Sections, has_summary: bool = False) -> str:
    """Return the last release whose sign is present."""
    signs = {
        "0.1": True,
        "0.2": "iterations_to_skip" in sections.get("train", ()),
        "0.3": has_summary,
        "0.4": "validation" in sections,
        "0.5": "eval_global_batch_size" in sections.get("validation", ()),
        "0.6": "seq_length" in sections.get("dataset", ()),
    }
    return [release for release, present in signs.items() if present][-1]


def take_config(keys: SavedKeys, sections: Sections, release: str | None) -> None:
    """Take a config, whether it was saved or printed."""
    dataset, train, validation, tokenizer, model, dist = (
        sections.get(name, {})
        for name in ("dataset", "train", "validation", "tokenizer", "model", "dist")
    )
    keys.take(TRAINER, Bridge.name)
    if release:
        keys.take(TRAINER_VERSION, release)
    if dataset:
        _take_dataset(keys, dataset)
    for name, section in ("train", train), ("validation", validation):
        if section.get("skip_train") is True:
            keys.refuse(f"{name}.skip_train", True, "no pre-training iteration runs")
    if model.get("hybrid_context_parallel") is True:
        keys.refuse("model.hybrid_context_parallel", True, "samples are dealt to ranks by length")

    # These keys are Megatron's flags. A null one gives way to the same key in another section.
    flags = [*tokenizer.items(), *train.items(), *validation.items()]
    for key, value in sorted(flags, key=lambda flag: flag[1] is not None):
        if isinstance(key, str) and key not in _NOT_KEYS:
            keys.take(key, value)
    for setting in _PARALLEL if train else ():
        keys.take(setting, model.get(setting.name))
    for key in (family.STAGES_FIRST.name, EVAL_CONTEXT_PARALLEL.name) if dist else ():
        keys.take(key, dist.get(key))
    if train.get(TRAIN_SAMPLES.name) is not None:
        keys.take(TRAIN_ITERS, None)  # It was worked out from the samples.
    if train:
        evaluation = validation or train
        keys.take(GLOBAL_BATCH_SIZE, train.get(GLOBAL_BATCH_SIZE.name, UNREADABLE))
        keys.take(EVAL_ITERS, evaluation.get(EVAL_ITERS.name, UNREADABLE) or 0)
        keys.take(EVAL_INTERVAL, interval := evaluation.get(EVAL_INTERVAL.name))
        keys.take(NO_EVAL_INTERVAL, True if interval is None else None)


def _take_dataset(keys: SavedKeys, dataset: Mapping[str, Any]) -> None:
    target = dataset.get("_target_", "GPTDatasetConfig")
    if not isinstance(target, str) or target.rpartition(".")[2] != "GPTDatasetConfig":
        keys.refuse("dataset._target_", target, OTHER_DATA)
    renamed = {"sequence_length": dataset["seq_length"]} if "seq_length" in dataset else {}
    keys.take_dataset({**dataset, **renamed})
    loader = dataset.get("dataloader_type", UNREADABLE)
    if loader in ("batch", "external", None):
        why = "only the single and cyclic samplers are"
        keys.refuse("dataset.dataloader_type", loader or "null", why)
    keys.take(family.DATALOADER_TYPE, loader)
    sharded = dataset.get("data_sharding")
    unsharded = (True if sharded is False else None) if isinstance(sharded, bool) else UNREADABLE
    keys.take(family.NO_DATA_SHARDING, unsharded)
