"""Megatron-Bridge's run_config.yaml as a source, alone or in its checkpoint."""

import os
import re
from pathlib import Path

from batchlens.common.yaml_text import read_yaml
from batchlens.errors import DataError
from batchlens.sources.checkpoints import layout
from batchlens.sources.checkpoints.layout import (
    BRIDGE_CONFIG,
    BRIDGE_STATE,
    BRIDGE_TRACKER,
    TRACKER,
    with_name,
)
from batchlens.sources.checkpoints.torch_file import INSTEAD, read_torch_file
from batchlens.sources.logs import bridge_yaml
from batchlens.sources.recorded.bridge_sections import release_of, take_config
from batchlens.sources.recorded.saved_keys import SavedKeys, count_in
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig

_BESIDE_THE_CONFIG = BRIDGE_STATE, BRIDGE_TRACKER, TRACKER
_SIGN = re.compile(r"""^_target_: +["']?megatron\.bridge\.""", re.MULTILINE)


def recognises(path: Path, head: str) -> bool:
    if path.name in _BESIDE_THE_CONFIG:
        return path.name != TRACKER or recognises_folder(path.parent)
    is_quoted = head.startswith("#!") or bridge_yaml.HEADING in head  # By a script or a log.
    return path.name == BRIDGE_CONFIG or bool(_SIGN.search(head) and not is_quoted)


def recognises_folder(path: Path) -> bool:
    return os.path.isfile(path / BRIDGE_CONFIG) or any(path.glob(f"iter_*/{BRIDGE_CONFIG}"))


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
    reading = SourceConfig(files=[file, file.with_name(BRIDGE_STATE)], lacks_ranks=file.name)
    reading.records_run = True
    reading.checkpoint = _checkpoint(file.parent) if file.name == BRIDGE_CONFIG else None
    reading.lies_at(file)
    if reading.checkpoint:
        save = layout.above(file.parent)
        reading.lies_at(save)
        reading.files += [save / TRACKER, save / BRIDGE_TRACKER]
    take_config(SavedKeys(reading, file.name), sections, release_of(sections))
    return reading


def _config_of(path: Path) -> Path:
    """Return the config that a file or a folder stands for: of several, the latest."""
    if not path.is_dir() and path.name not in _BESIDE_THE_CONFIG:
        return path
    folder = path if path.is_dir() else path.parent
    tracked = []
    if not layout.tracked_names(folder) and (folder / BRIDGE_TRACKER).is_file():
        step = count_in(read_torch_file(folder / BRIDGE_TRACKER), "step")
        tracked = [f"iter_{step or 0:07}"]
    latest = layout.latest_in(folder, lambda saved: os.path.isfile(saved / BRIDGE_CONFIG), tracked)
    return (latest or folder) / BRIDGE_CONFIG


def _checkpoint(folder: Path) -> Checkpoint | None:
    if (folder / BRIDGE_STATE).is_file():
        state = read_torch_file(folder / BRIDGE_STATE)
        step = count_in(state, "step")
        if step is None:
            raise DataError(f"{folder / BRIDGE_STATE} holds no step. {INSTEAD}")
        return Checkpoint(with_name(folder), step, count_in(state, "consumed_train_samples"))
    number = layout.ITERATION_FOLDER.fullmatch(folder.absolute().name)
    if number:
        return Checkpoint(with_name(folder), int(number[1] or 0), None)
    return None
