"""Reading a corpus's tokens, or an even sample of them, for EODs, BOSs, strange ids and copies."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import lru_cache
from itertools import pairwise
from tempfile import SpooledTemporaryFile

import numpy as np

from batchlens.analysis.verify import duplicates
from batchlens.analysis.verify.duplicates import Duplicates, SketchFile
from batchlens.common.arrays import Array, Ints, distinct, ints, longest_run, pieces
from batchlens.common.progress import in_threads, polite_workers, report
from batchlens.common.ranks import Ranks
from batchlens.corpus.even_sample import spread
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.reader import IndexedCorpus
from batchlens.corpus.survey import Tally
from batchlens.order.unbroken import NO_LOSS
from batchlens.storage.allowance import Cost, announce

_SAMPLE_PLACES, _SAMPLE_TOKENS = 512, 2**16
_BLOCK, _PIECE = 2**23, 2**20
_REMOTE_WORKERS = 16
_BLOCKS_AT_ONCE = 1024
_SKETCH_BYTES_IN_MEMORY = 2**26


def cost_of_scan(corpus: Corpus, full: bool) -> Cost:
    size = corpus.dtype.itemsize
    whole = corpus.data.cost_of_scan(_PIECE * size)
    # Each stretch of a sample is followed by a look at the next token.
    sample = corpus.data.cost_of(_SAMPLE_PLACES * _SAMPLE_TOKENS * size, 2 * _SAMPLE_PLACES)
    if full or whole.size < sample.size:
        return whole
    return sample


@dataclass
class TokenScan:
    tokens: int = 0
    documents: int = 0
    eods: int = 0
    labels: int = 0
    documents_with_eod: int = 0
    unended: Tally = field(default_factory=Tally)
    doubled: Tally = field(default_factory=Tally)
    inner: Tally = field(default_factory=Tally)
    strange: Tally = field(default_factory=Tally)
    strange_ids: Tally = field(default_factory=Tally)
    begun: int = 0
    """The documents whose beginning was checked for a BOS."""
    without_bos: Tally = field(default_factory=Tally)
    doubled_bos: Tally = field(default_factory=Tally)
    first_tokens: Counter[int] = field(default_factory=Counter)
    longest_unended: int = 0
    """The most documents in a row with no EOD."""

    def absorb(self, later: "TokenScan") -> None:
        longest = max(self.longest_unended, later.longest_unended)
        for name in (each.name for each in fields(self)):
            own = getattr(self, name)
            if isinstance(own, Tally):
                own.absorb(getattr(later, name))
            else:
                setattr(self, name, own + getattr(later, name))
        self.first_tokens = Counter(dict(self.first_tokens.most_common(8)))
        self.longest_unended = longest


def _first_two(starts: Ints, lengths: Ints) -> Ints:
    """Return the places of each document's first two tokens, or of its only token twice."""
    return ints(np.column_stack([starts, starts + (lengths > 1)])).reshape(-1)


class _Picker:
    """The tokens at some ascending places of a corpus, picked up while it is read in pieces."""

    def __init__(self, places: Ints) -> None:
        self._places = places
        self._tokens = np.empty_like(places)
        self._done = 0

    def pick(self, tokens: Array, start: int) -> None:
        if self._done == len(self._places):
            return
        stop = max(self._done, int(self._places.searchsorted(start + len(tokens))))
        self._tokens[self._done : stop] = tokens.take(self._places[self._done : stop] - start)
        self._done = stop

    def finish(self, corpus: IndexedCorpus) -> Ints:
        """Return the tokens, after reading those that lie past the last piece."""
        rest = self._places[self._done :]
        if len(rest):
            size = corpus.dtype.itemsize
            content = corpus.data.read_ranges(rest * size, np.full_like(rest, size))
            self._tokens[self._done :] = np.frombuffer(content, corpus.dtype)
        return self._tokens


