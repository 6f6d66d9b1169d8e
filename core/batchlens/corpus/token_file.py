"""A file of bare token ids, with no header and no index.

Its documents are what lies between EODs. To count them would take a pass over the file, and a run
has terabytes of such files. So a document's number is the place of its first token, which a short
look back finds. The look is bounded: text that goes on for `LONGEST` tokens without an EOD is cut
at the next multiple of `LONGEST`.
"""

import operator
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common import git_lfs
from batchlens.common.arrays import Array, Ints, ints, pieces, starts_of
from batchlens.corpus.paths import is_absent
from batchlens.corpus.protocol import Corpus
from batchlens.errors import MissingCorpus, NoSuchFile, RangeError
from batchlens.storage.dispatch import open_location
from batchlens.storage.location import Bytes, Location
from batchlens.storage.urls import is_url

LONGEST = 2**17
_FIRST_LOOK, _GROWTH = 2**10, 8
_TOKENS_AT_ONCE = 2**21
_NOT_FOUND = -1


@dataclass(frozen=True)
class TokenFormat:
    """What such a file does not say about itself."""

    dtype: np.dtype[Any]
    eod_id: int | None


class TokenFile(Corpus):
    """It is opened when it is first needed."""

    def __init__(self, path: Path, token_format: TokenFormat) -> None:
        self.prefix = path
        self.format = token_format
        self._file: Location | None = None

    @property
    def file(self) -> Location:
        # Before Python 3.12, a cached property would let only one file open at a time.
        if not self._file:
            self._file = self._open()
        return self._file

    def _open(self) -> Location:
        if not self.is_remote and is_absent(self.prefix):
            raise MissingCorpus(self.prefix)
        try:
            file = open_location(self.prefix)
        except NoSuchFile:
            raise MissingCorpus(self.prefix) from None
        if file.size < git_lfs.MOST_BYTES:
            git_lfs.refuse_pointer(self.prefix, file.read_bytes(0, file.size), "size-mismatch")
        return file

    @property
    def data(self) -> Bytes:  # type: ignore[override]
        return self.file

    def __len__(self) -> int:
        return self.stored_tokens

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, document: int) -> Array:
        number = operator.index(document)
        self.check_document(number)
        return self.tokens_between(number, number + self.length_of(number))

    def __iter__(self) -> Iterator[Array]:
        start = 0
        while start < self.stored_tokens:
            tokens = self.tokens_between(start, start + self.length_of(start))
            start += len(tokens)
            yield tokens

    def __repr__(self) -> str:
        return f"<Corpus {self.prefix}: {self.stored_tokens:,} bare tokens of {self.dtype}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.format.dtype

    @property
    def name(self) -> str:
        return f"{self.prefix.parent.name}/{self.prefix.stem}".lstrip("/")

    @cached_property
    def identity(self) -> tuple[object, ...]:
        return *self.file.identity, self.dtype.name

    @property
    def document_count(self) -> None:
        return None

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @property
    def is_remote(self) -> bool:
        return is_url(self.prefix)

    def check_document(self, document: int) -> None:
        how = "With no index, a document's number is the place of its first token"
        if not 0 <= document < self.stored_tokens:
            raise RangeError(f"{self.prefix} has {self.stored_tokens:,} tokens. {how}")
        holder = int(self.documents_at(ints([document]))[0])
        if holder != document:
            raise RangeError(
                f"{self.prefix} has no document {document:,}. {how}: that token is in document "
                f"{holder:,}"
            )

    def neighbour(self, document: int, direction: int) -> int:
        if direction > 0:
            return document + self.length_of(document)
        return int(self.documents_at(ints([max(0, document - 1)]))[0])

    def starts_of(self, documents: Ints) -> Ints:
        return documents

    def lengths_of(self, documents: Ints) -> Ints:
        limits = np.minimum(_cut_after(documents), self.stored_tokens)
        eods = self._nearest_eods(documents, limits)
        return ints(np.where(eods == _NOT_FOUND, limits, eods + 1) - documents)

    def documents_at(self, tokens: Ints) -> Ints:
        cuts = tokens // LONGEST * LONGEST
        eods = self._nearest_eods(tokens, np.maximum(cuts - LONGEST, 0))
        return ints(np.where(eods == _NOT_FOUND, cuts, eods + 1))

    def gather(self, documents: Ints, offsets: Ints, lengths: Ints) -> Array:
        return self._read(documents + offsets, lengths)

    def count_tokens(self, documents: range) -> int:
        return len(documents)

    def pieces_of(self, starts: Ints, length: int) -> list[tuple[int, int, int, int]]:
        """Cut stretches of one length into rows of (stretch, document, offset, length)."""
        rows = []
        for some in pieces(range(len(starts)), max(1, _TOKENS_AT_ONCE // (length + _FIRST_LOOK))):
            own = starts[some.start : some.stop]
            for number, start, (document, eods) in zip(
                some, own.tolist(), self._surroundings(own, length), strict=True
            ):
                place = start
                for stop in [*(eod + 1 for eod in eods), None]:
                    while place < (stop or start + length):
                        end = min(stop or start + length, _cut_after(document))
                        rows.append((number, document, place - document, end - place))
                        place = document = end
        return rows

    def _surroundings(self, starts: Ints, length: int) -> list[tuple[int, list[int]]]:
        """Return the document in which each stretch starts, and the EODs within the stretch."""
        # What comes just before is read along with it, which mostly spares a second request.
        leads = np.minimum(starts, min(_FIRST_LOOK, max(length, 256)))
        eods = self._eods_in(self._read(starts - leads, leads + length)).tolist()
        origins = (starts_of(leads + length) + leads).tolist()
        documents, within = [], []
        for start, lead, origin in zip(starts.tolist(), leads.tolist(), origins, strict=True):
            first = bisect_left(eods, origin)
            stop = bisect_left(eods, origin + length)
            within.append([eod - origin + start for eod in eods[first:stop]])
            if first and eods[first - 1] >= origin - lead:
                documents.append(eods[first - 1] + 1 - origin + start)
            else:
                documents.append(0 if lead == start else _NOT_FOUND)
        far = [place for place, document in enumerate(documents) if document == _NOT_FOUND]
        if far:
            for place, document in zip(far, self.documents_at(starts[far]).tolist(), strict=True):
                documents[place] = document
        return list(zip(documents, within, strict=True))

    def _nearest_eods(self, origins: Ints, limits: Ints) -> Ints:
        """Look from each origin towards its limit, in growing steps, for the nearest EOD."""
        found = np.full_like(origins, _NOT_FOUND)
        if self.format.eod_id is None:
            return found
        reached = origins.copy()
        looking = np.flatnonzero(reached != limits)
        step = _FIRST_LOOK
        while len(looking):
            for some in pieces(range(len(looking)), max(1, _TOKENS_AT_ONCE // step)):
                own = looking[some.start : some.stop]
                ends = np.clip(limits[own], reached[own] - step, reached[own] + step)
                found[own] = self._first_eods(reached[own], ends)
                reached[own] = ends
            looking = looking[(found[looking] == _NOT_FOUND) & (reached != limits)[looking]]
            step = min(step * _GROWTH, LONGEST)
        return found

    def _first_eods(self, origins: Ints, ends: Ints) -> Ints:
        starts, sizes = np.minimum(origins, ends), np.abs(ends - origins)
        eods = self._eods_in(self._read(starts, sizes))
        if not len(eods):
            return np.full_like(origins, _NOT_FOUND)
        begins = starts_of(sizes)
        first, stop = eods.searchsorted(begins), eods.searchsorted(begins + sizes)
        nearest = eods.take(np.where(ends > origins, first, stop - 1), mode="clip")
        return ints(np.where(first < stop, nearest - begins + starts, _NOT_FOUND))

    def _eods_in(self, tokens: Array) -> Ints:
        if self.format.eod_id is None:
            return ints()
        return np.flatnonzero(tokens == self.format.eod_id)

    def _read(self, starts: Ints, lengths: Ints) -> Array:
        size = self.dtype.itemsize
        return np.frombuffer(self.file.read_ranges(starts * size, lengths * size), self.dtype)


def _cut_after(document: Any) -> Any:
    """Return where a document is cut if no EOD comes first. It takes one number or an array."""
    return -(-document // LONGEST) * LONGEST + LONGEST
