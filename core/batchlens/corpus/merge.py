"""Joining corpora end to end, with the bytes that the trainers' own tools write.

Ranks write into the same two files, each into its own whole pages. An NFS client may widen a write
to the page around it, and would then put zeros over what another host wrote there.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

from batchlens.common.arrays import pieces
from batchlens.common.progress import note
from batchlens.common.ranks import Ranks
from batchlens.common.temporaries import temporary_name
from batchlens.common.threads import ThreadPool
from batchlens.corpus import output
from batchlens.corpus.byte_copy import copy_stretches
from batchlens.corpus.columns import CHUNK
from batchlens.corpus.copy_checks import announce_copying, damaged_table, survey_for_copying
from batchlens.corpus.index import HEADER
from batchlens.corpus.paths import prefix_of
from batchlens.corpus.reader import IndexedCorpus, open_unchecked
from batchlens.corpus.writer import IndexWriter
from batchlens.errors import DataError, explain

PAGE_BYTES = 2**21  # The largest piece in which Linux caches a file.


@dataclass(frozen=True)
class Merged:
    inputs: int
    sequences: int
    tokens: int
    size: int


def prefixes_in(folder: Path) -> list[Path]:
    """Return every corpus directly in a folder, sorted as strings: p10 comes before p2."""
    try:
        with os.scandir(folder) as listing:
            files = [e.path for e in listing if e.name.endswith((".idx", ".bin")) and e.is_file()]
    except OSError as error:
        raise DataError(explain(error)) from error
    if not files:
        raise DataError(f"{folder} holds no .idx or .bin file")
    indexed = {file[:-4] for file in files if file.endswith(".idx")}
    others = (prefix_of(file) for file in files if file[:-4] not in indexed)
    return sorted({*map(Path, indexed), *others}, key=str)


def merge(
    prefixes: Sequence[Path],
    new_prefix: Path,
    ranks: Ranks,
    force: bool = False,
    multimodal: bool = False,
) -> Merged:
    corpora: list[IndexedCorpus] = []
    outputs: list[Path] = []

    def check() -> set[int | None]:
        corpora.extend(map(open_unchecked, prefixes))
        outputs.extend(output.corpus_outputs(new_prefix))
        output.check_outputs(outputs, (f for c in corpora for f in output.files_of(c)), force)
        announce_copying("Merging", corpora)
        mine = corpora[ranks.rank :: ranks.size]
        return {_check_input(corpus, corpora[0], multimodal) for corpus in mine}

    window_lengths = set().union(*ranks.together(check))
    plan = _Plan(corpora, multimodal)
    temporaries = ranks.by_leader(lambda: plan.begin(outputs, window_lengths))

    def write() -> None:
        try:
            plan.write_share(temporaries, ranks)
        except OSError as error:
            raise output.write_error(outputs[0], error) from error

    try:
        ranks.together(write)
        ranks.by_leader(lambda: output.publish(temporaries, outputs))
    finally:
        output.discard(temporaries)
    tokens = plan.bytes[-1] // corpora[0].dtype.itemsize
    return Merged(len(corpora), plan.sequences[-1], tokens, plan.size)


def _check_input(corpus: IndexedCorpus, first: IndexedCorpus, multimodal: bool) -> int | None:
    """Refuse an input that cannot be merged. Return its window length if it is preshuffled."""
    index = corpus.index
    shared = ("dtype", corpus.dtype, first.dtype), ("layout", index.layout, first.index.layout)
    for what, own, wanted in shared:
        if own != wanted:
            raise DataError(
                f"{corpus.prefix} has the {what} {own}, and {first.prefix} has {wanted}: "
                f"merge only corpora of one {what}"
            )
    if multimodal and not index.modes:
        raise DataError(
            f"--multimodal: {index.file.path} holds no sequence modes. Merge without that flag"
        )
    found = survey_for_copying(corpus, "merge")
    if found.misplaced:
        note(f"{corpus.prefix} has wrong offsets. The merged index takes them from the lengths")
    return found.uniform_length if found.table_is_zero else None


class _Plan:
    """Running totals over the inputs, which say where everything goes."""

    def __init__(self, corpora: list[IndexedCorpus], multimodal: bool) -> None:
        self.corpora, self.multimodal = corpora, multimodal
        self.bytes = [0, *accumulate(corpus.data.size for corpus in corpora)]
        self.sequences = [0, *accumulate(map(len, corpora))]
        self.entries = [0, *accumulate(corpus.index.table.length - 1 for corpus in corpora)]
        columns = (12 + multimodal) * self.sequences[-1] + 8 * (self.entries[-1] + 1)
        self.index_size = HEADER.size + columns
        self.size = self.bytes[-1] + self.index_size

    def begin(self, outputs: list[Path], window_lengths: set[int | None]) -> list[Path]:
        if len(window_lengths) > 1:  # A table that is just a zero suits only windows of one length.
            tableless = next(c for c in self.corpora if c.index.table.length == 1 and len(c))
            raise damaged_table(tableless, None)
        output.check_space(outputs[0].parent, self.size)
        temporaries = list(map(temporary_name, outputs))
        for temporary, size in zip(temporaries, (self.bytes[-1], self.index_size), strict=True):
            temporary.touch(exist_ok=False)
            try:
                os.truncate(temporary, size)  # Or a write past the end would zero what lies before.
            except OSError as error:
                output.discard(temporaries)
                raise output.write_error(outputs[0], error) from error
        return temporaries

    def write_share(self, temporaries: list[Path], ranks: Ranks) -> None:
        with (
            temporaries[0].open("r+b", buffering=0) as data,
            temporaries[1].open("r+b", buffering=0) as index,
            ThreadPool(1) as helper,  # It does the rest while this thread copies.
        ):
            indexing = helper.submit(self._write_index, index.fileno(), ranks)
            self._copy_tokens(data.fileno(), ranks.share(self.bytes[-1], PAGE_BYTES), helper)
            indexing.result()
            os.fsync(data.fileno())
            os.fsync(index.fileno())

    def _overlaps(self, totals: list[int], share: range) -> Iterator[tuple[int, range]]:
        """Yield each input that overlaps this rank's share, with the part that does."""
        for number, (start, stop) in enumerate(pairwise(totals)):
            own = range(max(start, share.start) - start, min(stop, share.stop) - start)
            if own:
                yield number, own

    def _copy_tokens(self, descriptor: int, share: range, helper: Executor) -> None:
        overlaps = self._overlaps(self.bytes, share)
        stretches = ((self.corpora[number].data, own) for number, own in overlaps)
        copy_stretches(stretches, descriptor, share, "Merging", helper)

    def _write_index(self, descriptor: int, ranks: Ranks) -> None:
        first, entries = self.corpora[0].index, self.entries[-1] + 1
        share = ranks.share(self.index_size, PAGE_BYTES)
        writer = IndexWriter(descriptor, self.sequences[-1], entries, first.dtype.itemsize, share)
        writer.header(first.dtype_code)
        for sequences in writer.own_sequences():
            self._write_sequences(writer, sequences)
        own_entries = writer.own_entries()
        after_the_zero = range(own_entries.start - 1, own_entries.stop - 1)
        for number, own in self._overlaps(self.entries, after_the_zero):
            table, before = self.corpora[number].index.table, self.entries[number]
            for piece in pieces(own, CHUNK):
                ends = table.slice(piece.start + 1, piece.stop + 1) + self.sequences[number]
                writer.table(before + piece.start + 1, ends)

    def _write_sequences(self, writer: IndexWriter, sequences: range) -> None:
        for number, own in self._overlaps(self.sequences, sequences):
            index, before = self.corpora[number].index, self.sequences[number]
            byte = self.bytes[number] + index.count_tokens(range(own.start)) * writer.item_size
            for piece in pieces(own, CHUNK):
                lengths = index.lengths.slice(piece.start, piece.stop)
                byte = writer.lengths(before + piece.start, lengths, byte)
                if self.multimodal and index.modes:
                    writer.modes(before + piece.start, index.modes.slice(piece.start, piece.stop))
