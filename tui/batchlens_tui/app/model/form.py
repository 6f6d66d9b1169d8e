"""The fields of the settings form, and the values that the sources put in them."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from batchlens.config import settings
from batchlens.config.config import FLAGS, Config, Setting, SettingValue
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments
from batchlens.sources.source_config import SourceConfig
from batchlens_tui.app.model.dialogs import Typed

EDITED = "edited"
"""The origin of a value that was typed in the form."""

FIELDS: tuple[Setting[Any], ...] = (
    settings.TRAINER,
    settings.SEED,
    settings.SEQ_LENGTH,
    settings.TRAIN_ITERS,
    settings.GLOBAL_BATCH_SIZE,
    settings.TRAIN_SAMPLES,
    settings.RAMPUP_BATCH_SIZE,
    settings.MICRO_BATCH_SIZE,
    settings.DATA_PARALLEL_SIZE,
    settings.SPLIT,
    settings.SKIP,
    settings.TRAINER_VERSION,
    settings.EVAL_ITERS,
    settings.EVAL_INTERVAL,
    settings.DATA_PATH,
    settings.PATH_MAP,
    settings.TOKENIZER,
)


@dataclass
class Filling:
    """What stands in the fields before anything is typed."""

    typed: dict[Setting[Any], str] = field(default_factory=dict)
    origins: dict[Setting[Any], str] = field(default_factory=dict)

    @staticmethod
    def of_config(config: Config) -> "Filling":
        parsed = {setting.name: given for setting, given in config.values.items()}
        return Filling.of({**config.unparsed, **parsed})

    @staticmethod
    def of(said: Mapping[str, SettingValue]) -> "Filling":
        """Fill the fields with values by their names, whether or not those can be read."""
        filling = Filling()
        for setting in FIELDS:
            given = said.get(setting.name)
            if not given or not given.words or given.unknown:
                continue
            if given.layer < 0:
                filling.origins[setting] = f"{given.origin} {given}"
            else:
                text = shlex.join(given.words) if setting is settings.DATA_PATH else str(given)
                filling.put(setting, text, given.origin)
        return filling

    def put(self, setting: Setting[Any], text: str, origin: str) -> None:
        self.typed[setting], self.origins[setting] = text, origin


def edits(before: Typed, now: Typed) -> Typed:
    return {setting: text for setting, text in now.items() if text != before.get(setting, "")}


def with_edits(arguments: Arguments, changes: Typed) -> Arguments:
    flags = SourceConfig(dict(arguments.flags.values), flags_seen=arguments.flags.flags_seen)
    for setting, text in changes.items():
        flags.set(setting.name, words_typed(setting, text), FLAGS)
    return replace(arguments, flags=flags)


def words_typed(setting: Setting[Any], text: str) -> list[str]:
    if not setting.kind.takes(1, "1=1") and not setting.kind.takes(1, "1"):
        return [text.strip()] if text.strip() else []
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SettingError(f"{setting.flag}: {error}") from None
