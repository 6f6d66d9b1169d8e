"""One pass over the raw files, which finds all the documents by their content."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.arrays import Array, ints, numbers
from batchlens.common.phrases import shortened
from batchlens.common.progress import report
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.even_sample import sample_tokens
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import SettingError
from batchlens.run.text import RunText
from batchlens.trace.raw_files import CutShort, RawFile, opened
from batchlens.trace.wanted import Likeness, Wanted

ROWS_LISTED = 100
"""For one document. Further copies are only counted."""
_FIELD_CHARACTERS = 2000
_FIELD_ITEMS = 50
_SAMPLED_PLACES, _TOKENS_AT_A_PLACE = 32, 1024


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    """From 1. In Parquet, the number of the row."""
    fields: dict[str, Any]


@dataclass
class Origin:
    """The rows that one document may have come from."""

    document: int
    has_text: bool
    rows: list[Row] = field(default_factory=list)
    count: int = 0
    likeness: Likeness | None = None


@dataclass
class Traced:
    corpus: Path
    origins: list[Origin]
    files: int = 0
    lines: int = 0
    problems: list[str] = field(default_factory=list)
    """One for each file that could not be read to its end."""

    def as_dict(self) -> dict[str, Any]:
        rows = []
        for origin in self.origins:
            entry: dict[str, Any] = {
                "document": origin.document,
                "file": None,
                "line": None,
                "corpus": str(self.corpus),
                "match": origin.likeness and origin.likeness.name.lower(),
                "occurrences": origin.count,
                "fields": None,
            }
            if not origin.rows:
                rows.append(entry)
            for row in origin.rows:
                rows.append(entry | {"file": str(row.file), "line": row.line, "fields": row.fields})
        return {"rows": rows, "lines_read": self.lines, "problems": self.problems}


def trace(
    corpus: IndexedCorpus,
    documents: Sequence[int],
    text: RunText,
    files: Sequence[Path],
    field: str,
) -> Traced:
    if len(documents) > limits.TRACED_DOCUMENTS:
        raise SettingError(
            f"{len(documents):,} documents are over the limit of {limits.TRACED_DOCUMENTS:,}"
        )
    vocabulary = text.require_vocabulary()
    markers = (text.eod_id, infer_eod(corpus), vocabulary.bos_id, vocabulary.pad_id)
    sample = sample_tokens(corpus, _SAMPLED_PLACES, _TOKENS_AT_A_PLACE)
    wanted = Wanted(vocabulary, {marker for marker in markers if marker is not None}, sample)
    origins = {}
    for done, document in enumerate(documents):
        report("Reading the documents", done, len(documents))
        has_text = wanted.add(document, _tokens_of_row(corpus, document))
        origins[document] = Origin(document, has_text)

    traced = Traced(corpus.prefix, list(origins.values()), len(files))
    sizes = [path.stat().st_size for path in files]
    done, total = 0, sum(sizes)
    for path, size in zip(files, sizes, strict=True):
        with opened(path, field, partial(_report, done, total)) as rows:
            try:
                _scan(rows, wanted, origins)
            except CutShort as error:
                traced.problems.append(str(error))
        traced.lines += rows.line
        done += size
    return traced


def _tokens_of_row(corpus: IndexedCorpus, document: int) -> Array:
    """In a corpus that was split into sentences, a row became several sequences."""
    tokens = corpus[document]
    if not corpus.index.split_into_sentences:
        return tokens
    table = corpus.index.table
    entry = int(table.count_below(ints([document + 1]))[0])
    if not 0 < entry < table.length:
        return tokens
    sentences = numbers(range(table[entry - 1], min(table[entry], len(corpus))))
    return corpus.gather(sentences, 0 * sentences, corpus.lengths_of(sentences))


def _report(before: int, total: int, done: int) -> None:
    report("Reading the raw files", before + done, total)


def _scan(rows: RawFile, wanted: Wanted, origins: dict[int, Origin]) -> None:
    for text in rows.texts(wanted):
        found = wanted.matches(text)
        if found:
            _record(rows, found, origins)


def _record(rows: RawFile, found: dict[int, Likeness], origins: dict[int, Origin]) -> None:
    row = None
    for document, likeness in found.items():
        origin = origins[document]
        if origin.likeness is None or likeness > origin.likeness:
            origin.likeness, origin.rows, origin.count = likeness, [], 0
        if likeness < origin.likeness:
            continue
        origin.count += 1
        if len(origin.rows) < ROWS_LISTED:
            row = row or Row(rows.path, rows.line, _small(rows.fields()))
            origin.rows.append(row)


def _small(value: Any, depth: int = 0) -> Any:
    """Return a value that is small and valid as JSON. A row may hold its whole page as HTML."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | list) and depth >= limits.NESTING:
        return "…"
    if isinstance(value, dict):
        return {str(name): _small(inner, depth + 1) for name, inner in value.items()}
    if isinstance(value, list):
        items = [_small(inner, depth + 1) for inner in value[:_FIELD_ITEMS]]
        if len(value) > _FIELD_ITEMS:
            items.append("…")
        return items
    return shortened(str(value), _FIELD_CHARACTERS)
