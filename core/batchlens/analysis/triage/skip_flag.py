"""The trainer's own flag for passing over some iterations."""

from typing import NamedTuple

from batchlens.config.missing import need
from batchlens.run.run import Run
from batchlens.schedule.batch_sizes import Resume


class Skip(NamedTuple):
    flag: str | None
    remark: str | None
    """What to know before using the flag, or why there is none."""


NO_SKIP = Skip(None, None)


def skip_for(run: Run, iterations: list[int]) -> Skip:
    """Return the flag that keeps these iterations' batches from the model. They are ascending."""
    segment = run.segment_at(iterations[0])
    if not segment.plan.trainer:
        return Skip(None, "Give --trainer to get the flag that skips them.")
    # The trainer's flag counts the iterations of the plain run, whatever --skip has left out.
    schedule = segment.stream().schedule
    batches = [
        schedule.between(i, i)[0].original for i in iterations if run.segment_at(i) is segment
    ]
    advice = need(segment.plan.skipping).flag_for(batches, segment.job.without_skips(Resume()))
    if not advice:
        return Skip(None, f"{segment.plan} has no flag that skips iterations.")
    if len(batches) == len(iterations):
        return Skip(*advice)
    return Skip(
        advice.flag,
        f"{advice.remark} It leaves out iteration {iterations[len(batches)]:,} and later, because "
        "a restart changed the order before them: triage those separately.",
    )
