"""The settings in NeMo 2's io.json and model.yaml. Nothing that they name is imported."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from batchlens.common.textfiles import read_json
from batchlens.common.yaml_text import read_yaml
from batchlens.config import settings
from batchlens.config.config import Setting
from batchlens.config.kinds import is_number
from batchlens.config.missing import Missing, or_missing
from batchlens.errors import DataError
from batchlens.findings import cautions
from batchlens.sources.logs.dialects import UNREADABLE
from batchlens.sources.recorded.saved_keys import SavedKeys
from batchlens.trainers import megatron_family as family
from batchlens.trainers import nemo

_LABEL = re.compile(r"(?:Attr\(name|Key\(key)='(\w+)'\)")
DATA_MODULE = "PreTrainingDataModule"
_FOR_GPT = f"nemo.collections.llm.gpt.data.pre_training.{DATA_MODULE}"  # T5's has the same name.

_DATA_KEYS: tuple[Setting[Any], ...] = (
    *(settings.SEED, settings.SEQ_LENGTH, settings.SPLIT, settings.EOD_MASK_LOSS),
    *(settings.MICRO_BATCH_SIZE, settings.GLOBAL_BATCH_SIZE, settings.RAMPUP_BATCH_SIZE),
    *(settings.RESET_POSITIONS, settings.RESET_ATTENTION),
    family.DATALOADER_TYPE,
)
_TRAINER_KEYS: tuple[Setting[Any], ...] = nemo.VAL_INTERVAL, nemo.VAL_BATCHES, nemo.TEST_BATCHES
_STRATEGY_KEYS: tuple[Setting[Any], ...] = (
    *(family.TENSOR_PARALLEL, family.PIPELINE_PARALLEL, family.CONTEXT_PARALLEL),
    family.STAGES_FIRST,
)
_DEFAULTS = {**nemo.DEFAULTS, nemo.VAL_BATCHES: "1.0"}
_STREAM_KEYS = {"train": "train", "valid": "validation", "test": "test"}
_TOKENIZER_FILES = {
    "pretrained_model_name": settings.TOKENIZER_MODEL,
    "model_path": settings.TOKENIZER_MODEL,
    "vocab_file": settings.VOCAB_FILE,
}


@dataclass(frozen=True)
class _Node:
    """A value in io.json. One that is absent or malformed has no items, and no class."""

    objects: dict[str, Any]
    content: dict[str, Any]

    def at(self, value: object) -> "_Node":
        """An object is never itself a reference, so one step is enough, and no cycle can hold."""
        match value:
            case {"type": "ref", "key": str(key)}:
                value = self.objects.get(key)
        return _Node(self.objects, value if isinstance(value, dict) else {"type": "damaged"})

    @property
    def items(self) -> list[tuple[str, "_Node"]]:
        pairs = self.content.get("items")
        if not isinstance(pairs, list):
            return []
        return [(str(p[0]), self.at(p[1])) for p in pairs if isinstance(p, list) and len(p) == 2]

    def __getitem__(self, name: str) -> "_Node":
        for label, node in self.items:
            match = _LABEL.fullmatch(label)
            if match and match[1] == name:
                return node
        return _Node(self.objects, {})

    @property
    def kind(self) -> str:
        """The full name of its class, or of the class that it stands for."""
        made = self.at(self.content.get("metadata"))["fn_or_cls"].content
        own = self.content.get("type")
        match made or (own if isinstance(own, dict) else self.content):
            case {"module": str(module), "name": str(name)}:
                return f"{module}.{name}"
        return ""

    @property
    def value(self) -> object:
        """A plain value or a list of them, or None if there is none."""
        if self.kind in ("builtins.list", "builtins.tuple"):
            return [node._leaf for _, node in self.items]
        return self._leaf if self.content else None

    @property
    def _leaf(self) -> object:
        is_leaf = self.content.get("type") == "leaf"
        if is_leaf:
            return self.content.get("value", UNREADABLE)
        return UNREADABLE


def take_context(keys: SavedKeys, file: Path) -> None:
    match read_json(file):
        case {"root": root, "objects": dict(objects)}:
            context = _Node(objects, {}).at(root)
        case _:
            raise DataError(f"{file} is not NeMo 2's io.json: it lacks root or objects")
    data, trainer = context["extra"]["datamodule"], context["trainer"]
    if not (data.kind and trainer.items):
        raise DataError(
            f"{file} names no data module or no trainer. A converted model's has none: give a "
            "checkpoint that training saved, or the log"
        )
    if data.kind != _FOR_GPT:
        keys.refuse("datamodule", data.kind, f"only GPT's {DATA_MODULE} is")
    strategy = trainer["strategy"]
    for node, own in (data, _DATA_KEYS), (trainer, _TRAINER_KEYS), (strategy, _STRATEGY_KEYS):
        for setting in own:
            value = node[setting.name].value
            if value is None and setting in _DEFAULTS:
                SavedKeys(keys.source, "NeMo's default").take(setting, _DEFAULTS[setting])
            else:
                keys.take(setting, value)
    # A log states the requests even where NeMo worked them out, so an absent one is left unsaid.
    for setting in nemo.REQUESTS.values():
        request = data[setting.name].value
        if request is not None:
            keys.take(setting, request)
    # These are passed on to be refused.
    for name in ("init_consumed_samples", "init_global_step"):
        keys.take(name, data[name].value)
    for name in ("limit_train_batches", "accumulate_grad_batches"):
        keys.take(name, trainer[name].value)
    for name, node in ("dataset_cls", data), ("data_sampler", strategy):
        keys.take(name, node[name].kind or node[name].value)
    keys.take(family.DATA_CACHE_PATH, data["index_mapping_dir"].value)
    keys.take(settings.TRAIN_ITERS, trainer["max_steps"].value)
    _take_paths(keys, data["paths"])
    _take_ranks(keys, trainer)
    _take_tokenizer(keys, data["tokenizer"])


def _take_paths(keys: SavedKeys, paths: _Node) -> None:
    by_stream = paths.kind == "builtins.dict"
    keys.take(settings.DATA_PATH, None if by_stream else _words(paths) or UNREADABLE)
    if by_stream:
        keys.take(settings.SPLIT, None)
    for stream, key in _STREAM_KEYS.items():
        keys.take(family.STREAM_PATHS[stream], _words(paths[key]))


def _words(paths: _Node) -> object:
    """A lone pair loses its weight, and a log shows it without."""
    match paths.value:
        case [str() | float() | int() as weight, prefix] if is_number(str(weight)):
            return [prefix]
    return paths.value


def _take_ranks(keys: SavedKeys, trainer: _Node) -> None:
    """Lightning also takes `auto` and -1, which only the machine settles."""
    devices, nodes = trainer["devices"].value, trainer["num_nodes"].value
    count = len(devices) if isinstance(devices, list) else devices
    if type(count) is int and count > 0:
        keys.take(settings.PROCESSES_PER_NODE, count)
        keys.take(settings.NODES, nodes)


def _take_tokenizer(keys: SavedKeys, tokenizer: _Node) -> None:
    if tokenizer.kind.endswith(".NullTokenizer"):
        keys.take(settings.TOKENIZER_TYPE, "NullTokenizer")
        keys.take(settings.VOCAB_SIZE, tokenizer["vocab_size"].value)
    for key, setting in _TOKENIZER_FILES.items():
        name = tokenizer[key].value
        if isinstance(name, str):
            keys.take(setting, name)


def take_blend_sizes(keys: SavedKeys, file: Path) -> None:
    """Without the model's description, the release is an assumption like any other."""
    match or_missing(partial(read_yaml, file)):
        case {"config": dict(config)}:
            keys.take(nemo.BLEND_SIZES, "0.11" if "attention_backend" in config else "0.10")
        case Missing(error) if file.exists():
            keys.source.cautions.append(cautions.unreadable_model_description(str(error)))
