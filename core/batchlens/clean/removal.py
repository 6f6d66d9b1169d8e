"""Leaving documents out. The later ones move up, so a trainer shuffles the corpus differently."""

from functools import partial
from pathlib import Path

import numpy as np

from batchlens.clean.new_corpus import Cleaned, check_sound, new_corpus
from batchlens.clean.spot_checks import are_alike, documents_to_check
from batchlens.common.arrays import Array, Ints, ints, pieces
from batchlens.common.threads import ThreadPool
from batchlens.corpus.byte_copy import copy_stretches
from batchlens.corpus.columns import CHUNK
from batchlens.corpus.index import Index
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.writer import IndexWriter
from batchlens.errors import SettingError


def remove(corpus: IndexedCorpus, junk: Ints, outputs: list[Path]) -> Cleaned:
    """`junk` is ascending, and has no number twice."""
    check_sound(corpus)
    if len(junk) == len(corpus):
        raise SettingError(f"That is every document of {corpus.prefix}: nothing would be left")
    emptied = _emptied_entries(corpus, junk)
    item_size = corpus.dtype.itemsize
    lengths = corpus.lengths_of(junk)
    starts = corpus.starts_of(junk) * item_size
    stops = starts + lengths * item_size
    kept = map(range, [0, *stops.tolist()], [*starts.tolist(), corpus.data.size])
    size = corpus.data.size - int(lengths.sum()) * item_size

    is_right = partial(_is_right, corpus, junk, size)
    with (
        new_corpus(outputs, size + corpus.index.file.size, is_right) as (data, index),
        ThreadPool(1) as helper,  # It does the rest while this thread copies.
    ):
        indexing = helper.submit(_write_index, corpus.index, junk, emptied, index)
        stretches = ((corpus.data, stretch) for stretch in kept)
        copy_stretches(stretches, data, range(size), "Copying", helper)
        indexing.result()
    prefix = outputs[0].with_suffix("")
    return Cleaned(prefix, len(corpus) - len(junk), len(junk), int(lengths.sum()))


def _emptied_entries(corpus: IndexedCorpus, junk: Ints) -> Ints:
    """Return the entries of the document table that end a document of which nothing is left."""
    table = corpus.index.table
    if table.length == 1:  # Preshuffled windows have no table.
        return ints()
    entries, counts = np.unique(table.count_below(junk + 1), return_counts=True)
    firsts, stops = table.take(entries - 1), table.take(entries)
    is_emptied = counts == stops - firsts
    loses_its_end = np.isin(stops - 1, junk) & ~is_emptied
    if loses_its_end.any():
        first, last = firsts[loses_its_end][0], stops[loses_its_end][0] - 1
        raise SettingError(
            f"{corpus.prefix} is split into sentences, and {last} holds the end of a text. Name "
            f"all of {first} to {last}, or give --keep-order"
        )
    return ints(entries[is_emptied])


def _write_index(index: Index, junk: Ints, emptied: Ints, descriptor: int) -> None:
    sequences, entries = index.sequences - len(junk), index.table.length - len(emptied)
    writer = IndexWriter(descriptor, sequences, entries, index.dtype.itemsize)
    writer.header(index.dtype_code)
    written = byte = 0
    for piece in pieces(range(index.sequences), CHUNK):
        lengths = _without(index.lengths.slice(piece.start, piece.stop), piece, junk)
        byte = writer.lengths(written, lengths, byte)
        if index.modes:
            writer.modes(written, _without(index.modes.slice(piece.start, piece.stop), piece, junk))
        written += len(lengths)
    written = 0
    for piece in pieces(range(index.table.length), CHUNK):
        ends = _without(index.table.slice(piece.start, piece.stop), piece, emptied)
        writer.table(written, ends - np.searchsorted(junk, ends))
        written += len(ends)


def _without(items: Array, places: range, dropped: Ints) -> Array:
    first, stop = np.searchsorted(dropped, [places.start, places.stop])
    return np.delete(items, dropped[first:stop] - places.start)


def _is_right(old: IndexedCorpus, junk: Ints, size: int, new: IndexedCorpus) -> bool:
    table = new.index.table
    if len(new) != len(old) - len(junk) or not new.data.size == new.index.last_byte() == size:
        return False
    if table.length > 1 and table[table.length - 1] != len(new):
        return False
    before = documents_to_check(junk, len(old))
    return are_alike(old, before, new, ints(before - np.searchsorted(junk, before)))
