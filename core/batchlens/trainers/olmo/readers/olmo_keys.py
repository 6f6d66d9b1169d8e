"""The keys of OLMo's config, as written by hand, saved, or printed in a log."""

import glob
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from batchlens.config import settings as shared
from batchlens.config.config import Setting
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.readers.references import Patterns, References, Unresolved
from batchlens.trainers.olmo.readers.run_config import (
    RunConfig,
    filter_numbers,
    not_modelled,
    path_list,
    section,
)

_KEYS: dict[Setting[Any], tuple[str, object]] = {
    own.DTYPE: ("data.memmap_dtype", "uint16"),
    shared.SEQ_LENGTH: ("model.max_sequence_length", 1024),
    shared.GLOBAL_BATCH_SIZE: ("global_train_batch_size", 512),
    shared.MICRO_BATCH_SIZE: ("device_train_microbatch_size", 16),
    own.FIRST_EPOCH: ("epoch", None),
    own.DROP_LAST: ("data.drop_last", False),
    own.MAX_DURATION: ("max_duration", 10000),
    own.STOP_AT: ("stop_at", None),
    own.FAST_FORWARD: ("fast_forward_batches", None),
}
_FOR_TEXT: dict[Setting[Any], tuple[str, object]] = {
    shared.EOD_ID: ("model.eos_token_id", 50256),
    shared.RESET_ATTENTION: ("data.generate_doc_lengths", None),
    shared.VOCAB_SIZE: ("model.vocab_size", None),
    shared.TOKENIZER_MODEL: ("tokenizer.identifier", None),
}
_REFUSED = {
    "custom_dataset": "its data comes from the run's own code",
    "label_mask_paths": "that is fine-tuning",
}


def config_of(written: dict[str, Any], origin: str) -> RunConfig:
    for key, why in _REFUSED.items():
        if section(written, "data").get(key):
            raise not_modelled(origin, f"data.{key}", why)
    keys = References(written)
    config = RunConfig(own.OLMO, origin)

    def take(setting: Setting[Any], value: Callable[[], object]) -> None:
        try:
            config.set(setting, value())
        except Unresolved as error:
            config.set_unknown(setting, f"in {origin}, {error}")

    def optional(key: str, default: object = None) -> Any:
        with suppress(Unresolved):
            return keys.get(key, default)
        return None

    for setting, (key, default) in _KEYS.items():
        take(setting, partial(keys.get, key, default))
    for setting, (key, default) in _FOR_TEXT.items():
        config.set(setting, optional(key, default))
    take(shared.SEED, partial(_seed, keys))
    take(shared.DATA_PATH, partial(_paths, keys, config))
    rule = optional("data.instance_filter")
    config.set(own.INSTANCE_FILTER, filter_numbers(rule) if isinstance(rule, dict) else None)

    batch, share = config.number(shared.GLOBAL_BATCH_SIZE), optional("device_train_batch_size")
    is_saved = batch and isinstance(share, int) and share > 0 and not batch % share
    config.set(shared.DATA_PARALLEL_SIZE, batch // share if is_saved else None)
    config.save_folder = str(optional("save_folder") or "") or None
    config.keeps_offset = bool(optional("data.persistent_workers") and optional("data.num_workers"))
    stop_after = optional("stop_after")
    config.stop_after = stop_after if isinstance(stop_after, int) else None
    loads = optional("load_path") or written.get("load_path")
    resets = optional("reset_trainer_state")
    config.begins_anew = bool(loads and (resets or optional("restore_dataloader") is False))
    if loads and not config.begins_anew:
        config.load_path = str(loads)
    if loads and resets:  # The fast-forward is part of restoring the state.
        config.set(own.FAST_FORWARD, None)
    return config


def _seed(keys: References) -> object:
    seed = keys.get("data.seed")
    return keys.get("seed", 6198) if seed is None else seed


def _paths(keys: References, config: RunConfig) -> list[str]:
    lists = {"data.paths": keys.get("data.paths")}
    if not lists["data.paths"]:
        labelled = section(keys.get("data.datasets"))
        lists = {f"data.datasets.{label}": labelled[label] for label in sorted(labelled, key=str)}
    if not lists:
        raise Unresolved("neither data.paths nor data.datasets is set")
    has_patterns = any(isinstance(each, Patterns) for each in lists.values())
    config.set(own.EXPAND_GLOB, has_patterns or None)
    paths: list[str] = []
    for key, each in lists.items():
        checked = path_list(each, key, config.origin)
        is_literal = has_patterns and not isinstance(each, Patterns)
        paths += map(glob.escape, checked) if is_literal else checked
    return paths
