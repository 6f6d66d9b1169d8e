"""Text files as people save them: any line ending, byte order mark or legacy encoding."""

import json
from pathlib import Path
from typing import Any

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError, explain

LFS_POINTER = b"version https://git-lfs"


def encoding_of(head: bytes) -> str:
    """Return the kind of UTF-8, UTF-16 or UTF-32 that a file with these first bytes is in."""
    encoding = json.detect_encoding(head)
    # Without a byte order mark, UTF-16 is half NULs. Other NULs are what a crash left in a log.
    if encoding.endswith(("-le", "-be")) and head[:16].count(0) != 8:
        return "utf-8"
    return encoding


def decode(content: bytes) -> str:
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:  # Saved by an old Windows editor, or cut inside a character.
        text = content.decode("cp1252" if encoding == "utf-8" else encoding, "replace")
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
