"""What was assumed, and could change a window of this run.

A setting that no source gave matters only if another value of it gives other windows. So the run
is planned again with each other value, and the plans are compared.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from batchlens.config import settings
from batchlens.config.config import Affects, Setting, as_flag
from batchlens.config.missing import known, or_missing
from batchlens.errors import BatchlensError
from batchlens.findings import assumptions as reasons
from batchlens.findings.codes import ASSUMED
from batchlens.findings.finding import Finding, relayed
from batchlens.run.agreement import same_order
from batchlens.run.evaluation_history import EvaluationHistory
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.run.stream import Stream
from batchlens.trainers.registry import BY_NAME

_OTHER_RANKS = ("2", "3", "5", "7")  # A batch may not divide by the first.
Streams = tuple[str, ...]


def assumptions_of(segment: Segment, streams: Streams = settings.STREAMS) -> list[Finding]:
    if not segment.plan.trainer:
        return []
    found: list[Finding] = []
    if segment.plan.loader:
        with suppress(BatchlensError):  # Reading a window will say what is wrong.
            found += segment.plan.loader.assumptions()
        return [*found, *_second_matches(segment, streams)]
    for setting, others, assumed in _open_questions(segment):
        if any(_changes_a_window(segment, streams, setting, other) for other in others):
            found.append(assumed)
    found += _unconfirmed_defaults(segment)
    found += _doubted_by_source(segment, streams)
    found += _second_matches(segment, streams)
    if "valid" in streams:
        found += _valid_starts(segment)
    return found


def alternatives_to(segment: Segment) -> Iterator[tuple[list[str], Segment]]:
    """Yield each other train order that an assumption rules out, after the flags that give it."""
    if not segment.plan.trainer or segment.plan.loader:  # No flag gives what a loader assumes.
        return
    values = {setting.flag: others for setting, others, _ in _open_questions(segment)}
    by_flag = {setting.flag: setting for setting in (*settings.OURS, *segment.config.values)}
    found: list[Segment] = []
    for assumed in assumptions_of(segment, ("train",)):
        setting = by_flag.get(assumed.flag or "")
        if not setting:
            continue
        for word in values.get(setting.flag) or _values_near(segment.config.known(setting)):
            if not _changes_a_window(segment, ("train",), setting, word):
                continue
            other = _with_value(segment, setting, word)
            if not any(_read_alike(other.stream(), earlier.stream()) for earlier in found):
                found.append(other)
                yield [setting.flag, word], other


def _values_near(value: object) -> list[str]:
    if type(value) is not int:
        return []
    return [str(other) for other in (2 * value, value // 2, value + 1)]


def _with_value(segment: Segment, setting: Setting[Any], word: str) -> Segment:
    flags = {"trainer": segment.plan.trainer, "trainer_version": segment.plan.version}
    return segment.assuming(**(flags | {setting.name: word}))


def uncovered(run: Run) -> Iterator[Finding]:
    """Yield the iterations whose jobs left no log."""
    for gap in run.history.gaps():
        yield reasons.no_log(gap.first, gap.last).taking(settings.JOB.flag, gap.job.number)


def _open_questions(segment: Segment) -> Iterator[tuple[Setting[Any], list[str], Finding]]:
    """Yield each setting that no source gave, the other values it could have, and what we took."""
    plan, config = segment.plan, segment.config
    if plan.version_assumed:
        others = [version for _, version in plan.candidates if version != plan.version]
        release = settings.TRAINER_VERSION
        yield release, others, reasons.release().taking(release.flag, plan.version)
    cpu, python = settings.TRAINER_CPU, settings.TRAINER_PYTHON
    if cpu not in config:
        yield cpu, ["arm"], reasons.processor().taking(cpu.flag, "x86")
    if python not in config:
        yield python, ["3.12"], reasons.python().taking(python.flag, "3.11")
    layout = plan.streams["train"].layout
    ranks = settings.DATA_PARALLEL_SIZE
    defaulted = config.known(ranks) and not config.states(ranks)
    logged = segment.run.log and not segment.run.log.has_curves_only
    if defaulted and layout and layout.ranks == 1 and not logged:
        yield ranks, list(_OTHER_RANKS), reasons.ranks().taking(ranks.flag, 1)


def _changes_a_window(segment: Segment, streams: Streams, setting: Setting[Any], word: str) -> bool:
    def differs() -> bool:
        other = _with_value(segment, setting, word)
        if other.plan == segment.plan:
            return False
        return not all(_read_alike(segment.stream(name), other.stream(name)) for name in streams)

    # The run cannot have had a value with which the trainer would have stopped.
    return bool(known(or_missing(differs, (BatchlensError,))))


def _read_alike(ours: Stream, theirs: Stream) -> bool:
    """Return whether the iterations read the same windows, as far as can be told."""
    if ours.plan.corpora == ():
        return True
    schedule = known(ours.schedule_or_missing)
    other_schedule = known(theirs.schedule_or_missing)
    if schedule and other_schedule and schedule.ranges != other_schedule.ranges:
        return False
    return same_order(ours, theirs, same_files=True) is not False


def _unconfirmed_defaults(segment: Segment) -> Iterator[Finding]:
    """Yield the default seed and split if the log has no arguments: it agrees with any values."""
    config, log = segment.config, segment.run.log
    if not log or log.has_arguments or log.has_curves_only or not segment.run.prefixes:
        return
    deciding: tuple[Setting[Any], ...] = settings.SEED, settings.SPLIT
    for setting in deciding:
        value = config.known(setting)
        if value is not None and not config.states(setting):
            yield reasons.default().taking(setting.flag, value)


def _doubted_by_source(segment: Segment, streams: Streams) -> Iterator[Finding]:
    """Yield the values that their source is unsure of, unless a log has the run's arguments."""
    if segment.run.log and segment.run.log.has_arguments:
        return
    harmless = {Affects.DISPLAY}
    if streams == ("train",):
        harmless.add(Affects.EVALUATION)
    for setting, given in segment.config.values.items():
        if not given.assumed:
            continue
        if type(given.value) is int:
            others = _values_near(given.value)
            matters = any(_changes_a_window(segment, streams, setting, other) for other in others)
        else:
            matters = setting.affects not in harmless
        if matters:
            yield relayed(ASSUMED, given.assumed).taking(setting.flag, str(given))
    yield from _left_out_by_source(segment, harmless)


