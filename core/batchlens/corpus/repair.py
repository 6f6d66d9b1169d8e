"""Repairing a corpus: a correct index under a new name, beside a link to the same tokens."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from batchlens.common.arrays import Ints, ints, starts_of
from batchlens.common.escapes import as_command
from batchlens.common.phrases import counted
from batchlens.corpus import output
from batchlens.corpus.paths import data_path
from batchlens.corpus.reader import IndexedCorpus, open_unchecked, size_mismatch
from batchlens.corpus.shards import Shards
from batchlens.corpus.survey import Survey, survey
from batchlens.corpus.writer import IndexWriter
from batchlens.errors import DataError
from batchlens.storage.urls import is_url

_MOST_DISPUTED = 1000


def repair(
    prefix: Path, new_prefix: Path, one_document_per_sequence: bool, force: bool
) -> list[str]:
    """Write the repaired corpus, and return a line for each thing that was fixed."""
    if is_url(prefix):
        raise DataError(
            f"{prefix} is on a server, and a repaired corpus links to its tokens: download it first"
        )
    corpus = open_unchecked(prefix)
    links = _links(corpus, new_prefix)
    outputs = [*links, output.corpus_outputs(new_prefix)[-1]]
    output.check_outputs(outputs, output.files_of(corpus), force)

    found = survey(corpus.index)
    fault = fault_in_lengths(corpus, found)
    if fault:
        raise DataError(
            f"Cannot repair with certainty: {fault}. Copy or preprocess the corpus again"
        )
    if not one_document_per_sequence and document_ends_are_lost(corpus, found):
        raise DataError(
            f"Cannot repair with certainty: the document table of {corpus.prefix} "
            f"{found.table_fault or 'is just a zero'}, and does not show where documents end. If "
            "the corpus was not split into sentences, give --one-document-per-sequence"
        )
    new_table = one_document_per_sequence or bool(found.table_fault)
    output.check_space(new_prefix.parent, corpus.index.file.size + 8 * len(corpus))
    with output.staged(outputs) as temporaries:
        for temporary, target in zip(temporaries, links.values(), strict=False):
            temporary.symlink_to(target)
        _write_index(corpus, temporaries[-1], new_table)
    mended = []
    if found.misplaced:
        mended.append(f"Recomputed {counted(found.misplaced.count, 'offset')} from the lengths.")
    if new_table and not found.one_sequence_each:
        mended.append("Wrote a document table with one document for each sequence.")
    return mended


def repair_command(prefix: Path) -> str:
    """Return the command that repairs a corpus, for a message to suggest."""
    return as_command(["batchlens", "repair", str(prefix), "--output-prefix", "NEW"])


def _links(corpus: IndexedCorpus, new_prefix: Path) -> dict[Path, str]:
    if not isinstance(corpus.data, Shards):
        return {data_path(new_prefix): os.path.realpath(corpus.data.path)}
    if corpus.data.missing:
        raise DataError(f"Cannot repair: {corpus.data.missing[0]} is missing. Download it")
    old = len(corpus.prefix.name)
    return {
        Path(f"{new_prefix}{shard.name[old:]}"): os.path.realpath(shard)
        for shard in corpus.data.paths
    }


def fault_in_lengths(corpus: IndexedCorpus, found: Survey) -> str | None:
    """Return why the lengths may be wrong. A repair rebuilds everything from them."""
    if found.negative:
        return str(corpus.index.negative_length(found.negative.first[0]))
    needed = found.tokens * corpus.dtype.itemsize
    if needed != corpus.bytes_on_disk:
        return str(size_mismatch(corpus, needed))
    return doubt_about_lengths(corpus, found)


def doubt_about_lengths(corpus: IndexedCorpus, found: Survey) -> str | None:
    """Return why the lengths look wrong, if the tokens agree with the offsets instead."""
    if not found.misplaced:
        return None
    by_lengths, by_pointers = _disputed_starts(corpus)
    usual = Counter(_tokens_before(corpus, ints([found.tokens])))
    for_lengths = sum(usual[token] for token in _tokens_before(corpus, by_lengths))
    for_pointers = sum(usual[token] for token in _tokens_before(corpus, by_pointers))
    if for_pointers <= max(for_lengths, len(by_pointers) // 2):
        return None
    return (
        f"the lengths in {corpus.prefix} look wrong. They disagree with the offsets, and the "
        "offsets match the ends of documents"
    )


def _disputed_starts(corpus: IndexedCorpus) -> tuple[Ints, Ints]:
    before = 0
    for start, lengths in corpus.index.lengths.chunks("Comparing offsets with lengths"):
        by_lengths = before + starts_of(lengths)
        pointers = corpus.index.pointers.slice(start, start + len(lengths))
        by_pointers = pointers // corpus.pointer_step
        disputed = np.flatnonzero(by_lengths != by_pointers)[:_MOST_DISPUTED]
        if len(disputed):
            return by_lengths[disputed], by_pointers[disputed]
        before += int(lengths.sum(dtype=np.int64))
    return ints(), ints()


def _tokens_before(corpus: IndexedCorpus, places: Ints) -> list[int]:
    places, size = places[(places > 0) & (places <= corpus.stored_tokens)], corpus.dtype.itemsize
    content = corpus.data.read_ranges((places - 1) * size, np.full_like(places, size))
    return list(map(int, np.frombuffer(content, corpus.dtype)))


def document_ends_are_lost(corpus: IndexedCorpus, found: Survey) -> bool:
    """Return whether only the user can say that each sequence is a whole document."""
    if not found.table_fault:
        return found.table_is_zero and found.uniform_length is None
    an_entry_each = corpus.index.table.length == len(corpus) + 1
    return not (an_entry_each or _all_end_alike(corpus))


def _all_end_alike(corpus: IndexedCorpus) -> bool:
    """Return whether all sequences end in the same token, which makes each a whole document."""
    endings: set[int] = set()
    before = 0
    for _, lengths in corpus.index.lengths.chunks("Reading the documents' ends"):
        ends = before + np.cumsum(lengths, dtype=np.int64)
        endings.update(_tokens_before(corpus, ends[lengths > 0]))
        if len(endings) > 1:
            return False
        before = int(ends[-1])
    return True


def _write_index(corpus: IndexedCorpus, path: Path, new_table: bool) -> None:
    index, task = corpus.index, f"Writing {path.name}"
    with path.open("wb") as file:
        entries = len(corpus) + 1 if new_table else index.table.length
        writer = IndexWriter(file.fileno(), len(corpus), entries, corpus.dtype.itemsize)
        writer.header(index.dtype_code)
        byte = 0
        for start, lengths in index.lengths.chunks(task):
            byte = writer.lengths(start, lengths, byte)
        if new_table:
            writer.one_document_per_sequence()
        else:
            for start, table in index.table.chunks(task):
                writer.table(start, table)
        if index.modes:
            for start, modes in index.modes.chunks(task):
                writer.modes(start, modes)
