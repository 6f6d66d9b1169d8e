"""The fields of the settings form."""

import shlex
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.errors import SettingError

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


def words_typed(setting: Setting[Any], text: str) -> list[str]:
    if not setting.kind.takes(1, "1=1") and not setting.kind.takes(1, "1"):
        return [text.strip()] if text.strip() else []
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SettingError(f"{setting.flag}: {error}") from None
