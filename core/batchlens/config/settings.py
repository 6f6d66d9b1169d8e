"""The settings that every trainer shares, and our own. A trainer declares the rest in its file."""

import re
import shlex
from typing import Any

from batchlens.common import limits
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import (
    INTERVAL,
    PATH,
    PATHS,
    RANGES,
    SWITCH,
    choice,
    one,
    several,
    text,
    whole,
    whole_number,
    wholes,
)
from batchlens.config.path_maps import PathMap

STREAMS = ("train", "valid", "test")
_BATCH = whole(1, limits.BATCH_SIZE)
_TOKEN_ID = whole(0, 2**32)


def _python(word: str) -> tuple[int, int]:
    version = re.fullmatch(r"(?:python)?(\d)\.(\d{1,2})(\.\d+)?", word.lower())
    if not version:
        raise ValueError(f"{word!r} is not a version of Python, such as 3.12")
    return int(version[1]), int(version[2])


# A launcher also takes words such as `gpu` and `1:4`, which give no count: 0.
_LAUNCHED = one("N", lambda word: whole_number(word, 1) if word.isdecimal() else 0)

TRAINER = Setting("trainer", text("NAME"), "whose order to reproduce")
TRAINER_VERSION = Setting("trainer_version", text("V"), "the trainer's release")
DATA_PARALLEL_SIZE = Setting(
    "data_parallel_size",
    _BATCH,
    "ranks that read data",
    Affects.SCHEDULE,
    exclusive_group=("ranks", "D"),
)
TRAINER_CPU = Setting("trainer_cpu", choice("x86", "arm"), "the processor that built the blend")
TRAINER_PYTHON = Setting("trainer_python", one("X.Y", _python), "the Python that GPT-NeoX ran on")
CONSUMED_TRAIN_SAMPLES = Setting(
    "consumed_train_samples", whole(), "where the job began in the train stream", Affects.SCHEDULE
)
CONSUMED_VALID_SAMPLES = Setting(
    "consumed_valid_samples", whole(), "where it began in the valid stream"
)
SKIP = Setting(
    "skip", RANGES, "show the run as if these iterations' batches were dropped", Affects.SCHEDULE
)
PATH_MAP = Setting(
    "path_map", several("OLD=NEW", PathMap.read, ".+=.*"), "find data that has moved"
)
SCRIPT_ARGS = Setting(
    "script_args",
    one('"A B C"', lambda text: tuple(shlex.split(text))),
    "a launch script's $1, $2, …",
)
INDEX_COPIES = Setting(
    "object_storage_cache_path",
    PATH,
    "where the trainer keeps the indexes of corpora on S3",
    aliases=("s3_cache_path",),
)
RECOMPUTE = Setting("recompute", SWITCH, "ignore the trainer's index maps")
JOB = Setting("job", whole(1), "after restarts: the job to follow, counted from 1")
TOKENIZER = Setting("tokenizer", text("PATH_OR_NAME"), "a tokenizer file, folder or hub name")
EOD_ID = Setting("eod_id", _TOKEN_ID, "the end-of-document id")
VOCAB_SIZE = Setting("vocab_size", whole(1, 2**32), "the number of token ids")

