"""Reading what `torch.save` wrote, without torch and without the tensors.

A torch file is an uncompressed ZIP archive: `TOP/data.pkl` is a pickle, and `TOP/data/KEY` holds
a tensor's bytes. Before torch 1.6 it was a row of pickles, of which the fourth is the object.
"""

import os
import stat
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from batchlens.common import git_lfs, limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError, file_error
from batchlens.sources.checkpoints.inert_pickle import Refused, StandIn, unpickle

if TYPE_CHECKING:
    from zipfile import ZipFile

ZIP_MAGIC = b"PK\x03\x04"
OLD_MAGIC = bytes.fromhex("80028a0a6cfc9c46f9206aa85019")
_INTEGERS = {
    "torch.LongStorage": "<q",
    "torch.IntStorage": "<i",
    "torch.ShortStorage": "<h",
    "torch.CharStorage": "<b",
    "torch.ByteStorage": "<B",
}
_UNSIGNED = {"torch.uint64": "<Q", "torch.uint32": "<I", "torch.uint16": "<H"}
_SCALAR_STORAGE_BYTES = 4096  # A scalar may be a view of a few numbers.
INSTEAD = "Give another checkpoint, or the run's log or event file"


def is_torch_file(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1024)
    return head.startswith(OLD_MAGIC) or (head.startswith(ZIP_MAGIC) and b"/data.pkl" in head)


def read_torch_file(path: Path, span: range | None = None) -> object:
    """Return the object saved in the file, or in this span of its bytes.

    Dictionaries, lists, tuples, numbers and strings are themselves. An `OrderedDict` is a
    dictionary, a `deque` a list, and an integer scalar tensor an int. The rest are `StandIn`s.
    """
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        span = range(size) if span is None else span
        if not 0 <= span.start <= span.stop <= size:
            raise ValueError("the span is not in the file")
        part = _Part(file, span)
        head = part.read(max(len(ZIP_MAGIC), len(OLD_MAGIC)))
        if head.startswith(ZIP_MAGIC):
            return _from_archive(part)
        if head.startswith(OLD_MAGIC):
            file.seek(span.start)
            return _from_row(BytesIO(file.read(min(len(span), limits.PICKLE_BYTES))))
        raise ValueError("it does not start as a torch file does")


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open one file of a checkpoint, and word whatever goes wrong in reading it."""
    from zipfile import BadZipFile  # Most commands are given no checkpoint.

    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise DataError(f"{path} is not a regular file. {INSTEAD}")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Damaged strings and archives cause some.
            git_lfs.refuse_pointer(path, file.read(len(git_lfs.POINTER)))
            file.seek(0)
            yield file
    except Refused as error:
        raise DataError(f"{path} {error}. {INSTEAD}") from None
    except OSError as error:
        raise file_error(error) from error
    except (ValueError, BadZipFile, EOFError, RuntimeError, OverflowError, struct.error) as error:
        raise DataError(
            f"{path} is damaged, cut short or not from a checkpoint. {INSTEAD}"
        ) from error


class _Part:
    """A span of a file, as `zipfile` reads it. That reads as many bytes as an archive declares."""

    def __init__(self, file: BinaryIO, span: range) -> None:
        self._file, self._span, self._place = file, span, 0
        self.largest_read = limits.ARCHIVE_DIRECTORY_BYTES

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = {os.SEEK_SET: 0, os.SEEK_CUR: self._place, os.SEEK_END: len(self._span)}[whence]
        self._place = min(max(start + offset, 0), len(self._span))
        return self._place

    def read(self, size: int = -1) -> bytes:
        left = len(self._span) - self._place
        size = left if size < 0 else min(size, left)
        if size > self.largest_read:
            raise Refused(f"lists its members in over the limit of {byte_size(self.largest_read)}")
        self._file.seek(self._span.start + self._place)
        self._place += size
        return self._file.read(size)


def _from_row(stream: BytesIO) -> object:
    for _ in ("magic number", "protocol", "system"):
        unpickle(stream)
    return unpickle(stream)


def _from_archive(part: _Part) -> object:
    from zipfile import ZipFile

    with ZipFile(part) as archive:
        part.largest_read = limits.PICKLE_BYTES
        tops = (name.partition("/") for name in archive.namelist())
        top = next((top for top, _, rest in tops if rest == "data.pkl"), None)
        if top is None:
            raise ValueError("the archive has no data.pkl")
        pickled = _member(archive, f"{top}/data.pkl", limits.PICKLE_BYTES)
        if pickled is None:
            raise Refused(f"holds a pickle past the limit of {byte_size(limits.PICKLE_BYTES)}")
        small_member = cache(partial(_member, archive, largest=_SCALAR_STORAGE_BYTES))

        def scalar(key: str, offset: int, layout: str, otherwise: object) -> object:
            stored = small_member(f"{top}/data/{key[:200]}") or b""
            size = struct.calcsize(layout)
            if not 0 <= offset < len(stored) // size:
                return otherwise
            return struct.unpack_from(layout, stored, offset * size)[0]

        def rebuild(call: StandIn) -> object:
            match call.name, call.arguments[:3]:
                case "torch._utils._rebuild_tensor_v2", (
                    ("storage", StandIn(name=storage), str(key), _, _),
                    int(offset),
                    (),
                ) if storage in _INTEGERS:
                    return scalar(key, offset, _INTEGERS[storage], call)
                case "torch._utils._rebuild_tensor_v3", (
                    ("storage", _, str(key), _, _),
                    int(offset),
                    (),
                ) if _unsigned_type_of(call):
                    return scalar(key, offset, _unsigned_type_of(call), call)
            return call

        return unpickle(BytesIO(pickled), rebuild)


def _unsigned_type_of(call: StandIn) -> str:
    """These types have no class of storage, so their dtype is an argument of its own."""
    for argument in call.arguments[6:7]:
        if isinstance(argument, StandIn):
            return _UNSIGNED.get(argument.name, "")
    return ""


def _member(archive: "ZipFile", name: str, largest: int) -> bytes | None:
    """Return None if the member is absent or too large."""
    info = archive.NameToInfo.get(name)
    if not info or max(info.file_size, info.compress_size) > largest:
        return None
    if info.compress_type:
        raise Refused("is compressed, and torch never compresses a checkpoint")
    if not info.CRC:
        del info.CRC  # Torch can be told to write no checksums.
    return archive.read(info)
