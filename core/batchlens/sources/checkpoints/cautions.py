"""What a checkpoint cannot show: the jobs that ran before the one that saved it."""

from pathlib import Path

from batchlens.sources.checkpoints.layout import with_name
from batchlens.sources.source_config import Checkpoint

ASK_FOR_LOGS = "Name the run's logs or event files too"


def earlier_jobs(path: Path, iteration: int, began: int | None) -> list[str]:
    """Return the caution that a checkpoint cannot show the jobs before its own."""
    if not iteration:
        return [
            f"{path.name} was not saved in training, so its settings may be a converter's and "
            "not a run's"
        ]
    if began == 0:
        return []
    when = f", which resumed after iteration {began:,}" if began else ""
    return [
        f"{path.name} holds only the settings of the job that saved it{when}. If an earlier job "
        f"had other data or another seed, its windows here are wrong. {ASK_FOR_LOGS}"
    ]


def last_jobs_checkpoint(folder: Path, iteration: int, consumed: int | None) -> Checkpoint:
    """Return a checkpoint that does not say where its job began."""
    folder = with_name(folder)
    unseen = tuple(earlier_jobs(folder, iteration, None))
    return Checkpoint(folder, iteration, consumed, unseen=unseen)