@dataclass(frozen=True)
class Scanner:
    corpus: IndexedCorpus
    eod_id: int | None
    vocabulary_size: int | None
    by_table: bool
    """Whether documents are those of the document table, and not single sequences."""
    bos_id: int | None = None

    def scan(self, full: bool, ranks: Ranks) -> tuple[TokenScan, Duplicates]:
        announce("Verifying", [cost_of_scan(self.corpus, full)])
        extents = self.corpus.readable()
        if full or sum(map(len, extents)) <= _SAMPLE_PLACES * _SAMPLE_TOKENS:
            blocks = [block for extent in extents for block in pieces(extent, _BLOCK)]
        else:
            blocks = spread(extents, _SAMPLE_PLACES, _SAMPLE_TOKENS)
        share = ranks.share(len(blocks))
        total = TokenScan()
        with SpooledTemporaryFile(_SKETCH_BYTES_IN_MEMORY) as file:
            own = blocks[share.start : share.stop]
            sketches = SketchFile(file)
            for part in ranks.together(lambda: self._scan(own, sketches)):
                total.absorb(part)
            return total, sketches.duplicates(self.corpus, ranks)

    def _scan(self, blocks: list[range], sketches: SketchFile) -> TokenScan:
        total = TokenScan()
        workers = polite_workers() if len(blocks) > 1 else 1
        if self.corpus.is_remote and max(map(len, blocks), default=0) <= _SAMPLE_TOKENS:
            workers = _REMOTE_WORKERS
        results = in_threads(self._scan_block, self._located(blocks), workers)
        for done, (found, sketched) in enumerate(results):
            report(f"Reading {self.corpus.data.path.name}", done, len(blocks))
            total.absorb(found)
            sketches.add(sketched)
        return total

    def _located(self, blocks: list[range]) -> Iterator[tuple[range, range, range]]:
        """Yield each block, with the sequences and the table entries that touch it."""
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            edges = self.corpus.documents_at(ints([(b.start, b.stop) for b in some]).reshape(-1))
            edges[1::2] += 1
            entries = self.corpus.index.table.count_below(edges) if self.by_table else edges
            for n, block in enumerate(some):
                yield block, range(*edges[2 * n : 2 * n + 2]), range(*entries[2 * n : 2 * n + 2])

    def _scan_block(self, located: tuple[range, range, range]) -> tuple[TokenScan, Array]:
        block, sequences, entries = located
        index = self.corpus.index
        pointers = index.pointers.slice(sequences.start, sequences.stop)
        edges = starts = pointers // self.corpus.pointer_step - block.start
        if self.by_table:
            edges = starts[index.table.slice(entries.start, entries.stop) - sequences.start]
        if block.stop == self.corpus.stored_tokens:
            edges = np.append(edges, len(block))
        edges = np.concatenate([edges[:1], edges[1:][edges[1:] != edges[:-1]]])
        lasts = edges[(edges > 0) & (edges <= len(block))] - 1

        def holders(places: Array) -> Ints:
            return ints(sequences.start + starts.searchsorted(places, "right") - 1)

        begins, lengths = self._documents(block, block.start + edges, sequences, entries)
        long = lengths >= duplicates.SHORTEST
        probes = _Picker(duplicates.probe_places(begins[long], lengths[long]))
        heads = _Picker(ints() if self.bos_id is None else _first_two(begins, lengths))
        # A block of one piece is read only once, sound or not.
        read = lru_cache(maxsize=1)(self.corpus.tokens_between)
        if self._is_sound(block, read, lasts, [probes, heads]):
            found = TokenScan(len(block), len(lasts), len(lasts), documents_with_eod=len(lasts))
        else:
            tokens = read(block.start, block.stop)
            probes.pick(tokens, block.start)
            heads.pick(tokens, block.start)
            firsts = edges[(edges >= 0) & (edges < len(block))]
            found = self._examine(block, tokens, firsts, lasts, holders)
        if self.bos_id is not None:
            first, second = (heads.finish(self.corpus) == self.bos_id).reshape(-1, 2).T
            found.begun = len(begins)
            found.without_bos.add(holders(begins[~first] - block.start))
            found.doubled_bos.add(holders(begins[first & second & (lengths > 1)] - block.start))
        return found, duplicates.sketches_of(
            begins[long], lengths[long], probes.finish(self.corpus)
        )

    def _documents(
        self, block: range, edges: Ints, sequences: range, entries: range
    ) -> tuple[Ints, Ints]:
        """Return the starts and lengths of the readable documents that begin in a block."""
        index, following = self.corpus.index, sequences.stop
        if self.by_table:
            following = index.table[min(entries.stop, index.table.length - 1)]
        end = self.corpus.stored_tokens
        if following < len(self.corpus):
            end = index.pointers[following] // self.corpus.pointer_step
        ends = np.append(edges, end)[1:]
        on_disk = next(extent for extent in self.corpus.readable() if block.start in extent)
        kept = (
            (edges >= block.start) & (edges < block.stop) & (ends > edges) & (ends <= on_disk.stop)
        )
        return ints(edges[kept]), ints((ends - edges)[kept])

    def _examine(
        self,
        block: range,
        tokens: Array,
        firsts: Ints,
        lasts: Ints,
        holders: Callable[[Array], Ints],
    ) -> TokenScan:
        """Count a block's faults. Its documents start at `firsts` and end at `lasts`."""
        found = TokenScan(len(tokens), len(lasts))
        strange = self._strange(tokens, found)
        if len(strange):
            found.strange.add(holders(strange))
            found.strange_ids.add(tokens[strange])
        for token, count in Counter(tokens[firsts[:64]].tolist()).most_common(2):
            found.first_tokens[token] = count * len(firsts) // len(firsts[:64])

        eods = ints() if self.eod_id is None else np.flatnonzero(tokens == self.eod_id)
        found.eods, found.documents_with_eod = len(eods), len(lasts)
        unended = np.ones(len(lasts), bool) if self.eod_id is None else tokens[lasts] != self.eod_id
        if unended.any():
            found.unended.add(holders(lasts[unended]))
            found.longest_unended = len(longest_run(unended))
            found.documents_with_eod = len(distinct(holders(eods)))
        if len(eods) > len(lasts) - found.unended.count:
            others = np.setdiff1d(eods, lasts, assume_unique=True)
            following = self._following(tokens, others, block)
            found.doubled.add(holders(others[following == self.eod_id]))
            found.inner.add(holders(others[following != self.eod_id]))
        return found

    def _is_sound(
        self, block: range, read: Callable[[int, int], Array], lasts: Ints, pickers: list[_Picker]
    ) -> bool:
        """Return quickly whether all ids are valid, and the EODs are exactly at `lasts`."""
        if self.eod_id is None:
            return False
        parts = list(pieces(range(len(block)), _PIECE))
        cuts = lasts.searchsorted([*(part.start for part in parts), len(block)]).tolist()
        for part, (first, stop) in zip(parts, pairwise(cuts), strict=True):
            tokens = read(block.start + part.start, block.start + part.stop)
            eods = tokens == self.eod_id
            ended = eods[lasts[first:stop] - part.start].all()
            if not ended or np.count_nonzero(eods) != stop - first or self._has_strange(tokens):
                return False
            for picker in pickers:
                picker.pick(tokens, block.start + part.start)
        return True

    def _has_strange(self, tokens: Array) -> bool:
        too_large = self.vocabulary_size is not None and tokens.max() >= self.vocabulary_size
        return bool(too_large or (tokens.dtype.kind == "i" and tokens.min() < 0))

    def _strange(self, tokens: Array, found: TokenScan) -> Ints:
        if not self._has_strange(tokens):
            return ints()
        found.labels = int((tokens == NO_LOSS).sum())
        too_large = tokens > min((self.vocabulary_size or 2**63) - 1, np.iinfo(tokens.dtype).max)
        return np.flatnonzero(too_large | ((tokens < 0) & (tokens != NO_LOSS)))

    def _following(self, tokens: Array, places: Ints, block: range) -> Array:
        following = tokens.take(places + 1, mode="clip").astype(np.int64)
        if len(places) and places[-1] == len(tokens) - 1:
            readable = any(block.stop in extent for extent in self.corpus.readable())
            following[-1] = (
                self.corpus.tokens_between(block.stop, block.stop + 1)[0] if readable else -1
            )
        return following
