"""Megatron-Bridge's run_config.yaml as a source, alone or in its checkpoint."""

import os
import re
from pathlib import Path

from batchlens.common.textfiles import read_text
from batchlens.common.yaml_text import read_yaml
from batchlens.errors import DataError
from batchlens.sources.checkpoints.torch_file import read_torch_file
from batchlens.sources.logs import bridge_yaml
from batchlens.sources.recorded.bridge_sections import release_of, take_config
from batchlens.sources.recorded.saved_keys import (
    SavedKeys,
    count_in,
    last_jobs_checkpoint,
)
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig

CONFIG, _STATE = "run_config.yaml", "train_state.pt"
_TRACKER, _LATEST_STATE = "latest_checkpointed_iteration.txt", "latest_train_state.pt"
_SIGN = re.compile(r"""^_target_: +["']?megatron\.bridge\.""", re.MULTILINE)
_ITERATION_FOLDER = re.compile(r"iter_(\d{1,15})")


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
