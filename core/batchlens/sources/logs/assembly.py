"""Putting jobs together from the parts that files hold.

A job is not a file. The first node prints the arguments and the saves, the last one prints the
iterations, standard error has the failure, and `tee` repeats any of them. Parts with arguments
are joined first, by their start. Then each part without arguments looks for its job, by its time
and by where it begins.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from batchlens.sources.logs import dialects
from batchlens.sources.logs.events import Events
from batchlens.sources.logs.failures import Report
from batchlens.sources.logs.job_tree import inherit_arguments
from batchlens.sources.logs.lines import Lines
from batchlens.sources.logs.logged_job import LoggedJob, changes_between

_NODES_APART = timedelta(seconds=60)  # The nodes of one job print their first time within this.


@dataclass(eq=False)
class Part:
    job: LoggedJob
    events: Events
    files: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.files.add(self.job.path)

    @property
    def has_lines(self) -> bool:
        return bool(len(self.job.lines.iteration))

    @property
    def has_trained(self) -> bool:
        return self.has_lines or bool(self.events.reports or self.events.saved)


def assemble(files: list[list[Part]]) -> list[LoggedJob]:
    """Return the jobs in the order that they started."""
    parts = [part for file in files for part in file]
    dialects.join_halves([part.job for part in _as_they_started(parts)])
    jobs = _joined_by_start([part for part in parts if part.job.arguments])
    headless = [part for part in parts if not part.job.arguments]
    jobs = _with_lines(jobs, [part for part in headless if _is_more_than_errors(part)])
    place = {part: number for number, part in enumerate(parts)}
    jobs = _as_they_started(sorted(jobs, key=place.__getitem__))
    for errors in headless:
        if not _is_more_than_errors(errors):
            _share_reports(errors, jobs)
    # Bridge and NeMo leave a file for each rank, which shows no start of its own.
    started = [part for part in jobs if part.has_trained or part.job.arguments_whole]
    return _finished(started or jobs[-1:])


def _is_more_than_errors(part: Part) -> bool:
    return part.has_lines or part.job.checkpoint is not None


def _finished(parts: list[Part]) -> list[LoggedJob]:
    jobs = [part.job for part in parts]
    inherit_arguments(jobs)
    prints_loss = any(job.prints_loss for job in jobs)
    for part in parts:
        job = part.job
        part.events.add_to(job)
        if not prints_loss:  # Then a line without one is no sign of a NaN.
            job.lines = job.lines._replace(loss=np.full_like(job.lines.loss, np.nan))
    return jobs


# Parts with arguments.


def _joined_by_start(parts: list[Part]) -> list[Part]:
    by_checkpoint: dict[int, list[Part]] = defaultdict(list)
    jobs = []
    for part in parts:
        others = by_checkpoint[part.job.resumed_after]
        for other in others:
            if _is_same_start(other, part):
                _absorb(other, part)
                break
        else:
            others.append(part)
            jobs.append(part)
    return jobs


def _is_same_start(one: Part, other: Part) -> bool:
    if one.files & other.files:
        return False
    times = _time(one.job.started), _time(other.job.started)
    if times[0] and times[1] and abs(times[0] - times[1]) > _NODES_APART:
        return False
    if _failed_sooner(one, other) or _failed_sooner(other, one):
        return False
    if changes_between(one.job.arguments, other.job.arguments):
        return False
    return _losses_agree(one.job.lines, other.job.lines)


def _time(printed: str) -> datetime | None:
    try:
        return datetime.fromisoformat(printed)
    except ValueError:
        return None


def _failed_sooner(part: Part, other: Part) -> bool:
    """Return whether a failure ended one at an iteration that the other went past."""
    ends = [report.iteration or report.after for report in part.events.reports if report.fatal]
    if not (ends and ends[-1]) or part.job.lines.last == other.job.lines.last:
        return False
    return ends[-1] + 1 < (other.job.lines.last or 0)


def _losses_agree(one: Lines, other: Lines) -> bool:
    _, ours, theirs = np.intersect1d(one.iteration, other.iteration, return_indices=True)
    ours, theirs = one.loss[ours], other.loss[theirs]
    both_known = np.isfinite(ours) & np.isfinite(theirs)
    return bool((ours == theirs)[both_known].all())


def _absorb(whole: Part, part: Part) -> None:
    fuller, other = sorted((whole.job, part.job), key=_setup_size, reverse=True)
    earliest = min((fuller, other), key=lambda job: job.lines.first or np.inf)
    whole.job = replace(
        fuller,
        lines=_united(fuller, other),
        first_line=earliest.first_line,
        first_prefix=earliest.first_prefix,
        train_iters=earliest.train_iters,
        prints_loss=fuller.prints_loss or other.prints_loss,
        checkpoint=other.checkpoint if fuller.checkpoint is None else fuller.checkpoint,
        started=fuller.started or other.started,
        last_line_at=max(fuller.last_line_at, other.last_line_at),
    )
    whole.events = whole.events.joined(part.events)
    whole.files |= part.files


def _setup_size(job: LoggedJob) -> tuple[bool, int, int, int, str]:
    """The path comes last, so that the order of naming the files does not matter."""
    figures = len(job.requests) + len(job.datasets)
    return job.arguments_whole, len(job.arguments), figures, len(job.lines.iteration), str(job.path)


def _united(one: LoggedJob, other: LoggedJob) -> Lines:
    """A rank that does not know the loss prints none, which must not pass for a NaN."""
    if one.prints_loss:
        return other.lines.overlaid(one.lines)
    return one.lines.overlaid(other.lines)


# Parts without arguments.


def _with_lines(jobs: list[Part], headless: list[Part]) -> list[Part]:
    """Give each part to its job. One that has none is a job that printed no arguments."""
    jobs = list(_as_they_started(jobs))
    if all(part.job.started for part in headless):
        headless = sorted(headless, key=lambda part: part.job.started)
    for part in headless:
        owner = _owner_of(part, jobs)
        if not owner:
            jobs.append(part)
            continue
        for following in jobs[jobs.index(owner) + 1 :]:
            if _goes_on_in(part, owner, following):
                rest = _cut(part, following.job.resumed_after)
                _absorb(owner, part)
                owner, part = following, rest
        _absorb(owner, part)
    return jobs


def _owner_of(part: Part, jobs: list[Part]) -> Part | None:
    time = part.job.started
    if time and all(job.job.started for job in jobs):
        begun = [job for job in jobs if job.job.started <= time]
        running = max(reversed(begun), key=lambda job: job.job.started, default=None)
        if running and _fits(part, running):
            return running
        # Clocks may differ, but another job's lines are told apart by their times.
        jobs = [job for job in jobs if not job.has_lines]
    fitting = [job for job in jobs if _fits(part, job)]
    return next(iter(fitting), None)


def _fits(part: Part, whole: Part) -> bool:
    job, lines = whole.job, part.job.lines
    if part.files & whole.files or lines.first is None:
        return False
    if part.job.checkpoint not in (None, job.resumed_after):
        return False
    if job.lines.last is None:
        interval = job.log_interval if "log_interval" in job.arguments else part.job.log_interval
        return job.resumed_after < lines.first <= job.resumed_after + interval
    is_restart = part.job.checkpoint is not None or part.job.resumed
    if not job.resumed_after < lines.first <= job.lines.last:
        return not is_restart and _continues(job, lines)
    # Another rank's lines, or a copy of some. A later job that replays them may get the same loss.
    if part.job.started and job.last_line_at:
        is_same_job = part.job.started <= job.last_line_at
    else:
        is_within = not is_restart and (lines.last or 0) <= job.lines.last
        is_same_job = is_within or lines.first == job.lines.first
    return is_same_job and _losses_agree(job.lines, lines)


def _continues(job: LoggedJob, lines: Lines) -> bool:
    """Return whether these are the job's next lines, as in a log that was rotated."""
    if lines.first != (job.lines.last or 0) + job.log_interval:
        return False
    consumed = np.concatenate([job.lines.consumed[-2:], lines.consumed[:2]])
    steps = np.diff(consumed).tolist()
    across = len(job.lines.consumed[-2:]) - 1
    return len(steps) == 1 or steps.count(steps[across]) > 1


