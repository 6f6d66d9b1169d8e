"""The Navigation panel: where in the run we are, its loss, and the batch as a list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical

from batchlens.analysis.triage import Suspect
from batchlens.phrases import brief
from batchlens.text.escaping import escape
from batchlens_tui.model.frame import Frame, Glance
from batchlens_tui.model.layouts import Row
from batchlens_tui.model.view import Place
from batchlens_tui.panels.curve import Curve
from batchlens_tui.panels.drawing import Drawn, Scrolled, fitted, scrolled_to, title

_NARROW = 70


class BatchList(Scrolled):
    """It draws the frame that was loaded last, and moves from the place that was asked for last."""

    def __init__(self, go: Callable[[Place], None]) -> None:
        super().__init__()
        self._go = go
        self._top = 0
        self._wanted: Place | None = None
        self._order: Sequence[int] = ()
        self._frame: Frame | None = None
        self.suspects: Mapping[int, Suspect] = {}

    @property
    def room(self) -> int:
        return max(1, self.size.height - 1)

    def aim_at(self, place: Place, order: Sequence[int]) -> Sequence[int]:
        """Returns the rows that will be visible."""
        self._wanted, self._order = place, order
        self._top = scrolled_to(order.index(place.row), self._top, self.room, len(order))
        return order[self._top : self._top + self.room]

    def show(self, frame: Frame | None) -> None:
        self._frame = frame
        self.refresh()

    def move(self, by: int) -> None:
        if not (place := self._wanted):
            return
        index = self._order.index(place.row) + by
        if (
            abs(by) == 1
            and not 0 <= index < place.size
            and place.stretch
            and (beyond := place.stepped(by)) != place
        ):
            self._go(replace(beyond, row=0 if by > 0 else beyond.size - 1))
        else:
            self._go(replace(place, row=self._order[max(0, min(index, place.size - 1))]))

    def on_click(self, event: events.Click) -> None:
        if (
            self._frame
            and (offset := event.get_content_offset(self))
            and 0 < offset.y <= len(self._frame.samples)
        ):
            self._go(replace(self._frame.request.place, row=self._frame.request.rows[offset.y - 1]))

    def row_at(self, y: int) -> Row:
        if not (frame := self._frame) or y > len(frame.samples):
            return []
        place = frame.request.place
        if not y:
            return [
                (
                    " "
                    + self._line(
                        frame,
                        {
                            name: name
                            for name in ("rank", "corpus", "docs", "tokens", "EOD", "flags")
                        },
                        place.view.noun,
                    )
                    + "text",
                    "quiet",
                )
            ]
        row, sample = frame.request.rows[y - 1], frame.samples[y - 1]
        glance, suspect = frame.glances.get(sample, Glance(preview="…")), self.suspects.get(sample)
        seat = (
            place.view.stream.seat(row, place.view.trainer_at(place.iteration))
            if place.stretch
            else None
        )
        figures = {
            "rank": seat and seat.rank,
            "docs": glance.documents,
            "tokens": glance.tokens,
            "EOD": glance.eods,
        }
        cells = {name: "" if figure is None else f"{figure:,}" for name, figure in figures.items()}
        cells |= {
            "corpus": escape(glance.corpus),
            "flags": suspect.reasons[0].code if suspect else "",
        }
        line = self._line(frame, cells, f"{sample:,}")
        preview = fitted(glance.preview, self.size.width - len(line) - 1)
        if row == place.row:
            return [(f"▶{line}{preview}", "cursor" if self.has_focus else "strong")]
        return [(f" {line}", "warn" if suspect else ""), (preview, "quiet")]

    def _line(self, frame: Frame, cells: Mapping[str, str], sample: str) -> str:
        place, narrow = frame.request.place, self.size.width < _NARROW
        view, flagged = place.view, any(sample in self.suspects for sample in frame.samples)
        corpus = max((len(glance.corpus) for glance in frame.glances.values()), default=0)
        widths = {
            "rank": 4
            * bool(
                place.stretch
                and (view.head.data_parallel_size or 0) > narrow
                and not (narrow and flagged)
            ),
            "corpus": -min(max(6, corpus), 8 if narrow else 20) * (not view.of_documents),
            "docs": 4 * (not view.of_documents),
            "tokens": 7 * view.of_documents,
            "EOD": 3,
            "flags": -12 * flagged,
        }
        gap = " " if narrow else "  "
        columns = [sample.rjust(max(len(view.noun), len(f"{max(frame.samples, default=0):,}")))]
        columns += [
            cells[name].rjust(w) if w > 0 else fitted(cells[name], -w)
            for name, w in widths.items()
            if w
        ]
        return gap.join(columns) + gap


class Facts(Drawn):
    text = ""

    def row_at(self, y: int) -> Row:
        return [(self.text, "")]


class Navigation(Vertical):
    BORDER_TITLE = "Navigation"

    def __init__(self, go: Callable[[Place], None]) -> None:
        super().__init__()
        self.facts, self.curve, self.rows = Facts(), Curve(), BatchList(go)

    def compose(self) -> ComposeResult:
        yield from (self.facts, self.curve, self.rows)

    def show(self, frame: Frame | None, sorted_by_flags: bool = False) -> None:
        self.rows.show(frame)
        place = frame and frame.request.place
        self.curve.point_at(place.iteration if place else None)
        self.border_title = title(_heading(place) if place else "Navigation")
        remarks = ["most unusual first"] * sorted_by_flags
        if (
            place
            and place.stretch
            and place.view.head.seq_length
            and place.view.stream.name == "train"
        ):
            remarks.append(
                f"{brief(place.stretch.consumed_after * place.view.head.seq_length)} tokens so far"
            )
        self.border_subtitle = title(" · ".join(remarks))
        self.facts.text = _facts(place) if place else ""
        self.facts.refresh()


def _heading(place: Place) -> str:
    view = place.view
    if view.of_documents:
        return f"Documents of {view.stream.dataset.parts[0].corpus.name}"
    if not view.timetable or place.iteration is None:
        return f"Samples of {view.stream.name}"
    if view.stream.name != "train":
        return f"Evaluation of {view.stream.name} after iteration {place.iteration:,}"
    first_step = view.run.trainer.first_step
    total = (
        ""
        if view.timetable.endless
        else " of "
        f"{max(view.timetable.last, (view.timetable.ending and view.head.train_iters) or 0):,}"
    )
    step = "" if first_step is None else f" · step {place.iteration - 1 + first_step:,}"
    return f"Iteration {place.iteration:,}{total}{step}"


def _facts(place: Place) -> str:
    view, stretch = place.view, place.stretch
    if not stretch or not view.timetable:
        if view.of_documents:
            corpus = view.stream.dataset.parts[0].corpus
            return (
                f"{view.length:,} documents · {brief(corpus.stored_tokens)} tokens · {corpus.dtype}"
            )
        return f"{view.length:,} samples" + " · no iteration reads this one" * bool(view.timetable)
    batch = (
        f"batch {stretch.size:,}" if view.stream.name == "train" else f"{stretch.size:,} windows"
    )
    if view.stream.name == "train" and stretch.size < view.batch_sizes[-1]:
        batch += f", ramp-up {view.batch_sizes.index(stretch.size) + 1}/{len(view.batch_sizes)}"
    batch += ", SKIPPED" * stretch.thrown_away + f", was iteration {stretch.original:,}" * (
        stretch.original != stretch.first
    )
    if view.stream.sampler.repeats:
        return f"{batch} · draws {stretch.position:,}–{stretch.positions[-1]:,} of a cycling loader"
    return f"{batch} · samples {stretch.position:,}–{stretch.positions[-1]:,}"
