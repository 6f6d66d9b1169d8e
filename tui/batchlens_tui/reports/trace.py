"""The wording of a trace."""

import json

from batchlens.common.phrases import counted, listed, shortened
from batchlens.trace.scan import ROWS_LISTED, Row, Traced
from batchlens.trace.wanted import Likeness

_VALUE_CHARACTERS = 200


def rows(traced: Traced) -> list[tuple[str, str, str, str]]:
    """Numbers have no commas here, so that they can be pasted into `sed` or an editor."""
    table = [("document", "file", "line", "other fields")]
    for origin in traced.origins:
        if not origin.rows:
            table.append((str(origin.document), "not found", "-", ""))
        for row in origin.rows:
            table.append((str(origin.document), str(row.file), str(row.line), _fields(row)))
    return table


def _fields(row: Row) -> str:
    words = []
    for name, value in row.fields.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        words.append(f"{name}={shortened(text, _VALUE_CHARACTERS)}")
    return "  ".join(words)


def caveats(traced: Traced) -> list[str]:
    origins = traced.origins
    empty = [o.document for o in origins if not o.has_text]
    missing = [o.document for o in origins if o.has_text and not o.rows]
    repeated = [o.document for o in origins if o.count > 1]
    overfull = [o.document for o in origins if o.count > ROWS_LISTED]
    normalised = [o.document for o in origins if o.likeness is Likeness.NORMALISED]
    partial = [o.document for o in origins if o.likeness is Likeness.PARTIAL]
    remarks = (
        ("Not found, because the tokens hold no text to look for", empty),
        ("Not found in these files, or changed after they were written", missing),
        ("Found more than once, so any of the rows may be the source", repeated),
        (f"Only the first {ROWS_LISTED} rows are listed", overfull),
        ("Equal to the row apart from spacing, accents or the forms of characters", normalised),
        ("Equal to the row apart from what became unknown tokens", partial),
    )
    return [f"{remark}: {_documents(numbers)}" for remark, numbers in remarks if numbers]


def _documents(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"document {numbers[0]}"
    return f"{len(numbers):,} documents ({listed(map(str, numbers))})"


def count(traced: Traced) -> str:
    found = sum(bool(origin.rows) for origin in traced.origins)
    return (
        f"Found {found:,} of {counted(len(traced.origins), 'document')} in "
        f"{counted(traced.lines, 'line')} of {counted(traced.files, 'file')}"
    )
