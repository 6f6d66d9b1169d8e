"""NeMo 2's context/io.json as a source, alone or in its checkpoint."""

import os
import re
from functools import partial
from pathlib import Path

from batchlens.config import settings
from batchlens.config.missing import Missing, need, or_missing
from batchlens.errors import DataError
from batchlens.sources.checkpoints.layout import NEMO_CONTEXT, above, with_name
from batchlens.sources.checkpoints.torch_file import INSTEAD, read_torch_file
from batchlens.sources.recorded.nemo_io import DATA_MODULE, take_blend_sizes, take_context
from batchlens.sources.recorded.saved_keys import SavedKeys, count_in
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig
from batchlens.trainers import nemo

_IO, _MODEL, _COMMON = "io.json", "model.yaml", "weights/common.pt"
_IO_START = re.compile(r'\s*\{\s*"(?:root"\s*:\s*\{\s*"(?:type|key)|objects"\s*:\s*\{)')
_MODEL_SIGN = re.compile(r"^_target_: nemo\.", re.MULTILINE)
_STEP = re.compile(r"(?<![a-z_])step=(\d{1,15})")


def recognises(path: Path, head: str) -> bool:
    if path.name == "common.pt":
        return os.path.isfile(above(path.parent) / NEMO_CONTEXT)
    is_empty_hparams = path.name == "hparams.yaml" and head.strip() == "{}"
    describes_model = path.suffix == ".yaml" and _MODEL_SIGN.search(head)
    return path.name == _IO or bool(is_empty_hparams or describes_model or _IO_START.match(head))


def recognises_folder(path: Path) -> bool:
    return bool(_contexts_in(path))


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    file, checkpoint = _latest(_contexts_of(paths[-1]))
    folder = above(file.parent)
    source = SourceConfig(checkpoint=checkpoint, lacks_ranks=file.name, records_run=True)
    source.files = [file, file.with_name(_MODEL), folder / _COMMON]
    source.lies_at(file)
    if checkpoint:
        source.lies_at(folder)
    keys = SavedKeys(source, file.name)
    keys.take(settings.TRAINER, nemo.NeMo.name)
    keys.take(settings.TRAINER_VERSION, None)
    take_context(keys, file)
    take_blend_sizes(SavedKeys(source, _MODEL), file.with_name(_MODEL))
    return source


def _contexts_in(folder: Path) -> list[Path]:
    own = [file for file in (folder / _IO, folder / NEMO_CONTEXT) if os.path.isfile(file)]
    return own[:1] or sorted(folder.glob(f"*/{NEMO_CONTEXT}"))


def _contexts_of(path: Path) -> list[Path]:
    if path.is_dir():
        return _contexts_in(path)
    if path.name == "common.pt":
        return [above(path.parent) / NEMO_CONTEXT]
    if path.suffix != ".yaml":
        return [path]
    if not path.with_name(_IO).is_file():
        raise DataError(
            f"{path} is NeMo's, and says nothing of the data. Give a checkpoint's "
            f"{NEMO_CONTEXT}, or the log"
        )
    return [path.with_name(_IO)]


def _latest(files: list[Path]) -> tuple[Path, Checkpoint | None]:
    """One that is still being written, or was left damaged, does not hide the others."""
    found = {file: or_missing(partial(_checkpoint, file)) for file in files}

    def progress(file: Path) -> int:
        checkpoint = found[file]
        if isinstance(checkpoint, Missing):
            return -2
        return checkpoint.iteration if checkpoint else -1

    latest = max(files, key=progress)
    return latest, need(found[latest])


def _checkpoint(file: Path) -> Checkpoint | None:
    folder = above(file.parent)
    if (folder / _COMMON).is_file():
        state = read_torch_file(folder / _COMMON)
        step = count_in(state, "global_step")
        if step is None:
            raise DataError(f"{folder / _COMMON} holds no global_step. {INSTEAD}")
        return Checkpoint(with_name(folder), step, count_in(state, DATA_MODULE, "consumed_samples"))
    named = _STEP.search(os.path.basename(os.path.abspath(folder)))
    if named:
        return Checkpoint(with_name(folder), int(named[1]) + 1, None)
    return None
