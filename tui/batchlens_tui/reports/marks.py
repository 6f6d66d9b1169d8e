"""The wording of marks."""

from batchlens.common.escapes import as_command
from batchlens.common.phrases import capitalised, counted
from batchlens.corpus.paths import short_name
from batchlens.marks.hand_over import HandedMark
from batchlens.marks.mark import Mark
from batchlens.marks.places import CheckedMark
from batchlens.run.portable import portable_words
from batchlens.run.run import Run
from batchlens_tui.reports.markdown import code, excerpt, fenced


def place_of(mark: Mark) -> str:
    address = mark.address
    parts = []
    if address.iteration is not None:
        parts.append(f"iteration {address.iteration:,}")
    if address.sample is not None:
        parts.append(f"sample {address.sample:,}")
    if address.stream != "train":
        parts[0] = f"{address.stream} {parts[0]}"
    if mark.document:
        corpus = short_name(mark.document.corpus)
        parts.append(f"document {mark.document.number:,} of {corpus}")
    return ", ".join(parts)


def added(marks: list[Mark]) -> str:
    """For the marks of a triage's suspects."""
    windows = sum(mark.kind == "window" for mark in marks)
    if not marks:
        return "No new mark"
    if windows == len(marks):
        return f"Marked {counted(windows, 'window')}"
    others = counted(len(marks) - windows, "more document")
    return f"Marked {counted(windows, 'window')}, and {others} with the same junk"


def doubt(checked: CheckedMark) -> str:
    if checked.status == "changed":
        return f"Changed, and no longer the same as when it was marked: {checked.reason}"
    if checked.status == "unchecked":
        return f"Not checked: {checked.reason}"
    return ""


def document_of(mark: Mark) -> str:
    if not mark.document:
        return ""
    return f"{short_name(mark.document.corpus)} {mark.document.number}"


def rows(marks: list[CheckedMark]) -> list[tuple[str, ...]]:
    table: list[tuple[str, ...]] = [("id", "kind", "iteration", "sample", "document", "note")]
    for checked in marks:
        mark, address = checked.mark, checked.mark.address
        kind: str = mark.kind
        if address.stream != "train":
            kind = f"{address.stream} {kind}"
        if checked.status != "same":
            kind = f"{kind} ({checked.status})"
        numbers = ("" if n is None else str(n) for n in (address.iteration, address.sample))
        table.append((mark.id, kind, *numbers, document_of(mark), mark.note))
    return table


def markdown(run: Run, marks: list[HandedMark]) -> str:
    named = code(as_command(portable_words(run)))
    paragraphs = [f"## {capitalised(counted(len(marks), 'mark'))}", f"Run: {named}"]
    for number, handed in enumerate(marks, 1):
        mark = handed.checked.mark
        paragraphs.append(f"### {number}. {code(place_of(mark))}")
        if handed.checked.status != "same":
            paragraphs.append(f"**Warning:** {code(doubt(handed.checked))}")
        if mark.note:
            paragraphs.append("\n".join(f"> {code(line)}  " for line in _lines(mark.note)).rstrip())
        if handed.excerpt.strip():
            paragraphs.append(excerpt(handed.excerpt))
        paragraphs.append(fenced(as_command(handed.command), "sh"))
    return "\n\n".join(paragraphs) + "\n"


def _lines(note: str) -> list[str]:
    return [line for line in note.splitlines() if line.strip()]
