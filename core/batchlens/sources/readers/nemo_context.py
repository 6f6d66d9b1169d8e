"""NeMo 2's context/io.json as a source, alone or in its checkpoint. Nothing in it is imported."""

import os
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
from batchlens.config.missing import Missing, known, need, settled
from batchlens.errors import DataError
from batchlens.sources.checkpoints.torch_file import read_torch_file
from batchlens.sources.logs.dialects import UNREADABLE
from batchlens.sources.recorded.saved_keys import SavedKeys, count_in, last_jobs_checkpoint
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig
from batchlens.trainers import megatron_family as family
from batchlens.trainers import nemo

_IO, _MODEL, _COMMON = "io.json", "model.yaml", "weights/common.pt"
_CONTEXT = f"context/{_IO}"
_IO_START = re.compile(r'\s*\{\s*"(?:root"\s*:\s*\{\s*"(?:type|key)|objects"\s*:\s*\{)')
_MODEL_SIGN = re.compile(r"^_target_: nemo\.", re.MULTILINE)
_LABEL = re.compile(r"(?:Attr\(name|Key\(key)='(\w+)'\)")
_STEP = re.compile(r"(?<![a-z_])step=(\d{1,15})")
_DATA_MODULE = "PreTrainingDataModule"
_FOR_GPT = f"nemo.collections.llm.gpt.data.pre_training.{_DATA_MODULE}"  # T5's has the same name.

_DATA_KEYS: tuple[Setting[Any], ...] = (
    *(settings.SEED, settings.SEQ_LENGTH, settings.SPLIT, settings.EOD_MASK_LOSS),
    *(settings.MICRO_BATCH_SIZE, settings.GLOBAL_BATCH_SIZE, settings.RAMPUP_BATCH_SIZE),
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


def recognises(path: Path, head: str) -> bool:
    if path.name == "common.pt":
        return os.path.isfile(_above(path.parent) / _CONTEXT)
    is_empty_hparams = path.name == "hparams.yaml" and head.strip() == "{}"
    describes_model = path.suffix == ".yaml" and _MODEL_SIGN.search(head)
    return path.name == _IO or bool(is_empty_hparams or describes_model or _IO_START.match(head))


def recognises_folder(path: Path) -> bool:
    return bool(_contexts_in(path))


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    file, checkpoint = _latest(_contexts_of(paths[-1]))
    folder = _above(file.parent)
    reading = SourceConfig(checkpoint=checkpoint, lacks_ranks=file.name, records_run=True)
    reading.files = [file, file.with_name(_MODEL), folder / _COMMON]
    reading.lies_at(file)
    if checkpoint:
        reading.lies_at(folder)
    keys = SavedKeys(reading, file.name)
    keys.take(settings.TRAINER, nemo.NeMo.name)
    keys.take(settings.TRAINER_VERSION, None)
    _take_context(keys, file)
    _take_blend_sizes(SavedKeys(reading, _MODEL), file.with_name(_MODEL))
    return reading


# Finding the checkpoint.


def _above(folder: Path) -> Path:
    return Path(os.path.normpath(folder / ".."))


def _contexts_in(folder: Path) -> list[Path]:
    own = [file for file in (folder / _IO, folder / _CONTEXT) if os.path.isfile(file)]
    return own[:1] or sorted(folder.glob(f"*/{_CONTEXT}"))


def _contexts_of(path: Path) -> list[Path]:
    if path.is_dir():
        return _contexts_in(path)
    if path.name == "common.pt":
        return [_above(path.parent) / _CONTEXT]
    if path.suffix != ".yaml":
        return [path]
    if not path.with_name(_IO).is_file():
        raise DataError(
            f"{path} is NeMo's, and says nothing of the data: give a checkpoint's {_CONTEXT}, or "
            "the log"
        )
    return [path.with_name(_IO)]


def _latest(files: list[Path]) -> tuple[Path, Checkpoint | None]:
    """One that is still being written, or was left damaged, does not hide the others."""
    found = {file: settled(partial(_checkpoint, file)) for file in files}

    def progress(file: Path) -> int:
        if isinstance(checkpoint := found[file], Missing):
            return -2
        return checkpoint.iteration if checkpoint else -1

    latest = max(files, key=progress)
    return latest, need(found[latest])


def _checkpoint(file: Path) -> Checkpoint | None:
    folder = _above(file.parent)
    if (folder / _COMMON).is_file():
        state = read_torch_file(folder / _COMMON)
        if (step := count_in(state, "global_step")) is None:
            raise DataError(f"{folder / _COMMON} is not from training: it holds no global_step")
        return last_jobs_checkpoint(folder, step, count_in(state, _DATA_MODULE, "consumed_samples"))
    named = _STEP.search(os.path.basename(os.path.abspath(folder)))
    return last_jobs_checkpoint(folder, int(named[1]) + 1, None) if named else None


# Reading io.json.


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
            if (match := _LABEL.fullmatch(label)) and match[1] == name:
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
        return self.content.get("value", UNREADABLE) if is_leaf else UNREADABLE


def _take_context(keys: SavedKeys, file: Path) -> None:
    match read_json(file):
        case {"root": root, "objects": dict(objects)}:
            context = _Node(objects, {}).at(root)
        case _:
            raise DataError(f"{file} is not a context of NeMo 2: it lacks root or objects")
    data, trainer = context["extra"]["datamodule"], context["trainer"]
    if not (data.kind and trainer.items):
        raise DataError(
            f"{file} names no data module or no trainer. A converted model's has none: give a "
            "checkpoint that training saved, or the log"
        )
    if data.kind != _FOR_GPT:
        keys.refuse("datamodule", data.kind, f"only GPT's {_DATA_MODULE} is")
    strategy = trainer["strategy"]
    for node, own in (data, _DATA_KEYS), (trainer, _TRAINER_KEYS), (strategy, _STRATEGY_KEYS):
        for setting in own:
            if (value := node[setting.name].value) is None and setting in _DEFAULTS:
                SavedKeys(keys.reading, "NeMo's default").take(setting, _DEFAULTS[setting])
            else:
                keys.take(setting, value)
    # A log states the requests even where NeMo worked them out, so an absent one is left unsaid.
    for setting in nemo.REQUESTS.values():
        if (request := data[setting.name].value) is not None:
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
        if isinstance(name := tokenizer[key].value, str):
            keys.take(setting, name)


def _take_blend_sizes(keys: SavedKeys, file: Path) -> None:
    """Without the model's description, the release is an assumption like any other."""
    match known(settled(partial(read_yaml, file))):
        case {"config": dict(config)}:
            keys.take(nemo.BLEND_SIZES, "0.11" if "attention_backend" in config else "0.10")
