"""Text files: UTF-8, with or without a byte order mark, and with any line ending."""

import io
import json
from pathlib import Path
from typing import Any

from batchlens.common import git_lfs, limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError, explain


def decode(content: bytes, errors: str = "replace") -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors).read()


def is_utf_16(head: bytes) -> bool:
    """It is half NULs. They are valid UTF-8, so decoding would give nonsense and no error."""
    start = head[:64]
    return len(start) / 4 <= start.count(0) < len(start)


def read_text(path: Path, limit: int = limits.SETTINGS_FILE_BYTES, errors: str = "replace") -> str:
    """By default a stray byte, as in a comment, does no harm."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise DataError(explain(error)) from error
    if len(content) > limit:
        raise DataError(f"{path} is over the limit of {byte_size(limit)} for this kind of file")
    git_lfs.refuse_pointer(path, content)
    if is_utf_16(content):
        raise not_utf_8(path)
    try:
        return decode(content, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise not_utf_8(f"{path}, line {line},") from None


def not_utf_8(what: object) -> DataError:
    return DataError(f"{what} is not text in the UTF-8 encoding: save it as UTF-8")


def read_json(path: Path, limit: int = limits.SETTINGS_FILE_BYTES) -> Any:
    return parse_json(read_text(path, limit), str(path))


def parse_json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}") from error
