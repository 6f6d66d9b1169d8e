"""Checking a checkpoint's iteration and count of samples against what the settings give."""

from collections.abc import Iterator

from batchlens.analysis.findings import Finding
from batchlens.config import settings
from batchlens.config.missing import known, or_missing
from batchlens.errors import BatchlensError
from batchlens.run.run import Run
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.logs.logged_job import LoggedJob


def against_checkpoint(run: Run) -> list[Finding]:
    """Hold the job that saved it to its counts, if the settings give a schedule to check."""
    saver = run.inputs.saver
    found = or_missing(lambda: list(_contradictions(run, saver)), (BatchlensError,))
    job = saver.number if saver else None
    return [Finding("checkpoint-mismatch", what, job=job) for what in known(found) or ()]


def _contradictions(run: Run, saver: LoggedJob | None) -> Iterator[str]:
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
