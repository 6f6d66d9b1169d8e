"""`c` in a document: its copies in the run's corpora."""

from functools import partial

from batchlens.analysis.find.copies import PASSAGE_TOKENS, Copies, Copy, copies_of
from batchlens.common.phrases import counted
from batchlens.marks.places import mark_document
from batchlens.marks.store import MarkStore
from batchlens_tui.app.actions import documents, mark_edits
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.dialogs import Line, Report
from batchlens_tui.app.model.document import Document


def search(context: Context) -> None:
    document = context.state.document
    if not document:
        return
    corpus = document.view.stream.dataset.parts[0].corpus
    work = partial(copies_of, context.workspace.run, corpus, document.number, document.marked)
    context.work(work, partial(_show, context, document))


def _show(context: Context, document: Document, copies: Copies) -> None:
    if not copies.found:
        context.say(
            f"No other document holds the {PASSAGE_TOKENS} tokens in the middle of this text"
        )
        return
    found, run, name = copies.found, context.workspace.run, context.workspace.legend.name
    ticked = {copy for copy in found if copy.is_identical}

    def tick(copy: Copy) -> list[Line]:
        ticked.symmetric_difference_update({copy})
        return lines()

    def lines() -> list[Line]:
        listed = [Line("M marks the ticked ones", "accent")]
        for copy in found:
            box = "[x]" if copy in ticked else "[ ]"
            likeness = "identical" if copy.is_identical else "holds the same passage"
            text = f"{box} {name(copy.prefix)} document {copy.document:,}: {likeness}"
            go = partial(documents.open_document, context, copy.prefix, copy.document, copy.passage)
            listed.append(Line(text, go=go, tick=partial(tick, copy), is_cut=True))
        return listed

    def mark(store: MarkStore) -> str:
        note = f"a copy of {name(document.prefix)} document {document.number}"
        chosen = (copy for copy in found if copy in ticked)
        added = store.add_new(mark_document(run, c.prefix, c.document, note) for c in chosen)
        return f"Marked {counted(len(added), 'document')} · ' lists the marks"

    count = counted(len(found), "copy", "copies")
    heading = f"{'' if copies.is_complete else 'At least '}{count} of document {document.number:,}"
    context.ask(Report(heading, lines(), keys={"M": partial(mark_edits.change, context, mark)}))
