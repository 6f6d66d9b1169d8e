"""Putting a run's jobs together from its logs and its checkpoints.

A log shows its jobs. A checkpoint belongs to the job that logged its save. The others are put into
jobs by their configs: one whose config differs from the last begins a new job. A job has the
settings of a checkpoint that it saved or, if it saved none, those nearest to hand, with what its
log says of them.
"""

import shlex
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from batchlens.config import settings as shared
from batchlens.config.config import Setting
from batchlens.findings import contradictions
from batchlens.findings.finding import Finding
from batchlens.sources.logs.job_tree import link
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.readers import core_keys, olmo_keys
from batchlens.trainers.olmo.readers.log_text import LoggedPart, step_in
from batchlens.trainers.olmo.readers.run_config import RunConfig
from batchlens.trainers.olmo.readers.saved_files import SavedConfig, changed_length
from batchlens.trainers.olmo.record import Start

_OF_ONE_JOB: tuple[Setting[Any], ...] = (
    *(shared.GLOBAL_BATCH_SIZE, shared.MICRO_BATCH_SIZE, shared.DATA_PARALLEL_SIZE),
    *(own.FAST_FORWARD, own.FIRST_EPOCH, own.STOP_AT, own.MAX_DURATION),
)


@dataclass(eq=False)
class Job:
    after: int
    part: LoggedPart | None = None
    checkpoints: list[SavedConfig] = field(default_factory=list)
    start_is_known: bool = True
    logged: LoggedJob = field(init=False)
    parent: "Job | None" = None
    source: SavedConfig = field(init=False)
    """Where its settings come from."""
    config: RunConfig = field(init=False)
    printed: RunConfig | None = None
    starts: tuple[Start, ...] = ()

    @property
    def reached(self) -> int:
        logged = [*self.part.figures, *self.part.saves] if self.part else []
        return max([self.after, *logged, *(saved.iteration for saved in self.checkpoints)])


@dataclass
class Sources:
    parts: Sequence[LoggedPart]
    checkpoints: Sequence[SavedConfig]
    """Ascending."""
    named_config: SavedConfig | None
    folder_config: SavedConfig | None
    checkpoint_at: Callable[[str], SavedConfig | None]
    """Reads the checkpoint at a path that a job loaded, if it is still there."""


def jobs_of(sources: Sources) -> list[Job]:
    """Return the jobs in the order that they started, each with its parent and its settings."""
    jobs = _logged_jobs(sources.parts)
    for saved in _given_to_savers(sources.checkpoints, jobs):
        _place(saved, sources.checkpoints, jobs)
    if not jobs:
        only = sources.named_config or sources.folder_config
        assert only
        loaded = step_in(only.config.load_path)
        jobs = [Job(loaded or 0, start_is_known=loaded is not None or only.config.begins_anew)]
    for job in jobs:
        job.logged = _as_logged(job)
    by_log = dict(zip(link([job.logged for job in jobs]), jobs, strict=True))
    for job in jobs:
        job.parent = by_log[job.logged.parent] if job.logged.parent else None
        _find_settings(job, sources)
        _find_starts(job, sources)
        _describe(job)
    return jobs


# From the logs.


def _logged_jobs(parts: Sequence[LoggedPart]) -> list[Job]:
    ran = [part for part in parts if part.figures or part.saves]
    ran = ran or [part for part in parts if part.shows_start][-1:]
    found = [Job(_began_after(part), part) for part in ran]
    if all(part.started for part in ran):
        found.sort(key=lambda job: (job.part and job.part.started, job.after))
    else:
        found.sort(key=lambda job: job.after)
    jobs: list[Job] = []
    for job in found:
        whole = next((other for other in reversed(jobs) if _is_part_of(job, other)), None)
        if whole and whole.part and job.part:
            whole.part = _joined(whole.part, job.part)
        else:
            jobs.append(job)
    return jobs


def _began_after(part: LoggedPart) -> int:
    steps = sorted(part.figures)
    stated = part.resumed_after
    if stated is None and not part.is_core:
        stated = step_in(part.loaded)
    if not steps:
        return stated or 0
    interval = int(np.diff(steps[:3]).max(initial=1))
    inferred = max(0, steps[0] - 1) // interval * interval
    if stated is not None and stated < steps[0]:
        return stated
    # With no word of a checkpoint, or with the trainer's state reset, it began at 0.
    is_new = part.shows_start and (not part.loaded or stated is not None or part.is_core)
    return 0 if is_new else inferred


