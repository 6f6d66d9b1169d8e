import math
from collections.abc import Iterable
from dataclasses import asdict

from batchlens.analysis.provenance import PHRASES, provenance_of
from batchlens.analysis.spikes import Spike, find_spikes
from batchlens.analysis.summary import (
    CorpusSummary,
    Headline,
    Share,
    StreamSummary,
    corpus_summary,
    headline,
    streams_of,
)
from batchlens.common.phrases import brief, byte_size, counted, percent
from batchlens.config.missing import need
from batchlens.errors import DataError, SettingError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

Cells = tuple[str, ...]

_ROWS = 40
_CORPUS_COLUMNS = "corpus", "documents", "tokens", "dtype", "size"
_SPIKE_COLUMNS = "onset", "peak", "loss before", "at the peak"


def run(arguments: Arguments) -> int:
    opened = shared.open_run(arguments)
    if not (arguments.sources or arguments.flags.values):
        raise SettingError("Name a run or a corpus: batchlens info SOURCE")
    if not (opened.inputs.log or opened.inputs.folders):
        need(opened.plan.undecided)  # A log or a folder has something to tell anyway.
    show(opened, bool(arguments.options[shared.JSON]))
    return 0


def show(run: Run, as_json: bool = False) -> None:
    head, streams = headline(run), streams_of(run)
    corpora = [corpus_summary(prefix, exact=not run.inputs.folders) for prefix in run.prefixes]
    spikes = find_spikes(run.inputs.log) if run.inputs.log else []
    if as_json:
        terminal.print_json(_as_json(run, head, streams, corpora, spikes))
        return
    _show_headline(run, head)
    _section("Settings", ("setting", "value", "from"), _setting_rows(run))
    for stream in streams if head.trainer or run.inputs.mapped_runs else ():
        _show_stream(stream)
    _section("Corpora", _CORPUS_COLUMNS, map(_corpus_row, corpora), right=(1, 2, 4))
    for problem in [corpus.problem for corpus in corpora if corpus.problem][:3]:
        terminal.print_out(f"  {problem}", "yellow")
    maps = [(str(mapped), str(mapped.source)) for mapped in run.inputs.mapped_runs]
    _section("Index maps", ("run", "open with"), maps)
    _section("Spikes", _SPIKE_COLUMNS, map(_spike_row, spikes), right=(0, 1, 2, 3))


def _as_json(
    run: Run,
    head: Headline,
    streams: list[StreamSummary],
    corpora: list[CorpusSummary],
    spikes: list[Spike],
) -> dict[str, object]:
    trust = provenance_of(run)
    trained = {
        share.prefix: share for s in streams if s.name == "train" for share in reversed(s.shares)
    }
    fields = asdict(head)
    return {
        "trainer": fields.pop("trainer"),
        "trainer_version": fields.pop("version"),
        "trainer_version_assumed": fields.pop("version_assumed"),
        **fields,
        "provenance": trust.kind,
        "warnings": trust.warnings,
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


def _show_headline(run: Run, head: Headline) -> None:
    facts = head.facts
    if run.inputs.log and not head.trainer:
        facts.insert(0, "trainer not known")
    facts += [f"batch {head.global_batch_size}"] if head.global_batch_size else []
    facts += [counted(head.train_iters, "iteration")] if head.train_iters else []
    terminal.print_out(" · ".join(facts) or "No run: corpora as they are stored", "bold")
    if not run.plan.undecided and facts:
        terminal.print_out(f"Order: {PHRASES[provenance_of(run).kind]}")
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


def _show_stream(stream: StreamSummary) -> None:
    size = "" if stream.length is None else f": {counted(stream.length, 'sample')}"
    size += "" if stream.read is None else f", {stream.read:,} read"
    maps = "index maps" if any(share.maps for share in stream.shares) else ""
    columns = "corpus", "weight", "documents", "epochs", maps
    rows = map(_share_row, stream.shares)
    _section(f"Stream {stream.name}{size}", columns, rows, right=(1, 2, 3))
    # The section of corpora says what is wrong with a file.
    if stream.problem and not isinstance(stream.problem.error, DataError):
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
