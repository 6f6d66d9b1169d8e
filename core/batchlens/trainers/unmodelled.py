"""Flags that change the data in ways that we do not reproduce. They are refused by name."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from batchlens.config.config import FLAGS, SettingValue, as_flag
from batchlens.errors import SettingError
from batchlens.trainers import known_flags

_OFF = ("None", "False", "false", "null", "{}", "[]")


@dataclass(frozen=True)
class Refusal:
    why: str
    names: str
    """The flags' names, with blanks between them."""
    harmless: tuple[str, ...] = ()
    """Values, besides None and False, that leave the data alone."""
    only_with: str | None = None
    """Set if the flags do harm only beside this one."""
    harmful: tuple[str, ...] = ()
    """If any are listed, these values alone are refused."""


_PAIRED = " ".join(
    f"{side}_{stream}_{label}data_paths"
    for side, stream, label in product(("pos", "neg"), ("train", "valid", "test"), ("", "label_"))
)
_REFUSALS = (
    Refusal(
        "curriculum learning shortens or resamples batches",
        "curriculum_learning curriculum_learning_legacy data_efficiency "
        "data_efficiency_curriculum_learning",
    ),
    Refusal("layers drop tokens, which are then counted differently", "random_ltd"),
    Refusal("the loader starts over when it runs out", "repeated_dataloader"),
    Refusal(
        "the index maps are then loaded from files that it names",
        "train_doc_idx_path train_sample_idx_path train_shuffle_idx_path train_desc_path "
        "train_idx_path",
    ),
    Refusal("another program then chooses the samples", "use_dataset_only"),
    Refusal(
        "it resets the counts of iterations and samples", "reset_iteration override_ckpt_iteration"
    ),
    Refusal("a file adds iterations to skip", "result_rejected_tracker_filename"),
    Refusal("no pre-training iteration runs", "skip_train eval_only perform_rl_step"),
    Refusal(
        "it uses retrieval datasets",
        "retro_add_retriever retro_workdir retro_cyclic_train_iters retro_project_dir",
    ),
    Refusal("it is prefix-LM", "loss_on_targets_only reweight_loss_based_on_position_frequency"),
    Refusal(
        "it is for masked and span-corruption objectives",
        "noise_density mean_noise_span_length decoder_seq_length",
    ),
    Refusal("fill-in-the-middle rearranges each window at random", "fim_data"),
    Refusal("conversations are tokenized and packed on the fly", "sft"),
    Refusal("each phase has its own request and sampler", "phase_transition_iterations"),
    Refusal("the tokens are synthetic", "mock_data"),
    Refusal(
        "samples are dealt to ranks by length",
        "hybrid_context_parallel dynamic_context_parallel sequence_packing_scheduler",
    ),
    # NeMo's keys.
    Refusal(
        "the job then starts at another sample", "init_consumed_samples init_global_step", ("0",)
    ),
    Refusal("an epoch then ends early, and the data starts again", "limit_train_batches", ("1.0",)),
    Refusal("a step then takes several global batches", "accumulate_grad_batches", ("1",)),
    Refusal("the strategy then has a sampler of its own", "data_sampler"),
    Refusal(
        "it reads another kind of dataset",
        "dataset_cls",
        ("megatron.core.datasets.gpt_dataset.GPTDataset",),
    ),
    # Flags of well-known forks.
    Refusal("this fork then pads each sample on its own", "train_mode", ("pretrain",)),
    Refusal(
        "this fork then reads another kind of dataset",
        "dataset",
        ("MMAP", "LLama-Pretrain-Idxmap"),
    ),
    Refusal("this fork's windows are a token shorter", "no_seq_len_plus_one_tokens"),
    Refusal(
        "this fork blends the files of each corpus in its own way",
        "data_file_list shuffle_sample_in_corpus",
    ),
    Refusal("this fork skips data in its own way", "train_range_to_skip"),
    Refusal("this fork then starts at another batch", "batch_iteration_offset", ("0",)),
    Refusal("this fork then reads conversations", "data_type", harmful=("instruction",)),
    Refusal(
        "more ranks read data than the data-parallel size says", "gtp_weight_remat_size", ("1",)
    ),
    Refusal(
        "stored tokens are replaced", "null_tokenizer_pad_id allow_ambiguous_pad_tokens", ("-1",)
    ),
    Refusal("the settings come from a file with another layout", "yaml_cfg"),
    Refusal("it pairs two corpora, or reads from a server", "dataset_impl", ("gpt2",)),
    Refusal("it trains on other data than pre-training windows", "train_impl", ("normal",)),
    Refusal(
        "it feeds preference or reward training",
        f"{_PAIRED} train_reward_data_paths valid_reward_data_paths test_reward_data_paths "
        "precompute_model_name",
    ),
    Refusal("trial runs draw batches in their own way", "autotuning"),
    Refusal("trial runs draw batches in their own way", "coord_check", only_with="use_mup"),
)
_BY_NAME = {name: refusal for refusal in _REFUSALS for name in refusal.names.split()}
_FIM_RATE, _FIM = "fim_rate", "fim_data"
_WEIGHT_SHARDS, _TENSOR_PARALLEL = "tensor_parallel_num_weight_shards", "tensor_model_parallel_size"
DEEPSPEED_CONFIG, DEEPSPEED_EXTRAS = "deepspeed_config", "deepspeed_extra_args"

