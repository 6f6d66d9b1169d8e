"""Reading the rows of raw files: JSON Lines, plain or compressed, and Parquet."""

import gzip
import io
import json
import os
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from batchlens.common import git_lfs, limits
from batchlens.common.arrays import ints
from batchlens.common.phrases import byte_size, counted, listed
from batchlens.common.progress import note
from batchlens.common.textfiles import decode, is_utf_16, not_utf_8
from batchlens.corpus.paths import folders_under
from batchlens.errors import DataError, SettingError, file_error
from batchlens.storage.urls import is_url
from batchlens.trace.sieve import Sieve
from batchlens.trace.wanted import Wanted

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
_NEWLINE = ord("\n")

OnProgress = Callable[[int], object]
"""Takes the bytes of the file that have been read."""


class CutShort(DataError):
    """The file is damaged from some row on. The rows before that were read."""


class RawFile(ABC):
    def __init__(
        self, path: Path, file: io.BufferedReader, field: str, on_progress: OnProgress
    ) -> None:
        self.path = path
        self.field = field
        self.line = 0
        """The number of the row that `texts` gave last, from 1."""
        self._file = file
        self._on_progress = on_progress

    @abstractmethod
    def texts(self, wanted: Wanted) -> Iterator[str]:
        """Yield the rows' texts. Rows that cannot be of a wanted document may be left out."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """Return the other fields of the row that `texts` gave last."""

    def _report(self) -> None:
        self._on_progress(self._file.tell() if self._file.seekable() else 0)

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
        named = _files_under(path) if path.is_dir() else [path]
        for file in named:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _files_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise file_error(error) from error

    files = []
    for parent, _, names in folders_under(folder, refuse):
        files += [parent / name for name in names if name.endswith(_ENDINGS) and name[0] != "."]
    others = set(filter(_is_one_json_value, files))
    files = [file for file in files if file not in others]
    if not files:
        raise DataError(f"{folder} holds no JSON Lines or Parquet file")
    if others:
        note(f"Left out, as they are not JSON Lines: {listed(sorted(others), 3)}")
    return files


def _is_one_json_value(path: Path) -> bool:
    """A data set's folder often holds a description of it, such as dataset_info.json."""
    if path.suffix != ".json":
        return False
    try:
        with path.open("rb") as file:
            return file.readline(_BUFFER).strip() in (b"{", b"[")
    except OSError as error:
        raise file_error(error) from error


@contextmanager
def opened(path: Path, field: str, on_progress: OnProgress) -> Iterator[RawFile]:
    try:
        file: io.BufferedReader = io.BufferedReader(io.FileIO(path), _BUFFER)
    except OSError as error:
        raise file_error(error) from error
    with file:
        head = file.peek(len(git_lfs.POINTER))
        git_lfs.refuse_pointer(path, head)
        if head.startswith(_PARQUET):
            yield _Parquet(path, file, field, on_progress)
        else:
            yield _JsonLines(path, file, field, on_progress)


class _JsonLines(RawFile):
    _content = b""

    def texts(self, wanted: Wanted) -> Iterator[str]:
        has_text = False
        skipped, first_skipped = 0, 0
        example = None
        for content in self._lines(Sieve(wanted, self.field)):
            text = self._text_of(content)
            if text is not None:
                self._content, has_text = content, True
                yield text
            elif content.strip():
                example = example or _parsed_leniently(content)
                skipped += 1
                first_skipped = first_skipped or self.line
            if skipped and not has_text and self.line >= _ROWS_TO_JUDGE_BY:
                break
        if skipped and not has_text:
            raise self._no_field(list(example)) if example else self._not_json_lines()
        if skipped:
            note(
                f"Skipped {counted(skipped, 'line')} of {self.path} with no JSON or no text in "
                f"`{self.field}`. The first is line {first_skipped:,}"
            )

    def _lines(self, sieve: Sieve) -> Iterator[bytes]:
        """Yield the lines that pass the sieve, and the first ones, which show a wrong --field."""
        for block in self._blocks():
            before = self.line
            ends = ints(np.flatnonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
            starts = np.append(0, ends + 1)
            to_parse = sieve.lines_to_parse(block, ends)
            to_parse[: max(0, _ROWS_TO_JUDGE_BY - before)] = True
            for number in np.flatnonzero(to_parse).tolist():
                self.line = before + number + 1
                yield block[starts[number] : ends[number]]
            self.line = before + len(ends)

    def _blocks(self) -> Iterator[bytes]:
        """Yield whole lines. Those before any damage come first, and then the error."""
        held: list[bytes] = []
        size = 0
        try:
            stream = self._unpacked()
            for piece in iter(partial(stream.read1, _BUFFER), b""):
                cut = piece.rfind(b"\n") + 1
                size += len(piece)
                if cut and size >= _BUFFER:
                    yield b"".join([*held, piece[:cut]])
                    held, size = [piece[cut:]], len(piece) - cut
                    self._report()
                else:
                    held.append(piece)
                if size > limits.RAW_ROW_BYTES:
                    raise ValueError(
                        f"a row is over the limit of {byte_size(limits.RAW_ROW_BYTES)}"
                    )
        except (EOFError, OSError, ValueError, zlib.error, zstd.ZstdError) as error:
            rest = b"".join(held)
            yield rest[: rest.rfind(b"\n") + 1]
            raise CutShort(
                f"{self.path} is cut short or damaged after line {self.line:,}: {error}"
            ) from error
        rest = b"".join(held)
        if rest:
            yield rest.removesuffix(b"\n") + b"\n"

    def _unpacked(self) -> Any:
        stream: Any = self._file
        head = stream.peek(4)
        if head.startswith(_GZIP):
            stream = gzip.GzipFile(fileobj=stream)
        elif head.startswith(_ZSTD):
            options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _LONG_WINDOW}
            stream = zstd.ZstdFile(stream, options=options)
        if is_utf_16(stream.peek(64)):
            raise not_utf_8(self.path)
        return stream

    def _text_of(self, content: bytes) -> str | None:
        try:
            row = orjson.loads(content)
        except ValueError:
            row = _parsed_leniently(content)
        return _value_at(row, self.field) if isinstance(row, dict) else None

    def fields(self) -> dict[str, Any]:
        row = _parsed_leniently(self._content)
        row.pop(self.field, None)
        return row

    def _not_json_lines(self) -> DataError:
        return DataError(
            f"{self.path} is not JSON Lines, with one object on each line, nor Parquet. JSON Lines "
            "may be compressed with gzip or zstd"
        )


def _parsed_leniently(content: bytes) -> dict[str, Any]:
    """Python's own parser, which preprocessing used, also takes NaN and broken characters."""
    try:
        row = json.loads(decode(content))
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) else {}


def _value_at(row: dict[str, Any], field: str) -> str | None:
    """A field inside another is named with a dot, as in `meta.body`."""
    value: Any = row.get(field)
    if value is None:
        value = row
        for name in field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


class _Parquet(RawFile):
    def texts(self, wanted: Wanted) -> Iterator[str]:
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
                self._report()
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
