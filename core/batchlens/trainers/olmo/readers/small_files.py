"""The small files of a run, wherever they are stored."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from batchlens.common.textfiles import decode
from batchlens.errors import DataError
from batchlens.storage.copies import local_copy
from batchlens.storage.dispatch import open_location
from batchlens.storage.urls import is_url

Result = TypeVar("Result")


def head_of(path: Path, size: int) -> str:
    """Return the first text of a file, or nothing if it may not be read."""
    try:
        file = open_location(path)
        return decode(file.read_bytes(0, min(size, file.size)))
    except DataError:
        if is_url(path):
            raise
        return ""


def read_with(read: Callable[[Path], Result], path: Path) -> Result:
    """Give a reader of local files this file, or a copy of it. A message names the original."""
    copy = local_copy(path)
    try:
        return read(copy)
    except DataError as error:
        if copy == path:
            raise
        raise DataError(str(error).replace(str(copy), str(path))) from error
