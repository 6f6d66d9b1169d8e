"""Reading the texts to find from a file: plain lines, JSON, JSON Lines, CSV or TSV.

A file that is read as the wrong kind finds nothing, and so passes for proof of clean data. So one
that holds records is never searched for line by line: the user is asked for the field.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from batchlens.analysis.find.texts import forms_of
from batchlens.common import limits
from batchlens.common.phrases import listed
from batchlens.common.textfiles import read_text
from batchlens.errors import DataError, SettingError

_Entries = Iterator[tuple[str, str]]
"""Each text, after its place in the file."""

_NAMES_SHOWN = 12
_ROWS_ABOVE_HEADER = 20  # A title, or notes on the export.
_INVISIBLE = "\u200b\u2060\ufeff"
_DELIMITER_LINE = re.compile(r"sep=.\n")  # For Excel.
_NAME = r'(?:"[^"\n]{0,60}"|[^\W\d][\w.-]{0,60}(?: [\w.-]{1,30})?)'
_HEADER = re.compile(rf"{_NAME}?(?:[,;]{_NAME})+[,;]*")
_OPENS_JSON = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:|\[\s*"[^\n]*"\s*(,|\]|$)')


def read_queries(path: Path, field: str | None = None) -> list[str]:
    content = read_text(path, limits.QUERY_FILE_BYTES, errors="strict")
    texts: list[str] = []
    for place, entry in _entries(path, content, field):
        # Nobody sees padding, and few texts match with it.
        text = entry.strip().strip(_INVISIBLE).strip() or entry
        try:
            forms_of(text)
        except SettingError as error:
            raise DataError(f"{path}, {place}: {error}") from None
        texts.append(text)
        if len(texts) > limits.QUERIES:
            raise DataError(f"{path} is over the limit of {limits.QUERIES:,} texts: split it")
    if not texts:
        raise DataError(f"{path} holds no text to find")
    return texts


def _entries(path: Path, content: str, field: str | None) -> _Entries:
    lines = {}
    for number, line in enumerate(content.split("\n"), 1):
        if line.strip().strip(_INVISIBLE):
            lines[f"line {number}"] = line
    suffix = path.suffix.lower()
    if not lines:
        return iter(())
    if suffix in (".csv", ".tsv"):
        return _column(path, content, field)
    if suffix in (".json", ".jsonl", ".ndjson") or _is_json(list(lines.values()), content):
        return _json_texts(path, _json_values(path, content, lines), field)
    if field is not None or _is_table(list(lines.values())):
        return _column(path, content, field)
    return iter(lines.items())


def _is_json(lines: list[str], content: str) -> bool:
    if _OPENS_JSON.match(content.lstrip()):
        return True
    try:
        return all(isinstance(json.loads(line), str) for line in lines)
    except (ValueError, RecursionError):
        return False


def _is_table(lines: list[str]) -> bool:
    if all("\t" in line.strip() for line in lines[:2]):
        return True
    first = lines[0].strip()
    return len(lines) > 1 and bool(_HEADER.fullmatch(first))


# JSON.


def _json_values(path: Path, content: str, lines: dict[str, str]) -> dict[str, object]:
    """Return the items of one array, or else the value on each line."""
    try:
        whole = json.loads(content)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise DataError(f"{path} is not valid JSON: {error}") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None
    else:
        if isinstance(whole, list):
            return {f"item {number}": item for number, item in enumerate(whole, 1)}
        return {next(iter(lines)): whole}
    values = {}
    for place, line in lines.items():
        try:
            values[place] = json.loads(line)
        except (ValueError, RecursionError):
            raise DataError(f"{path}, {place}: Each line must be one JSON value") from None
    return values


def _json_texts(path: Path, values: dict[str, object], field: str | None) -> _Entries:
    for place, value in values.items():
        what = "This"
        if isinstance(value, dict):
            names = listed(value, _NAMES_SHOWN) or "none"
            if field is None:
                raise SettingError(f"{path} holds JSON objects: give --field, one of {names}")
            if field not in value:
                raise DataError(f"{path}, {place}: There is no field {field!r}, only {names}")
            value = value[field]
            what = f"The field {field!r}"
        if not isinstance(value, str):
            raise DataError(f"{path}, {place}: {what} is not a text")
        yield place, value


# CSV and TSV.


def _column(path: Path, content: str, field: str | None) -> _Entries:
    if _DELIMITER_LINE.match(content):
        content = content[content.index("\n") :]
    rows = _rows(path, content, _delimiter_of(content, field))
    first = next(iter(rows.values()), [""])
    if field is None:
        if len(first) > 1 or len(first[0].split()) == 1:
            raise SettingError(
                f"{path} is a table: give --field, one of {_names(first)}. If that first row is "
                "no header, give the column's number"
            )
        column, width = 0, 1
    elif field in map(str, range(1, len(first) + 1)):
        column, width = int(field) - 1, len(first)
    else:
        header = _take_header(path, rows, field)
        column, width = header.index(_plain(field)), len(header)
    for place, row in rows.items():
        if any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"{path}, {place}: This row has more cells than the first. Put its text in quotes"
            )
        if column < len(row) and row[column].strip():
            yield place, row[column]


def _delimiter_of(content: str, field: str | None) -> str:
    """Return the one that the header has the most of, or a comma."""
    lines = content.lstrip("\n ")[: limits.QUERY_BYTES].split("\n")[:_ROWS_ABOVE_HEADER]
    header = lines[0]
    if field and not field.isdecimal():
        for line in lines:
            if _plain(field) in map(_plain, re.split('[\t,;"]', line)):
                header = line
                break
    header = re.sub(r'"[^"]*("|$)', "", header)
    if "\t" in header:
        return "\t"
    return max(",;", key=header.count)


def _rows(path: Path, content: str, delimiter: str) -> dict[str, list[str]]:
    csv.field_size_limit(limits.QUERY_FILE_BYTES)  # Another column may hold whole articles.
    try:
        return _parsed(content, delimiter, csv.QUOTE_MINIMAL)
    except csv.Error as error:
        if delimiter != "\t":
            raise DataError(f"{path} is not valid CSV, because of its quotes: {error}") from None
    return _parsed(content, delimiter, csv.QUOTE_NONE)  # Most programs write TSV with no quoting.


def _parsed(content: str, delimiter: str, quoting: Literal[0, 3]) -> dict[str, list[str]]:
    file = io.StringIO(content, newline="")
    reader = csv.reader(
        file, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    return {f"line {reader.line_num}": row for row in reader if "".join(row).strip()}


def _take_header(path: Path, rows: dict[str, list[str]], field: str) -> list[str]:
    """Return the names in the row that has the field. Remove it, and the rows above it."""
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    for count, place in enumerate(top, 1):
        names = list(map(_plain, rows[place]))
        if _plain(field) in names:
            for above in top[:count]:
                del rows[above]
            return names
    first = next(iter(rows.values()), [])
    raise DataError(f"{path} has no column {field!r}. Its first row is: {_names(first)}")


def _plain(name: str) -> str:
    return name.strip().casefold()


def _names(row: list[str]) -> str:
    return listed([cell.strip()[:40] for cell in row if cell.strip()], _NAMES_SHOWN)
