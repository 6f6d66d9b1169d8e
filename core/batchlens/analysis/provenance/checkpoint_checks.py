"""Checking a checkpoint's iteration and count of samples against what the settings give."""

from collections.abc import Iterator
from dataclasses import replace

from batchlens.config.missing import known, or_missing
from batchlens.errors import BatchlensError
from batchlens.findings import contradictions
from batchlens.findings.finding import Finding
from batchlens.run.run import Run
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.logs.logged_job import LoggedJob


def against_checkpoint(run: Run) -> list[Finding]:
    """Hold the job that saved it to its counts, if the settings give a schedule to check."""
    saver = run.inputs.saver
    found = or_missing(lambda: list(_contradictions(run, saver)), (BatchlensError,))
    job = saver.number if saver else None
    return [replace(finding, job=job) for finding in known(found) or ()]


def _contradictions(run: Run, saver: LoggedJob | None) -> Iterator[Finding]:
    saved, logs = run.inputs.checkpoint, run.log
    if not (saved and saved.iteration) or (logs and not logs.complete):
        return
    if saver and not run.history.saved_the_checkpoint(saved):
        run = run.along(saver.number)
    history = run.history
    start = None if run.plan.inherits_counts else history.checkpoint_start
    if start:
        schedule = history.jobs[0].training(Resume())
    else:
        schedule = history.schedule(history.place_at(saved.iteration))
    if saved.iteration > schedule.last and not schedule.ending:
        yield contradictions.saved_after_the_end(saved.path.name, saved.iteration, schedule.last)
    batch = schedule.at(saved.iteration)
    counted = saved.consumed_samples
    if batch and counted is not None and counted != batch.consumed_after:
        followed_from = (start.iteration, start.consumed) if start else None
        yield contradictions.saved_samples(
            saved.path.name, saved.iteration, counted, batch.consumed_after, followed_from
        )
