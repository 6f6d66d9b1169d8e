"""Reading a config file, and a checkpoint with its counters."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from batchlens.common.textfiles import parse_json, read_json, read_text
from batchlens.common.yaml_text import parse_yaml
from batchlens.config import settings as shared
from batchlens.errors import DataError
from batchlens.sources.checkpoints.torch_file import read_torch_file
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.optional_files import is_there
from batchlens.trainers.olmo.readers import CONFIGS, STATES, core_keys, olmo_keys
from batchlens.trainers.olmo.readers.run_config import RunConfig, not_modelled, section
from batchlens.trainers.olmo.readers.small_files import read_with
from batchlens.trainers.olmo.record import Counters, Fingerprint
from batchlens.trainers.olmo.trainers import OlmoCore


@dataclass(eq=False)
class SavedConfig:
    path: Path
    config: RunConfig
    listed_paths: tuple[str, ...] = ()
    """From the `data_paths.txt` beside it."""
    counters: Counters | None = None
    """These two are a checkpoint's."""
    fingerprint: Fingerprint | None = None

    @property
    def iteration(self) -> int:
        return self.counters.iteration if self.counters else 0


def state_in(folder: Path) -> Path | None:
    return next(filter(is_there, (folder / name for name in STATES)), None)


def read_config(path: Path) -> SavedConfig:
    origin = f"{path.parent.name}/{path.name}" if path.name in CONFIGS else path.name
    origin = origin.lstrip("/")
    text = read_with(read_text, path)
    try:
        keys = _parsed(text)
    except DataError as error:
        raise DataError(f"{path}{error}") from None
    if not isinstance(keys, dict):
        raise DataError(f"{path} is not a config: it holds no keys")
    if "data_loader" not in keys and "dataset" not in keys:
        return SavedConfig(path, olmo_keys.config_of(keys, origin))
    saved = SavedConfig(path, core_keys.config_of(keys, origin))
    listing = path.parent / "data_paths.txt"
    if is_there(listing):
        lines = map(str.strip, read_with(read_text, listing).splitlines())
        saved.listed_paths = tuple(filter(None, lines))
    if saved.config.mix and saved.listed_paths:
        saved.config.set(shared.DATA_PATH, saved.listed_paths)
    _read_version(saved.config, path.parent / ".metadata.json")
    return saved


@lru_cache(maxsize=4)  # The checkpoints of one job all hold the same text.
def _parsed(text: str) -> object:
    """An error's message lacks the file's name, which the caller puts before it."""
    if text.lstrip().startswith("{"):
        return parse_json(text, "")
    return parse_yaml(text, "")


def _read_version(config: RunConfig, path: Path) -> None:
    written = section(read_with(read_json, path)).get("version") if is_there(path) else None
    numbers = re.match(r"(\d{1,4})\.(\d{1,4})", str(written))
    if numbers and (int(numbers[1]), int(numbers[2])) < (1, 9):
        sign = f"release {written} of OLMo-core"
        raise not_modelled(config.origin, sign, "before v1.9 the order was another")
    is_known = numbers and numbers[0] in OlmoCore.versions
    config.set(shared.TRAINER_VERSION, numbers[0] if numbers and is_known else None)


def read_checkpoint(config_file: Path, state_file: Path) -> SavedConfig:
    saved = read_config(config_file)
    state = section(read_with(read_torch_file, state_file))
    origin = config_file.absolute().parent.name

    def count(keys: dict[str, Any], name: str, default: int | None = None) -> int:
        value = default if keys.get(name) is None else keys[name]
        if not isinstance(value, int) or value < 0:
            raise DataError(f"{state_file} has no {name}, so it is not a trainer's state")
        return value

    config, iteration = saved.config, count(state, "global_step")
    tokens = count(state, "global_train_tokens_seen", 0)
    if config.trainer == own.OLMO:
        # Early releases counted over the whole run, which had one epoch.
        early = count(state, "global_train_examples_seen", 0) or None
        windows = count(state, "global_train_examples_seen_this_epoch", early)
        saved.counters = Counters(origin, iteration, count(state, "epoch", 0), windows, tokens)
    else:
        loader = section(state, "data_loader")
        length = config.number(shared.SEQ_LENGTH) or 1
        if loader.get("sequence_length", length) != length:
            raise changed_length(config.origin, loader["sequence_length"], length)
        windows = count(loader, "tokens_processed") // length
        saved.counters = Counters(origin, iteration, count(state, "epoch"), windows, tokens)
        if "seed" in loader:  # It overrides the config's.
            config.set(shared.SEED, count(loader, "seed"))
        if loader.get("dataset_fingerprint_version") == "v2.0":
            saved.fingerprint = Fingerprint(origin, str(loader.get("dataset_fingerprint")))
    world = count(state, "world_size", 0)
    if world and not config.number(shared.DATA_PARALLEL_SIZE):
        config.set(shared.DATA_PARALLEL_SIZE, max(1, world // config.ranks_per_copy))
    return saved


def changed_length(origin: str, old: object, new: object) -> Exception:
    sign = f"a sequence length that changed from {old} to {new}"
    return not_modelled(origin, sign, "its batches change during the run")