def _goes_on_in(part: Part, owner: Part, following: Part) -> bool:
    """Return whether a later job wrote the part's last lines, with no step back before them."""
    job, lines = following.job, part.job.lines
    if following.has_lines and job.lines.first not in lines.iteration:
        return False
    if not (lines.first or 0) <= job.resumed_after < (lines.last or 0):
        return False
    if part.job.last_line_at and job.started:
        return part.job.last_line_at >= job.started
    return not following.has_lines and max(owner.events.saved, default=0) == job.resumed_after


def _cut(part: Part, last: int) -> Part:
    """Leave the part its iterations up to `last`, and return the rest."""
    lines = part.job.lines.ascending()
    part.events, later = part.events.cut(last)
    rest = replace(part.job, lines=lines.select(lines.iteration > last), checkpoint=None)
    part.job = replace(part.job, lines=lines.until(last), last_line_at="")
    return Part(rest, later)


def _share_reports(errors: Part, jobs: list[Part]) -> None:
    """Give each failure in a file of standard error to the job that it ended or disturbed."""
    if not jobs:
        jobs.append(errors)
        return
    stem = errors.job.path.with_suffix("")
    namesakes = [job for job in jobs if stem in {path.with_suffix("") for path in job.files}]
    for report in errors.events.reports:
        owner = min(reversed(namesakes or jobs), key=lambda job: _distance(report, job.job))
        owner.events = owner.events.joined(Events(reports={report: None}))


