"""What the sources turned out to hold: the rows of the Datasets panel, and the timeline."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from batchlens.analysis.summary import StreamSummary, corpus_summary, streams_of
from batchlens.common.phrases import brief, byte_size
from batchlens.common.progress import report
from batchlens.config.missing import known
from batchlens.config.settings import DATA_PATH
from batchlens.corpus.paths import short_name
from batchlens.errors import BatchlensError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import SourceConfig
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.timeline import Timeline
from batchlens_tui.app.model.view import View


@dataclass(frozen=True, eq=False)
class DatasetRow:
    """A row of the Datasets panel: a stream, a corpus, or a run that was found in a folder."""

    label: str
    detail: str
    run: Run
    stream: str | None = None
    corpus: Path | None = None
    other_run: Arguments | None = None
    weight: float | None = None
    epochs: float | None = None

    def open(self) -> View:
        if self.corpus:
            return View.open(self.run.documents_of(self.corpus))
        return View.open(Run(Inputs.read(self.arguments)))

    @property
    def arguments(self) -> Arguments:
        """What names this entry's run. A corpus found in a folder starts one of its own."""
        if self.stream or not self.corpus:
            return self.other_run or self.run.inputs.arguments
        return _naming_only(self.corpus, self.run)


def _naming_only(source: Path, run: Run) -> Arguments:
    said = {
        n: given for n, given in run.inputs.arguments.flags.values.items() if n != DATA_PATH.name
    }
    return Arguments((str(source),), SourceConfig(said))


@dataclass
class Session:
    run: Run
    legend: Legend
    timeline: Timeline
    summaries: dict[range, list[StreamSummary]]
    """The streams of each order that the run read, by its jobs."""
    streams: dict[range, list[DatasetRow]] = field(default_factory=dict)
    """The same as rows: each stream, followed by its corpora."""
    library: list[DatasetRow] = field(default_factory=list)
    """What was found in folders, or named without a run."""

    @staticmethod
    def of(inputs: Inputs) -> "Session":
        run, summaries = Run(inputs), {}
        for order in run.views() if run.plan.is_training_run else ():
            with suppress(BatchlensError):  # Opening the first view reports it.
                summaries[order.job_numbers] = streams_of(order, thorough=False)
        session = Session(run, Legend.of(run), Timeline.of(run, summaries), summaries)
        for order in run.views():
            streams = summaries.get(order.job_numbers, [])
            rows = [row for stream in streams for row in _rows(order, stream, session.legend)]
            session.streams[order.job_numbers] = rows
        if run.inputs.folders or not any(session.streams.values()):
            session.library = library_of(run, run.inputs.corpora or run.prefixes)
        return session

    @property
    def unfinished(self) -> bool:
        return bool(self.run.inputs.log and not self.run.inputs.log.complete)

    def first_view(self, stream: str | None) -> View:
        # A run's logs may be long, so it is offered and not opened.
        data = self.library[len(self.run.inputs.found_runs) :]
        if self.run.inputs.folders and self.run.plan.undecided and data:
            for entry in data[:20]:
                with suppress(BatchlensError):
                    return entry.open()
            return data[0].open()
        return View.open(self.run, stream)


def library_of(run: Run, corpora: list[Path]) -> list[DatasetRow]:
    root = os.path.commonpath([os.path.abspath(corpus.parent) for corpus in corpora] or ["."])
    entries = [
        DatasetRow(f"run: {found.name}", "", run, other_run=run.inputs.naming(found))
        for found in run.inputs.found_runs
    ]
    for done, corpus in enumerate(corpora):
        report("Listing the corpora", done, len(corpora))
        size = corpus_summary(corpus, exact=False).size
        name = corpus.name if short_name(corpus) == corpus.parent.name else short_name(corpus)
        label = os.path.relpath(corpus.parent / name, root)
        detail = "unreadable" if size is None else byte_size(size)
        entries.append(DatasetRow(label, detail, run, corpus=corpus))
    for maps in run.inputs.mapped_runs:
        part, blended = maps.first_part, len(next(iter(maps.streams.values())).parts) > 1
        label = f"run: {'blend' if blended else short_name(part.path)}"
        detail = f"seed {part.seed} · {part.seq_length}"
        entries.append(DatasetRow(label, detail, run, other_run=_naming_only(maps.source, run)))
    return entries


def _rows(run: Run, stream: StreamSummary, legend: Legend) -> list[DatasetRow]:
    count = stream.read or stream.length
    detail = f"{brief(count)} samples" if count else ""
    packing = known(run.plan.streams[stream.name].packing)
    if len(stream.shares) == 1 and packing and not packing.shuffles:
        # Its documents are the stream's windows, so a row for the corpus would show them again.
        return [DatasetRow(legend.name(stream.shares[0].prefix), detail, run, stream.name)]
    rows = [DatasetRow(stream.name, detail, run, stream.name)]
    for share in stream.shares:
        weight = share.weight if len(stream.shares) > 1 else None
        row = DatasetRow(legend.name(share.prefix), "", run, stream.name, share.prefix)
        rows.append(replace(row, weight=weight, epochs=share.epochs))
    return rows
