"""A run's marks, arranged so that drawing a row can ask about them at once."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from batchlens.errors import BatchlensError
from batchlens.marks.mark import Mark
from batchlens.marks.store import MarkStore
from batchlens.run.address import segment_of
from batchlens.run.portable import absolute_if_there
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens_tui.app.model.addresses import have_parted
from batchlens_tui.app.model.timeline import MARK, Event
from batchlens_tui.app.model.view import Place

SIGN = "⚑"
_NOTE_CHARACTERS = 36


@dataclass(eq=False)
class Marks:
    problems: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    _windows: dict[tuple[Segment, str, int], Mark] = field(default_factory=dict)
    _iterations: dict[tuple[str, int], Mark] = field(default_factory=dict)
    _documents: dict[tuple[str, int], Mark] = field(default_factory=dict)
    _absolute: dict[Path, str] = field(default_factory=dict)

    @staticmethod
    def of(run: Run) -> "Marks":
        listing = MarkStore(run).read()
        marks = Marks(listing.problems)
        for mark in listing.marks:
            with suppress(BatchlensError):  # The list of marks says what is wrong with it.
                marks._add(run, mark)
        return marks

    def _add(self, run: Run, mark: Mark) -> None:
        address = mark.address
        if mark.kind == "document" and mark.document:
            self._documents[mark.document.corpus, mark.document.number] = mark
            return
        segment = segment_of(run, address)
        if address.iteration is not None and not have_parted(run, segment.run, address.iteration):
            segment = run.segment_at(address.iteration)
        if segment.run is not run:
            return
        if address.sample is not None:
            self._windows[segment, address.stream, address.sample] = mark
        elif address.iteration is not None:
            self._iterations[address.stream, address.iteration] = mark
        if address.iteration is not None:
            remark = f'mark "{_shortened(mark.note)}"' if mark.note else ""
            self.events.append(Event(address.iteration, MARK, remark))

    def __bool__(self) -> bool:
        return bool(self._windows or self._iterations or self._documents)

    def of_row(self, place: Place, sample: int) -> Mark | None:
        view = place.view
        if not self:
            return None
        if view.of_documents:
            return self.of_document(view.stream.dataset.parts[0].corpus.prefix, sample)
        return self._windows.get((view.segment, view.stream.name, sample))

    def of_iteration(self, stream: str, iteration: int | None) -> Mark | None:
        return self._iterations.get((stream, iteration or 0))

    def of_document(self, prefix: Path, number: int) -> Mark | None:
        if prefix not in self._absolute:
            self._absolute[prefix] = absolute_if_there(str(prefix))
        return self._documents.get((self._absolute[prefix], number))


def caption(mark: Mark | None) -> str:
    if not mark:
        return ""
    return f"{SIGN} {_shortened(mark.note) or 'marked'}"


def _shortened(note: str) -> str:
    if len(note) > _NOTE_CHARACTERS:
        return note[: _NOTE_CHARACTERS - 1] + "…"
    return note
