"""Which job continues which.

A job's parent is the job that last saved the checkpoint that it loaded. Where the logs do not tell
of saves, it is the last job that ran that iteration.
"""

import shlex
from collections.abc import Sequence
from itertools import pairwise

from batchlens.errors import SettingError
from batchlens.sources.logs.logged_job import LoggedJob


def link(jobs: list[LoggedJob]) -> list[LoggedJob]:
    """Give each job its number and its parent. They are in the order that they started."""
    for place, job in enumerate(jobs):
        job.number = place + 1
        job.parent = saver_of(job.resumed_after, jobs[:place], job.folder("load"))
        job.failures = [failure._replace(job=job.number) for failure in job.failures]
        if job.final_failure:
            job.final_failure = job.final_failure._replace(job=job.number)
    return jobs


def saver_of(
    iteration: int, jobs: Sequence[LoggedJob], folder: str | None = None
) -> LoggedJob | None:
    """Return the job that saved this checkpoint or, if no log covers it, the nearest before."""
    if not iteration:
        return None
    if jobs and iteration in jobs[-1].saved and jobs[-1].folder("save") == folder:
        return jobs[-1]  # The usual case, which keeps a long chain of jobs quick.
    begun = [job for job in reversed(jobs) if job.resumed_after < iteration]
    savers = [job for job in begun if iteration in job.saved]
    runners = [job for job in begun if job.has_trained and iteration <= job.may_have_reached]
    for candidates in (savers, runners):
        for job in candidates:
            if folder and job.folder("save") == folder:
                return job
    # Checkpoints are often copied or moved, so another folder will do.
    if savers or runners:
        return (savers or runners)[0]
    return max(begun, key=lambda job: job.reached, default=None)


def refuse_two_runs(jobs: list[LoggedJob]) -> None:
    """Two jobs from iteration 0 are two tries at one run only if they save to one place."""
    roots = [job for job in jobs if job.has_trained and not job.resumed_after]
    roots = [job for job in roots if job.folder("save")]
    for other in roots[1:]:
        first = roots[0]
        if other.folder("save") != first.folder("save") and other.path != first.path:
            command = shlex.join(["batchlens", "compare", str(first.path), "--to", str(other.path)])
            raise SettingError(
                f"{first.path} and {other.path} are two runs: both start at iteration 0, and one "
                f"saves to {first.folder('save')} and the other to {other.folder('save')}. Name "
                f"one of them. To compare them: {command}"
            )


def inherit_arguments(jobs: list[LoggedJob]) -> None:
    """A job that printed no arguments has those of the job before it."""
    for earlier, job in pairwise(jobs):
        if not job.arguments:
            job.arguments = earlier.arguments
            job.arguments_whole = earlier.arguments_whole