NAMES = frozenset(
    {
        *_BY_NAME,
        _FIM_RATE,
        "use_mup",
        _WEIGHT_SHARDS,
        _TENSOR_PARALLEL,
        DEEPSPEED_CONFIG,
        DEEPSPEED_EXTRAS,
    }
)
"""Every flag that `refuse_flags` looks at."""

NEMO_1_PROGRAM = "megatron_gpt_pretraining.py"
_NEMO_1 = (
    "it belongs to NeMo 1, not NeMo 2. From 1.23, without legacy_dataset, the train stream "
    "should be that of --trainer megatron --trainer-version 0.5, with data_prefix, splits_string, "
    "seq_length, seed and max_steps given as Megatron's flags"
)
_OTHER_PROGRAMS = {
    NEMO_1_PROGRAM: _NEMO_1,
    "pretrain_prefix_lm.py": "it is prefix-LM",
    "pretrain_t5.py": "it is for span corruption",
    "pretrain_bert.py": "it is for masked language modelling",
    "pretrain_vlm.py": "it reads images",
    "finetune_t0_non_causal_decoder.py": "multitask fine-tuning packs pairs of input and target",
}


def refuse_flags(said: Mapping[str, SettingValue]) -> None:
    value = partial(_value, said)
    for name in sorted(said.keys() & _BY_NAME.keys()):
        refusal = _BY_NAME[name]
        on = said[name].unknown or value(name) not in (*_OFF, *refusal.harmless)
        if refusal.harmful and not said[name].unknown:
            on = value(name) in refusal.harmful
        if on and (not refusal.only_with or value(refusal.only_with) not in _OFF):
            raise not_modelled(name, said[name], refusal.why)
    if _rate_turns_fim_on(said):
        raise not_modelled(_FIM_RATE, said[_FIM_RATE], _BY_NAME[_FIM].why)
    if value("dataloader_type") == "external":
        why = "with external, the training script supplies its own loader"
        raise not_modelled("dataloader_type", said["dataloader_type"], why)
    shards = value(_WEIGHT_SHARDS)
    tensor_parallel = value(_TENSOR_PARALLEL)
    ranks = int(tensor_parallel) if tensor_parallel.isdecimal() else 1
    if shards.isdecimal() and int(shards) > ranks:
        why = _BY_NAME["gtp_weight_remat_size"].why
        raise not_modelled(_WEIGHT_SHARDS, said[_WEIGHT_SHARDS], why)
    extras = value(DEEPSPEED_EXTRAS).replace('"', "").replace("'", "")
    for name in ("curriculum_learning", "data_efficiency"):
        if name in extras and not any(f"{name}: {off}" in extras for off in _OFF):
            raise not_modelled(name, said[DEEPSPEED_EXTRAS], _BY_NAME[name].why)


def _value(said: Mapping[str, SettingValue], name: str) -> str:
    if name in said and not said[name].unknown:
        return str(said[name])
    return "None"


def _rate_turns_fim_on(said: Mapping[str, SettingValue]) -> bool:
    """Forks without --fim-data turn it on by the rate. A log lists the switch if there is one."""
    rate = said.get(_FIM_RATE)
    if _FIM in said or not rate:
        return False
    trainer = _value(said, "trainer")
    version = _value(said, "trainer_version")
    if re.fullmatch(r"0\.\d+", version) and not known_flags.undeclared(trainer, version, [_FIM]):
        return False
    return bool(rate.unknown) or str(rate).strip("0.") not in ("", *_OFF)


def curriculum_learning(source: str) -> SettingError:
    name = "curriculum_learning"
    return not_modelled(name, SettingValue(None, (), source), _BY_NAME[name].why)


def refuse_dataset_kind(kind: str, log: str) -> None:
    if kind not in ("", "GPT"):
        raise SettingError(f"{log} is the log of a {kind} run, and only GPT datasets are modelled")


def nemo_1(source: str) -> SettingError:
    return SettingError(f"{source} is not modelled: {_NEMO_1}")


def key_not_modelled(key: str, value: object, source: str, why: str) -> SettingError:
    """Return the error for a key of a saved config, which has no flag."""
    return SettingError(f"{key}={str(value)[:200]} in {source} is not modelled: {why}")


def refuse_programs(words: Sequence[str]) -> None:
    for name in map(os.path.basename, words):
        if name in _OTHER_PROGRAMS:
            raise SettingError(f"{name} is not modelled: {_OTHER_PROGRAMS[name]}")


def not_modelled(name: str, given: SettingValue, why: str) -> SettingError:
    spelled = as_flag(name) + ("" if given.origin == FLAGS else f" ({name} in {given.origin})")
    return SettingError(f"{spelled} is not modelled: {why}")
