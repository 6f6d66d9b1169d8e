"""Holding a checkpoint against the settings, and the records of one run against each other."""

from collections.abc import Iterator
from itertools import combinations, product
from pathlib import PurePath
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Affects, Setting, SettingValue
from batchlens.config.kinds import PATH, PATHS, is_number
from batchlens.config.missing import known, settled
from batchlens.errors import BatchlensError
from batchlens.run.run import Run
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.readers import log
from batchlens.sources.source_config import SourceConfig
from batchlens.trainers.bigscience import SKIP_RANGES
from batchlens.trainers.choosing import BY_NAME
from batchlens.trainers.megatron import FULL_VALIDATION

# These change as a job runs.
_NOT_COMPARED = (settings.CONSUMED_TRAIN_SAMPLES, SKIP_RANGES)
# With the second setting, the trainer fills the first one in.
_FILLED_IN: dict[Setting[Any], Setting[Any]] = {
    settings.TRAIN_ITERS: settings.TRAIN_SAMPLES,
    settings.EVAL_ITERS: FULL_VALIDATION,
}


def against_checkpoint(run: Run) -> list[str]:
    """What cannot be worked out cannot contradict, and is left out."""
    counts = known(settled(lambda: list(_counts(run)), (BatchlensError,))) or []
    return [*counts, *_disagreements(run, with_checkpoint=True)]


def between_records(run: Run) -> list[str]:
    """Return what the sources that record the run, other than a checkpoint, disagree on."""
    return list(_disagreements(run, with_checkpoint=False))


def checkpoint_cautions(run: Run) -> Iterator[str]:
    saved, logs, start = run.inputs.checkpoint, run.inputs.log, run.history.checkpoint_start
    if saved and not (logs and logs.jobs[0].arguments):
        yield from saved.unseen
    if saved and start and run.plan.inherits_counts:
        yield (
            f"{run.plan} keeps a checkpoint's consumed samples {run.plan.inherits_counts}. "
            f"Counting back from {saved.path.name}, this run began at sample {start.consumed:,}. "
            f"If a restart changed its batch sizes, give {settings.CONSUMED_TRAIN_SAMPLES.flag}"
        )


def _counts(run: Run) -> Iterator[str]:
    saved, logs, history = run.inputs.checkpoint, run.inputs.log, run.history
    if not (saved and saved.iteration) or (logs and not logs.complete):
        return
    start = None if run.plan.inherits_counts else history.checkpoint_start
    if start:
        schedule = history.jobs[0].training(Resume())
    else:
        schedule = history.schedules[history.number_at(saved.iteration)]
    if saved.iteration > schedule.last and not schedule.ending:
        yield (
            f"{saved.path.name} was saved after iteration {saved.iteration:,}, but these settings "
            f"end the run at {schedule.last:,}. Check the run's length"
        )
    batch = schedule.at(saved.iteration)
    if not batch or saved.consumed_samples in (None, batch.consumed_after):
        return
    if not start:
        advice = (
            "So the run had other batch sizes or another start, and these windows are wrong. "
            "Check the batch flags, and name the logs or event files of all its jobs"
        )
    elif start.iteration:
        advice = (
            f"So an earlier job had other batch sizes. From iteration {start.iteration + 1:,} on "
            "this view follows the checkpoint's count. Earlier windows may be wrong: for those, "
            "name the logs or event files of all the run's jobs"
        )
    else:
        advice = (
            "So the job began with another checkpoint's count, and this view starts there. To "
            f"confirm that, give {settings.CONSUMED_TRAIN_SAMPLES.flag} {start.consumed}"
        )
    yield (
        f"{saved.path.name} gives the consumed samples after iteration {saved.iteration} as "
        f"{saved.consumed_samples}, but these settings give {batch.consumed_after}. {advice}"
    )


def _disagreements(run: Run, with_checkpoint: bool) -> Iterator[str]:
    for one, other in combinations(run.inputs.records, 2):
        if bool(one.checkpoint or other.checkpoint) == with_checkpoint:
            jobs = product(_jobs_to_compare(one, other), _jobs_to_compare(other, one))
            # Unless a checkpoint says which job is meant, it is enough that one job agrees.
            yield from min((list(_differences(*pair)) for pair in jobs), key=len, default=[])


def _jobs_to_compare(record: SourceConfig, other: SourceConfig) -> list[SourceConfig]:
    if not record.log:
        return [record]
    if not record.log.complete:  # The job that is meant may not have been read yet.
        return []
    jobs = record.log.surviving
    if other.checkpoint:
        jobs = [(began, job) for began, job in jobs if began < other.checkpoint.iteration][-1:]
    return [log.settings_of(job) for _, job in jobs if job.arguments]


def _differences(one: SourceConfig, other: SourceConfig) -> Iterator[str]:
    for name in sorted(one.values.keys() & other.values.keys() & BY_NAME.keys()):
        setting, ours, theirs = BY_NAME[name], one.values[name], other.values[name]
        matters = setting.affects is not Affects.DISPLAY or setting is settings.TRAINER
        if not matters or setting in _NOT_COMPARED or setting.kind is PATH:
            continue
        if _is_filled_in(setting, one) or _is_filled_in(setting, other):
            continue
        # A file that someone wrote may spell out what a trainer's own list leaves empty.
        if not (ours.words and theirs.words) and not (ours.implied and theirs.implied):
            continue
        meanings = [_meaning(setting, given) for given in (ours, theirs)]
        if None not in meanings and meanings[0] != meanings[1]:
            yield (
                f"{ours.origin} gives {name} as {_shown(ours)}, but {theirs.origin} gives "
                f"{_shown(theirs)}. They are of different runs, or of jobs between which it "
                "changed: name only sources of one run, with the logs of all its jobs"
            )


def _is_filled_in(setting: Setting[Any], record: SourceConfig) -> bool:
    cause = record.values.get(_FILLED_IN[setting].name) if setting in _FILLED_IN else None
    return bool(cause and cause.words not in ((), ("False",)))


def _meaning(setting: Setting[Any], given: SettingValue) -> object:
    """Return what to compare, which is None if the value is not known."""
    if given.unknown or not given.words:
        return None if given.unknown else False
    if setting.kind is PATHS:  # Corpora may have moved to another folder.
        return [float(word) if is_number(word) else PurePath(word).name for word in given.words]
    if setting is settings.SPLIT:
        return " ".join(given.words).replace(",", " ").replace("/", " ").split()
    return known(settled(lambda: setting.read(given.words), (BatchlensError,)))


def _shown(given: SettingValue) -> str:
    text = str(given) if given.words else "None"
    return text if len(text) <= 200 else f"{text[:200]}…"
