"""The keys of OLMo-core's `config.json`. A `_CLASS_` is only a label, and is never imported."""

from typing import Any

from batchlens.config import settings as shared
from batchlens.config.config import Setting
from batchlens.errors import SettingError, TrainerStops
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.readers.run_config import (
    RunConfig,
    filter_numbers,
    not_modelled,
    path_list,
    section,
)
from batchlens.trainers.olmo.record import Source, SourceMixture

_UNITS = {"steps": own.STEPS, "epochs": own.EPOCHS, "tokens": own.TOKENS}
_OTHER_DATASETS = {
    "padded": "a padded",
    "packed": "a packed",
    "interleaved": "an interleaved",
    "vsl": "a variable-length",
}
_SCHEDULERS = {
    "BatchSizeScheduler": "batch-size",
    "SequenceLengthScheduler": "sequence-length",
}


def config_of(keys: dict[str, Any], origin: str) -> RunConfig:
    _refuse_unmodelled(keys, origin)
    dataset, loader, trainer = (section(keys, n) for n in ("dataset", "data_loader", "trainer"))
    module, tokenizer = section(keys, "train_module"), section(dataset, "tokenizer")
    config = RunConfig(own.OLMO_CORE, origin, tokenizer_ids=tokenizer)
    config.set(shared.SEQ_LENGTH, dataset.get("sequence_length"))
    config.set(shared.SEED, loader.get("seed"))
    config.set(own.DTYPE, dataset.get("dtype"))
    config.set(own.TARGET_LENGTH, dataset.get("max_target_sequence_length"))
    config.set(shared.RESET_ATTENTION, dataset.get("generate_doc_lengths"))
    config.set(shared.VOCAB_SIZE, tokenizer.get("vocab_size"))
    config.set(shared.EOD_ID, tokenizer.get("eos_token_id"))
    config.set(shared.TOKENIZER_MODEL, tokenizer.get("identifier"))
    config.set(shared.DATA_PARALLEL_SIZE, None)
    set_in_windows(config, shared.GLOBAL_BATCH_SIZE, loader.get("global_batch_size"))
    micro_batch = module.get("rank_microbatch_size", trainer.get("rank_microbatch_size"))
    set_in_windows(config, shared.MICRO_BATCH_SIZE, micro_batch)
    rule = dataset.get("instance_filter_config")
    config.set(own.INSTANCE_FILTER, filter_numbers(rule) if isinstance(rule, dict) else None)
    _read_files(config, dataset)
    for setting in (own.MAX_DURATION, own.HARD_STOP):
        config.set(setting, _duration(section(trainer, setting.name)))
    config.set(own.STEPS_TO_SKIP, _skipped(trainer.get("steps_to_skip") or [], origin))
    config.save_folder = str(trainer.get("save_folder") or "") or None
    config.work_dir = str(loader.get("work_dir") or dataset.get("work_dir") or "") or None
    tensor, context, pipeline = (_degree(module, kind, origin) for kind in ("tp", "cp", "pp"))
    config.ranks_in_a_row = tensor * context
    config.ranks_per_copy = tensor * context * pipeline
    return config


