"""Overwriting documents in a copy. An order depends on the lengths alone, so it stays the same."""

from functools import partial
from pathlib import Path

import numpy as np

from batchlens.clean.fillers import Fillers
from batchlens.clean.new_corpus import Cleaned, check_sound, new_corpus
from batchlens.clean.splits import parts_reading
from batchlens.clean.spot_checks import are_alike, documents_to_check
from batchlens.common.arrays import Ints, pieces
from batchlens.common.progress import report
from batchlens.common.threads import ThreadPool
from batchlens.corpus.bos import bos_in_use
from batchlens.corpus.byte_copy import copy_stretches
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.writer import write_at
from batchlens.errors import DataError
from batchlens.run.address import digest_of
from batchlens.run.run import Run

_COMPARED_BYTES = 2**23


def replace_junk(
    run: Run, corpus: IndexedCorpus, junk: Ints, bounds: list[int] | None, outputs: list[Path]
) -> Cleaned:
    """`junk` is ascending, and has no number twice. `bounds` are those of the splits."""
    _check_order_can_be_kept(run, corpus)
    check_sound(corpus)
    markers = _markers(run, corpus)

    # A first pass finds what cannot be replaced before terabytes are copied.
    fillers = Fillers(corpus, junk, bounds, markers)
    digests = {}
    for done, document in enumerate(junk.tolist()):
        report("Choosing other text", done, len(junk))
        digests[document] = digest_of([fillers.replacement(document)])

    index_file = corpus.index.file
    is_right = partial(_is_right, corpus, junk, digests)
    with (
        new_corpus(outputs, corpus.data.size + index_file.size, is_right) as (data, index),
        ThreadPool(1) as helper,
    ):
        for source, descriptor in ((index_file, index), (corpus.data, data)):
            whole = range(source.size)
            copy_stretches([(source, whole)], descriptor, whole, "Copying", helper)
        fillers = Fillers(corpus, junk, bounds, markers)
        starts = corpus.starts_of(junk) * corpus.dtype.itemsize
        for done, document in enumerate(junk.tolist()):
            report("Writing the other text", done, len(junk))
            write_at(data, int(starts[done]), fillers.replacement(document))
    tokens = int(corpus.lengths_of(junk).sum())
    return Cleaned(outputs[0].with_suffix(""), len(corpus), len(junk), tokens)


def _check_order_can_be_kept(run: Run, corpus: IndexedCorpus) -> None:
    for part in parts_reading(run, corpus.prefix):
        staleness = part.staleness(thorough=False)
        if staleness:
            raise DataError(
                "The order cannot be kept. The trainer builds new index maps for a new prefix, "
                f"and those that it has read so far are different: {staleness}"
            )


def _markers(run: Run, corpus: IndexedCorpus) -> set[int]:
    eod_id = run.text.eod_id
    inferred = infer_eod(corpus)
    vocabulary = run.text.vocabulary
    named_bos = vocabulary.bos_id if vocabulary else None
    ending = inferred if eod_id is None else eod_id
    bos_id = bos_in_use(corpus, named_bos, ending, corpus.split_into_sentences)
    return {marker for marker in (eod_id, inferred, bos_id) if marker is not None}


def _is_right(old: IndexedCorpus, junk: Ints, digests: dict[int, str], new: IndexedCorpus) -> bool:
    old_index, new_index = old.index.file, new.index.file
    if (new.data.size, new_index.size) != (old.data.size, old_index.size):
        return False
    for piece in pieces(range(old_index.size), _COMPARED_BYTES):
        report("Checking the new index", piece.start, old_index.size)
        where = piece.start, len(piece), np.dtype(np.uint8)
        if not np.array_equal(old_index.read(*where), new_index.read(*where)):
            return False
    if any(digest_of([new[document]]) != digest for document, digest in digests.items()):
        return False
    kept = documents_to_check(junk, len(old))
    return are_alike(old, kept, new, kept)
