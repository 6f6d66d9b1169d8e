"""Readable text that every Python has: its reference manual, its docstrings and its source."""

import re
import sysconfig
import textwrap
from contextlib import suppress
from pathlib import Path

from batchlens.errors import DataError

_CODE_CHARACTERS = 2_000_000
_DOCUMENT_CHARACTERS = 1500
_TABLES = ("opcode", "token", "stringprep", "locale", "this", "keyword", "mimetypes")


def collect() -> tuple[list[str], list[str]]:
    """Return the documents of prose, and the documents of code."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = [p for p in sorted(library.glob("[a-z]*.py")) if p.stem not in _TABLES]
    sources = [path.read_text(encoding="utf-8", errors="replace") for path in paths]
    if not sources:
        raise DataError(f"The demo is made from Python's source, and {library} has none")

    prose = [
        textwrap.dedent(docstring.partition("\n")[2]).strip()
        for source in sources
        for docstring in source.split('"""')[1::2]
        if len(docstring) > 300
    ]
    with suppress(ImportError):
        from pydoc_data.topics import topics

        # Several topics quote the same sections, and a corpus should not.
        paragraphs = dict.fromkeys(p for topic in topics.values() for p in topic.split("\n\n"))
        prose = _gathered([f"{paragraph}\n\n" for paragraph in paragraphs]) + prose
    each = _CODE_CHARACTERS // len(sources) * 2
    code = [
        text
        for source in sources
        for text in _gathered(re.split(r"(?<=\n\n)(?= *(?:def|class) )", source[:each]))
    ]
    return list(dict.fromkeys(filter(None, prose))), code


def _gathered(pieces: list[str]) -> list[str]:
    documents = [""]
    for piece in pieces:
        if len(documents[-1]) > _DOCUMENT_CHARACTERS:
            documents.append("")
        documents[-1] += piece
    return [document.strip("\n") for document in documents]
