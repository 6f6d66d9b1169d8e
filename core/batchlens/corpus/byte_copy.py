"""Copying stretches of corpora into a new file, as fast as the disk takes them."""

import os
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import suppress

import numpy as np

from batchlens.common.arrays import pieces
from batchlens.common.progress import report
from batchlens.corpus.writer import write_at
from batchlens.storage.local import File
from batchlens.storage.location import Bytes, Location

_COPY_BYTES = 2**24


def copy_stretches(
    stretches: Iterable[tuple[Bytes, range]],
    descriptor: int,
    share: range,
    task: str,
    helper: Executor,
) -> None:
    """Fill the bytes `share` of a file with the stretches, end to end."""
    place = flushed = share.start
    for source, stretch in stretches:
        for piece in pieces(stretch, _COPY_BYTES):
            report(task, place - share.start, len(share))
            for file, offset, size in source.locate(piece.start, len(piece)):
                _copy(file, offset, size, descriptor, place)
                place += size
            if place - flushed >= _COPY_BYTES and hasattr(os, "posix_fadvise"):
                # This starts the disk on what is written, so the final sync has little left.
                written = flushed, place - flushed
                helper.submit(os.posix_fadvise, descriptor, *written, os.POSIX_FADV_DONTNEED)
                flushed = place


def _copy(file: Location, offset: int, size: int, descriptor: int, place: int) -> None:
    done = 0
    if isinstance(file, File):
        done = _copy_in_kernel(file, offset, size, descriptor, place)
    if done < size:
        rest = file.read(offset + done, size - done, np.dtype(np.uint8))
        write_at(descriptor, place + done, rest)


def _copy_in_kernel(file: File, offset: int, size: int, descriptor: int, place: int) -> int:
    """Return how many bytes the file systems let us copy. A real fault comes again in a read."""
    source = file.open()
    done = 0
    with suppress(OSError, AttributeError):
        while done < size:
            copied = os.copy_file_range(
                source.number, descriptor, size - done, offset + done, place + done
            )
            if not copied:
                break
            done += copied
    return done
