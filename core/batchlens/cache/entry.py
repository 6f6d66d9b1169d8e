"""Our cache of built columns: disposable, written under a temporary name, checked when read."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from batchlens.cache.checked_column import PAYLOAD_BYTES, ROW_BYTES, CheckedColumn, CheckedWriter
from batchlens.common.arrays import Array
from batchlens.common.phrases import byte_size
from batchlens.common.temporaries import temporary_name
from batchlens.corpus.columns import Column, MemoryColumn
from batchlens.errors import DataError
from batchlens.storage import cache_folder

FORMAT_VERSION = 2
_ABOUT_BYTES = 256  # The most that about.json takes, without its label.


class Sink(Protocol):
    def append(self, items: Array) -> None: ...


Fill = Callable[[Mapping[str, Sink], bool], None]
"""Appends to each named column. The flag says whether all of it is going to stay in memory."""


@dataclass(frozen=True)
class Cached:
    """One cache entry: named columns whose content depends only on `key`."""

    key: tuple[object, ...]
    label: str
    dtypes: Mapping[str, np.dtype[Any]]

    @property
    def path(self) -> Path:
        name = hashlib.sha256(ascii((FORMAT_VERSION, *self.key)).encode()).hexdigest()[:32]
        return cache_folder.entries_folder() / name

    def load(self) -> dict[str, Column] | None:
        try:
            about = json.loads((self.path / cache_folder.ABOUT).read_bytes())
            if about["check"] != self._check(about["lengths"]):
                raise ValueError
            columns: dict[str, Column] = {
                name: CheckedColumn(self.path / name, dtype, about["lengths"][name])
                for name, dtype in self.dtypes.items()
            }
        except (OSError, ValueError, KeyError, TypeError, DataError):
            return None
        with suppress(OSError):
            os.utime(self.path)
        return columns

    def discard(self) -> None:
        cache_folder.remove(self.path)

    def store(self, fill: Fill, size: int) -> dict[str, Column] | None:
        """Write the entry, of about `size` bytes. If that fails, tell the user and return None."""
        try:
            self.write(fill, size)
        except OSError as error:
            cache_folder.note_unusable(error)
            return None
        return self.load()

    def write(self, fill: Fill, size: int) -> None:
        """Write the entry, of about `size` bytes, or raise an OSError."""
        limit = cache_folder.size_limit()
        if size > limit:
            raise OSError(f"{byte_size(size)} is over its size limit of {byte_size(limit)}")
        cache_folder.make_room(size)
        temporary = temporary_name(self.path)
        try:
            temporary.mkdir(parents=True)
            self._write(temporary, fill)
            if self.load() is None:  # Unless another process has built it meanwhile.
                self.discard()
                with suppress(OSError):
                    temporary.rename(self.path)
        finally:
            cache_folder.remove(temporary)

    def size_of(self, lengths: Mapping[str, int]) -> int:
        """Return a close bound on the bytes that the entry takes with columns of these lengths."""
        payloads = (lengths[name] * dtype.itemsize for name, dtype in self.dtypes.items())
        rows = sum(-(-payload // PAYLOAD_BYTES) for payload in payloads)
        return rows * ROW_BYTES + _ABOUT_BYTES + len(json.dumps(self.label))

    def in_memory(self, fill: Fill) -> dict[str, Column]:
        sinks = {name: _MemorySink(dtype) for name, dtype in self.dtypes.items()}
        fill(sinks, True)
        return {name: sink.column() for name, sink in sinks.items()}

    def _write(self, temporary: Path, fill: Fill) -> None:
        writers = {name: CheckedWriter(temporary / name, t) for name, t in self.dtypes.items()}
        try:
            fill(writers, False)
            for writer in writers.values():
                writer.finish()
        finally:
            for writer in writers.values():
                with suppress(OSError):
                    writer.close()
        lengths = {name: writer.length for name, writer in writers.items()}
        about = {"label": self.label, "lengths": lengths, "check": self._check(lengths)}
        (temporary / cache_folder.ABOUT).write_text(json.dumps(about))

    def _check(self, lengths: object) -> str:
        return hashlib.sha256(ascii((self.path.name, lengths)).encode()).hexdigest()


class _MemorySink:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._pieces: list[Array] = []

    def append(self, items: Array) -> None:
        self._pieces.append(np.asarray(items, self._dtype).reshape(-1))

    def column(self) -> Column:
        pieces, self._pieces = self._pieces, []
        return MemoryColumn(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))
