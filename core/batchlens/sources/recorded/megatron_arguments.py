"""The settings in the arguments that Megatron, its forks and GPT-NeoX print or save."""

import re

from batchlens.config.kinds import PATH
from batchlens.config.settings import (
    CONSUMED_TRAIN_SAMPLES,
    CONSUMED_VALID_SAMPLES,
    SPLIT,
    TOKENIZER_TYPE,
    TRAINER,
    TRAINER_CPU,
    TRAINER_PYTHON,
    TRAINER_VERSION,
)
from batchlens.errors import SettingError
from batchlens.sources.logs.dialects import UNREADABLE, literal
from batchlens.sources.logs.logged_job import CUT_VALUE, LoggedJob
from batchlens.sources.source_config import SourceConfig, as_words
from batchlens.trainers import TRAINERS
from batchlens.trainers.registry import BY_NAME

_LONGEST_LIST = 2**24
_WHOLE_BLOCK = 30  # Rows. A trainer prints over a hundred.
# What another rank appended to a row before its newline came.
_INTRUSION = re.compile(r"(?<=\S)(\[(Rank |rank|default|\d{4}-)| *> ).*")
_AFTER_A_CONSTANT = re.compile(r"^(True|False|None)[A-Z\d\[>].*")
_SPLIT = re.compile(r"[\d.,/ ]+|None")


def settings_of(job: LoggedJob) -> SourceConfig:
    _refuse_bert(job)
    source = SourceConfig()
    origin = job.path.name
    source.flags_seen = {name for name in job.arguments if name.isidentifier()}
    arguments = {name: _words(name, printed) for name, printed in job.arguments.items()}
    writers = (
        (kind, kind.evidence.version_in_log(arguments, job.first_line)) for kind in TRAINERS[::-1]
    )
    kind, version = next((writer for writer in writers if writer[1] is not None), (None, None))
    flags = dict(kind.evidence.flags_in_log(arguments) if kind else arguments)
    # A block that was cut short may have lost the very row that marks a later version.
    if kind and (job.arguments_whole or not arguments or "world_size" in arguments):
        flags |= {TRAINER.name: (kind.name,), TRAINER_VERSION.name: as_words(version or None)}
    if kind and version:
        flags |= kind.evidence.flags_in_lines(flags, version, job.lines.iteration, job.signs)
    # The arguments are listed before the checkpoint is loaded, so these rows always say 0.
    flags |= {CONSUMED_TRAIN_SAMPLES.name: (), CONSUMED_VALID_SAMPLES.name: ()}
    flags |= {TRAINER_CPU.name: as_words(job.cpu), TRAINER_PYTHON.name: as_words(job.python)}
    if flags.get("use_seq_len_plus_one_tokens") == ("False",):
        flags["no_seq_len_plus_one_tokens"] = ("True",)
    for name, words in flags.items():
        if words or name not in BY_NAME or BY_NAME[name].name not in source.values:
            source.set(name, words, origin, implied=True)

    expected = kind.evidence.always_logged if kind and len(arguments) > _WHOLE_BLOCK else ()
    lost = [setting.name for setting in expected if setting.name not in arguments]
    lost += [name for name, printed in job.arguments.items() if _is_cut(printed)]
    if not _SPLIT.fullmatch("".join(arguments.get(SPLIT.name) or ["None"])):
        lost.append(SPLIT.name)
    for name in lost:
        source.set(name, ["?"], origin, True, f"its row in {origin} is missing or damaged")
    if "curriculum seqlen" in job.first_line:
        source.set("curriculum_learning", ["true"], f"{origin}, which logs curriculum seqlen")
    return source


def _is_cut(printed: str) -> bool:
    return printed == CUT_VALUE or (printed.startswith("['") and "']" not in printed)


def _refuse_bert(job: LoggedJob) -> None:
    """Where no line names the kind of dataset, as in a checkpoint, only the tokenizer tells."""
    tokenizer = job.arguments.get(TOKENIZER_TYPE.name, "")
    if not job.dataset_kind and tokenizer.startswith("BertWordPiece"):
        raise SettingError(
            f"{job.path.name} is of a BERT or T5 run, judging by its {tokenizer} tokenizer, and "
            "only GPT datasets are modelled. If it is a GPT run, give its log or its flags instead"
        )


def _words(name: str, printed: str) -> tuple[str, ...]:
    if not (name in BY_NAME and BY_NAME[name].kind is PATH):
        printed = _INTRUSION.sub("", printed)
    printed = _AFTER_A_CONSTANT.sub(r"\1", printed)
    is_list = printed.startswith("[") and len(printed) < _LONGEST_LIST
    if is_list:
        value = literal(printed)
        if value is not UNREADABLE:
            return as_words(value)
    return () if printed in ("None", "") else (printed,)
