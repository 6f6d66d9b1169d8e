"""All that `info` knows about a run, gathered once, and its form as JSON."""

import math
from dataclasses import asdict, dataclass

from batchlens.analysis.provenance import Provenance, provenance_of
from batchlens.analysis.spikes import Spike, find_spikes
from batchlens.analysis.summary import (
    CorpusSummary,
    Headline,
    StreamSummary,
    corpus_summary,
    headline,
    over_all_jobs,
    streams_of,
)
from batchlens.run.run import Run
from batchlens.sources.source_config import Checkpoint


@dataclass(frozen=True)
class Overview:
    run: Run
    headline: Headline
    streams: list[StreamSummary]
    provenance: Provenance
    corpora: list[CorpusSummary]
    spikes: list[Spike]


def overview_of(run: Run) -> Overview:
    return Overview(
        run,
        headline(run),
        streams_of(run),
        provenance_of(run, thorough=True),
        [corpus_summary(prefix, exact=not run.inputs.folders) for prefix in run.prefixes],
        find_spikes(run.inputs.log) if run.inputs.log else [],
    )


def first_iteration_of(view: Run) -> int:
    """Return where the jobs that read this view's order begin."""
    return view.history.jobs[view.job_numbers.start].resumed_after + 1


def as_json(overview: Overview) -> dict[str, object]:
    run, trust = overview.run, overview.provenance
    trained, log, fields = over_all_jobs(run), run.inputs.log, asdict(overview.headline)
    return {
        "trainer": fields.pop("trainer"),
        "trainer_version": fields.pop("version"),
        "trainer_version_assumed": fields.pop("version_assumed"),
        **fields,
        "provenance": trust.kind,
        "warnings": trust.warnings,
        "assumptions": list(map(asdict, trust.assumptions)),
        "unrecognised": trust.unrecognised,
        "failures": [
            {"iteration": f.iteration, "rank": f.rank, "kind": f.kind}
            for f in (log.failures if log else ())
        ],
        "checkpoints": run.inputs.saved_iterations,
        "checkpoint": _checkpoint_json(run.inputs.checkpoint),
        "logged_until": log.logged_until if log else None,
        "found_runs": [{"name": r.name, "sources": r.sources} for r in run.inputs.found_runs],
        "jobs": [_job_json(view) for view in run.views()],
        "eod_id": run.text.eod_id,
        "settings": {
            s.name: {"value": g.value, "from": g.origin, "unknown": g.unknown}
            for s, g in run.config.values.items()
        },
        "corpora": [
            {
                "path": corpus.prefix,
                **{name: value for name, value in asdict(corpus).items() if name != "prefix"},
                "weight": (share := trained.get(corpus.prefix)) and share.weight,
                "epochs": share and share.epochs,
                "epochs_built": share and share.epochs_built,
            }
            for corpus in overview.corpora
        ],
        "streams": [
            {"name": s.name, "samples": s.length, "samples_read": s.read, "problem": s.problem}
            for s in overview.streams
        ],
        "runs": [str(mapped) for mapped in run.inputs.mapped_runs],
        "spikes": [
            {"onset": s.onset, "peak": s.peak, "loss": s.loss if math.isfinite(s.loss) else None}
            for s in overview.spikes
        ],
    }


def _checkpoint_json(saved: Checkpoint | None) -> dict[str, object] | None:
    if not saved:
        return None
    return {
        "path": saved.path,
        "iteration": saved.iteration,
        "consumed_samples": saved.consumed_samples,
    }


def _job_json(view: Run) -> dict[str, object]:
    """Describe the jobs that read one order."""
    shares = [share for s in streams_of(view) if s.name == "train" for share in s.shares]
    return {
        "job": view.job_numbers.start + 1,
        "first_iteration": first_iteration_of(view),
        "corpora": [{"path": s.prefix, "weight": s.weight, "epochs": s.epochs} for s in shares],
    }
