"""From a window to a whole document, and from a piece of that to its window."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from batchlens.errors import explain
from batchlens.run.window import Span
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.document import Document, Piece, Readers, readers_of
from batchlens_tui.app.model.frame import Frame, Request, load_frame
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import DOCUMENT, State


def open_selected(context: Context) -> None:
    span = selected(context.state)
    if not span:
        context.say("There is no window here")
    elif span.document is None:
        context.say("Padding comes from no document")
    else:
        marked = range(span.offset, span.offset + span.length)
        whole = context.place.view.of_documents
        open_document(context, span.corpus.prefix, span.document, range(0) if whole else marked)


def open_numbered(context: Context, number: int) -> None:
    """Open a document of the corpus that is in view."""
    state = context.state
    span = selected(context.state)
    if state.tab == DOCUMENT and state.document:
        open_document(context, state.document.prefix, number)
    elif span:
        open_document(context, span.corpus.prefix, number)
    else:
        context.say("A document's number needs a corpus: go to one of its windows first", "warn")


def step(context: Context, direction: int) -> None:
    document = context.state.document
    if document:
        corpus = document.view.stream.dataset.parts[0].corpus
        open_document(
            context, document.prefix, partial(corpus.neighbour, document.number, direction)
        )


def selected(state: State) -> Span | None:
    spans = state.frame.layout.shown.window.documents if state.frame and state.frame.layout else ()
    if spans:
        return spans[min(state.section, len(spans) - 1)]
    return None


def open_document(
    context: Context, prefix: Path, number: int | Callable[[], int], marked: range = range(0)
) -> None:
    """A number that takes a read to find is given as a function."""
    state, workspace, segment = context.state, context.workspace, context.place.view.segment

    def locate() -> Document:
        view = workspace.documents_of(segment, prefix)
        found = number() if callable(number) else number
        view.check_document(found)
        return Document(view, found, marked)

    def arrive(document: Document) -> None:
        context.remember()
        with state.together():
            state.document = document
            state.tab = DOCUMENT

    context.reader.submit("go", locate, arrive, context.fail)


def lay_out(context: Context, request: Request, show: Callable[[Frame], object]) -> None:
    """Load a page of the document in view, and then find the windows that read it."""

    def loaded(frame: Frame) -> None:
        show(frame)
        _trace(context)

    def failed(error: Exception) -> None:
        loaded(Frame(request, problem=explain(error)))

    context.reader.submit("document", partial(load_frame, request), loaded, failed)


def _trace(context: Context) -> None:
    state, document = context.state, context.state.document

    def found(readers: Readers) -> None:
        state.readers = readers

    if document and not (state.readers and state.readers.document == document):
        context.worker.submit("trace", partial(readers_of, document), found, context.fail)


def open_window(context: Context) -> None:
    pieces = context.state.pieces
    if len(pieces) > 1:
        lines = [
            Line(f"{p.label:>9}  sample {p.seen.sample:,}", go=partial(_visit, context, p))
            for p in pieces
        ]
        context.ask(Report("The iterations that read this line", lines))
    elif pieces:
        _visit(context, pieces[0])
    else:
        context.say("No window is known to hold this line")


def _visit(context: Context, piece: Piece) -> None:
    seen = piece.seen
    start = max(0, piece.seen.position)

    def locate() -> Place:
        return context.workspace.view_of(piece.segment, seen.stream).at_sample(
            seen.sample, seen.iteration
        )

    arrive = partial(context.jump_to_window, highlight=range(start, start + 1))
    context.reader.submit("go", locate, arrive, context.fail)
