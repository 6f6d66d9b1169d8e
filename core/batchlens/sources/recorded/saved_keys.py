"""Taking settings from the keys that Megatron-Bridge and NeMo save or print."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.settings import (
    DATA_PATH,
    DOCUMENT_MASKING,
    EOD_MASK_LOSS,
    NO_ATTENTION_MASK,
    RESET_ATTENTION,
    RESET_POSITIONS,
    SEED,
    SEQ_LENGTH,
    SEQUENCE_COUNTS,
    SPLIT,
    STREAMS,
)
from batchlens.sources.logs.dialects import UNREADABLE
from batchlens.sources.source_config import SourceConfig, as_words
from batchlens.trainers import unmodelled
from batchlens.trainers.megatron import SURPLUS
from batchlens.trainers.megatron_family import DATA_CACHE_PATH, STREAM_PATHS

_NEEDED: Mapping[str, Setting[Any]] = {
    "random_seed": SEED,
    "sequence_length": SEQ_LENGTH,
    "split": SPLIT,
}
_OPTIONAL: Mapping[str, Setting[Any]] = {
    "path_to_cache": DATA_CACHE_PATH,
    "inter_document_masking": DOCUMENT_MASKING,
    **{setting.name: setting for setting in (SURPLUS, SEQUENCE_COUNTS)},
    **{setting.name: setting for setting in (EOD_MASK_LOSS, RESET_POSITIONS, RESET_ATTENTION)},
}
# By key of GPTDatasetConfig: the value that is refused, and why.
_REFUSED = {
    "mock": (True, "the tokens are synthetic"),
    "hybrid_context_parallel": (True, "samples are dealt to ranks by length"),
    "allow_ambiguous_pad_tokens": (True, "stored tokens are replaced"),
    "full_validation": (True, "the valid stream is then built in another way"),
    "multiple_validation_sets": (True, "each valid corpus is then a stream of its own"),
    "add_extra_token_to_sequence": (False, "the windows are a token shorter"),
    "drop_last": (False, "the loader keeps a last batch that is not full"),
    "drop_last_partial_validation_sequence": (False, "the valid stream ends in a padded window"),
}
OTHER_DATA = "it is synthetic, fill-in-the-middle, fine-tuning or multimodal data"


@dataclass
class SavedKeys:
    """Writes the values of one file into a reading."""

    source: SourceConfig
    origin: str

    def take(self, setting: Setting[Any] | str, value: object) -> None:
        """A value of None leaves the setting unset, whatever an earlier source said."""
        name = setting if isinstance(setting, str) else setting.name
        items = value if isinstance(value, list | tuple) else [value]
        if all(map(_is_plain, items)):
            self.source.set(name, as_words(value), self.origin, implied=True)
        else:
            why = f"its value in {self.origin} is missing or damaged"
            self.source.set(name, ["?"], self.origin, implied=True, unknown=why)

    def refuse(self, key: str, value: object, why: str) -> None:
        raise unmodelled.key_not_modelled(key, value, self.origin, why)

    def take_dataset(self, dataset: Mapping[str, Any]) -> None:
        """Take the fields of Megatron Core's GPTDatasetConfig."""
        kind = dataset.get("class", "GPTDataset")
        if kind != "GPTDataset":
            self.refuse("cls", kind, OTHER_DATA)
        for key, (refused, why) in _REFUSED.items():
            if dataset.get(key) is refused:
                self.refuse(f"dataset.{key}", refused, why)
        by_stream = dataset.get("blend_per_split")
        for key, setting in _NEEDED.items():
            self.take(setting, dataset.get(key, UNREADABLE))
        for key in _OPTIONAL.keys() & dataset.keys():
            self.take(_OPTIONAL[key], dataset[key])
        if dataset.get("create_attention_mask") is False and dataset.get(RESET_ATTENTION.name):
            self.take(NO_ATTENTION_MASK, True)
        self.take(DATA_PATH, _words(dataset.get("blend", None if by_stream else UNREADABLE)))
        if by_stream:
            self.take(SPLIT, None)
        if not (isinstance(by_stream, list | tuple) and len(by_stream) == len(STREAMS)):
            by_stream = [UNREADABLE if by_stream else None] * len(STREAMS)
        for stream, blend in zip(STREAMS, by_stream, strict=True):
            self.take(STREAM_PATHS[stream], _words(blend))


def _is_plain(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 2**64  # Python refuses to print one of thousands of digits.
    return value is None or isinstance(value, str | float)


def _words(blend: object) -> object:
    """Return a pair of prefixes and weights as the words of --data-path."""
    match blend:
        case None:
            return None
        case [[*prefixes], None]:
            return prefixes
        case [[*prefixes], [*weights]] if len(prefixes) == len(weights):
            return [word for pair in zip(weights, prefixes, strict=True) for word in pair]
    return UNREADABLE


def count_in(saved: object, *keys: str) -> int | None:
    """Return the whole number that these keys lead to in nested dictionaries, if they do."""
    for key in keys:
        saved = saved.get(key) if isinstance(saved, dict) else None
    if type(saved) is int and 0 <= saved < 2**63:
        return saved
    return None
