"""One config of either trainer, once its keys are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from batchlens.config import settings as shared
from batchlens.config.config import Setting
from batchlens.errors import SettingError
from batchlens.sources.source_config import as_words
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.record import SourceMixture

OF_THE_DATA: tuple[Setting[Any], ...] = (
    *(shared.DATA_PATH, shared.SEED, shared.SEQ_LENGTH),
    *(own.DTYPE, own.TARGET_LENGTH, own.PERMUTATION_SEED),
)


@dataclass
class RunConfig:
    trainer: str
    origin: str
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By setting name. No words mean that the key is not set."""
    unknown: dict[str, str] = field(default_factory=dict)
    """Why the config does not tell a setting's value."""
    save_folder: str | None = None
    load_path: str | None = None
    """Only if the job took the loader's state from there."""
    begins_anew: bool = False
    keeps_offset: bool = False
    stop_after: int | None = None
    mix: str | None = None
    mixture: SourceMixture | None = None
    tokenizer_ids: Mapping[str, object] = field(default_factory=dict)
    work_dir: str | None = None
    ranks_in_a_row: int = 1
    ranks_per_copy: int = 1

    def set(self, setting: Setting[Any], value: object) -> None:
        self.words[setting.name] = as_words(value)
        self.unknown.pop(setting.name, None)

    def set_unknown(self, setting: Setting[Any], why: str) -> None:
        self.words.pop(setting.name, None)
        self.unknown[setting.name] = why

    def number(self, setting: Setting[int]) -> int | None:
        """Return None for a value that is absent or bad. The plan names what is wrong with it."""
        try:
            return setting.kind.read(self.words.get(setting.name, ()))
        except ValueError:
            return None

    def copy(self) -> "RunConfig":
        return replace(self, words=dict(self.words), unknown=dict(self.unknown))

    @property
    def data(self) -> object:
        """What two jobs share if they shuffle the same windows alike."""
        return [self.words.get(setting.name) for setting in OF_THE_DATA], self.mix, self.mixture

    @property
    def job(self) -> object:
        """What all the checkpoints of one job share."""
        return self.words, self.load_path, self.begins_anew, self.keeps_offset, self.data


def not_modelled(origin: str, sign: str, why: str) -> SettingError:
    return SettingError(f"{origin} has {sign}, which is not modelled: {why}")


def section(keys: object, *names: str) -> dict[str, Any]:
    """Return a nested section, which is empty if it is absent."""
    for name in names:
        keys = keys.get(name) if isinstance(keys, dict) else None
    return keys if isinstance(keys, dict) else {}


def filter_numbers(keys: Mapping[str, Any]) -> list[object]:
    defaults = {"min_period": 1, "max_period": 13, "max_count": 32}
    return [keys.get(f"repetition_{name}", default) for name, default in defaults.items()]


def path_list(value: object, key: str, origin: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(path, str) for path in value):
        raise SettingError(f"{key} in {origin} is not a list of paths")
    return value
