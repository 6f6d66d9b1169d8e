"""The wording of marks."""

from dataclasses import dataclass

from batchlens.common.escapes import as_command
from batchlens.common.phrases import capitalised, counted
from batchlens.corpus.paths import names_of, short_name
from batchlens.marks.hand_over import HandedMark
from batchlens.marks.mark import Mark, StoredDocument
from batchlens.marks.places import CheckedMark
from batchlens.run.portable import absolute_if_there, portable_words
from batchlens.run.run import Run
from batchlens_tui.reports.markdown import code, excerpt, fenced


@dataclass(frozen=True)
class Names:
    corpora: dict[str, str]
    """By their prefixes as marks store them."""
    with_jobs: bool
    """Two jobs may have run the same iteration, on other windows."""


def names_in(run: Run) -> Names:
    corpora = {absolute_if_there(str(path)): name for path, name in names_of(run.prefixes).items()}
    log = run.inputs.log
    return Names(corpora, with_jobs=log is not None and len(log.jobs) > 1)


def _corpus_of(document: StoredDocument, names: Names) -> str:
    return names.corpora.get(document.corpus) or short_name(document.corpus)


def place_of(mark: Mark, names: Names) -> str:
    address = mark.address
    parts = []
    if address.iteration is not None:
        parts.append(f"iteration {address.iteration:,}")
    if address.sample is not None:
        parts.append(f"sample {address.sample:,}")
    if address.stream != "train":
        parts[0] = f"{address.stream} {parts[0]}"
    if names.with_jobs and mark.kind != "document":
        parts.append(f"job {address.job}")
    if mark.document:
        corpus = _corpus_of(mark.document, names)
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


def _document_of(mark: Mark, names: Names) -> str:
    if not mark.document:
        return ""
    return f"{_corpus_of(mark.document, names)} {mark.document.number}"


def rows(marks: list[CheckedMark], names: Names) -> list[list[str]]:
    table = [["id", "kind", "iteration", "sample", "job", "document", "note"]]
    for checked in marks:
        mark, address = checked.mark, checked.mark.address
        kind: str = mark.kind
        if address.stream != "train":
            kind = f"{address.stream} {kind}"
        if checked.status != "same":
            kind = f"{kind} ({checked.status})"
        numbers = ("" if n is None else str(n) for n in (address.iteration, address.sample))
        job = "" if mark.kind == "document" else str(address.job)
        table.append([mark.id, kind, *numbers, job, _document_of(mark, names), mark.note])
    if not names.with_jobs:
        column = table[0].index("job")
        for row in table:
            del row[column]
    return table


def markdown(run: Run, marks: list[HandedMark]) -> str:
    names = names_in(run)
    named = code(as_command(portable_words(run)))
    paragraphs = [f"## {capitalised(counted(len(marks), 'mark'))}", f"Run: {named}"]
    for number, handed in enumerate(marks, 1):
        mark = handed.checked.mark
        paragraphs.append(f"### {number}. {code(place_of(mark, names))}")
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
