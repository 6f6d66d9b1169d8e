"""`m` and `M`: making marks, and keeping the state's marks as they are on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from batchlens.marks.mark import Mark
from batchlens.marks.places import mark_document, mark_iteration, mark_window
from batchlens.marks.store import MarkStore
from batchlens.marks.suspects import marks_of_suspects
from batchlens.run.address import address_in
from batchlens_tui.app.actions import documents
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Prompt
from batchlens_tui.app.model.marks import Marks
from batchlens_tui.app.state import DOCUMENT, TIMELINE
from batchlens_tui.reports import marks as wording


@dataclass(frozen=True)
class _Target:
    noun: str
    number: int
    existing: Mark | None
    make: Callable[[str], Mark]
    """Takes the note."""


def load(context: Context) -> None:
    workspace = context.state.workspace
    if not workspace:
        return

    def loaded(marks: Marks) -> None:
        if context.state.workspace is not workspace:
            return
        is_news = marks.problems and marks.problems != context.state.marks.problems
        if marks or context.state.marks or is_news:
            context.state.marks = marks
        if is_news:
            context.say(marks.problems[0], "warn")

    context.filler.submit("marks", partial(Marks.of, workspace.run), loaded, context.fail)


def change(
    context: Context, work: Callable[[MarkStore], str], then: Callable[[], object] | None = None
) -> None:
    """`work` returns what to say. It runs on the reader, so no search or clean holds it up."""
    workspace = context.workspace

    def job() -> tuple[str, Marks]:
        return work(MarkStore(workspace.run)), Marks.of(workspace.run)

    def done(outcome: tuple[str, Marks]) -> None:
        said, marks = outcome
        if context.state.workspace is workspace:
            context.state.marks = marks
        context.say(said, "good")
        if then:
            then()

    context.reader.submit(None, job, done, context.fail)


def mark_here(context: Context, choice: int = 0) -> None:
    targets = _targets(context)
    if not targets:
        context.say("There is nothing here to mark")
        return
    target = targets[choice % len(targets)]

    def save(note: str, store: MarkStore) -> str:
        if target.existing:
            store.set_note(target.existing.id, note.strip())
        else:
            store.add(target.make(note.strip()))
        return f"Marked {target.noun} {target.number:,} · ' lists the marks"

    def answered(note: str) -> None:
        change(context, partial(save, note))

    def next_target() -> None:
        mark_here(context, choice + 1)

    label = f"Note on this {target.noun}"
    note = target.existing.note if target.existing else ""
    prompt = Prompt(label, answered, note, "Enter marks it", may_be_empty=True)
    if len(targets) > 1:
        prompt.hint = f"Tab: the {targets[(choice + 1) % len(targets)].noun}"
        prompt.on_tab = next_target
    context.ask(prompt)


def _targets(context: Context) -> list[_Target]:
    """Return what `m` can mark here, the likeliest first."""
    state, place = context.state, context.state.place
    if not state.workspace:
        return []
    run = state.workspace.run
    if state.tab == DOCUMENT and state.document:
        document = state.document
        return [_document(context, document.prefix, document.number, document.marked.start)]
    if state.tab == TIMELINE:
        return [_iteration(context, "train", state.cursor)] if state.cursor else []
    if not place:
        return []
    view, frame = place.view, state.frame
    if view.of_documents:
        return [_document(context, view.stream.dataset.parts[0].corpus.prefix, place.row, 0)]
    targets = []
    if frame and frame.request.place == place and frame.sample is not None:
        token = max(0, state.highlight.start)
        address = address_in(view.segment, view.stream.name, place.iteration, frame.sample, token)
        existing = state.marks.of_row(place, frame.sample)
        suspect = state.suspects.at(place) if state.suspects else None
        named = (suspect.corpus.prefix, suspect.document) if suspect else None
        make = partial(mark_window, run, address, document=named)
        targets.append(_Target("window", frame.sample, existing, make))
        span = documents.selected(state)
        if span and span.document is not None:
            targets.append(_document(context, span.corpus.prefix, span.document, span.offset))
    if place.iteration is not None:
        targets.append(_iteration(context, view.stream.name, place.iteration))
    return targets


def _document(context: Context, prefix: Path, number: int, token: int) -> _Target:
    make = partial(mark_document, context.workspace.run, prefix, number, token=token)
    return _Target("document", number, context.state.marks.of_document(prefix, number), make)


def _iteration(context: Context, stream: str, iteration: int) -> _Target:
    run = context.workspace.run
    address = address_in(run.segment_at(iteration), stream, iteration, None)
    existing = context.state.marks.of_iteration(stream, iteration)
    return _Target("iteration", iteration, existing, partial(mark_iteration, run, address))


def mark_suspects(context: Context) -> None:
    found = context.state.suspects
    if not (found and found.ticked):
        context.say("No suspect is ticked" if found else "Triage with z first")
        return
    run = context.workspace.run
    suspects = found.chosen

    def marks() -> Iterable[Mark]:
        if not found.view.of_documents:
            return marks_of_suspects(run, found.incident.stream, suspects)
        return (
            mark_document(run, s.corpus.prefix, s.document, s.reasons[0].message) for s in suspects
        )

    change(context, lambda store: f"{wording.added(store.add_new(marks()))} · ' lists the marks")
