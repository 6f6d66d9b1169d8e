"""A training log as a source."""

import ast
import re
import warnings
from pathlib import Path

from batchlens.common import limits
from batchlens.config.kinds import PATH
from batchlens.config.settings import (
    CONSUMED_TRAIN_SAMPLES,
    CONSUMED_VALID_SAMPLES,
    SPLIT,
    TRAINER,
    TRAINER_CPU,
    TRAINER_PYTHON,
    TRAINER_VERSION,
)
from batchlens.sources import bridge_log, nemo_log
from batchlens.sources.logs import dialects
from batchlens.sources.logs.iteration_lines import ITERATION
from batchlens.sources.logs.log_file import chunks_of
from batchlens.sources.logs.setup import ARGUMENTS_START
from batchlens.sources.logs.training_log import CUT_VALUE, LoggedJob
from batchlens.sources.source_config import ReadOptions, SourceConfig, as_words
from batchlens.trainers import TRAINERS, unmodelled
from batchlens.trainers.choosing import BY_NAME

_BLANK_CHUNK = 2**20  # What a chunk counts for if it held nothing but NULs.
_WHOLE_BLOCK = 30  # Rows. A trainer prints over a hundred.
# What another rank appended to a row before its newline came.
_INTRUSION = re.compile(r"(?<=\S)(\[(Rank |rank|default|\d{4}-)| *> ).*")
_AFTER_A_CONSTANT = re.compile(r"^(True|False|None)[A-Z\d\[>].*")
_SPLIT = re.compile(r"[\d.,/ ]+|None")


def recognises(path: Path, head: str) -> bool:
    # A script may quote an iteration line, and a job may print its script before it starts.
    signs = [ARGUMENTS_START, *dialects.SIGNS, *(() if head.startswith("#!") else [ITERATION])]
    searched = 0
    for chunk in chunks_of(path):
        if any(sign.search(chunk) for sign in signs):
            return True
        if (searched := searched + (len(chunk) or _BLANK_CHUNK)) > limits.LOG_PREAMBLE_BYTES:
            break
    return False


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    from batchlens.sources.logs.follower import read_logs  # Most commands are given no log.

    log = read_logs(paths, beginning_only=options.quickly)
    reading = SourceConfig(log=log)
    if any(map(dialects.writer_of, log.jobs)):  # These have no row for the ranks.
        reading.lacks_ranks = paths[0].name
    reading.cautions = list(dict.fromkeys(filter(None, map(bridge_log.caution_for, log.jobs))))
    for path in paths:
        reading.lies_at(path)
    return reading


def settings_of(job: LoggedJob) -> SourceConfig:
    reading, origin = SourceConfig(), job.path.name
    unmodelled.refuse_programs([job.program])
    unmodelled.refuse_dataset_kind(job.dataset_kind, origin)
    if writer := dialects.writer_of(job):
        if writer == dialects.NEMO_1:
            raise unmodelled.nemo_1(origin)
        is_bridge = writer == dialects.BRIDGE
        reading = bridge_log.settings_of(job) if is_bridge else nemo_log.settings_of(job)
        reading.set(TRAINER_CPU.name, as_words(job.cpu), origin, implied=True)
        return reading
    reading.flags_seen = {name for name in job.arguments if name.isidentifier()}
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
        if words or name not in BY_NAME or BY_NAME[name].name not in reading.values:
            reading.set(name, words, origin, implied=True)

    expected = kind.evidence.always_logged if kind and len(arguments) > _WHOLE_BLOCK else ()
    lost = [setting.name for setting in expected if setting.name not in arguments]
    lost += [name for name, printed in job.arguments.items() if printed == CUT_VALUE]
    if not _SPLIT.fullmatch("".join(arguments.get(SPLIT.name) or ["None"])):
        lost.append(SPLIT.name)
    for name in lost:
        reading.set(name, ["?"], origin, True, f"its row in {origin} is missing or damaged")
    if "curriculum seqlen" in job.first_line:
        reading.set("curriculum_learning", ["true"], f"{origin}, which logs curriculum seqlen")
    return reading


def _words(name: str, printed: str) -> tuple[str, ...]:
    if not (name in BY_NAME and BY_NAME[name].kind is PATH):
        printed = _INTRUSION.sub("", printed)
    printed = _AFTER_A_CONSTANT.sub(r"\1", printed)
    if printed.startswith("[") and len(printed) < 2**24:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return as_words(ast.literal_eval(printed))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass  # The setting's own reader will say what is wrong, if it is needed.
    return () if printed in ("None", "") else (printed,)
