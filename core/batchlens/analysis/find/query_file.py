"""Reading the texts to find from a file: one a line, or a field of JSON Lines."""

import json
from pathlib import Path
from typing import Any

from batchlens.analysis.find.texts import forms_of
from batchlens.common import limits
from batchlens.common.phrases import listed
from batchlens.common.textfiles import read_text
from batchlens.errors import DataError, SettingError


def read_queries(path: Path, field: str | None = None) -> list[str]:
    texts: list[str] = []
    for number, line in enumerate(_lines(path), 1):
        if not line:
            continue
        if field is None and not texts and (record := _record(line)):
            raise SettingError(f"{path} is JSON Lines: give --field, one of {listed(record, 12)}")
        try:
            texts.append(line if field is None else _field_of(line, field))
            forms_of(texts[-1])
        except SettingError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
        if len(texts) > limits.QUERIES:
            raise DataError(f"{path} is over the limit of {limits.QUERIES:,} texts: split it")
    if not texts:
        raise DataError(f"{path} holds no text to find")
    return texts


def _lines(path: Path) -> list[str]:
    """Return the lines without blanks at their ends, which nobody sees and few texts match."""
    text = read_text(path, limits.QUERY_FILE_BYTES)
    if text.lstrip().startswith("[") and isinstance(_json(text), list):
        raise DataError(
            f"{path} is one JSON array. Put each item on a line, as `jq -rc '.[]'` does"
        )
    return [line.rstrip() for line in text.split("\n")]


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _record(line: str) -> dict[str, Any] | None:
    return value if isinstance(value := _json(line), dict) else None


def _field_of(line: str, field: str) -> str:
    record = _record(line)
    if record is None:
        raise SettingError("With --field, each line must be one JSON object")
    if field not in record:
        raise SettingError(f"There is no field {field!r}, only {listed(record, 12) or 'none'}")
    text = record[field]
    if not isinstance(text, str):
        raise SettingError(f"The field {field!r} is not a text")
    return text
