"""A gzip file, unpacked as its bytes arrive."""

import zlib
from collections.abc import Iterator
from pathlib import Path

from batchlens.common import limits
from batchlens.common.phrases import byte_size
from batchlens.errors import DataError

GZIP = b"\x1f\x8b"
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS
_STEP = 2**20


class Unpacker:
    """Holds its place between calls, which `gzip.GzipFile` cannot do for a file that grows."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_WITH_GZIP_HEADER)
        self._waiting = b""
        self._damaged = False
        self._taken = 0
        self.given = 0

    @property
    def is_whole(self) -> bool:
        return self._member.eof and not self._damaged

    @property
    def is_too_dense(self) -> bool:
        return self.given > limits.LOG_PACKING_RATIO * (self._taken - len(self._waiting))

    def add(self, packed: bytes) -> None:
        if not self._damaged:
            self._waiting += packed
            self._taken += len(packed)

    def texts(self) -> Iterator[bytes]:
        """Yield what the bytes added so far unpack to, in pieces of bounded size."""
        while not self._damaged:
            if self._member.eof:
                self._waiting = self._waiting.lstrip(b"\0")
                if not self._waiting:
                    return
                self._member = zlib.decompressobj(_WITH_GZIP_HEADER)
            before = self._member.copy()
            try:
                text = self._member.decompress(self._waiting, _STEP)
            except zlib.error:
                self._damaged, self._member = True, before
                yield self._text_before_the_damage()
                return
            member = self._member
            self._waiting = member.unused_data if member.eof else member.unconsumed_tail
            self.given += len(text)
            if text:
                yield text
            elif not member.eof:
                return

    def _text_before_the_damage(self) -> bytes:
        text = bytearray()
        for place in range(len(self._waiting)):
            try:
                text += self._member.decompress(self._waiting[place : place + 1])
            except zlib.error:
                break
        return bytes(text)


def refuse_if_boundless(path: Path) -> None:
    """Unpack the file without reading its lines, which reaches the limit many times sooner."""
    unpacker = Unpacker()
    with path.open("rb") as file:
        while packed := file.read(_STEP):
            unpacker.add(packed)
            for _ in unpacker.texts():
                if unpacker.is_too_dense and unpacker.given > limits.DENSE_LOG_BYTES:
                    raise DataError(
                        f"{path} unpacks to over {byte_size(limits.DENSE_LOG_BYTES)} and over the "
                        f"limit of {limits.LOG_PACKING_RATIO} times its size: if it is a real "
                        "log, unpack it first"
                    )
