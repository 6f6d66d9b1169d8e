"""What a run's logs say, as dicts and lists."""

import math
from typing import Any

import numpy as np

from batchlens.analysis.spikes import Spike
from batchlens.common.arrays import Array
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog


def curve_as_dict(log: TrainingLog) -> dict[str, list[Any]]:
    """Return columns, with an entry for each logged iteration of the line."""
    lines = log.curve
    ends = [leg.until for leg in log.line]
    jobs = np.array([leg.job.number for leg in log.line])
    validation = dict(
        zip(log.validation.iteration.tolist(), _figures(log.validation.loss), strict=True)
    )
    iterations = lines.iteration.tolist()
    return {
        "iteration": iterations,
        "job": jobs[np.searchsorted(ends, lines.iteration)].tolist(),
        "consumed_samples": [None if count < 0 else count for count in lines.consumed.tolist()],
        "loss": _figures(lines.loss),
        "grad_norm": _figures(lines.gradient),
        "learning_rate": _figures(lines.learning_rate),
        "step_seconds": _figures(lines.step_seconds),
        "validation_loss": list(map(validation.get, iterations)),
    }


def _figures(column: Array) -> list[float | None]:
    """Return None where nothing was logged, and NaN where the figure was not finite."""
    figures: list[float | None] = []
    for value in column.tolist():
        if math.isnan(value):
            figures.append(None)
        elif math.isinf(value):
            figures.append(math.nan)
        else:
            figures.append(float(f"{value:.7g}"))  # As logged, without a float32's last digits.
    return figures


def spike_as_dict(spike: Spike) -> dict[str, Any]:
    return {
        "kind": spike.kind,
        "onset": spike.onset,
        "peak": spike.peak,
        "loss": spike.loss if math.isfinite(spike.loss) else None,
        "job": spike.job,
        "rolled_back": spike.rolled_back,
    }


def job_as_dict(log: TrainingLog, job: LoggedJob) -> dict[str, Any]:
    return {
        "job": job.number,
        "parent": job.parent.number if job.parent else None,
        "started": job.started or None,
        "log": str(job.path),
        "resumed_after": job.resumed_after,
        "reached": job.reached,
        "kept_until": int(min(job.reached, log.kept_until(job.number))) or None,
        "changed": {name: list(values) for name, values in job.changed_arguments.items()},
    }
