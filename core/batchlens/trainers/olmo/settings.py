"""The settings of both trainers, beyond those that every trainer shares."""

import re
from typing import NamedTuple

from batchlens.common import limits
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import RANGES, SWITCH, choice, one, whole, whole_number, wholes

OLMO, OLMO_CORE = "olmo", "olmo-core"
STEPS, EPOCHS, TOKENS = "", "ep", "T"


class Duration(NamedTuple):
    value: int
    unit: str

    @staticmethod
    def read(word: str) -> "Duration":
        match = re.fullmatch(r"(.*?) *(ep|T|)", word.strip(), re.DOTALL)
        assert match
        most = 2**62 if match[2] == TOKENS else limits.SAMPLES
        return Duration(whole_number(match[1], 1, most), match[2])


_DURATION = one("N|Nep|NT", Duration.read)

DTYPE = Setting(
    "memmap_dtype",
    choice("uint8", "uint16", "uint32", "uint64"),
    "the type of the files' token ids",
    Affects.ORDER,
)
EXPAND_GLOB = Setting("expand_glob", SWITCH, "the data paths are patterns", Affects.CORPORA)
MAX_DURATION = Setting(
    "max_duration",
    _DURATION,
    "length in iterations, epochs or tokens",
    Affects.SCHEDULE,
    exclusive_group=("length", "duration"),
)
INSTANCE_FILTER = Setting(
    "instance_filter",
    wholes("MIN_PERIOD", "MAX_PERIOD", "MAX_COUNT"),
    "no loss for a window that repeats itself so",
)

# OLMo's own.
STOP_AT = Setting("stop_at", whole(0), "the job's last iteration", Affects.SCHEDULE)
FIRST_EPOCH = Setting("first_epoch", whole(0), "the config's `epoch`", Affects.SCHEDULE)
FAST_FORWARD = Setting(
    "fast_forward_batches", whole(0), "batches that a resumed job passes over", Affects.SCHEDULE
)
DROP_LAST = Setting("data_drop_last", SWITCH, "drop an epoch's partial batch", Affects.SCHEDULE)

# OLMo-core's own.
HARD_STOP = Setting("hard_stop", _DURATION, "where the job ends early", Affects.SCHEDULE)
STEPS_TO_SKIP = Setting(
    "steps_to_skip", RANGES, "iterations whose batches are thrown away", Affects.SCHEDULE
)
TARGET_LENGTH = Setting(
    "max_target_sequence_length",
    whole(1, limits.SEQ_LENGTH),
    "shuffle windows in groups of this many tokens",
    Affects.ORDER,
)
PERMUTATION_SEED = Setting(
    "source_permutation_seed", whole(0), "the seed that shuffles the files", Affects.ORDER
)