def _left_out_by_source(segment: Segment, harmless: set[Affects]) -> Iterator[Finding]:
    """Yield the flags that a script passes only if its caller sets a variable."""
    inputs = segment.run.inputs
    for source in inputs.readings:
        for name, why in source.left_out.items():
            is_harmless = name in BY_NAME and BY_NAME[name].affects in harmless
            if not is_harmless and name not in inputs.said():
                yield relayed(ASSUMED, why).taking(as_flag(name), "not given")


def _second_matches(segment: Segment, streams: Streams) -> Iterator[Finding]:
    """Yield each relative path that leads to two corpora, since no source says where a job ran."""
    config = segment.config
    lists = (known(segment.plan.streams[name].corpora) or () for name in streams)
    for path in dict.fromkeys(corpus.path for corpora in lists for corpus in corpora):
        other = config.other_match(path)
        if other:
            chosen = os.path.abspath(config.corpus_prefix(path))
            reason = reasons.second_match(os.path.abspath(other))
            yield reason.taking(settings.PATH_MAP.flag, f"{path}={chosen}")


def _valid_starts(segment: Segment) -> Iterator[Finding]:
    """Yield where each job starts in the valid stream, if no source tells."""
    if not known(segment.plan.streams["valid"].corpora):
        return
    schedule = segment.stream("valid").known_schedule
    if not schedule:
        return
    history, log = segment.history, segment.run.log
    evaluations = EvaluationHistory(history)
    is_one_of_several = len(log.jobs if log else history.jobs) > 1
    for place, job in enumerate(history.jobs[: segment.places.stop]):
        why = evaluations.doubt_about_start(place)
        if not why or evaluations.stated_start(place) is not None:
            continue
        # The count must be the job's own, although the segment may begin later.
        own = segment.run.segment_at(job.resumed_after + 1).stream("valid").known_schedule
        later = own.between(job.resumed_after + 1, own.last) if own else []
        later = later or schedule.between(job.resumed_after + 1, schedule.last)
        if later:
            number = job.number if is_one_of_several else None
            yield why.taking(settings.CONSUMED_VALID_SAMPLES.flag, later[0].position, number)
