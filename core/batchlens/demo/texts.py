"""Readable text that every Python has: its manual and docstrings, its source, and its comments."""

import re
import sysconfig
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from batchlens.errors import DataError

DOCS, CODE, COMMENTS = "docs", "code", "comments"

_PACKAGES = (
    *("asyncio", "collections", "concurrent", "email", "http", "importlib", "json", "logging"),
    *("multiprocessing", "urllib", "wsgiref", "xml", "xmlrpc"),
)
_TABLES = ("opcode", "token", "stringprep", "locale", "this", "keyword", "mimetypes")
_FEWEST_CHARACTERS = 500  # In a document.
_SHORTEST_DOCSTRING = 200
_DEFINITION_START = re.compile(r"(?<=\n\n)(?= *(?:def|class) )")
_COMMENT = re.compile(r"(?m)(?:^ *# +\w.*\n){2,}")
_COMMENT_MARK = re.compile(r"(?m)^ *# ")


def collect() -> dict[str, list[str]]:
    """Return the documents of each corpus, by its name."""
    sources = _sources()
    code = []
    for source in sources:
        code += _gathered(_DEFINITION_START.split(source))
    corpora = {
        DOCS: _gathered(f"{piece}\n\n" for piece in [*_manual(), *_docstrings(sources)]),
        CODE: code,
        COMMENTS: _gathered(f"{comment}\n" for comment in _comments(sources)),
    }
    return {name: _each_once(documents) for name, documents in corpora.items()}


def _sources() -> list[str]:
    library = Path(sysconfig.get_path("stdlib"))
    paths = sorted(library.glob("[a-z]*.py"))
    paths += [path for name in _PACKAGES for path in sorted((library / name).rglob("*.py"))]
    if not paths:
        raise DataError(f"The demo is made from Python's source, and {library} has none")
    return [p.read_text(encoding="utf-8", errors="replace") for p in paths if p.stem not in _TABLES]


def _manual() -> list[str]:
    with suppress(ImportError):
        from pydoc_data.topics import topics

        # Several topics quote the same sections, and a corpus should not.
        return _each_once(part for topic in topics.values() for part in topic.split("\n\n"))
    return []


def _docstrings(sources: list[str]) -> list[str]:
    bodies = []
    for source in sources:
        for docstring in source.split('"""')[1::2]:
            if len(docstring) > _SHORTEST_DOCSTRING:
                bodies.append(textwrap.dedent(docstring.partition("\n")[2]).strip())
    return _each_once(bodies)


def _comments(sources: list[str]) -> list[str]:
    return _each_once(
        _COMMENT_MARK.sub("", comment) for source in sources for comment in _COMMENT.findall(source)
    )


def _each_once(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


def _gathered(pieces: Iterable[str]) -> list[str]:
    documents = [""]
    for piece in pieces:
        if len(documents[-1]) > _FEWEST_CHARACTERS:
            documents.append("")
        documents[-1] += piece
    return [document.strip("\n") for document in documents]
