"""Comparing the settings in the sources that record one run, such as a log and a checkpoint."""

from collections.abc import Iterator
from itertools import combinations, product
from pathlib import PurePath
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Affects, Setting, SettingValue
from batchlens.config.kinds import PATH, PATHS, is_number
from batchlens.config.missing import known, or_missing
from batchlens.errors import BatchlensError
from batchlens.findings import contradictions
from batchlens.findings.contradictions import Difference
from batchlens.findings.finding import Finding
from batchlens.run.run import Run
from batchlens.sources.source_config import SourceConfig
from batchlens.trainers.bigscience import SKIP_RANGES
from batchlens.trainers.megatron import FULL_VALIDATION
from batchlens.trainers.registry import BY_NAME

# These change as a job runs.
_NOT_COMPARED = (settings.CONSUMED_TRAIN_SAMPLES, SKIP_RANGES)
# With the second setting, the trainer fills the first one in.
_FILLED_IN: dict[Setting[Any], Setting[Any]] = {
    settings.TRAIN_ITERS: settings.TRAIN_SAMPLES,
    settings.EVAL_ITERS: FULL_VALIDATION,
}


def between_records(run: Run) -> Iterator[Finding]:
    """Yield what two sources disagree on."""
    for one, other in combinations(run.inputs.records, 2):
        if one.log and other.log:  # A log and its event files are compared job by job.
            continue
        jobs = product(_jobs_to_compare(run, one, other), _jobs_to_compare(run, other, one))
        # Unless a checkpoint says which job is meant, it is enough that one job agrees.
        for difference in min((differences(*pair) for pair in jobs), key=len, default=[]):
            if one.checkpoint or other.checkpoint:
                yield contradictions.with_checkpoint(difference)
            else:
                yield contradictions.between_logs(difference)


def _jobs_to_compare(run: Run, record: SourceConfig, other: SourceConfig) -> list[SourceConfig]:
    if not record.log:
        return [record]
    if not record.log.complete:  # The job that is meant may not have been read yet.
        return []
    jobs = record.log.jobs
    if other.checkpoint:
        jobs = [run.inputs.saver] if run.inputs.saver else []
    return [run.inputs.settings_logged(job) for job in jobs if job.arguments]


def differences(one: SourceConfig, other: SourceConfig) -> list[Difference]:
    """Return the settings that decide the data, and to which two sources give other values."""
    found = []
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
            found.append(Difference(name, _stated(ours), _stated(theirs)))
    return found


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
    return known(or_missing(lambda: setting.read(given.words), (BatchlensError,)))


def _stated(given: SettingValue) -> tuple[str, str]:
    return given.origin, str(given) if given.words else "None"
