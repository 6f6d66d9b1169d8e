"""Whether a range's windows are unusual for their run, and which ones."""

from batchlens.analysis.triage.incident import Example, Incident, PriorRead, check_order
from batchlens.analysis.triage.pipeline import triage
from batchlens.analysis.triage.results import Evidence, Frequency, Reason, Suspect, Triage
from batchlens.analysis.triage.scope import LEAD_IN, Scope, around, default_scope, triage_range
from batchlens.analysis.triage.skip_flag import Skip

__all__ = [
    "LEAD_IN",
    "Evidence",
    "Example",
    "Frequency",
    "Incident",
    "PriorRead",
    "Reason",
    "Scope",
    "Skip",
    "Suspect",
    "Triage",
    "around",
    "check_order",
    "default_scope",
    "triage",
    "triage_range",
]
