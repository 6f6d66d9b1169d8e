"""`'`: the list of marks, which leads to their places, to the raw rows and to a clean corpus."""

from functools import partial
from pathlib import Path

from batchlens.common.phrases import counted
from batchlens.corpus.paths import is_same_corpus
from batchlens.marks.hand_over import hand_over
from batchlens.marks.mark import Mark
from batchlens.marks.places import CheckedMark, check_marks
from batchlens.marks.store import MarkStore
from batchlens.run.address import segment_of
from batchlens.run.run import Run
from batchlens.storage.urls import as_path
from batchlens_tui.app.actions import cure, documents, mark_edits, runs
from batchlens_tui.app.actions.context import Context
from batchlens_tui.app.model.addresses import have_parted, place_at
from batchlens_tui.app.model.dialogs import Line, Prompt, Report
from batchlens_tui.app.model.view import Place
from batchlens_tui.app.state import BATCH, TIMELINE
from batchlens_tui.reports import marks as wording
from batchlens_tui.terminal import table_lines

_KEYS = "t traces the ticked documents · c cleans them out · d deletes a mark"


def show(context: Context) -> None:
    workspace = context.state.workspace
    if not workspace:
        context.say("Marks belong to a run, and none is open")
        return

    def work() -> Report | None:
        listing = MarkStore(workspace.run).read()
        if not (listing.marks or listing.problems):
            return None
        checked = check_marks(workspace.run, listing.marks)
        return _report(context, workspace.run, checked, listing.problems)

    def done(report: Report | None) -> None:
        mark_edits.load(context)  # Another process may have added some.
        if report:
            context.ask(report)
        else:
            context.say("This run has no marks. m makes one, and M marks a triage's suspects")

    context.reader.submit("marks", work, done, context.fail)


def _report(context: Context, run: Run, marks: list[CheckedMark], problems: list[str]) -> Report:
    can_tick = {n for n, each in enumerate(marks) if each.mark.document and each.status == "same"}
    ticked = set(can_tick)
    names = wording.names_in(run)
    heading, *texts = table_lines([row[1:] for row in wording.rows(marks, names)], right=(1, 2))

    def tick(number: int) -> list[Line]:
        ticked.symmetric_difference_update({number} & can_tick)
        return lines()

    def lines() -> list[Line]:
        found = [Line(problem, "bad") for problem in problems]
        found += [Line(_KEYS, "accent"), Line(f"    {heading}", "quiet", is_cut=True)]
        for number, checked in enumerate(marks):
            box = "   "
            if number in can_tick:
                box = "[x]" if number in ticked else "[ ]"
            line = Line(
                f"{box} {texts[number]}",
                "" if checked.status == "same" else "warn",
                go=partial(_visit, context, checked),
                tick=partial(tick, number),
                is_cut=True,
                keys={"d": partial(_ask_to_delete, context, checked.mark, names)},
            )
            found.append(line)
        return found

    def junk() -> dict[Path, list[int]]:
        by_corpus: dict[Path, set[int]] = {}
        for document in filter(None, (marks[number].mark.document for number in ticked)):
            by_corpus.setdefault(_prefix_in(run, document.corpus), set()).add(document.number)
        return {prefix: sorted(numbers) for prefix, numbers in by_corpus.items()}

    keys = {
        "t": lambda: cure.ask_to_trace(context, junk()),
        "c": lambda: cure.ask_to_clean(context, junk()),
    }
    title = f"Marks · {counted(len(marks), 'mark')}"
    return Report(title, lines(), lambda: wording.markdown(run, hand_over(run, marks)), keys)


def _prefix_in(run: Run, corpus: str) -> Path:
    """Return the run's own spelling, by which the app knows the corpus's name and colour."""
    path = as_path(corpus)
    return next((prefix for prefix in run.prefixes if is_same_corpus(prefix, path)), path)


def _visit(context: Context, checked: CheckedMark) -> None:
    mark, workspace = checked.mark, context.workspace
    address = mark.address
    if not context.state.place:
        with context.state.together():  # Without the run's settings, there is only the curve.
            context.state.cursor = address.iteration or context.state.cursor
            context.state.zoom = None
            context.state.tab = TIMELINE
        return
    if checked.status != "same":
        context.say(wording.doubt(checked), "warn")
    if mark.kind == "document" and mark.document:
        prefix = _prefix_in(workspace.run, mark.document.corpus)
        marked = range(address.token, address.token + 1) if address.token else range(0)
        documents.open_document(context, prefix, mark.document.number, marked)
        return

    def locate() -> Place | Run:
        line = segment_of(workspace.run, address).run
        if address.iteration and have_parted(workspace.run, line, address.iteration):
            return line
        return place_at(workspace, address)

    def arrive(found: Place | Run) -> None:
        if isinstance(found, Run):
            again = partial(_visit, context, checked)
            runs.follow_line(context, found.last_job, address.iteration or 1, again)
        else:
            marked = range(address.token, address.token + 1) if address.token else None
            context.jump_to_window(found, marked, tab=BATCH)

    context.reader.submit("go", locate, arrive, context.fail)


def _ask_to_delete(context: Context, mark: Mark, names: wording.Names) -> None:
    place = wording.place_of(mark, names)

    def delete(store: MarkStore) -> str:
        store.remove(mark.id)
        return f"Deleted the mark of {place}"

    def answered(typed: str) -> None:
        if typed.strip().lower() in ("y", "yes"):
            mark_edits.change(context, delete, partial(show, context))

    context.ask(Prompt("Delete the mark?", answered, "yes", place))
