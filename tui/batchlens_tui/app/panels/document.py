"""The Document view: a whole document, with the iterations that read each line beside it."""

from functools import partial

from batchlens.common.phrases import counted
from batchlens_tui.app.actions import documents
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.document import Document, Piece
from batchlens_tui.app.model.frame import PAGE_TOKENS, Frame, Request
from batchlens_tui.app.model.layouts import LAYOUTS
from batchlens_tui.app.model.marks import caption
from batchlens_tui.app.model.rows import Row
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.panels.canvas import Chooser, fitted, position, retitle
from batchlens_tui.app.state import DOCUMENT, State

_WIDEST_TEXT = 110
_CONTEXT_ROWS = 3


class DocumentPanel(Chooser):
    heading_rows, opens_on_first_click = 1, False

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._actions, self._state = context, context.state
        self._shown: tuple[Document, Frame] | None = None
        self._left: dict[Document, tuple[int, int]] = {}
        """The token at the cursor, and the rows above it, of each document seen."""
        self._state.follow(self.on_resize, State.tab, State.document, State.layout)
        self._state.follow(partial(self.move, 0), State.readers, State.marks)

    @property
    def count(self) -> int:
        layout = self._shown[1].layout if self._shown else None
        return len(layout.firsts) if layout else 0

    @property
    def _gutter(self) -> int:
        document = self._state.document
        run = document.view.run.origin if document else None
        if run and run.plan.is_training_run:
            return max(12, min(24, self.size.width // 6))
        return 0

    def on_resize(self) -> None:
        document = self._state.document
        if self._state.tab == DOCUMENT and document and self.size.width:
            self._load(document, *self._left.get(document, (document.marked.start, _CONTEXT_ROWS)))

    def _load(self, document: Document, token: int, rows_above: int) -> None:
        state, context, page = self._state, self._actions, token // PAGE_TOKENS

        def loaded(frame: Frame) -> None:
            self._shown = document, frame
            self.cursor = frame.layout.row_of(token % PAGE_TOKENS) if frame.layout else 0
            self.top = max(0, self.cursor - rows_above)
            self.move(0)

        width = max(20, min(_WIDEST_TEXT, self.size.width - self._gutter - 3))
        place = Place(document.view, None, document.number)
        layout = LAYOUTS[state.layout]
        ascii_only = state.options.ascii_only
        patterns = state.finder.patterns if state.finder else ()
        request = Request(
            place, (), layout, width, ascii_only, document.marked, page, "slice", patterns
        )
        documents.lay_out(context, request, loaded)

    def move(self, by: int) -> None:
        if not self._shown:
            return
        (document, frame), before = self._shown, self.cursor
        super().move(by)
        page = frame.request.page + (1 if by > 0 else -1)
        if by and self.cursor == before and frame.has_page(page):
            nearest_token = page * PAGE_TOKENS + (0 if by > 0 else PAGE_TOKENS - 1)
            self._load(document, nearest_token, self.cursor - self.top)
        self._left[document] = self._token(self.cursor), self.cursor - self.top
        self._state.pieces = self._pieces(self.cursor)
        retitle(self, self._heading(document), position(self.top, self.room, self.count))

    def _heading(self, document: Document) -> str:
        heading = f"Document {document.number:,} of {document.view.legend.name(document.prefix)}"
        mark = self._state.marks.of_document(document.prefix, document.number)
        if mark:
            heading += f" · {caption(mark)}"
        readers = self._state.readers
        if not self._gutter:
            return heading
        if not (readers and readers.document == document):
            return f"{heading} · finding its windows…"
        return f"{heading} · read in {counted(len(readers.pieces), 'window')}"

    def _token(self, index: int) -> int:
        frame = self._shown[1] if self._shown else None
        if not (frame and frame.layout):
            return 0
        return frame.request.page * PAGE_TOKENS + frame.layout.firsts[index]

    def _pieces(self, index: int) -> list[Piece]:
        """Those that hold any of a row."""
        readers = self._state.readers
        if not (readers and self._shown and readers.document == self._shown[0]):
            return []
        start = self._token(index)
        stop = self._token(index + 1) if index + 1 < self.count else start + PAGE_TOKENS
        return readers.of_tokens(start, max(stop, start + 1))

    def row_at(self, y: int) -> Row:
        if not self._shown:
            return []
        document, frame = self._shown
        if not (frame.layout and frame.packing):
            return [(frame.problem, "warn")] if y == 1 else []
        if y:
            if self.top + y <= self.count:
                return self.item(self.top + y - 1)
            return []
        label = "iterations".rjust(self._gutter) if self._gutter else ""
        style = document.view.legend.style(document.prefix)
        marked = document.marked or None
        return [(f"{label}   ", "quiet"), *frame.packing.strip(frame.request.width, style, marked)]

    def item(self, index: int) -> Row:
        assert self._shown and self._shown[1].layout
        pieces = self._pieces(index)
        marked = self._shown[0].marked
        is_new = index in (self.top, self.cursor) or pieces != self._pieces(index - 1)
        label = " · ".join(piece.label for piece in pieces) if is_new else ""
        label = fitted(label, self._gutter).rstrip().rjust(self._gutter)
        in_slice = self._token(index) in marked or (
            self._shown[1].layout.row_of(marked.start - self._token(0)) == index
            and marked.start >= self._token(0)
        )
        if index == self.cursor:
            gutter = [(label, "cursor"), (" ▶ ", "accent")]
        elif marked and in_slice:
            gutter = [(label, "rule"), (" ┃ ", "accent")]
        else:
            gutter = [(label, "rule"), (" │ " if pieces else "   ", "quiet")]
        return [*gutter, *self._shown[1].layout.row(index)]

    def action_choose(self) -> None:
        documents.open_window(self._actions)
