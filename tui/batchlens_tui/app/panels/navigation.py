"""The Navigation panel: where in the run we are, its loss, and the batch as a list."""

import math
import sys
from collections.abc import Callable, Iterator

from textual.app import ComposeResult
from textual.containers import Vertical

from batchlens.common.phrases import brief, counted
from batchlens_tui.app.model.batch import BatchSummary
from batchlens_tui.app.model.chart import figure
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.rows import Row, dotted, width_of
from batchlens_tui.app.model.timeline import Timeline
from batchlens_tui.app.model.tracks import Tracks
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.batch_list import BatchList
from batchlens_tui.app.panels.drawing import Rows, retitle
from batchlens_tui.app.state import State

_MOST_NAMED = 12


class Curve(Rows):
    """The loss of the stream in view, over all that was logged."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state, self.display = state, False

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        session, place = self._state.session, self._state.frame and self._state.frame.request.place
        series = session and session.timeline.loss
        if session and place and not place.view.of_training:
            series = session.timeline.validation if place.view.stream.name == "valid" else None
        self.display = bool(series) and not (place and place.view.of_documents)
        if not (session and series and self.display and self.size.height):
            return
        at, height = place.iteration if place else self._state.cursor, self.size.height
        assert session.timeline.logged
        tracks = Tracks(session.timeline, session.timeline.logged, self.size.width, at)
        drawn = height - (height > 2)
        if series is session.timeline.loss:
            rows = tracks.loss(drawn)
        else:
            rows = tracks.curve("valid", series, "valid", [[] for _ in range(drawn)])
        self.show([*rows, tracks.ruler()])


class Navigation(Vertical):
    BORDER_TITLE = "Navigation"

    def __init__(self, state: State, go: Callable[[Place], None]) -> None:
        super().__init__()
        self._state = state
        self._facts, self._summary, self.curve, self.rows = (
            Rows(),
            Rows(),
            Curve(state),
            BatchList(go),
        )

    def compose(self) -> ComposeResult:
        yield from (self._facts, self.curve, self._summary, self.rows)

    def show(self, frame: Frame | None) -> None:
        state, place = self._state, frame and frame.request.place
        self.rows.suspects = state.suspects
        self.rows.show(frame)
        self.curve.redraw()
        self._summary.display = bool(place and place.batch)
        if not place:
            retitle(self, "Navigation")
            self._facts.show([])
            return
        heading, remarks = _heading(place), [self.rows.position]
        if place.batch and state.listing.filter:
            shown = len(state.order_of(place) or ())
            heading += f" · {state.listing.filter}: {shown:,} of {place.size:,}"
        if place.batch:
            remarks.insert(0, state.listing.sorting)
        retitle(self, heading, " · ".join(filter(None, remarks)))
        timeline = state.session.timeline if state.session else None
        self._facts.show([dotted(_facts(place, timeline), self.rows.size.width)])

    def sum_up(self, summary: BatchSummary | None) -> None:
        self._summary.show([_summed_up(summary, self.rows.size.width)] if summary else [])


def _summed_up(summary: BatchSummary, width: int) -> Row:
    """The checks, then the corpora that fit, then how many windows the others gave."""
    view, checks = summary.place.view, list(_checks(summary))
    counts = summary.corpora.most_common() if len(view.stream.dataset.parts) > 1 else []
    corpora: list[Row] = [
        [(f"{view.legend.name(prefix)} ", view.legend.look(prefix)), (f"{count:,}", "")]
        for prefix, count in counts
    ]
    for named in range(min(len(corpora), _MOST_NAMED), 0, -1):
        others = sum(count for _, count in counts[named:])
        phrases = [*checks, *corpora[:named], [(f"+{others:,}", "quiet")] if others else []]
        if width_of(row := dotted(phrases, sys.maxsize)) <= width:
            return row
    return dotted(checks, width)


def _checks(summary: BatchSummary) -> Iterator[Row]:
    view, size = summary.place.view, summary.place.size
    windows = counted(size, "window") if summary.read == size else f"{summary.read:,} of {size:,}"
    if summary.read and view.window_length:
        wrong = summary.wrong_lengths
        verdict = (f" ✗ {wrong:,} are not", "bad") if wrong else (" ✓", "good")
        yield [(f"{windows} of {view.window_length}", ""), verdict]
    if summary.read and view.eod_id is not None:
        verdict = (f" ✗ {summary.unended:,} missing", "bad") if summary.unended else (" ✓", "good")
        yield [(f"{summary.eods:,} EOD", ""), *([] if view.is_preshuffled else [verdict])]


def _heading(place: Place) -> str:
    view = place.view
    if view.of_documents:
        return f"Documents of {view.legend.name(view.stream.dataset.parts[0].corpus.prefix)}"
    if not view.schedule or place.iteration is None:
        return f"Samples of {view.stream.name}"
    if not view.of_training:
        return f"Evaluation of {view.stream.name} after iteration {place.iteration:,}"
    first_step, name = view.run.plan.first_step, view.run.plan.step_name or "step"
    planned = view.head.train_iters if view.schedule.ending else None
    total = "" if view.schedule.endless else f" of {max(view.schedule.last, planned or 0):,}"
    step = "" if first_step is None else f" · {name} {place.iteration - 1 + first_step:,}"
    return f"Iteration {place.iteration:,}{total}{step}"


def _facts(place: Place, timeline: Timeline | None) -> Iterator[Row]:
    view, stretch = place.view, place.batch
    if view.of_documents:
        corpus = view.stream.dataset.parts[0].corpus
        facts = counted(view.length, "document"), f"{brief(corpus.stored_tokens)} tokens"
        yield from ([(fact, "")] for fact in (*facts, str(corpus.dtype)))
        return
    if not stretch:
        yield [(f"{view.length:,} samples", "")]
        yield [("no iteration reads this one", "warn")] if view.schedule else []
        return
    batch = [f"batch {stretch.size:,}" if view.of_training else f"{stretch.size:,} windows"]
    if view.of_training and stretch.size < view.batch_sizes[-1]:
        batch.append(f"ramp-up {view.batch_sizes.index(stretch.size) + 1}/{len(view.batch_sizes)}")
    if stretch.original != stretch.first:
        batch.append(f"was iteration {stretch.original:,}")
    yield [(", ".join(batch), ""), (", SKIPPED" * stretch.thrown_away, "bad")]
    if timeline and view.stream.name in ("train", "valid"):
        series = timeline.loss if view.of_training else timeline.validation
        if not math.isnan(loss := series.at(stretch.first)):
            yield [("loss ", "accent" if view.of_training else "valid"), (figure(loss), "strong")]
    span = f"{stretch.position:,}–{stretch.positions[-1]:,}"
    read = f"draws {span} of a cycling loader" if view.stream.sampler.repeats else f"samples {span}"
    yield [(read, "")]
    if view.of_training and view.head.seq_length:
        yield [(f"{brief(stretch.consumed_after * view.head.seq_length)} tokens", "")]
    if (
        timeline
        and view.of_training
        and not math.isnan(norm := timeline.gradient.at(stretch.first))
    ):
        yield [("grad norm ", "good"), (figure(norm), "")]
