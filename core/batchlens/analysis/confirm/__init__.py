"""Whether the loss follows the rebuilt batches.

The small ups and downs of a loss curve come from the batches, so the curve is a fingerprint of
the order. `regression.py` holds the test, and `job_check.py` decides when it has read enough.
"""

from batchlens.analysis.confirm.cost import ASKED, BEFORE_TRIAGE, UNASKED, Effort
from batchlens.analysis.confirm.line_check import confirm
from batchlens.analysis.confirm.results import (
    CANNOT_TELL,
    DOES_NOT_FIT,
    FITS,
    NOT_TRIED,
    JobCheck,
    OrderCheck,
    Wiggles,
)

__all__ = [
    "ASKED",
    "BEFORE_TRIAGE",
    "CANNOT_TELL",
    "DOES_NOT_FIT",
    "FITS",
    "NOT_TRIED",
    "UNASKED",
    "Effort",
    "JobCheck",
    "OrderCheck",
    "Wiggles",
    "confirm",
]
