"""Files that list documents: a number on each line, or the JSON of `marks`, `triage` or `find`."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import counted, listed
from batchlens.common.progress import note
from batchlens.common.textfiles import parse_json, read_text
from batchlens.config.kinds import whole_number
from batchlens.corpus.paths import is_corpus, is_same_corpus
from batchlens.errors import DataError
from batchlens.storage.urls import as_path, is_url

_LISTS = ("marks", "suspects", "hits", "rows")
_EXPECTED = "a number on each line, or the JSON that marks, triage or find printed"


def read_documents(path: Path, prefix: Path) -> list[int]:
    """Return the documents of one corpus that the file lists. Raise if there are none."""
    text = read_text(path, limits.DOCUMENT_LIST_BYTES)
    if text.lstrip().startswith(("{", "[")):
        documents = _of_json(parse_json(text, str(path)), path, prefix)
    else:
        documents = list(_of_lines(text, path))
    if not documents:
        raise DataError(f"{path} lists no document")
    return documents


def _of_lines(text: str, path: Path) -> Iterator[int]:
    for number, line in enumerate(text.split("\n"), 1):
        word = line.partition("#")[0].strip().rstrip(",").strip('"')
        is_heading = number == 1 and re.fullmatch(r"[A-Za-z_ ]+", word)
        if not word or is_heading:
            continue
        try:
            yield whole_number(word)
        except ValueError:
            raise DataError(
                f"Line {number:,} of {path} is not a document's number: {word[:40]!r}. The file "
                f"must hold {_EXPECTED}"
            ) from None


def _of_json(content: Any, path: Path, prefix: Path) -> list[int]:
    if isinstance(content, list) and all(map(_is_number, content)):
        return content
    by_corpus: dict[str, list[int]] = {}
    passed_over = Counter[str]()
    for entry in _entries(content, path):
        reason = _reason_to_pass_over(entry)
        if reason:
            passed_over[reason] += 1
        elif _is_number(entry["document"]) and isinstance(entry.get("corpus"), str):
            by_corpus.setdefault(entry["corpus"], []).append(entry["document"])
        else:
            raise DataError(f"{path} has an entry without a corpus and a document's number")
    for reason, count in passed_over.items():
        note(f"Left out {counted(count, 'entry', 'entries')} of {path}: {reason}")
    if _stopped_early(content):
        note(f"The search in {path} stopped at --max-hits. For every hit, use --max-hits 0")
    own = _names_of(prefix, list(by_corpus))
    others = [name for name in by_corpus if name not in own]
    if others and not own:
        raise DataError(f"{path} lists no document of {prefix}, only some of {listed(others, 3)}")
    if others:
        note(f"Left out the documents of other corpora in {path}: {listed(others, 3)}")
    return [document for name in own for document in by_corpus[name]]


def _entries(content: Any, path: Path) -> list[dict[str, Any]]:
    if isinstance(content, dict):
        for entries in map(content.get, _LISTS):
            if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
                return entries
    raise DataError(f"{path} is JSON of another kind. The file must hold {_EXPECTED}")


def _reason_to_pass_over(entry: dict[str, Any]) -> str | None:
    if entry.get("document") is None:
        return "a mark of an iteration, or of a window of several documents, names no document"
    if entry.get("status") == "changed":
        return "what was marked is no longer the same"
    if entry.get("stands_out") is False:
        return "triage's verdict does not rest on a suspect that does not stand out"
    return None


def _stopped_early(content: dict[str, Any]) -> bool:
    queries = content.get("queries")
    if not isinstance(queries, list):
        return False
    return any(isinstance(query, dict) and query.get("stopped_at_max_hits") for query in queries)


def _names_of(prefix: Path, names: list[str]) -> list[str]:
    """Return the names that mean this corpus. The list may have been made in another folder."""
    same = [name for name in names if is_same_corpus(as_path(name), prefix)]
    if same:
        return same
    whole = prefix.absolute().parts
    for name in names:
        parts = tuple(part for part in Path(name).parts if part != "..")
        if parts and whole[-len(parts) :] == parts and not (is_url(name) or is_corpus(name)):
            same.append(name)
    return same if len(same) == 1 else []


def _is_number(value: object) -> bool:
    return type(value) is int and 0 <= value <= limits.SAMPLES
