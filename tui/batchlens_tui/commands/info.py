import math
import shlex
from collections.abc import Iterable
from dataclasses import asdict

from batchlens.analysis.provenance import Provenance, provenance_of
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
)
from batchlens.common.phrases import brief, byte_size, counted, percent
from batchlens.config.missing import need
from batchlens.errors import DataError, SettingError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import Checkpoint
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

Cells = tuple[str, ...]

_ROWS = 40
_CORPUS_COLUMNS = "corpus", "documents", "tokens", "dtype", "size"
_SPIKE_COLUMNS = "onset", "peak", "loss before", "at the peak"


def run(arguments: Arguments) -> int:
    opened = Run(Inputs.read(arguments))
    if not (arguments.sources or arguments.flags.values):
        raise SettingError("Name a run or a corpus: batchlens info SOURCE")
    if not (opened.plan.candidates or opened.inputs.log or opened.inputs.folders):
        need(opened.plan.undecided)  # A log or a folder has something to tell anyway.
    show(opened, bool(arguments.options[shared.JSON]))
    return 0


def show(run: Run, as_json: bool = False) -> None:
    head, streams, trust = headline(run), streams_of(run), provenance_of(run, thorough=True)
    for warning in trust.warnings:
        terminal.warn(warning)
    corpora = [corpus_summary(prefix, exact=not run.inputs.folders) for prefix in run.prefixes]
    spikes = find_spikes(run.inputs.log) if run.inputs.log else []
    if as_json:
        terminal.print_json(_as_json(run, head, trust, streams, corpora, spikes))
        return
    _show_headline(run, head, trust)
    assumed = [(f"{each.flag} {each.value}", each.why) for each in trust.assumptions]
    _section("Assumed, and could change a window", ("flag that states it", "why"), assumed)
    if trust.unrecognised:
        terminal.print_out(f"\n{trust.notes[-1]}.", "yellow")
    _section("Settings", ("setting", "value", "from"), _setting_rows(run))
    for view in run.views() if head.trainer or run.inputs.mapped_runs else ():
        first = view.history.jobs[view.job_numbers.start].resumed_after + 1
        for stream in streams if view is run else streams_of(view):
            _show_stream(stream, f" from iteration {first:,}" if run.views()[1:] else "")
    _section("Corpora", _CORPUS_COLUMNS, map(_corpus_row, corpora), right=(1, 2, 4))
    for problem in [corpus.problem for corpus in corpora if corpus.problem][:3]:
        terminal.print_out(f"  {problem}", "yellow")
    runs = [(each.name, each.made_of, shlex.join(each.sources)) for each in run.inputs.found_runs]
    _section("Runs", ("run", "made of", "open with"), runs)
    maps = [(str(mapped), str(mapped.source)) for mapped in run.inputs.mapped_runs]
    _section("Index maps", ("run", "open with"), maps)
    _section("Spikes", _SPIKE_COLUMNS, map(_spike_row, spikes), right=(0, 1, 2, 3))
    if log := run.inputs.log:
        failures = [
            (str(f.iteration or "?"), "?" if f.rank is None else str(f.rank), f.kind)
            for f in log.failures
        ]
        _section("Failures", ("iteration", "rank", "kind"), failures, right=(0, 1))
        if log.logged_until:
            saved = (
                f"; the last checkpoint is of {log.checkpoints[-1]:,}" if log.checkpoints else ""
            )
            terminal.print_out(f"\nThe log reaches iteration {log.logged_until:,}{saved}.")


def _as_json(
    run: Run,
    head: Headline,
    trust: Provenance,
    streams: list[StreamSummary],
    corpora: list[CorpusSummary],
    spikes: list[Spike],
) -> dict[str, object]:
    trained, log, fields = over_all_jobs(run), run.inputs.log, asdict(head)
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
            for corpus in corpora
        ],
        "streams": [
            {"name": s.name, "samples": s.length, "samples_read": s.read, "problem": s.problem}
            for s in streams
        ],
        "runs": [str(mapped) for mapped in run.inputs.mapped_runs],
        "spikes": [
            {"onset": s.onset, "peak": s.peak, "loss": s.loss if math.isfinite(s.loss) else None}
            for s in spikes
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
        "first_iteration": view.history.jobs[view.job_numbers.start].resumed_after + 1,
        "corpora": [{"path": s.prefix, "weight": s.weight, "epochs": s.epochs} for s in shares],
    }


