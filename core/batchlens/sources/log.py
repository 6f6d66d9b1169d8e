"""A training log as a source."""

import ast
import re
import warnings
from pathlib import Path

from batchlens.settings import SEED, SPLIT, TRAINER, TRAINER_VERSION
from batchlens.sources.log_reader import ITERATION, chunks_of, read_logs
from batchlens.sources.log_setup import ARGUMENTS_START
from batchlens.sources.reading import Reading, as_words
from batchlens.sources.training_log import Job
from batchlens.trainers import TRAINERS, unmodelled
from batchlens.trainers.choosing import BY_NAME
from batchlens.values import PATH

_WHOLE_BLOCK = 30  # Rows. A trainer prints over a hundred.
# What another rank appended to a row before its newline came.
_INTRUSION = re.compile(r"(?<=\S)(\[(Rank |rank|default|\d{4}-)| *> ).*")


def recognises(path: Path, head: str) -> bool:
    if head.startswith("#!"):
        return False
    return any(
        ARGUMENTS_START.search(chunk) or ITERATION.search(chunk) for chunk in chunks_of(path)
    )


def read(paths: list[Path], quickly: bool) -> Reading:
    reading = Reading(log=read_logs(paths, beginning_only=quickly))
    for path in paths:
        reading.lies_at(path)
    return reading


def settings_of(job: Job) -> Reading:
    reading, origin = Reading(), job.path.name
    unmodelled.refuse_programs([job.program])
    arguments = {name: _words(name, printed) for name, printed in job.arguments.items()}
    flags = dict(arguments)
    for kind in reversed(TRAINERS):
        if (version := kind.version_in_log(arguments, job.first_line)) is not None:
            flags = dict(kind.flags_in_log(arguments))
            # A block that was cut short may have lost the very row that marks a later version.
            if job.arguments_whole or not arguments or "world_size" in arguments:
                flags[TRAINER.name], flags[TRAINER_VERSION.name] = (
                    (kind.name,),
                    as_words(version or None),
                )
            break
    for name, words in flags.items():
        if words or BY_NAME.get(name) is None or BY_NAME[name].name not in reading.said:
            reading.say(name, words, origin, implied=True)
    if len(arguments) > _WHOLE_BLOCK:
        for setting in (SEED, SPLIT):
            if setting.name not in arguments:
                reading.say(setting.name, ["?"], origin, True, f"its row is missing from {origin}")
    if "curriculum seqlen" in job.first_line:
        reading.say("curriculum_learning", ["true"], f"{origin}, which logs curriculum seqlen")
    return reading


def _words(name: str, printed: str) -> tuple[str, ...]:
    if not (name in BY_NAME and BY_NAME[name].kind is PATH):
        printed = _INTRUSION.sub("", printed)
    if printed.startswith("[") and len(printed) < 2**24:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return as_words(ast.literal_eval(printed))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass  # The setting's own reader will say what is wrong, if it is needed.
    return () if printed in ("None", "") else (printed,)
