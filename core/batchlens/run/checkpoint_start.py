"""Working out where a job began from the consumed samples in a checkpoint that it saved."""

from batchlens.config.config import Affects
from batchlens.config.missing import known, need, or_missing
from batchlens.config.settings import CONSUMED_TRAIN_SAMPLES, SKIP
from batchlens.errors import BatchlensError
from batchlens.run.job import Job
from batchlens.schedule.batch_sizes import Resume
from batchlens.sources.inputs import Inputs


def start_by_checkpoint(inputs: Inputs, job: Job) -> Resume | None:
    """Return where that job began, if its batch sizes do not lead from 0 to the count."""
    if inputs.log or not inputs.checkpoint or _is_overridden(inputs, job):
        return None
    return known(or_missing(lambda: _start(inputs, job), (BatchlensError,)))


def _start(inputs: Inputs, job: Job) -> Resume | None:
    saved = inputs.checkpoint
    if not (saved and saved.iteration and saved.consumed_samples is not None):
        return None
    if not need(job.plan.training).counts_samples:
        return None
    if job.plan.inherits_counts:
        beginnings = [0]
    else:
        batch = job.training(Resume()).at(saved.iteration)
        if not batch or batch.consumed_after == saved.consumed_samples:
            return None
        # Wherever the job began, it ran the checkpoint's own iteration.
        beginnings = [at for at in (saved.resumed_after, saved.iteration - 1) if at is not None]
    for began in beginnings:
        consumed = job.start_leading_to(began, saved.iteration, saved.consumed_samples)
        if consumed is not None:
            return Resume(began, consumed)
    return None


def _is_overridden(inputs: Inputs, job: Job) -> bool:
    """Return whether a later source gives a start or batch sizes, which voids the count."""
    layer = max(n for n, reading in enumerate(inputs.readings) if reading.checkpoint)
    own = {name: given.words for name, given in inputs.readings[layer].values.items()}
    return CONSUMED_TRAIN_SAMPLES in job.plan.config or any(
        setting.affects is Affects.SCHEDULE and given.words != own.get(setting.name)
        for setting, given in job.plan.config.without([SKIP]).values.items()
        if given.layer > layer
    )
