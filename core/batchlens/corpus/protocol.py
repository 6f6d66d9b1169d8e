"""What every kind of corpus offers: its tokens, and the documents that they make."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common.arrays import Array, Ints, ints
from batchlens.errors import RangeError
from batchlens.storage.location import Bytes


class Corpus(ABC):
    """Tokens on disk, read-only. `corpus[i]` is the tokens of document i."""

    prefix: Path
    data: Bytes

    @abstractmethod
    def __len__(self) -> int:
        """Return a bound on the documents' numbers."""

    @abstractmethod
    def __getitem__(self, document: int) -> Array: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """A name for narrow columns."""

    @property
    @abstractmethod
    def identity(self) -> tuple[object, ...]:
        """A cache key that is the same for every path to this corpus, until it is rewritten."""

    @property
    def document_count(self) -> int | None:
        """None where only reading every token could tell. Then the numbers have gaps."""
        return len(self)

    @property
    def is_open(self) -> bool:
        return True

    @property
    def is_remote(self) -> bool:
        return self.data.is_remote

    @property
    def split_into_sentences(self) -> bool:
        return False

    # Documents.

    def check_document(self, document: int) -> None:
        if not 0 <= document < len(self):
            raise RangeError(f"The documents of {self.name} run from 0 to {len(self) - 1:,}")

    def neighbour(self, document: int, direction: int) -> int:
        """Return the number that follows or precedes a document's, which may be past the last."""
        return max(0, document + direction)

    def length_of(self, document: int) -> int:
        return int(self.lengths_of(ints([document]))[0])

    @abstractmethod
    def lengths_of(self, documents: Ints) -> Ints: ...

    @abstractmethod
    def starts_of(self, documents: Ints) -> Ints:
        """Return where each document begins among the stored tokens."""

    @abstractmethod
    def documents_at(self, tokens: Ints) -> Ints:
        """Return the document that holds each of these stored tokens."""

    @abstractmethod
    def gather(self, documents: Ints, offsets: Ints, lengths: Ints) -> Array:
        """Return the tokens of several spans, joined."""

    @abstractmethod
    def count_tokens(self, documents: range) -> int: ...

    # Tokens, whatever documents they belong to.

    @property
    def stored_tokens(self) -> int:
        return self.data.size // self.dtype.itemsize

    @property
    def bytes_on_disk(self) -> int:
        return self.data.size

    def tokens_between(self, start: int, stop: int) -> Array:
        return self.data.read(start * self.dtype.itemsize, stop - start, self.dtype)

    def readable(self) -> list[range]:
        """Return the token ranges that can be read."""
        return [range(self.stored_tokens)]
