"""All that `info` knows about a run, gathered once, and its form as JSON."""

from dataclasses import asdict, dataclass

from batchlens.analysis.log_data import job_as_dict, spike_as_dict
from batchlens.analysis.provenance import Provenance, provenance_along
from batchlens.analysis.spikes import Spike, find_spikes
from batchlens.analysis.summary import (
    CorpusSummary,
    Headline,
    Share,
    StreamSummary,
    corpus_summary,
    headline,
    over_all_jobs,
    streams_of,
    train_shares,
)
from batchlens.findings.finding import Finding
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.sources.logs.logged_job import Failure
from batchlens.sources.logs.training_log import TrainingLog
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
        headline(run.segment),
        streams_of(run.segment),
        provenance_along(run, thorough=True),
        [
            corpus_summary(prefix, run.open_corpus, exact=not run.inputs.folders)
            for prefix in run.prefixes
        ],
        find_spikes(run.log) if run.log else [],
    )


def as_json(overview: Overview) -> dict[str, object]:
    run, trust = overview.run, overview.provenance
    trained = over_all_jobs(run)
    log = run.log
    fields = asdict(overview.headline)
    return {
        "trainer": fields.pop("trainer"),
        "trainer_version": fields.pop("version"),
        "trainer_version_assumed": fields.pop("version_assumed"),
        **fields,
        "remarks": trust.remarks,
        "provenance": trust.kind,
        "warnings": trust.warnings,
        "assumptions": list(map(_assumption_json, trust.assumptions)),
        "unrecognised": trust.unrecognised,
        "failures": [_failure_json(log, failure) for failure in log.failures] if log else [],
        "checkpoints": run.checkpoints,
        "checkpoint": _checkpoint_json(run.inputs.checkpoint),
        "logged_until": log.logged_until if log else None,
        "found_runs": [{"name": r.name, "sources": r.sources} for r in run.inputs.found_runs],
        "jobs": list(map(_job_json, run.segments)),
        "job_tree": [job_as_dict(log, job) for job in log.jobs] if log else [],
        "eod_id": run.text.eod_id,
        "settings": {
            s.name: {"value": g.value, "from": g.origin, "unknown": g.unknown}
            for s, g in run.config.values.items()
        },
        "corpora": [_corpus_json(each, trained.get(each.prefix)) for each in overview.corpora],
        "streams": [
            {"name": s.name, "samples": s.length, "samples_read": s.read, "problem": s.problem}
            for s in overview.streams
        ],
        "runs": [str(mapped) for mapped in run.inputs.mapped_runs],
        "spikes": list(map(spike_as_dict, overview.spikes)),
    }


def _corpus_json(corpus: CorpusSummary, share: Share | None) -> dict[str, object]:
    fields = asdict(corpus)
    return {
        "path": fields.pop("prefix"),
        **fields,
        "weight": share and share.weight,
        "epochs": share and share.epochs,
        "epochs_built": share and share.epochs_built,
    }


def _assumption_json(assumed: Finding) -> dict[str, object]:
    fields = {"flag": assumed.flag, "value": assumed.value, "why": assumed.what}
    return fields | ({"job": assumed.job} if assumed.job else {})


def _failure_json(log: TrainingLog, failure: Failure) -> dict[str, object]:
    return {
        "iteration": failure.iteration,
        "rank": failure.rank,
        "kind": failure.kind,
        "job": failure.job,
        "rolled_back": log.is_rolled_back(failure.job, failure.iteration),
    }


def _checkpoint_json(saved: Checkpoint | None) -> dict[str, object] | None:
    if not saved:
        return None
    return {
        "path": saved.path,
        "iteration": saved.iteration,
        "consumed_samples": saved.consumed_samples,
    }


def _job_json(segment: Segment) -> dict[str, object]:
    """Describe the jobs that read one order."""
    shares = train_shares(segment)
    return {
        "job": segment.jobs[0].number,
        "first_iteration": segment.first_iteration,
        "corpora": [{"path": s.prefix, "weight": s.weight, "epochs": s.epochs} for s in shares],
    }
