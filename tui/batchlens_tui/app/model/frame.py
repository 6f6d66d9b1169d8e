"""One picture of the run: the window at a place, and the rows of the list around it."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from batchlens.analysis.find.patterns import Pattern
from batchlens.common.arrays import Ints, ints
from batchlens.common.escapes import escape
from batchlens.errors import BatchlensError, Damage, ServerError
from batchlens.run.window import Window
from batchlens.text.vocabulary import pieces_of
from batchlens_tui.app.model.layouts import Layout
from batchlens_tui.app.model.packing import PackingStrip
from batchlens_tui.app.model.shown_window import EOD_MARK, Emphasis, ShownWindow
from batchlens_tui.app.model.view import Place

_PREVIEW_TOKENS = 80
PAGE_TOKENS = 2**17 + 1
"""A longer stored document is shown a page at a time."""


@dataclass(frozen=True)
class RowPreview:
    """A window as the list shows it."""

    corpus: Path | None = None
    packing: PackingStrip | None = None
    text: str = ""
    waiting: bool = False
    """Whether it is still to be fetched, or the order of its corpus still to be built."""
    has_order: bool = True


_UNREADABLE = RowPreview(text="cannot be read")


@dataclass(frozen=True)
class Request:
    place: Place
    rows: Sequence[int]
    """Of the batch, as the list shows them from top to bottom."""
    layout: type[Layout]
    width: int
    ascii_only: bool
    highlight: range = range(0)
    page: int = 0
    highlight_look: str = "match"
    patterns: Sequence[Pattern] = ()
    """Of the search, all of whose matches are marked."""
    flagged_from: Mapping[int, int] = field(default_factory=dict)
    """By sample, the token at which the part that triage flagged begins."""
    unfetched: Container[int] = ()
    """The rows that would wait for a server, if their corpus is on one."""
    kept_previews: Mapping[int, RowPreview] = field(default_factory=dict, compare=False)
    """Those of the frame before, which need not be read again."""


@dataclass
class Frame:
    request: Request
    sample: int | None = None
    samples: list[int] = field(default_factory=list)
    previews: dict[int, RowPreview] = field(default_factory=dict)
    layout: Layout | None = None
    problem: str = ""
    packing: PackingStrip | None = None
    """Of the whole window, of which the layout may hold one page."""

    def has_page(self, page: int) -> bool:
        paged = self.packing and self.request.place.view.of_documents
        return bool(paged and self.packing and 0 <= page * PAGE_TOKENS < self.packing.length)

    @property
    def unread(self) -> list[int]:
        return [
            sample
            for sample in self.samples
            if sample in self.previews and self.previews[sample].waiting
        ]

    @property
    def next_to_read(self) -> list[int]:
        """All the rows that need only be fetched, or else one that needs an order built."""
        return [s for s in self.unread if self.previews[s].has_order] or self.unread[:1]


def load_frame(request: Request) -> Frame:
    """The rows that wait for an order or for a server are left for `load_previews`."""
    place = request.place
    view = request.place.view
    frame = Frame(request)
    try:
        *frame.samples, frame.sample = place.samples(ints([*request.rows, place.row])).tolist()
        assert frame.sample is not None
        if place.iteration is not None:
            view.stream.readable(place.iteration, place.iteration)
        if place.batch:
            place.batch.check_known()
        if place.batch and place.batch.thrown_away:
            raise BatchlensError(
                f"Iteration {place.iteration:,} was skipped: its batch was drawn and thrown away, "
                "and the model saw nothing"
            )
        if view.is_preshuffled and view.stream.dataset.parts[0].corpus.is_remote:
            with suppress(Damage):  # The rows lie side by side, so all are one request.
                view.stream.read(ints(frame.samples))
        start = request.page * PAGE_TOKENS
        windows, lengths = view.stream.read_some(ints([frame.sample]), start, PAGE_TOKENS)
        window = windows[0]
        frame.packing = PackingStrip.of(view, window, int(lengths[0]))
        highlight = range(request.highlight.start - start, request.highlight.stop - start)
        emphasis = Emphasis(highlight, request.highlight_look, request.patterns)
        shown = ShownWindow(
            view, window, request.width, request.ascii_only, emphasis, place.iteration
        )
        frame.layout = request.layout(shown)
    except ServerError as error:
        frame.problem = str(error)
        frame.previews = dict.fromkeys(frame.samples, _UNREADABLE)
        return frame
    except BatchlensError as error:
        frame.problem = str(error)
    if place.batch and place.batch.unknown:
        frame.previews = dict.fromkeys(frame.samples, RowPreview(text="not known"))
        return frame
    try:
        samples = ints(frame.samples)
        parts = [view.stream.dataset.parts[n] for n in view.stream.dataset.choose(samples)[0]]
        ready = []
        # There are no samples if the sampler failed.
        for row, sample, part in zip(request.rows, frame.samples, parts, strict=False):
            if sample in request.kept_previews:
                frame.previews[sample] = request.kept_previews[sample]
                continue
            prefix = part.corpus.prefix
            frame.previews[sample] = RowPreview(
                prefix, text="…", waiting=True, has_order=part.ready
            )
            is_far = part.corpus.is_remote and row in request.unfetched and not view.is_preshuffled
            if part.ready and (row == place.row or not is_far):
                ready.append(sample)
        if ready:
            frame.previews |= load_previews(request, ints(ready))
    except BatchlensError:
        frame.previews = load_previews(request, ints(frame.samples))
    return frame


def load_previews(request: Request, samples: Ints) -> dict[int, RowPreview]:
    view = request.place.view
    try:
        windows, lengths = view.stream.read_some(samples, 0, PAGE_TOKENS)
        pairs = zip(windows, lengths.tolist(), strict=True)
        return {w.sample: _preview(request, w, length) for w, length in pairs}
    except BatchlensError as error:
        if len(samples) <= 1 or not view.length or isinstance(error, ServerError):
            return dict.fromkeys(samples.tolist(), _UNREADABLE)
    previews: dict[int, RowPreview] = {}
    for sample in samples:  # One by one, so that a bad window does not hide the others.
        previews |= load_previews(request, ints([sample]))
    return previews


def _preview(request: Request, window: Window, length: int) -> RowPreview:
    view = request.place.view
    spans = [span for span in window.documents if span.document is not None]
    tokens = window.tokens[: sum(span.length for span in spans)]
    start = request.flagged_from.get(window.sample, 0)
    if start >= len(tokens):  # It lies on a later page.
        start = 0
    head = tokens[start : start + _PREVIEW_TOKENS]
    pieces = pieces_of(head, view.vocabulary)
    for place in np.flatnonzero(head == view.eod_id).tolist():
        pieces[place] = f" {EOD_MARK} "
    text = escape(" ".join("".join(pieces)[:600].split()), "⟦⟧", request.ascii_only)
    if start:
        text = f"…{text}"
    if start + _PREVIEW_TOKENS < len(tokens):
        text += "…"
    if window.masked:
        text = f"⟦masked⟧ {text}"
    return RowPreview(
        window.documents[0].corpus.prefix, PackingStrip.of(view, window, length), text
    )
