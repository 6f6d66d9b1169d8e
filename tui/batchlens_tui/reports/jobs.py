"""A run's jobs, in words."""

from batchlens.common.phrases import listed
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog

COLUMNS = "job", "from", "iterations", "fate", "changed", "log"


def rollback_remark(log: TrainingLog, number: int) -> str:
    kept = log.kept_until(number)
    what = f"Its iterations after {kept:,.0f} were" if kept else "It was"
    return f"These are the windows of job {number}. {what} rolled back"


def fate(log: TrainingLog, job: LoggedJob) -> str:
    kept = log.kept_until(job.number)
    if not job.has_trained:
        return "logged no iteration"
    if not kept:
        return "rolled back"
    if kept < job.reached:
        return f"rolled back to {kept:,.0f}"
    return "kept"


def iterations(job: LoggedJob) -> str:
    if job.has_trained:
        return f"{job.resumed_after + 1:,}–{job.reached:,}"
    return ""


def changes(job: LoggedJob) -> str:
    changed = job.changed_arguments
    if changed:
        return listed([f"{name} {_short(new)}".rstrip() for name, (_, new) in changed.items()], 3)
    return ""


def row(log: TrainingLog, job: LoggedJob) -> tuple[str, ...]:
    parent = f"job {job.parent.number}" if job.parent else ""
    return str(job.number), parent, iterations(job), fate(log, job), changes(job), job.path.name


def label(log: TrainingLog, job: int, rolled_back: bool) -> str:
    """Return whose a spike or a failure is. A run of one job needs no label."""
    if len(log.jobs) == 1:
        return ""
    if rolled_back:
        return f"job {job}, rolled back"
    return f"job {job}"


def _short(value: str) -> str:
    """A long value is left out. Its beginning would say nothing, or pass for another number."""
    if len(value) <= 24:
        return value
    return ""
