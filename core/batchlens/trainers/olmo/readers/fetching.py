"""The small files of a run, wherever they are stored."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from batchlens.common.arrays import pieces
from batchlens.common.phrases import byte_size
from batchlens.common.textfiles import decode
from batchlens.errors import DataError
from batchlens.storage.opening import open_location
from batchlens.storage.urls import is_url

Result = TypeVar("Result")

_MOST_FETCHED = 256 * 2**20
_AT_ONCE = 2**23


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
    """Give a reader of local files this file, or a copy of it that is then removed."""
    if not is_url(path):
        return read(path)
    file = open_location(path)
    if file.size > _MOST_FETCHED:
        raise DataError(
            f"{path} is over the limit of {byte_size(_MOST_FETCHED)} for a remote source: "
            "download it, and name the copy"
        )
    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        with copy.open("wb") as written:
            for piece in pieces(range(file.size), _AT_ONCE):
                written.write(file.read_bytes(piece.start, len(piece)))
        try:
            return read(copy)
        except DataError as error:
            raise DataError(str(error).replace(str(copy), str(path))) from error
