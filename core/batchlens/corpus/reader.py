"""Megatron's `.bin` and `.idx`, opened read-only at a cost that does not depend on their size."""

import operator
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from batchlens.common import git_lfs
from batchlens.common.arrays import Array, Ints, ints, unbroken
from batchlens.common.escapes import as_command
from batchlens.corpus.columns import FileColumn
from batchlens.corpus.index import Index, read_index
from batchlens.corpus.paths import data_path, index_path, is_absent, prefix_of, short_name
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.published import published_at
from batchlens.corpus.remote_index import read_remote_index
from batchlens.corpus.shards import Shards, pointer_in, remote_shard_paths, shard_paths
from batchlens.errors import Damage, DataError, MissingCorpus, RangeError
from batchlens.storage.dispatch import find_location
from batchlens.storage.local import File
from batchlens.storage.location import Bytes, side_by_side
from batchlens.storage.urls import Url


class IndexedCorpus(Corpus):
    """`len(corpus)` sequences, which the trainers call documents; `corpus[i]` is one's tokens."""

    def __init__(self, prefix: Path, index: Index, data: Bytes) -> None:
        self.prefix = prefix
        self.index = index
        self.data = data

    def __len__(self) -> int:
        return self.index.sequences

    def __getitem__(self, document: int) -> Array:
        number = operator.index(document)
        if not -len(self) <= number < len(self):
            raise _NoSuchDocument(f"{self.prefix} has documents 0 to {len(self) - 1:,}")
        documents = ints([number % len(self)])
        return self.gather(documents, ints([0]), self.lengths_of(documents)).copy()

    def __repr__(self) -> str:
        return f"<Corpus {self.prefix}: {len(self):,} documents of {self.dtype}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.index.dtype

    @cached_property
    def name(self) -> str:
        return short_name(self.prefix)

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """A cache key that is the same for every path to this index, until it is rewritten."""
        return self.index.file.identity

    @property
    def split_into_sentences(self) -> bool:
        return self.index.split_into_sentences

    @property
    def lengths(self) -> Array:
        """The number of tokens in each document, as a read-only memory map."""
        return self.index.lengths.mapped()

    @property
    def tokens(self) -> Array:
        """All the tokens of the `.bin`, as a read-only memory map."""
        if self.is_remote:
            raise DataError(
                f"{self.prefix} is on a server, so it cannot be mapped. Read it with corpus[i]"
            )
        if not isinstance(self.data, File):
            raise DataError(
                f"{self.prefix} is in shards, which cannot be mapped as one array. Read documents "
                f"with corpus[i], or join the shards: batchlens merge --datasets "
                f"{as_command([str(self.prefix)])} --output-prefix NEW"
            )
        return FileColumn(self.data, 0, self.dtype, self.stored_tokens).mapped()

    def length_of(self, document: int) -> int:
        return self.index.lengths[document]

    def lengths_of(self, documents: Ints) -> Ints:
        lengths = self.index.lengths.take(documents)
        if len(lengths) and lengths.min() < 0:
            raise self.index.negative_length(int(documents[lengths.argmin()]))
        return lengths

    def gather(self, documents: Ints, offsets: Ints, lengths: Ints) -> Array:
        """Return the tokens of several spans, joined. Like the trainers, it trusts the pointers."""
        size = self.dtype.itemsize
        starts = self.index.pointers.take(documents) * self.index.pointer_unit + offsets * size
        return np.frombuffer(self.data.read_ranges(starts, lengths * size), self.dtype)

    def count_tokens(self, documents: range) -> int:
        return self.index.count_tokens(documents)

    @property
    def bytes_on_disk(self) -> int:
        if isinstance(self.data, Shards):
            return sum(file.size for file in self.data.files.values())
        return self.data.size

    def readable(self) -> list[range]:
        """Return the token ranges that are on disk: all, unless shards are missing."""
        if not isinstance(self.data, Shards):
            return [range(self.stored_tokens)]
        held = []
        for number, file in self.data.files.items():
            start = number * self.data.shard_size
            held.append(range(start, start + min(file.size, self.data.expected_size(number))))
        size = self.dtype.itemsize
        return [range(-(-extent.start // size), extent.stop // size) for extent in unbroken(held)]

    def starts_of(self, documents: Ints) -> Ints:
        """Return where each document begins in the `.bin`, in tokens."""
        return self.index.pointers.take(documents) // self.pointer_step

    def documents_at(self, tokens: Ints) -> Ints:
        """Return the document that holds each token of the `.bin`."""
        return self.index.pointers.count_below(tokens * self.pointer_step + 1) - 1

    @property
    def pointer_step(self) -> int:
        """The size of one token, in the units of the index's pointers."""
        return self.dtype.itemsize // self.index.pointer_unit


class UnopenedCorpus(IndexedCorpus):
    """A corpus whose files are opened when they are first needed."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix

    @property
    def is_open(self) -> bool:
        return "_opened" in vars(self)

    @property
    def is_remote(self) -> bool:
        return isinstance(self.prefix, Url)

    @staticmethod
    def open_remote_ones(corpora: Iterable["UnopenedCorpus"]) -> None:
        """Open them side by side. One that fails will say why when it is used."""

        def open_one(corpus: UnopenedCorpus) -> None:
            # Not through the property, which holds one lock for all corpora before Python 3.12.
            with suppress(DataError):
                corpus._opened = open_corpus(corpus.prefix)

        waiting = [corpus for corpus in corpora if corpus.is_remote and not corpus.is_open]
        if len(waiting) > 1:
            list(side_by_side(open_one, waiting, len(waiting)))

    @cached_property
    def _opened(self) -> IndexedCorpus:
        return open_corpus(self.prefix)

    @cached_property
    def index(self) -> Index:  # type: ignore[override]
        return self._opened.index

    @cached_property
    def data(self) -> Bytes:  # type: ignore[override]
        return self._opened.data


class _NoSuchDocument(RangeError, IndexError):
    """An IndexError too, so that `for document in corpus` ends."""


def open_corpus(path: str | os.PathLike[str]) -> IndexedCorpus:
    """Open a corpus by its prefix, its `.idx` or its `.bin`."""
    corpus = open_unchecked(prefix_of(path))
    check_holds_tokens(corpus)
    if corpus.data.size < corpus.index.last_byte():
        # Only the lengths can tell a short file from a damaged last pointer.
        needed = corpus.index.count_tokens() * corpus.dtype.itemsize
        if corpus.data.size < needed:
            raise size_mismatch(corpus, needed)
    return corpus


def open_unchecked(prefix: Path) -> IndexedCorpus:
    """Open both files without checking that their sizes agree."""
    published = published_at(prefix)
    if published:
        return IndexedCorpus(prefix, published.open_index(), published.open_data())
    if isinstance(prefix, Url):
        index = read_remote_index(prefix)
    elif is_absent(index_path(prefix)):
        raise MissingCorpus(index_path(prefix))
    else:
        index = read_index(index_path(prefix))
    return IndexedCorpus(prefix, index, _open_data(prefix, index))


def check_holds_tokens(corpus: IndexedCorpus) -> None:
    if corpus.dtype.kind == "f":
        raise Damage("bad-header", f"{corpus.prefix} holds {corpus.dtype} numbers, not tokens")


def size_mismatch(corpus: IndexedCorpus, needed: int) -> Damage:
    relation = "shorter" if corpus.bytes_on_disk < needed else "longer"
    return Damage(
        "size-mismatch",
        f"{corpus.data.path} is {relation} than its index says: "
        f"{corpus.bytes_on_disk:,} bytes, not {needed:,}",
    )


def _open_data(prefix: Path, index: Index) -> Bytes:
    path = data_path(prefix)
    file = find_location(path)
    if not file:
        shards = remote_shard_paths(prefix) if isinstance(prefix, Url) else shard_paths(prefix)
        if shards:
            return Shards.open(shards, _joined_size(index))
        raise Damage("missing-shard", f"{path} does not exist, and neither do shards of it")
    if file.size != index.last_byte():
        git_lfs.refuse_pointer(path, pointer_in(file), "size-mismatch")
    return file


def _joined_size(index: Index) -> int:
    size = index.last_byte()
    # A pointer that overflowed 32 bits falls far short of even one byte a sequence.
    if size >= index.sequences:
        return size
    return index.count_tokens() * index.dtype.itemsize
