"""Choosing the side that a path belongs to. The remote side is imported at the first URL."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from batchlens.errors import NoSuchFile
from batchlens.storage.local import File
from batchlens.storage.location import Location, side_by_side
from batchlens.storage.urls import is_url

if TYPE_CHECKING:
    from batchlens.storage.remote import RemoteFile


def open_location(path: Path) -> Location:
    """Open a file or a URL. This learns its size and identity, and reads nothing."""
    return _side_of(path)(path)


def find_location(path: Path) -> Location | None:
    """Open a file or a URL, if it is there."""
    if not is_url(path) and not path.exists():
        return None
    try:
        return open_location(path)
    except NoSuchFile:
        return None


def find_locations(paths: Sequence[Path]) -> list[Location | None]:
    return list(side_by_side(find_location, paths, sum(map(is_url, paths))))


def open_published(url: Path, size: int) -> Location:
    """Open a URL whose size is known, with no request. Each answer is checked against the size."""
    from batchlens.storage.remote import RemoteFile

    return RemoteFile(url, size)


def exists(path: Path) -> bool:
    """Return whether a file is there. A server that cannot say raises a DataError."""
    return _side_of(path).exists(path)


def listing(folder: Path) -> list[str] | None:
    """Return the sorted names in a folder, or None if its server cannot list them."""
    return _side_of(folder).listing(folder)


def _side_of(path: Path) -> "type[File] | type[RemoteFile]":
    if not is_url(path):
        return File
    from batchlens.storage.remote import RemoteFile

    return RemoteFile
