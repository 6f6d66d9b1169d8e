"""One run as the app holds it: the rows of the Datasets panel, the timeline, the open views."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from batchlens.analysis.summary import StreamSummary, corpus_summary, streams_of
from batchlens.common.phrases import brief, byte_size
from batchlens.common.progress import report
from batchlens.config.missing import known
from batchlens.config.settings import DATA_PATH
from batchlens.corpus.paths import names_of, short_name
from batchlens.errors import BatchlensError
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.sources.arguments import Arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.source_config import SourceConfig
from batchlens_tui.app.model.legend import Legend
from batchlens_tui.app.model.timeline import Timeline
from batchlens_tui.app.model.view import Place, View


@dataclass(frozen=True, eq=False)
class DatasetRow:
    """A row of the Datasets panel: a stream, a corpus, or a run that was found in a folder."""

    label: str
    detail: str
    segment: Segment
    stream: str | None = None
    corpus: Path | None = None
    other_run: Arguments | None = None
    weight: float | None = None
    epochs: float | None = None

    @property
    def run(self) -> Run:
        return self.segment.run

    def open(self) -> View:
        if self.corpus:
            return View.open(self.run.documents_of(self.corpus).segment)
        return View.open(Run(Inputs.read(self.arguments)).segment)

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
class Workspace:
    run: Run
    legend: Legend
    timeline: Timeline
    summaries: dict[Segment, list[StreamSummary]]
    """The streams of each order that the run read."""
    streams: dict[Segment, list[DatasetRow]] = field(default_factory=dict)
    """The same as rows: each stream, followed by its corpora."""
    library: list[DatasetRow] = field(default_factory=list)
    """What was found in folders, or named without a run."""
    views: dict[object, View] = field(default_factory=dict)
    """Those opened so far, so that returning to one is instant."""
    left_at: dict[View, Place] = field(default_factory=dict)
    cleaned: dict[Path, Path] = field(default_factory=dict)
    """The new prefix of each corpus that was cleaned here with its order kept."""

    @staticmethod
    def of(run: Run) -> "Workspace":
        summaries = {}
        if run.plan.is_training_run:
            for segment in run.segments:
                with suppress(BatchlensError):  # Opening the first view reports it.
                    summaries[segment] = streams_of(segment, thorough=False)
        workspace = Workspace(run, Legend.of(run), Timeline.of(run, summaries), summaries)
        for segment, streams in summaries.items():
            rows = (_rows(segment, stream, workspace.legend) for stream in streams)
            workspace.streams[segment] = list(chain.from_iterable(rows))
        if run.inputs.folders or not any(workspace.streams.values()):
            workspace.library = library_of(run, run.inputs.corpora or run.prefixes)
        return workspace

    def view_of(self, segment: Segment, stream: str) -> View:
        """Return a stream's view. Opening it is slow, so call this off the UI thread."""
        if (segment, stream) not in self.views:
            self.views.setdefault((segment, stream), View.open(segment, stream))
            self.views[segment, stream].legend = self.legend
        return self.views[segment, stream]

    def use_legend(self, legend: Legend) -> None:
        self.legend = legend
        for view in self.views.values():
            view.legend = legend

    def documents_of(self, segment: Segment, prefix: Path) -> View:
        """Return a view of a corpus's documents. Call this off the UI thread too."""
        if prefix not in self.views:
            origin = segment.run.origin or segment
            documents = origin.run.documents_of(prefix, origin)
            self.views.setdefault(prefix, View.open(documents.segment))
            if prefix in self.legend.names:
                self.views[prefix].legend = self.legend
        return self.views[prefix]

    @property
    def unfinished(self) -> bool:
        return bool(self.run.log and not self.run.log.complete)

    def first_view(self, stream: str | None) -> View:
        # A run's logs may be long, so it is offered and not opened.
        data = self.library[len(self.run.inputs.found_runs) :]
        if self.run.inputs.folders and self.run.plan.undecided and data:
            for entry in data[:20]:
                with suppress(BatchlensError):
                    return entry.open()
            return data[0].open()
        return View.open(self.run.segment, stream)


def library_of(run: Run, corpora: list[Path]) -> list[DatasetRow]:
    root = os.path.commonpath([os.path.abspath(corpus.parent) for corpus in corpora] or ["."])
    entries = [
        DatasetRow(f"run: {found.name}", "", run.segment, other_run=run.inputs.naming(found))
        for found in run.inputs.found_runs
    ]
    names = names_of(run.prefixes)
    for done, corpus in enumerate(corpora):
        report("Listing the corpora", done, len(corpora))
        size = corpus_summary(corpus, run.open_corpus, exact=False).size
        name = corpus.name if short_name(corpus) == corpus.parent.name else short_name(corpus)
        label = os.path.relpath(corpus.parent / name, root)
        if run.plan.is_training_run and not run.inputs.folders:
            label = names.get(corpus, label)
        detail = "unreadable" if size is None else byte_size(size)
        entries.append(DatasetRow(label, detail, run.segment, corpus=corpus))
    for maps in run.inputs.mapped_runs:
        part = maps.first_part
        blended = len(next(iter(maps.streams.values())).parts) > 1
        label = f"run: {'blend' if blended else short_name(part.path)}"
        detail = f"seed {part.seed} · {part.seq_length}"
        entries.append(
            DatasetRow(label, detail, run.segment, other_run=_naming_only(maps.source, run))
        )
    return entries


def _rows(segment: Segment, stream: StreamSummary, legend: Legend) -> list[DatasetRow]:
    count = stream.read or stream.length
    detail = f"{brief(count)} samples" if count else ""
    packing = known(segment.plan.streams[stream.name].packing)
    if len(stream.shares) == 1 and packing and not packing.shuffles:
        # Its documents are the stream's windows, so a row for the corpus would show them again.
        return [DatasetRow(legend.name(stream.shares[0].prefix), detail, segment, stream.name)]
    rows = [DatasetRow(stream.name, detail, segment, stream.name)]
    for share in stream.shares:
        weight = share.weight if len(stream.shares) > 1 else None
        row = DatasetRow(legend.name(share.prefix), "", segment, stream.name, share.prefix)
        rows.append(replace(row, weight=weight, epochs=share.epochs))
    return rows
