"""The codes of findings, each with its severity, its effect and its remedy."""

from pathlib import Path
from typing import NamedTuple

from batchlens.corpus.repair import repair_command
from batchlens.errors import IF_MOVED

ERROR, WARNING, ASSUMPTION, REMARK = "error", "warning", "assumption", "remark"


class Meaning(NamedTuple):
    severity: str
    effect: str
    advice: str


REPAIR_COMMAND = repair_command(Path("PREFIX"))
REPAIR = f"Write a sound index: {REPAIR_COMMAND}"
AGAIN = "Copy, download or preprocess the corpus again."
_OTHER_WINDOWS = "The windows shown may not be the ones that this run read."
CODES = {
    "bad-header": Meaning(ERROR, "No trainer can open it.", AGAIN),
    "unreadable": Meaning(
        ERROR, "What it holds was not checked.", "Get permission to read it, or leave it out."
    ),
    "missing-corpus": Meaning(
        ERROR,
        "The trainer stops as it starts.",
        f"Check the path. {IF_MOVED}.",
    ),
    "size-mismatch": Meaning(
        ERROR, "The trainer crashes on reaching the gap, or reads shifted tokens.", AGAIN
    ),
    "missing-shard": Meaning(
        ERROR,
        "The trainers need all of the tokens, in one file.",
        "Download what is missing; `batchlens merge` joins shards.",
    ),
    "bad-offsets": Meaning(
        ERROR, "The trainer follows these offsets, and reads the wrong tokens.", REPAIR
    ),
    "bad-lengths": Meaning(
        ERROR,
        "Windows are cut from these lengths, so the trainer crashes or reads nonsense.",
        AGAIN,
    ),
    "bad-document-index": Meaning(
        ERROR, "Megatron Core stops at a table that ends wrongly, and merges go wrong.", REPAIR
    ),
    "id-out-of-range": Meaning(
        ERROR,
        "The embedding lookup fails, or trains rows that have no text.",
        "Check that this tokenizer made the corpus.",
    ),
    "dtype-mismatch": Meaning(
        ERROR,
        "The trainer reads other tokens than those stored and shown here, and notices nothing.",
        "Train without --per-dataset-sequences-path, or store the corpus in the dtype it guesses.",
    ),
    "missing-eod": Meaning(
        ERROR,
        "Documents run into each other: the model never learns to stop, and masks at EOD "
        "do nothing.",
        "Preprocess with --append-eod.",
    ),
    "window-length": Meaning(
        ERROR,
        "Batches do not stack, or inputs and targets are not what the run assumes.",
        "Check --seq-length, and how the windows were cut.",
    ),
    "stale-index-map": Meaning(
        ERROR,
        "The trainer loads the maps unchecked, and trains on the old order.",
        "Move them away before the next run.",
    ),
    "log-mismatch": Meaning(
        ERROR,
        _OTHER_WINDOWS,
        "Check the flags, the trainer and the corpus against the job's.",
    ),
    "checkpoint-mismatch": Meaning(
        ERROR,
        _OTHER_WINDOWS,
        "Check that the checkpoint is this run's, and name the logs of all its jobs.",
    ),
    "other-files": Meaning(
        ERROR,
        "The order is one shuffle of all the files' windows, so no batch can be trusted.",
        "Copy or download the files again.",
    ),
    "order-mismatch": Meaning(
        ERROR,
        _OTHER_WINDOWS,
        "Check the files and the seed against the job's.",
    ),
    "array-header": Meaning(
        ERROR, "The trainer reads the header as tokens.", "Write the file with `tofile`."
    ),
    "blend-overrun": Meaning(
        ERROR,
        "The run crashes there.",
        "Ask for more samples than you train on, or raise the blend's margin.",
    ),
    "stream-overrun": Meaning(
        ERROR, "The run crashes there.", "Ask for more samples than you train on, or skip less."
    ),
    "trainer-stops": Meaning(ERROR, "The run cannot finish.", "Change the settings named here."),
    "unchecked-settings": Meaning(
        ERROR, "The run's settings could not be checked.", "Give what is missing as a flag."
    ),
    "doubled-eod": Meaning(
        WARNING,
        "The model learns to predict empty documents.",
        "Do not append EOD to text that has it already.",
    ),
    "inner-eod": Meaning(
        WARNING,
        "Masks and positions restart inside documents.",
        "Escape the EOD text before tokenizing, or check the document table.",
    ),
    "missing-bos": Meaning(
        WARNING,
        "The model sees documents begin in two ways, and prompts match only one.",
        "Preprocess all of the corpus with the same tokenizer settings.",
    ),
    "doubled-bos": Meaning(
        WARNING,
        "The model learns a beginning that prompts will not have.",
        "Do not add BOS to text that has it already, such as the output of a chat template.",
    ),
    "duplicate-documents": Meaning(
        WARNING,
        "Copies are memorised sooner, and may fall on both sides of the split.",
        "A few are harmless. Otherwise remove the copies, and check the inputs of any merge.",
    ),
    "duplicate-corpus": Meaning(
        WARNING,
        "Its weights add up, and the entries can give the very same windows.",
        "List it once, or check whether another corpus was meant.",
    ),
    "empty-document": Meaning(
        WARNING,
        "They add no tokens, but count in the split.",
        "A few are harmless. Otherwise check the preprocessing filters.",
    ),
    "narrow-dtype": Meaning(
        WARNING,
        "Larger ids wrapped round when they were stored.",
        "Preprocess with a dtype that holds the vocabulary.",
    ),
    "many-epochs": Meaning(
        WARNING,
        "Past about four epochs, repeated data teaches little and gets memorised.",
        "Lower its weight, or add data.",
    ),
    "train-valid-overlap": Meaning(
        WARNING,
        "The loss measured there is not held out.",
        "Give the streams ranges or corpora of their own.",
    ),
    "no-document-index": Meaning(
        WARNING,
        "GPT windows do not change, but a merge with it gets a broken table.",
        f"{REPAIR} --one-document-per-sequence",
    ),
    "odd-window-length": Meaning(
        WARNING,
        "Windows are usually seq_length + 1, with seq_length a power of two.",
        "Give --seq-length to check against it.",
    ),
}
"""Those that `verify` reports."""

CAUTION, ASSUMED, UNKNOWN_FLAG = "caution", "assumed", "unknown-flag"
_DOUBTS = {
    CAUTION: Meaning(WARNING, "", ""),
    ASSUMED: Meaning(ASSUMPTION, "", ""),
    UNKNOWN_FLAG: Meaning(ASSUMPTION, "", ""),
    REMARK: Meaning(REMARK, "", ""),
}
"""These limit how far the windows can be trusted, and are no fault of the run's."""
MEANINGS = CODES | _DOUBTS