def _show_headline(run: Run, head: Headline, trust: Provenance) -> None:
    facts = head.facts
    if (run.inputs.log or run.plan.candidates[1:]) and not head.trainer:
        facts.insert(0, "trainer not known")
    facts += [f"batch {head.global_batch_size}"] if head.global_batch_size else []
    facts += [counted(head.train_iters, "iteration")] if head.train_iters else []
    terminal.print_out(" · ".join(facts) or "No run: corpora as they are stored", "bold")
    if not run.plan.undecided and facts:
        terminal.print_out(f"Order: {trust.phrase}")
    if run.plan.undecided and run.plan.candidates:
        terminal.print_out(str(run.plan.undecided), "yellow")
    if saved := run.inputs.checkpoint:
        count = (
            f" and {counted(saved.consumed_samples, 'sample')}" if saved.consumed_samples else ""
        )
        alone = "" if run.inputs.log else ". It cannot show the settings of earlier or later jobs"
        terminal.print_out(
            f"Checkpoint: {saved.path}, saved after iteration {saved.iteration:,}{count}{alone}"
        )
    if vocabulary := run.text.vocabulary:
        terminal.print_out(
            f"Text: {vocabulary.name}, {len(vocabulary):,} ids, EOD {run.text.eod_id}"
        )
    for remark in [*head.remarks, *filter(None, [run.text.problem])]:
        terminal.print_out(remark, "yellow")


def _setting_rows(run: Run) -> list[Cells]:
    rows: list[Cells] = []
    for setting, given in sorted(run.config.values.items(), key=lambda item: item[0].name):
        value = f"unknown: {given.unknown}" if given.unknown else str(given)
        rows.append((setting.flag, value if len(value) <= 200 else f"{value[:200]}…", given.origin))
    return rows


def _show_stream(stream: StreamSummary, when: str) -> None:
    size = "" if stream.length is None else f": {counted(stream.length, 'sample')}"
    size += "" if stream.read is None else f", {stream.read:,} read"
    maps = "index maps" if any(share.maps for share in stream.shares) else ""
    columns = "corpus", "weight", "documents", "epochs", maps
    rows = map(_share_row, stream.shares)
    _section(f"Stream {stream.name}{when}{size}", columns, rows, right=(1, 2, 3))
    # The section of corpora says what is wrong with a file.
    if stream.problem and not (stream.shares and isinstance(stream.problem.error, DataError)):
        terminal.print_out(f"  {stream.problem}", "yellow")


def _share_row(share: Share) -> Cells:
    documents = share.documents
    return (
        str(share.prefix),
        "" if share.weight is None else percent(share.weight),
        "" if documents is None else f"{documents.start:,} to {documents.stop:,}",
        "" if share.epochs is None else f"{share.epochs:.2f}",
        str(share.maps or ""),
    )


def _corpus_row(corpus: CorpusSummary) -> Cells:
    if corpus.documents is None:
        return str(corpus.prefix), "?", "?", "", ""
    return (
        str(corpus.prefix),
        f"{corpus.documents:,}",
        brief(corpus.tokens or 0),
        corpus.dtype or "",
        byte_size(corpus.size or 0),
    )


def _spike_row(spike: Spike) -> Cells:
    peak = f"{spike.loss:.3f}" if math.isfinite(spike.loss) else "NaN"
    return str(spike.onset), str(spike.peak), f"{spike.level:.3f}", peak


def _section(title: str, columns: Cells, rows: Iterable[Cells], right: Iterable[int] = ()) -> None:
    if every := list(rows):
        terminal.print_out(f"\n{title}", "bold")
        terminal.print_table([columns, *every[:_ROWS]], right)
    if len(every) > _ROWS:
        terminal.print_out(f"  and {len(every) - _ROWS:,} more; --json lists them all")


COMMAND = Command(
    run,
    "the run as understood",
    "Show the run as understood: each setting with its source, the epochs of each corpus, and "
    "the log's spikes. It works without the corpus.",
    "batchlens info train.log",
    (shared.JSON,),
)
