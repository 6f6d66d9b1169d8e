"""A run's jobs as a tree, drawn like a history of commits so that a long line stays straight."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog


@dataclass(frozen=True)
class TreeRow:
    job: LoggedJob
    lead: str
    """What stands before the job's own mark."""
    below: str
    """What stands before the lines under it."""


def tree_rows(log: TrainingLog) -> list[TreeRow]:
    children = defaultdict(list)
    for job in log.jobs:
        children[job.parent].append(job)
    surviving = {leg.job for leg in log.surviving}

    def line_from(job: LoggedJob | None, lead: str, indent: str) -> Iterator[TreeRow]:
        """The child that survives, or else the last, carries on in the same column."""
        while job:
            branches = sorted(children[job], key=lambda child: child in surviving)
            yield TreeRow(job, lead, indent + ("│" if branches else " "))
            for branch in branches[:-1]:
                yield from line_from(branch, f"{indent}├─", f"{indent}│ ")
            job = branches[-1] if branches else None
            lead = indent

    return [row for root in children[None] for row in line_from(root, "", "")]
