"""The hook through which `sources/` reads these trainers' configs, checkpoints and logs.

Every source is tried against it, so what reads them is imported only once one fits.
"""

import re
from pathlib import Path

from batchlens.corpus.paths import index_path
from batchlens.sources.source_config import ReadOptions, SourceConfig
from batchlens.storage.dispatch import exists, listing
from batchlens.storage.urls import Url, is_url
from batchlens.trainers.olmo.optional_files import is_there

CONFIGS = ("config.yaml", "config.json")
STATES = ("train.pt", "train/rank0.pt")
STEP_FOLDER = re.compile(r"step(\d{1,15})(-unsharded)?")
_HEAD = 2**18

_DATA_SECTION = re.compile(r"""(?:^|[{,]\s*)["']?data["']?\s*:""", re.MULTILINE)
_OLMO_KEY = re.compile(r"global_train_batch_size|max_sequence_length|memmap_dtype|\.npy")
_CORE_KEY = re.compile(r"""_CLASS_["']?\s*:\s*["']?olmo_core\.|["']data_loader["']\s*:""")
_LOG_LINE = re.compile(
    r"\bolmo(?:_core)?\.[a-z_.]+:\d+[\t ,]|\[step=\d+/\d+,epoch=|TrainConfig\(run_name="
)
_LOG_WORDS = ("olmo", "[step=", "TrainConfig(")  # Much quicker to look for.


def is_log(head: str) -> bool:
    if head.startswith("#!") or not any(map(head.__contains__, _LOG_WORDS)):
        return False
    return bool(_LOG_LINE.search(head))


def recognises(path: Path, head: str) -> bool:
    if head.startswith("#!"):
        return False
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        is_olmo = _DATA_SECTION.search(head) and _OLMO_KEY.search(head)
        return bool(is_olmo or _CORE_KEY.search(head))
    if path.name in ("train.pt", "rank0.pt", "data_paths.txt"):
        return bool(checkpoint_above(path))
    return is_log(head)


def recognises_folder(folder: Path, names: list[str] | None) -> bool:
    """Return whether it is a checkpoint or a run's folder. `names` is None if none can be had."""
    if config_in(folder, names):
        return True
    steps = filter(STEP_FOLDER.fullmatch, names or ())
    return any(config_in(folder / name, listing(folder / name)) for name in steps)


def recognises_url(word: str) -> bool:
    """Anything else is a corpus's prefix, so names decide wherever they can spare a request."""
    from batchlens.trainers.olmo.readers.small_files import head_of

    url = Url(word)
    if url.suffix.lower() in (".yaml", ".yml", ".json", ".log", ".out", ".pt"):
        return recognises(url, head_of(url, _HEAD))
    if url.name.endswith(("document", ".bin", ".idx")):
        return False
    is_folder = word.endswith("/") or STEP_FOLDER.fullmatch(url.name)
    if not is_folder and exists(index_path(url)):
        return False
    return recognises_folder(url, listing(url))


def is_part(name: str) -> bool:
    """Return whether a subfolder of a run's folder is no run of its own."""
    return bool(STEP_FOLDER.match(name)) or name.startswith("latest")


def config_in(folder: Path, names: list[str] | None = None) -> Path | None:
    from batchlens.trainers.olmo.readers.small_files import head_of

    for name in CONFIGS:
        path = folder / name
        is_listed = names is None or name in names
        if is_listed and is_there(path) and recognises(path, head_of(path, _HEAD)):
            return path
    return None


def checkpoint_above(path: Path) -> Path | None:
    """Return the checkpoint that a file is part of."""
    folder = path.parent.parent if path.parent.name == "train" else path.parent
    if not is_url(folder) and not folder.is_dir():
        return None
    has_state = any(is_there(folder / name) for name in STATES)
    return folder if has_state and config_in(folder) else None


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    from batchlens.trainers.olmo.readers.run_files import read_run

    return read_run(paths, options)
