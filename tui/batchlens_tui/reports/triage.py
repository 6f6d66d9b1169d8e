"""What `triage` found, in words."""

import math

from batchlens.analysis.triage import Triage
from batchlens.common.phrases import counted, percent
from batchlens.sources.logs.training_log import Lines


def verdict(result: Triage) -> str:
    examined = counted(result.examined, "window")
    if not result.suspects:
        return f"Nothing unusual in {examined}. The cause is probably not in this data."
    found = (
        f"{counted(len(result.suspects), 'suspect')} in {examined} "
        f"({percent(len(result.suspects), result.examined)}"
    )
    found += f"; {percent(result.background)} across these corpora)."
    if result.is_ordinary:
        return f"Nothing unusual for this data: {found}"
    return f"{found} A suspect is a lead, not a proven cause."


def skip_advice(result: Triage) -> str:
    how = "their batches all the same" if result.is_ordinary else "these batches"
    return f"To skip {how}: {result.skip_flag}"


def loss_at(curve: Lines | None, iteration: int) -> str:
    """Empty if the log has no figure for this very iteration."""
    if not curve:
        return ""
    place = int(curve.iteration.searchsorted(iteration))
    if iteration not in curve.iteration[place : place + 1] or math.isnan(loss := curve.loss[place]):
        return ""
    return f"{loss:.3f}" if math.isfinite(loss) else "NaN"
