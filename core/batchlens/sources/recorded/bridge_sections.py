"""The settings in the sections of Megatron-Bridge's config, whether it was saved or printed."""

from collections.abc import Mapping
from typing import Any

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
from batchlens.sources.logs.dialects import UNREADABLE
from batchlens.sources.recorded.saved_keys import (
    OTHER_DATA,
    SavedKeys,
)
from batchlens.trainers import megatron_family as family
from batchlens.trainers.bridge import EVAL_CONTEXT_PARALLEL, NO_EVAL_INTERVAL, Bridge

Sections = Mapping[str, Mapping[str, Any]]

_NOT_KEYS = {setting.name for setting in OURS if setting is not VOCAB_SIZE}
_PARALLEL = family.TENSOR_PARALLEL, family.PIPELINE_PARALLEL, family.CONTEXT_PARALLEL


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
    if train:
        for setting in _PARALLEL:
            keys.take(setting, model.get(setting.name))
    if dist:
        for key in (family.STAGES_FIRST.name, EVAL_CONTEXT_PARALLEL.name):
            keys.take(key, dist.get(key))
    if train.get(TRAIN_SAMPLES.name) is not None:
        keys.take(TRAIN_ITERS, None)  # It was worked out from the samples.
    if train:
        evaluation = validation or train
        keys.take(GLOBAL_BATCH_SIZE, train.get(GLOBAL_BATCH_SIZE.name, UNREADABLE))
        keys.take(EVAL_ITERS, evaluation.get(EVAL_ITERS.name, UNREADABLE) or 0)
        interval = evaluation.get(EVAL_INTERVAL.name)
        keys.take(EVAL_INTERVAL, interval)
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
    unsharded: object = UNREADABLE
    if isinstance(sharded, bool):
        unsharded = None if sharded else True
    keys.take(family.NO_DATA_SHARDING, unsharded)
