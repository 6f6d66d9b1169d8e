import shlex
from collections.abc import Iterable

from batchlens.analysis.spikes import Spike
from batchlens.analysis.summary import CorpusSummary, Share, StreamSummary, streams_of
from batchlens.common.phrases import brief, byte_size, counted, percent, shortened
from batchlens.config.missing import need
from batchlens.errors import DataError, SettingError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.logged_job import Failure
from batchlens.sources.logs.training_log import TrainingLog
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import jobs
from batchlens_tui.reports.overview import Overview, as_json, overview_of
from batchlens_tui.reports.triage import figure

Cells = tuple[str, ...]

_ROWS = 40
_PROBLEMS_SHOWN = 3
_LONGEST_VALUE = 200


def run(arguments: Arguments) -> int:
    opened = Run(Inputs.read(arguments))
    if not (arguments.sources or arguments.flags.values):
        raise SettingError("Name a run or a corpus, for example: batchlens info train.log")
    if not (opened.plan.candidates or opened.inputs.log or opened.inputs.folders):
        need(opened.plan.undecided)  # A log or a folder has something to tell anyway.
    overview = overview_of(opened)
    for warning in overview.provenance.warnings:
        terminal.warn(warning)
    if arguments.options[shared.JSON]:
        terminal.print_json(as_json(overview))
    else:
        show(overview)
    return 0


def show(overview: Overview) -> None:
    run, trust = overview.run, overview.provenance
    _show_headline(overview)
    assumed = [(each.assumed, each.what) for each in trust.assumptions]
    title = "Assumed (if one is wrong, give its flag with the right value)"
    _section(title, ("assumption", "why"), assumed)
    if trust.unrecognised:
        terminal.print_out(f"\n{trust.unrecognised_note}.", "yellow")
    _section("Settings", ("setting", "value", "from"), _setting_rows(run))
    if overview.headline.trainer or run.inputs.mapped_runs:
        _show_streams(overview)
    _show_corpora(overview.corpora)
    runs = [(each.name, each.made_of, shlex.join(each.sources)) for each in run.inputs.found_runs]
    _section("Runs", ("run", "made of", "open with"), runs)
    maps = [(str(mapped), str(mapped.source)) for mapped in run.inputs.mapped_runs]
    _section("Index maps", ("run", "open with"), maps)
    if run.log:
        _show_log(run.log, overview.spikes, overview.headline.train_iters)


def _show_streams(overview: Overview) -> None:
    run = overview.run
    for segment in run.segments:
        when = f" from iteration {segment.first_iteration:,}" if len(run.segments) > 1 else ""
        streams = overview.streams if segment is run.segment else streams_of(segment)
        for stream in streams:
            _show_stream(stream, when)


def _show_corpora(corpora: list[CorpusSummary]) -> None:
    columns = "corpus", "documents", "tokens", "dtype", "size"
    _section("Corpora", columns, map(_corpus_row, corpora), right=(1, 2, 4))
    for problem in [corpus.problem for corpus in corpora if corpus.problem][:_PROBLEMS_SHOWN]:
        terminal.print_out(f"  {problem}", "yellow")


def _show_log(log: TrainingLog, spikes: list[Spike], train_iters: int | None) -> None:
    if len(log.jobs) > 1:
        _section("Jobs", jobs.COLUMNS, (jobs.row(log, job) for job in log.jobs), right=[0])
    columns = "onset", "peak", "loss before", "loss at peak", "kind", ""
    _section("Spikes", columns, (_spike_row(log, spike) for spike in spikes), right=range(4))
    failures = (_failure_row(log, failure) for failure in log.failures)
    _section("Failures", ("iteration", "rank", "kind", ""), failures, right=(0, 1))
    if not log.logged_until:
        return
    ending = f"The log reaches iteration {log.logged_until:,}."
    if log.checkpoints:
        ending += f" The last checkpoint is of iteration {log.checkpoints[-1]:,}."
    if log.logged_until < (train_iters or 0):
        ending += " Samples and epochs are those of the whole run, as planned."
    terminal.print_out(f"\n{ending}")


def _contents(overview: Overview) -> str:
    """Return the first line for sources that are not one training run."""
    inputs = overview.run.inputs
    runs = len(inputs.found_runs) + len(inputs.mapped_runs)
    found = [counted(runs, "run")] if runs else []
    if overview.corpora:
        found += [counted(len(overview.corpora), "corpus", "corpora")]
    if not found:
        return "Found no run and no corpus"
    advice = "To open a run, use its 'open with' path" if runs else "No training run was named"
    return f"Found {' and '.join(found)}. {advice}."


