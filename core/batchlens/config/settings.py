"""The settings that every trainer shares, and our own. A trainer declares the rest in its file."""

from typing import Any

from batchlens.common import limits
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import PATH, PATHS, RANGES, SWITCH, several, text, whole, wholes

STREAMS = ("train", "valid", "test")
_BATCH = whole(1, limits.BATCH_SIZE)
_TOKEN_ID = whole(0, 2**32)


def _move(word: str) -> tuple[str, str]:
    old, equals, new = word.partition("=")
    if not (old and equals):
        raise ValueError(f"{word!r} is not OLD=NEW")
    return old, new


TRAINER = Setting("trainer", text("NAME"), "whose order to reproduce")
TRAINER_VERSION = Setting("trainer_version", text("V"), "the trainer's release")
DATA_PARALLEL_SIZE = Setting(
    "data_parallel_size",
    _BATCH,
    "ranks that read data",
    Affects.SCHEDULE,
    exclusive_group=("ranks", "D"),
)
SKIP = Setting("skip", RANGES, "leave these iterations out of the plain run", Affects.SCHEDULE)
PATH_MAP = Setting("path_map", several("OLD=NEW", _move, ".+=.*"), "find data that has moved")
RECOMPUTE = Setting("recompute", SWITCH, "ignore the trainer's index maps")
JOB = Setting("job", whole(1), "use the settings of this job of the logs")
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
EVAL_ITERS = Setting("eval_iters", whole(), "batches in an evaluation", Affects.EVALUATION)
EVAL_INTERVAL = Setting("eval_interval", whole(1), "iterations between them", Affects.EVALUATION)
EOD_MASK_LOSS = Setting("eod_mask_loss", SWITCH, "no loss where the input is EOD")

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
    aliases=("tokenizer_special_tokens",),
)
NULL_EOD_ID = Setting("null_tokenizer_eod_id", _TOKEN_ID, "the NullTokenizer's EOD")
LEGACY_TOKENIZER = Setting("legacy_tokenizer", SWITCH, "Megatron's earlier tokenizer classes")

OURS: tuple[Setting[Any], ...] = (
    TRAINER,
    TRAINER_VERSION,
    DATA_PARALLEL_SIZE,
    SKIP,
    TOKENIZER,
    EOD_ID,
    VOCAB_SIZE,
    PATH_MAP,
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
    EOD_MASK_LOSS,
)
SHARED: tuple[Setting[Any], ...] = (
    DATA_PATH,
    SPLIT,
    SEED,
    SEQ_LENGTH,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    TRAIN_ITERS,
    EVAL_ITERS,
    EVAL_INTERVAL,
)