def set_in_windows(config: RunConfig, setting: Setting[int], tokens: object) -> None:
    length = config.number(shared.SEQ_LENGTH)
    if not (length and isinstance(tokens, int)):
        config.set(setting, None)
    elif tokens % length:
        raise TrainerStops(
            f"{config.origin} has a batch of {tokens:,} tokens, which is not a multiple of the "
            f"sequence length {length:,}"
        )
    else:
        config.set(setting, tokens // length)


def _class_of(keys: object) -> str:
    return str(section(keys).get("_CLASS_", "")).rpartition(".")[2]


def _refuse_unmodelled(keys: dict[str, Any], origin: str) -> None:
    dataset = section(keys, "dataset")
    other_windows = "it makes other windows"
    labels = (str(section(keys, name).get("_CLASS_")) for name in ("dataset", "data_loader"))
    is_composable = any("composable" in label.lower() for label in labels)
    if is_composable or section(keys, "data_loader").get("type") == "composable":
        raise not_modelled(origin, "the composable data loader", other_windows)
    if not dataset:
        raise SettingError(f"{origin} has no dataset section: name the config of a training run")
    kind = _class_of(dataset)
    if kind in ("", "NumpyDatasetConfig"):
        kind = str(dataset.get("name", "fsl"))
    if kind not in ("NumpyFSLDatasetConfig", "fsl"):
        names = (name for word, name in _OTHER_DATASETS.items() if word in kind.lower())
        raise not_modelled(origin, f"{next(names, 'another')} dataset ({kind})", other_windows)
    if dataset.get("label_mask_paths"):
        raise not_modelled(origin, "dataset.label_mask_paths", "that is fine-tuning")
    for callback in map(section, section(keys, "trainer", "callbacks").values()):
        is_idle = callback.get("enabled") is False or callback.get("batch_sizes") == []
        for label, name in _SCHEDULERS.items():
            if label in _class_of(callback) and not is_idle:
                sign = f"a {name} scheduler ({_class_of(callback)})"
                raise not_modelled(origin, sign, "its batches change during the run")


def _read_files(config: RunConfig, dataset: dict[str, Any]) -> None:
    mixture = section(dataset, "source_mixture_config")
    config.set(own.EXPAND_GLOB, dataset.get("expand_glob") or None)
    config.set(own.PERMUTATION_SEED, None if mixture else dataset.get("source_permutation_seed"))
    if mixture:
        config.mixture = _mixture(mixture, config.origin)
        sources = config.mixture.sources
        config.set(shared.DATA_PATH, [path for source in sources for path in source.paths])
    elif dataset.get("paths"):
        config.set(shared.DATA_PATH, path_list(dataset["paths"], "dataset.paths", config.origin))
    elif dataset.get("mix"):
        config.mix = str(dataset["mix"])
        why = (
            f"{config.origin} names dataset.mix {config.mix}, a list inside OLMo-core that can "
            "change, and has no data_paths.txt beside it"
        )
        config.set_unknown(shared.DATA_PATH, why)
    else:
        config.set_unknown(shared.DATA_PATH, f"{config.origin} has no dataset.paths")


def _mixture(keys: dict[str, Any], origin: str) -> SourceMixture:
    if "source_list" not in keys:
        sign = "a source mixture from before v2.3 (it has no source_list)"
        raise not_modelled(origin, sign, "those rounded and sampled in other ways")
    try:
        sources = []
        for source in keys["source_list"]["sources"]:
            paths = path_list(source["paths"], "paths of a source", origin)
            name, ratio = str(source["source_name"]), float(source["target_ratio"])
            sources.append(Source(name, ratio, tuple(paths)))
        tokens, batch = int(keys["requested_tokens"]), int(keys["global_batch_size"])
        if min(tokens, batch) < 1 or not all(0 <= source.ratio <= 1 for source in sources):
            raise ValueError("a size or a ratio is out of range")
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        what = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SettingError(f"source_mixture_config in {origin} cannot be read: {what}") from None
    return SourceMixture(tuple(sources), tokens, batch)


def _duration(keys: dict[str, Any]) -> str | None:
    if not keys:
        return None
    unit = str(keys.get("unit"))
    return f"{keys.get('value')}{_UNITS.get(unit, f' {unit}')}"


def _skipped(ranges: Any, origin: str) -> list[str]:
    try:
        ends = [(int(each["start"]), int(each["stop"])) for each in ranges]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise SettingError(f"steps_to_skip in {origin} is not a list of start and stop") from None
    return [f"{start}-{stop - 1}" for start, stop in ends if start < stop]


def _degree(module: dict[str, Any], kind: str, origin: str) -> int:
    degree = section(module, f"{kind}_config").get("degree", 1)
    if not isinstance(degree, int) or degree < 1:
        raise SettingError(f"{kind}_config.degree in {origin} is not a number of ranks")
    return degree
