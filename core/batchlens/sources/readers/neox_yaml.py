"""GPT-NeoX's YAML files as a source."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from batchlens.common.phrases import listed
from batchlens.common.yaml_text import read_yaml
from batchlens.config.settings import GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE, OURS, TRAINER
from batchlens.errors import DataError, TrainerStops
from batchlens.sources.flags import matters
from batchlens.sources.source_config import ReadOptions, SourceConfig, as_words
from batchlens.trainers.neox import ACCUMULATION, NeoX

SUFFIXES = (".yml", ".yaml", ".json")
_INSTEAD = "Give the run's log, script, run_config.yaml, io.json or flags instead"
_KEY = re.compile(r"""(?:^|[{,])\s*["']?([A-Za-z][\w-]*)["']?\s*:[\s"\[\d]""", re.MULTILINE)
_NOT_KEYS = {setting.name for setting in (*OURS, GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE)}
_MEGATRON_SECTIONS = ("language_model", "model_parallel")
# Keys that GPT-NeoX takes, at least one of which is in any of its runs' files.
_SIGNS = {
    *("data_path", "train_data_paths", "valid_data_paths", "test_data_paths", "seq_length"),
    *("train_iters", "train_epochs", "train_batch_size", "train_micro_batch_size_per_gpu"),
    *("gradient_accumulation_steps", "gas", "global_num_gpus", "pipe_parallel_size"),
    *("model_parallel_size", "num_layers", "hidden_size", "zero_optimization", "data_impl"),
    *("vocab_file", "merge_file", "tokenizer_type", "eval_iters", "eval_interval", "pack_impl"),
}


def recognises(path: Path, head: str) -> bool:
    if head.startswith("#!"):
        return False
    known = any(matters(key.replace("-", "_")) for key in _KEY.findall(head))
    return path.suffix.lower() in SUFFIXES[:2] or (known and not re.search(r"\s--[a-z]", head))


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    source = SourceConfig(files=list(paths), lacks_ranks=paths[0].name)
    source.set(TRAINER.name, [NeoX.name], paths[0].name)
    seen: set[str] = set()
    for number, path in enumerate(paths):
        if path.name in (earlier.name for earlier in paths[:number]):
            raise TrainerStops(f"two of its configuration files are named {path.name}")
        source.lies_at(path)
        for written, value in _load(path).items():
            # The trainer looks for the key as written among the keys as converted.
            if written in seen:
                raise TrainerStops(f"{written} in {path} repeats a key that was already given")
            name = str(written).replace("-", "_")
            seen.add(name)
            if name not in _NOT_KEYS and matters(name):
                explicit_null = name == ACCUMULATION.name and value is None
                source.set(name, ["null"] if explicit_null else as_words(value), path.name)
    if not seen & _SIGNS:
        raise DataError(
            f"{listed(paths)} is not a GPT-NeoX configuration: it has no top-level key such as "
            f"seq_length, train_iters or data_path. {_INSTEAD}"
        )
    source.flags_seen = seen
    return source


def read_in_any_order(paths: list[Path], options: ReadOptions) -> SourceConfig:
    """Read files whose order on the trainer's command line is lost, as in a checkpoint."""
    # Only a key with a dash may repeat another, and then it wins.
    dashed: dict[str, dict[Path, Any]] = defaultdict(dict)
    contents = {path: _load(path) for path in paths}
    for path, content in contents.items():
        for written in filter(lambda key: "-" in str(key), content):
            dashed[str(written).replace("-", "_")][path] = content[written]
    repeated_later = [path for path in paths if contents[path].keys() & dashed.keys()]
    source = read(list(dict.fromkeys([*repeated_later, *paths])), options)
    for name, values in dashed.items():
        if name in source.values and len(set(map(as_words, values.values()))) > 1:
            files = listed([path.name for path in values])
            why = f"{files} differ on it, and the checkpoint does not say which came last"
            source.set(name, ["?"], files, unknown=why)
    return source


def _load(path: Path) -> dict[object, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise DataError(f"{path} is not a GPT-NeoX configuration: it has no keys. {_INSTEAD}")
    has_sections = any(isinstance(content.get(name), dict) for name in _MEGATRON_SECTIONS)
    has_own_batch = any(re.match("train[-_].*batch[-_]size", str(key)) for key in content)
    if has_sections or (GLOBAL_BATCH_SIZE.name in content and not has_own_batch):
        raise DataError(
            f"{path} has Megatron-LM's keys, and not GPT-NeoX's. Its --yaml-cfg is not modelled. "
            f"{_INSTEAD}"
        )
    return content
