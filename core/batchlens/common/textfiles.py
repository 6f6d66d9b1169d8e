"""Text files as people save them: any line ending, byte order mark or legacy encoding."""

import codecs
import json
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError, explain

LFS_POINTER = b"version https://git-lfs"


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 flavour that these first bytes are in, if any."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, text, zeros in ("utf-16-le", 0, 1), ("utf-16-be", 1, 0):
        if len(head) >= 16 and all(head[text:16:2]) and not any(head[zeros:16:2]):
            return encoding
    return None


def decode(content: bytes) -> str:
    if encoding := wide_encoding(content):
        text = content.decode(encoding, "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: Path, limit: int = limits.SETTINGS_FILE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise DataError(explain(error)) from error
    if len(content) > limit:
        raise DataError(f"{path} is over the limit of {byte_size(limit)} for this kind of file")
    if content.startswith(LFS_POINTER):
        raise DataError(f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
    return decode(content)


def read_json(path: Path, limit: int = limits.SETTINGS_FILE_BYTES) -> Any:
    try:
        return json.loads(read_text(path, limit))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from error
