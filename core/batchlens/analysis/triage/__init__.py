"""Whether a range's windows are unusual for their run, and which ones."""

from batchlens.analysis.triage.examining import triage
from batchlens.analysis.triage.incident import Exhibit, Incident, Precedent
from batchlens.analysis.triage.results import Evidence, Frequency, Reason, Suspect, Triage
from batchlens.analysis.triage.scope import LEAD_IN, Scope, around, default_scope, triage_range
from batchlens.analysis.triage.skipping import Skip

__all__ = [
    "LEAD_IN",
    "Evidence",
    "Exhibit",
    "Frequency",
    "Incident",
    "Precedent",
    "Reason",
    "Scope",
    "Skip",
    "Suspect",
    "Triage",
    "around",
    "default_scope",
    "triage",
    "triage_range",
]