def _is_part_of(job: Job, earlier: Job) -> bool:
    """Return whether it is another node's file, a copy, or the rest of a log that was rotated."""
    part, whole = job.part, earlier.part
    if not (part and whole) or part.path == whole.path:
        return False
    if not part.shows_start and earlier.after <= job.after <= earlier.reached:
        return job.after == earlier.reached or part.started <= whole.last_line_at
    if job.after != earlier.after:
        return False
    if part.started and whole.started:
        return part.started < whole.last_line_at or part.started == whole.started
    return part.figures.keys() == whole.figures.keys()


def _joined(whole: LoggedPart, part: LoggedPart) -> LoggedPart:
    both = copy(whole)
    both.figures = dict(whole.figures)
    for step, row in part.figures.items():
        if step not in both.figures or np.isnan(both.figures[step][0]):
            both.figures[step] = row
    both.saves = part.saves | whole.saves
    both.epochs = part.epochs | whole.epochs
    both.printed = whole.printed or part.printed
    both.last_line_at = max(whole.last_line_at, part.last_line_at)
    return both


# From the checkpoints.


def _given_to_savers(checkpoints: Sequence[SavedConfig], jobs: list[Job]) -> list[SavedConfig]:
    """Give each checkpoint to the last logged job that saved it. Return the others."""
    reached = {job: job.reached for job in jobs}
    others = []
    for saved in checkpoints:
        savers = [job for job in jobs if job.part and saved.iteration in job.part.saves]
        runners = [job for job in jobs if job.after < max(1, saved.iteration) <= reached[job]]
        if savers or runners:
            (savers or runners)[-1].checkpoints.append(saved)
        else:
            others.append(saved)
    return others


def _place(saved: SavedConfig, checkpoints: Sequence[SavedConfig], jobs: list[Job]) -> None:
    """Add a checkpoint that no log covers to the job that has its config, or to a new one."""
    config = saved.config
    place = checkpoints.index(saved)
    previous = checkpoints[place - 1] if place else None
    for job in reversed(jobs):
        last = job.checkpoints[-1] if job.checkpoints else None
        # Only OLMo's config tells one job from another, by what it loaded.
        may_go_on = last is previous or config.trainer == own.OLMO
        if last and may_go_on and not job.part and last.config.job == config.job:
            job.checkpoints.append(saved)
            return
    after = step_in(config.load_path)
    is_known = after is not None and after <= saved.iteration
    if after is None or not is_known:
        after = previous.iteration if previous else 0
    new = Job(after, None, [saved], start_is_known=is_known or not config.load_path)
    later = [number for number, job in enumerate(jobs) if job.after >= max(1, saved.iteration)]
    jobs.insert(min(later, default=len(jobs)), new)


def _as_logged(job: Job) -> LoggedJob:
    part = job.part
    logged = LoggedJob(part.path if part else Path(), began_after=job.after, checkpoint=job.after)
    logged.saved = {saved.iteration for saved in job.checkpoints}
    if part:
        logged.lines, logged.started = part.lines(), part.started
        logged.last_line_at, logged.prints_loss = part.last_line_at, True
        logged.saved |= part.saves.keys()
        if not part.shows_start:
            logged.checkpoint = None  # It may be only an excerpt.
    logged.saved.discard(0)
    return logged


# Each job's settings and start.


def _find_settings(job: Job, sources: Sources) -> None:
    part = job.part
    keys = part.printed_keys() if part else None
    if part and keys:
        job.printed = olmo_keys.config_of(keys, part.path.name)
    if job.checkpoints:
        job.source = job.checkpoints[-1]
        job.config = job.source.config.copy()
    else:
        job.source = _nearest_config(job, sources)
        job.config = job.source.config.copy()
        if part:
            _take_from_log(job, part)
    config = job.config
    if job.parent and config.trainer == own.OLMO_CORE:
        old, new = (each.number(shared.SEQ_LENGTH) for each in (job.parent.config, config))
        if old != new:
            raise changed_length(config.origin, old, new)
        if not job.checkpoints:  # The checkpoint's seed overrides the config's.
            config.set(shared.SEED, job.parent.config.words.get(shared.SEED.name))
    loaded_nothing = not (job.after or config.load_path or config.begins_anew)
    if loaded_nothing and (job.checkpoints or part):
        config.set(own.FAST_FORWARD, None)
    if config.stop_after is not None and not config.number(own.STOP_AT):
        config.set(own.STOP_AT, job.after + config.stop_after)