def _distance(report: Report, job: LoggedJob) -> tuple[bool, int]:
    if report.iteration is None:
        return False, 0
    last = job.lines.last or job.resumed_after
    # Some releases print an iteration that is one too high.
    may_have_run = job.resumed_after < report.iteration <= last + job.log_interval + 1
    if may_have_run and not report.fatal:
        return False, 0
    return not may_have_run, abs(report.iteration - 1 - last)


# The order of the jobs.


def _as_they_started(parts: list[Part]) -> list[Part]:
    """Go by the times. Without them, go by the files' order, or else by where each resumed."""
    if all(part.job.started for part in parts if part.has_trained):
        return sorted(parts, key=_times_of(parts).__getitem__)
    by_file: dict[Path, list[Part]] = defaultdict(list)
    for part in parts:
        by_file[part.job.path].append(part)
    files = list(by_file.values())
    if not _could_have_run_in_order(files):
        files.sort(key=lambda file: file[0].job.resumed_after)
    return [part for file in files for part in file]


def _times_of(parts: list[Part]) -> dict[Part, tuple[str, int]]:
    """A job that ended before it printed a time stays behind the one before it in its file."""
    times: dict[Part, tuple[str, int]] = {}
    latest: dict[Path, tuple[str, int]] = {}
    last_of_all = max((part.job.started for part in parts), default=""), 2**62
    for part in parts:
        job = part.job
        before = latest.get(job.path)
        if not job.started:
            times[part] = before or last_of_all
        else:
            times[part] = job.started, job.resumed_after
            if before and before[0] == job.started:
                times[part] = before
            latest[job.path] = times[part]
    return times


def _could_have_run_in_order(files: list[list[Part]]) -> bool:
    """Each must resume from an iteration that those before it passed through."""
    start = reached = files[0][0].job.resumed_after
    for file in files:
        if not start <= file[0].job.resumed_after <= reached:
            return False
        for part in file:
            reached = max(reached, part.job.lines.last or 0, *part.events.saved)
    return True
