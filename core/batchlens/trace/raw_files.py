"""Reading the rows of raw files: JSON Lines, plain or compressed, and Parquet."""

import gzip
import io
import json
import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from batchlens.common import git_lfs, limits
from batchlens.common.phrases import byte_size, counted, listed
from batchlens.common.progress import note
from batchlens.common.textfiles import decode, is_utf_16, not_utf_8
from batchlens.corpus.paths import folders_under
from batchlens.errors import DataError, SettingError, file_error
from batchlens.storage.urls import is_url

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd begins with a frame to skip.
_LONG_WINDOW = 31  # As `zstd --long=31` writes.
_BUFFER = 2**20
_ROWS_TO_JUDGE_BY = 100
_PARQUET_ROWS_AT_ONCE = 128
_ENDINGS = (".jsonl", ".json", ".ndjson", ".gz", ".zst", ".zstd", ".parquet")


class CutShort(DataError):
    """The file is damaged from some row on. The rows before that were read."""


class RawFile(ABC):
    def __init__(self, path: Path, file: io.BufferedReader, field: str) -> None:
        self.path = path
        self.field = field
        self.line = 0
        """The number of the row that `texts` gave last, from 1."""
        self._file = file

    @abstractmethod
    def texts(self) -> Iterator[str]: ...

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """Return the other fields of the row that `texts` gave last."""

    @property
    def bytes_read(self) -> int:
        return self._file.tell() if self._file.seekable() else 0

    def _no_field(self, names: Sequence[str]) -> SettingError:
        return SettingError(
            f"{self.path} has no text in a field `{self.field}`. Give --field with one of: "
            f"{listed(names, 10)}"
        )


def files_named(words: Sequence[str]) -> list[Path]:
    """Return each file once. A folder stands for the raw files under it."""
    files: dict[str, Path] = {}
    for word in words:
        if is_url(word):
            raise SettingError("--raw reads only local files: download them first")
        path = Path(word).expanduser()
        try:
            path.stat()
        except (OSError, ValueError) as error:
            raise file_error(error) from error
        for file in _files_under(path) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _files_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise file_error(error) from error

    files = []
    for parent, _, names in folders_under(folder, refuse):
        files += [parent / name for name in names if name.endswith(_ENDINGS) and name[0] != "."]
    if not files:
        raise DataError(f"{folder} holds no JSON Lines or Parquet file")
    return files


@contextmanager
def opened(path: Path, field: str) -> Iterator[RawFile]:
    try:
        file = io.BufferedReader(io.FileIO(path), _BUFFER)
    except OSError as error:
        raise file_error(error) from error
    with file:
        head = file.peek(len(git_lfs.POINTER))
        git_lfs.refuse_pointer(path, head)
        if head.startswith(_PARQUET):
            yield _Parquet(path, file, field)
        else:
            yield _JsonLines(path, file, field)


class _Unpacked(io.RawIOBase):
    """Hands on each piece as it is unpacked, so that damage loses nothing that came before it."""

    def __init__(self, archive: io.BufferedIOBase) -> None:
        self._archive = archive

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        return self._archive.readinto1(room)


class _JsonLines(RawFile):
    _content: bytes = b""
    _has_text = False

    def texts(self) -> Iterator[str]:
        try:
            yield from self._texts(self._unpacked())
        except (EOFError, OSError, zlib.error, zstd.ZstdError) as error:
            raise CutShort(
                f"{self.path} is cut short or damaged after line {self.line:,}: {error}"
            ) from error

    def _unpacked(self) -> Any:
        stream: Any = self._file
        head = stream.peek(4)
        if head.startswith(_GZIP):
            stream = io.BufferedReader(_Unpacked(gzip.GzipFile(fileobj=stream)), _BUFFER)
        elif head.startswith(_ZSTD):
            options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONG_WINDOW}
            stream = io.BufferedReader(_Unpacked(zstd.ZstdFile(stream, options=options)), _BUFFER)
        if is_utf_16(stream.peek(64)):
            raise not_utf_8(self.path)
        return stream

    def _texts(self, stream: Any) -> Iterator[str]:
        field, parse = self.field, orjson.loads
        read_line = partial(stream.readline, limits.RAW_ROW_BYTES)
        skipped, first_skipped = 0, 0
        example = None
        for self.line, content in enumerate(iter(read_line, b""), 1):
            try:
                text = parse(content)[field]
            except (ValueError, LookupError, TypeError):
                text = None
            if type(text) is not str:
                if content.isspace():
                    continue
                row = self._parse_leniently(content)
                text = _value_at(row, field)
                if text is None:
                    example = example or row
                    skipped += 1
                    first_skipped = first_skipped or self.line
                    if skipped == _ROWS_TO_JUDGE_BY and not self._has_text:
                        break
                    continue
            self._content = content
            self._has_text = True
            yield text
        if skipped and not self._has_text:
            raise self._no_field(list(example)) if example else self._not_json_lines()
        if skipped:
            note(
                f"Skipped {counted(skipped, 'line')} of {self.path} with no JSON or no text in "
                f"`{field}`. The first is line {first_skipped:,}"
            )

    def fields(self) -> dict[str, Any]:
        row = self._parse_leniently(self._content)
        row.pop(self.field, None)
        return row

    def _parse_leniently(self, content: bytes) -> dict[str, Any]:
        """Python's own parser, which preprocessing used, also takes NaN and broken characters."""
        if len(content) >= limits.RAW_ROW_BYTES:
            raise CutShort(
                f"{self.path} was read only as far as line {self.line:,}, which is over the limit "
                f"of {byte_size(limits.RAW_ROW_BYTES)} for a row"
            )
        try:
            row = json.loads(decode(content))
        except (ValueError, RecursionError):
            return {}
        return row if isinstance(row, dict) else {}

    def _not_json_lines(self) -> DataError:
        return DataError(
            f"{self.path} is not JSON Lines, with one object on each line, nor Parquet. JSON Lines "
            "may be compressed with gzip or zstd"
        )


def _value_at(row: dict[str, Any], field: str) -> str | None:
    """A field inside another is named with a dot, as in `meta.body`."""
    value: Any = row.get(field)
    if value is None:
        value = row
        for name in field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


class _Parquet(RawFile):
    def texts(self) -> Iterator[str]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            raise DataError(
                f"{self.path} is Parquet, which needs: pip install 'batchlens[parquet]'"
            ) from None
        try:
            # By default it would hold a whole row group, which can be a gigabyte.
            table = pyarrow.parquet.ParquetFile(self._file, buffer_size=_BUFFER, pre_buffer=False)
            names = table.schema_arrow.names
            if self.field not in names:
                raise self._no_field(names)
            for batch in table.iter_batches(_PARQUET_ROWS_AT_ONCE, use_threads=False):
                self._batch, self._first_line = batch, self.line + 1
                for text in batch.column(self.field).to_pylist():
                    self.line += 1
                    if isinstance(text, bytes):
                        text = text.decode(errors="replace")
                    if isinstance(text, str):
                        yield text
                    elif text is not None:
                        raise self._no_field([name for name in names if name != self.field])
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise CutShort(
                f"{self.path} is cut short or damaged after row {self.line:,}: {error}"
            ) from error

    def fields(self) -> dict[str, Any]:
        row: dict[str, Any] = self._batch.slice(self.line - self._first_line, 1).to_pylist()[0]
        del row[self.field]
        return row