def _nearest_config(job: Job, sources: Sources) -> SavedConfig:
    if sources.named_config:
        return sources.named_config
    if job.part and job.printed:
        return SavedConfig(job.part.path, job.printed)
    if job.parent:
        return replace(job.parent.source, config=job.parent.config)
    for saved in filter(None, [sources.folder_config, *sources.checkpoints]):
        return saved
    assert job.part
    config = RunConfig(own.OLMO_CORE if job.part.is_core else own.OLMO, job.part.path.name)
    why = f"{config.origin} holds no settings, and the run's config or checkpoint was not named"
    for setting in (shared.DATA_PATH, shared.SEED, shared.SEQ_LENGTH, shared.GLOBAL_BATCH_SIZE):
        config.set_unknown(setting, why)
    return SavedConfig(job.part.path, config)


def _take_from_log(job: Job, part: LoggedPart) -> None:
    config, printed = job.config, job.printed
    if printed:
        for setting in _OF_ONE_JOB:
            config.set(setting, printed.words.get(setting.name))
        config.load_path, config.keeps_offset = printed.load_path, printed.keeps_offset
        config.begins_anew = printed.begins_anew
    elif part.shows_start and not part.is_core:
        config.set(own.FAST_FORWARD, part.fast_forward or None)
    if part.ranks:
        config.set(shared.DATA_PARALLEL_SIZE, part.ranks)
    if part.batch_tokens and config.number(shared.SEQ_LENGTH):
        core_keys.set_in_windows(config, shared.GLOBAL_BATCH_SIZE, part.batch_tokens)


def _find_starts(job: Job, sources: Sources) -> None:
    config, parent = job.config, job.parent
    loaded = None
    if parent:
        loaded = next((c for c in parent.checkpoints if c.iteration == job.after), None)
    path = (job.part and job.part.loaded) or config.load_path
    if job.after and not parent and path:
        loaded = sources.checkpoint_at(path)
    if loaded and loaded.iteration != job.after:
        loaded = None
    earlier = parent.starts if parent else ()
    if loaded and not parent:
        earlier = (Start(batch_size=loaded.config.number(shared.GLOBAL_BATCH_SIZE)),)
    if loaded and not _shuffle_alike(loaded, job.source):
        earlier = ()
    start = Start(
        after=job.after,
        batch_size=config.number(shared.GLOBAL_BATCH_SIZE),
        fast_forward=config.number(own.FAST_FORWARD) or 0,
        epoch=config.number(own.FIRST_EPOCH),
        keeps_offset=config.keeps_offset,
        loaded=loaded.counters if loaded else None,
        saved=tuple(filter(None, (saved.counters for saved in job.checkpoints))),
        logged_entry=job.part.entry if job.part else None,
        is_known=job.start_is_known,
    )
    job.starts = (*earlier, start)


def _shuffle_alike(one: SavedConfig, other: SavedConfig) -> bool:
    if one.fingerprint and other.fingerprint:
        return one.fingerprint.digest == other.fingerprint.digest
    return one.config.data == other.config.data


def _describe(job: Job) -> None:
    logged, config = job.logged, job.config
    if not job.part:
        logged.path = job.source.path
    logged.arguments = {name: shlex.join(words) for name, words in config.words.items() if words}
    logged.arguments["save"] = config.save_folder or "None"
    logged.arguments_whole = True
    logged.losses_are_own = True
    words = config.words.get(own.STEPS_TO_SKIP.name)
    if not words:
        return
    skipped = np.zeros(len(logged.lines.iteration), bool)
    for first, last in own.STEPS_TO_SKIP.read(words):
        skipped |= (logged.lines.iteration >= first) & (logged.lines.iteration <= last)
    logged.lines = logged.lines.select(~skipped)  # A skipped step is announced like any other.


def disagreements(job: Job) -> tuple[Finding, ...]:
    """Return what the config that a job printed says otherwise than its config file."""
    if not job.printed:
        return ()
    compared: list[Setting[Any]] = [shared.SEED, shared.SEQ_LENGTH, own.DTYPE]
    compared += [shared.GLOBAL_BATCH_SIZE]
    if not job.config.words.get(own.EXPAND_GLOB.name):
        compared.append(shared.DATA_PATH)
    found = []
    for setting in compared:
        values = []
        for config in (job.printed, job.config):
            values.append([PurePath(word).name for word in config.words.get(setting.name, ())])
        if all(values) and values[0] != values[1]:
            origins = job.printed.origin, job.config.origin
            found.append(contradictions.printed_config(*origins, setting.name))
    return tuple(found)
