"""The index of a corpus on a server: the trainer's own copy, or else the server's."""

from pathlib import Path

from batchlens.common.progress import note
from batchlens.corpus.index import Index, read_index
from batchlens.errors import DataError, MissingCorpus, NoSuchFile
from batchlens.storage.dispatch import open_location
from batchlens.storage.urls import Url


def read_remote_index(prefix: Url) -> Index:
    url = Url(f"{prefix}.idx")
    copy = _trainers_copy(prefix)
    if copy:
        _compare(copy, url)
        return copy
    try:
        return read_index(url)
    except NoSuchFile:
        raise MissingCorpus(url) from None


def _trainers_copy(prefix: Url) -> Index | None:
    if prefix.index_copy is None:
        return None
    try:
        return read_index(prefix.index_copy)
    except DataError:  # It is on another machine, or its download was cut short.
        return None


def _compare(copy: Index, url: Path) -> None:
    try:
        size = open_location(url).size
    except NoSuchFile:
        return
    if size != copy.file.size:
        note(
            f"{url} has changed since the trainer copied it to {copy.file.path}. The trainer reads "
            "its copy unchecked, and so does this view"
        )