def _show_headline(overview: Overview) -> None:
    run, head = overview.run, overview.headline
    facts = head.facts
    if (run.log or run.plan.candidates[1:]) and not head.trainer:
        facts.insert(0, "trainer not known")
    if head.global_batch_size:
        facts += [f"batch {head.global_batch_size}"]
    if head.train_iters:
        facts += [counted(head.train_iters, "iteration")]
    terminal.print_out(" · ".join(facts) or _contents(overview), "bold")
    if not run.plan.undecided and facts:
        terminal.print_out(f"Order: {overview.provenance.phrase}")
    if run.plan.undecided and run.plan.candidates:
        terminal.print_out(str(run.plan.undecided), "yellow")
    saved = run.inputs.checkpoint
    if saved:
        count = (
            f" and {counted(saved.consumed_samples, 'sample')}" if saved.consumed_samples else ""
        )
        alone = "" if run.log else ". Other jobs may have had other settings"
        terminal.print_out(
            f"Checkpoint: {saved.path}, saved after iteration {saved.iteration:,}{count}{alone}"
        )
    vocabulary = run.text.vocabulary
    if vocabulary:
        terminal.print_out(
            f"Text: {vocabulary.name}, {len(vocabulary):,} ids, EOD {run.text.eod_id}"
        )
    for remark in [*overview.provenance.remarks, *filter(None, [run.text.problem])]:
        terminal.print_out(remark, "yellow")


def _setting_rows(run: Run) -> list[Cells]:
    rows: list[Cells] = []
    for setting, given in sorted(run.config.values.items(), key=lambda item: item[0].name):
        value = f"unknown: {given.unknown}" if given.unknown else str(given)
        rows.append((setting.flag, shortened(value, _LONGEST_VALUE), given.origin))
    return rows


def _show_stream(stream: StreamSummary, when: str) -> None:
    size = "" if stream.length is None else f": {counted(stream.length, 'sample')}"
    if stream.read is not None:
        size += f", {stream.read:,} read"
    maps = "index maps" if any(share.maps for share in stream.shares) else ""
    columns = "corpus", "weight", "documents", "epochs", maps
    rows = map(_share_row, stream.shares)
    _section(f"Stream {stream.name}{when}{size}", columns, rows, right=(1, 2, 3))
    # The section of corpora says what is wrong with a file.
    if stream.problem and not (stream.shares and isinstance(stream.problem.error, DataError)):
        terminal.print_out(f"  {stream.problem}", "yellow")


def _share_row(share: Share) -> Cells:
    weight = documents = epochs = ""
    if share.weight is not None:
        weight = percent(share.weight)
    if share.documents is not None:
        documents = f"{share.documents.start:,} to {share.documents.stop:,}"
    if share.epochs is not None:
        epochs = f"{share.epochs:.2f}"
    return str(share.prefix), weight, documents, epochs, str(share.maps or "")


def _corpus_row(corpus: CorpusSummary) -> Cells:
    if corpus.tokens is None:
        return str(corpus.prefix), "?", "?", "", ""
    return (
        str(corpus.prefix),
        "" if corpus.documents is None else f"{corpus.documents:,}",
        brief(corpus.tokens or 0),
        corpus.dtype or "",
        byte_size(corpus.size or 0),
    )


def _spike_row(log: TrainingLog, spike: Spike) -> Cells:
    whose = jobs.label(log, spike.job, spike.rolled_back)
    losses = figure(spike.level), figure(spike.loss)
    return str(spike.onset), str(spike.peak), *losses, spike.kind, whose


def _failure_row(log: TrainingLog, failure: Failure) -> Cells:
    rank = "?" if failure.rank is None else str(failure.rank)
    whose = jobs.label(log, failure.job, log.is_rolled_back(failure.job, failure.iteration))
    return str(failure.iteration or "?"), rank, failure.kind, whose


def _section(title: str, columns: Cells, rows: Iterable[Cells], right: Iterable[int] = ()) -> None:
    every = list(rows)
    if every:
        terminal.print_out(f"\n{title}", "bold")
        terminal.print_table([columns, *every[:_ROWS]], right)
    if len(every) > _ROWS:
        terminal.print_out(f"  and {len(every) - _ROWS:,} more; --json lists them all")


COMMAND = Command(
    run,
    "show a run's settings, corpora, epochs and loss spikes",
    "Show each setting of a run and where it came from, what was assumed, the epochs of each "
    "corpus, and the log's spikes. It works without the corpora. Given a folder, it lists the runs "
    "and corpora in it.",
    "batchlens info train.log",
    (shared.JSON,),
)
