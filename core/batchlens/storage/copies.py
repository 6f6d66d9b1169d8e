"""Local copies of small remote files, for the parsers that need a path."""

from functools import cache
from pathlib import Path

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError
from batchlens.storage.dispatch import open_location
from batchlens.storage.urls import is_url


def local_copy(path: Path) -> Path:
    """Return a local path as it is. Copy a URL's file to where it stays until we exit."""
    if not is_url(path):
        return path
    file = open_location(path)
    if file.size > limits.TOKENIZER_FILE_BYTES:
        raise DataError(f"{path} has {byte_size(file.size)}: too much for a list or a tokenizer")
    return save_copy(path, file.read_bytes(0, file.size))


def save_copy(url: Path, content: bytes) -> Path:
    """The copies of one remote folder's files lie side by side, under their own names."""
    copy = _folder_for(url.parent) / url.name
    copy.write_bytes(content)
    return copy


@cache
def _folder_for(remote_folder: Path) -> Path:
    import atexit  # Local commands need none of these.
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="batchlens-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
