"""The Navigation panel: where in the run we are, its loss, and the batch as a list."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Vertical

from batchlens.common.phrases import brief
from batchlens_tui.app.model.frame import Frame
from batchlens_tui.app.model.layouts import Row
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.batch_list import BatchList
from batchlens_tui.app.panels.curve import Curve
from batchlens_tui.app.panels.drawing import Drawn, retitle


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
        remarks = ["most unusual first"] if sorted_by_flags else []
        if place and place.batch and place.view.of_training and place.view.head.seq_length:
            tokens = place.batch.consumed_after * place.view.head.seq_length
            remarks.append(f"{brief(tokens)} tokens so far")
        retitle(self, _heading(place) if place else "Navigation", " · ".join(remarks))
        self.facts.text = _facts(place) if place else ""
        self.facts.repaint()


def _heading(place: Place) -> str:
    view = place.view
    if view.of_documents:
        return f"Documents of {view.stream.dataset.parts[0].corpus.name}"
    if not view.schedule or place.iteration is None:
        return f"Samples of {view.stream.name}"
    if not view.of_training:
        return f"Evaluation of {view.stream.name} after iteration {place.iteration:,}"
    first_step = view.run.plan.first_step
    planned = view.head.train_iters if view.schedule.ending else None
    total = "" if view.schedule.endless else f" of {max(view.schedule.last, planned or 0):,}"
    step = "" if first_step is None else f" · step {place.iteration - 1 + first_step:,}"
    return f"Iteration {place.iteration:,}{total}{step}"


def _facts(place: Place) -> str:
    view, stretch = place.view, place.batch
    if view.of_documents:
        corpus = view.stream.dataset.parts[0].corpus
        return f"{view.length:,} documents · {brief(corpus.stored_tokens)} tokens · {corpus.dtype}"
    if not stretch:
        unread = " · no iteration reads this one" if view.schedule else ""
        return f"{view.length:,} samples{unread}"
    batch = [f"batch {stretch.size:,}" if view.of_training else f"{stretch.size:,} windows"]
    if view.of_training and stretch.size < view.batch_sizes[-1]:
        batch.append(f"ramp-up {view.batch_sizes.index(stretch.size) + 1}/{len(view.batch_sizes)}")
    if stretch.thrown_away:
        batch.append("SKIPPED")
    if stretch.original != stretch.first:
        batch.append(f"was iteration {stretch.original:,}")
    span = f"{stretch.position:,}–{stretch.positions[-1]:,}"
    read = f"draws {span} of a cycling loader" if view.stream.sampler.repeats else f"samples {span}"
    return f"{', '.join(batch)} · {read}"