DATA_PATH = Setting(
    "data_path",
    PATHS,
    "a corpus, or weights and corpora",
    Affects.CORPORA,
    exclusive_group=("data", "one"),
)
SPLIT = Setting("split", text("A,B,C"), "train, valid and test shares", Affects.ORDER)
SEED = Setting("seed", whole(0, 2**32 - 1), "the seed of the shuffles", Affects.ORDER)
SEQ_LENGTH = Setting("seq_length", whole(1, limits.SEQ_LENGTH), "inputs in a window", Affects.ORDER)
GLOBAL_BATCH_SIZE = Setting(
    "global_batch_size",
    _BATCH,
    "samples in an iteration",
    Affects.SCHEDULE,
    aliases=("train_batch_size",),
    exclusive_group=("batch", "constant"),
)
MICRO_BATCH_SIZE = Setting(
    "micro_batch_size",
    _BATCH,
    "samples a rank takes at once",
    Affects.SCHEDULE,
    aliases=("train_micro_batch_size_per_gpu",),
)
RAMPUP_BATCH_SIZE = Setting(
    "rampup_batch_size",
    wholes("START", "STEP", "SAMPLES"),
    "grow the batch over the first samples",
    Affects.SCHEDULE,
)
TRAIN_ITERS = Setting(
    "train_iters",
    whole(1),
    "length in iterations",
    Affects.SCHEDULE,
    exclusive_group=("length", "iters"),
)
TRAIN_SAMPLES = Setting(
    "train_samples",
    whole(1),
    "length in samples",
    Affects.SCHEDULE,
    exclusive_group=("length", "samples"),
)
EVAL_ITERS = Setting(
    "eval_iters",
    one("N", lambda word: max(0, whole_number(word, -limits.SAMPLES))),  # Below 0 is none.
    "batches in an evaluation",
    Affects.EVALUATION,
)
PROCESSES_PER_NODE = Setting(
    "nproc_per_node",
    _LAUNCHED,
    "a launcher's ranks on each node",
    exclusive_group=("ranks", "launcher"),
)
NODES = Setting("nnodes", _LAUNCHED, "its nodes", exclusive_group=("ranks", "launcher"))
EVAL_INTERVAL = Setting("eval_interval", INTERVAL, "iterations between them", Affects.EVALUATION)
EOD_MASK_LOSS = Setting("eod_mask_loss", SWITCH, "no loss where the input is EOD")
RESET_POSITIONS = Setting("reset_position_ids", SWITCH, "position ids restart after an EOD")
RESET_ATTENTION = Setting("reset_attention_mask", SWITCH, "attention does not cross an EOD")
NO_ATTENTION_MASK = Setting(
    "no_create_attention_mask_in_dataloader", SWITCH, "the loader builds no attention mask"
)
DOCUMENT_MASKING = Setting(
    "dataloader_inter_document_masking", SWITCH, "positions and attention restart with a document"
)

TOKENIZER_TYPE = Setting("tokenizer_type", text("TYPE"), "the trainer's name for its tokenizer")
VOCAB_FILE = Setting("vocab_file", PATH, "the tokenizer's vocabulary")
MERGE_FILE = Setting("merge_file", PATH, "the tokenizer's merges")
TOKENIZER_MODEL = Setting(
    "tokenizer_model", PATH, "the tokenizer's model", aliases=("tokenizer_name_or_path",)
)
SPECIAL_TOKEN_COUNT = Setting(
    "tiktoken_num_special_tokens", whole(0, limits.VOCABULARY), "ids before the first rank"
)
SPECIAL_TOKENS = Setting(
    "tiktoken_special_tokens",
    several("TOKEN", str),
    "their names",
    aliases=("tokenizer_special_tokens", "special_tokens"),
)
NULL_EOD_ID = Setting("null_tokenizer_eod_id", _TOKEN_ID, "the NullTokenizer's EOD")
LEGACY_TOKENIZER = Setting("legacy_tokenizer", SWITCH, "Megatron's earlier tokenizer classes")
SEQUENCE_COUNTS = Setting(
    "per_dataset_sequences_path", PATH, "skip the index headers, and guess the dtype"
)

OURS: tuple[Setting[Any], ...] = (
    TRAINER,
    TRAINER_VERSION,
    TRAINER_CPU,
    TRAINER_PYTHON,
    DATA_PARALLEL_SIZE,
    CONSUMED_TRAIN_SAMPLES,
    CONSUMED_VALID_SAMPLES,
    SKIP,
    TOKENIZER,
    EOD_ID,
    VOCAB_SIZE,
    PATH_MAP,
    SCRIPT_ARGS,
    RECOMPUTE,
    JOB,
)
FOR_TEXT: tuple[Setting[Any], ...] = (
    TOKENIZER_TYPE,
    VOCAB_FILE,
    MERGE_FILE,
    TOKENIZER_MODEL,
    SPECIAL_TOKEN_COUNT,
    SPECIAL_TOKENS,
    NULL_EOD_ID,
    LEGACY_TOKENIZER,
    SEQUENCE_COUNTS,
    EOD_MASK_LOSS,
    RESET_POSITIONS,
    RESET_ATTENTION,
    NO_ATTENTION_MASK,
    DOCUMENT_MASKING,
)
SHARED: tuple[Setting[Any], ...] = (
    DATA_PATH,
    INDEX_COPIES,
    SPLIT,
    SEED,
    SEQ_LENGTH,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    TRAIN_ITERS,
    EVAL_ITERS,
    EVAL_INTERVAL,
)
