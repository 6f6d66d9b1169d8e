"""Pythia's published runs, which are sources by their names alone."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from batchlens.config import settings
from batchlens.corpus.published import PYTHIA_DEDUPED, PYTHIA_STANDARD, PublishedCorpus
from batchlens.errors import SettingError
from batchlens.sources.source_config import PublishedRun, ReadOptions, SourceConfig

_NAME = re.compile(r"(?:eleutherai/)?(pythia-\d[\d.]*[mb](?:-[\w-]+)?)/?")
_BATCH_SIZE, _STEPS, _EOD_ID = 1024, 143_000, 0
_CHECKPOINTS = (*(2**n for n in range(10)), *range(1000, _STEPS + 1, 1000))
_SIZES = ("70m", "160m", "410m", "1b", "1.4b", "2.8b", "6.9b", "12b")


@dataclass(frozen=True)
class Model:
    name: str
    corpus: PublishedCorpus
    doubt: str | None = None
    """Why it may have read the other corpus."""


_BY_CONFIG = "Pythia does not state this model's order, and its config names the deduplicated Pile"
_REPLACED = (
    "the hub's pythia-14m was replaced on 2026-02-27, and Pythia does not state the new one's "
    "order. For a model from before that day, open pythia-14m-deduped"
)
MODELS = (
    *(Model(f"pythia-{size}", PYTHIA_STANDARD) for size in _SIZES),
    *(Model(f"pythia-{size}-deduped", PYTHIA_DEDUPED) for size in _SIZES),
    Model("pythia-14m", PYTHIA_STANDARD, _REPLACED),
    Model("pythia-14m-deduped", PYTHIA_DEDUPED, _BY_CONFIG),
    Model("pythia-31m", PYTHIA_DEDUPED, _BY_CONFIG),
    Model("pythia-31m-deduped", PYTHIA_DEDUPED, _BY_CONFIG),
)
_REFUSALS = {
    "-v0": "the order of the v0 models is not confirmed, and some of them had other batches",
    "-seed": "it read the Pile in an order of its own, and which one is not confirmed",
}
_NO_EOD = {
    PYTHIA_DEDUPED: "Pythia's windows hold no EOD, so nothing marks where a document ends.",
    PYTHIA_STANDARD: (
        "Expect no EOD in Pythia's windows: the deduplicated runs have none, and this one is "
        "not confirmed."
    ),
}


def recognises(word: str) -> bool:
    """Return whether the word names a Pythia model, even one that we refuse. Local files win."""
    if not _NAME.fullmatch(word.lower()):
        return False
    return not any(os.path.exists(word + ending) for ending in ("", ".idx", ".bin", ".yml"))


def model_named(word: str) -> Model:
    name = word.lower().removeprefix("eleutherai/").rstrip("/")
    for model in MODELS:
        if model.name == name:
            return model
    for mark, why in _REFUSALS.items():
        if mark in name:
            raise SettingError(f"{word} cannot be shown: {why}")
    raise SettingError(
        f"{word} is not a Pythia run whose order is known. Those are pythia-SIZE and "
        f"pythia-SIZE-deduped, where SIZE is 14m, 31m, {', '.join(_SIZES)}"
    )


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    model = model_named(str(paths[-1]))
    source = SourceConfig()
    values = {
        settings.TRAINER.name: "preshuffled",
        settings.DATA_PATH.name: model.corpus.prefix,
        settings.SEQ_LENGTH.name: model.corpus.window_length - 1,
        settings.GLOBAL_BATCH_SIZE.name: _BATCH_SIZE,
        settings.TRAIN_ITERS.name: _STEPS,
        settings.TOKENIZER.name: f"hf://EleutherAI/{model.name}/tokenizer.json",
        settings.EOD_ID.name: _EOD_ID,
    }
    for name, value in values.items():
        source.set(name, [str(value)], model.name)
    data_path = source.values[settings.DATA_PATH.name]
    source.values[settings.DATA_PATH.name] = replace(data_path, assumed=model.doubt)
    source.published = PublishedRun(model.name, _CHECKPOINTS, _NO_EOD[model.corpus])
    return source
