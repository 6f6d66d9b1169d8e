"""What is usual in a stream: a model of each main corpus, and measures of its other windows."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from batchlens.analysis.triage.features import CorpusModel, WindowFeatures, layout_of
from batchlens.analysis.triage.model import Model
from batchlens.analysis.triage.signals import SIGNALS
from batchlens.analysis.triage.token_classes import inferred_spellings, spellings_of
from batchlens.common.arrays import Array, Ints, groups, ints, joined, starts_of
from batchlens.common.progress import report
from batchlens.config.settings import VOCAB_SIZE
from batchlens.corpus.eod import infer_eod
from batchlens.corpus.even_sample import read_stretches, spread
from batchlens.corpus.protocol import Corpus
from batchlens.corpus.published import published_at
from batchlens.errors import DataError
from batchlens.order.dataset import PADDING, CorpusDataset, Dataset, Spans
from batchlens.run.fetch_cost import cost_of_windows
from batchlens.run.run import Run
from batchlens.run.stream import Stream
from batchlens.run.window import Windows
from batchlens.storage.allowance import Cost

_MAIN_CORPORA, _MAIN_SHARE = 11, 0.01  # The other corpora of a blend are pooled: a model is 9 MB.
_MODEL_CORPORA, _MODEL_PLACES, _MODEL_STRETCH = 128, 2048, 1024
_TOKENS_AT_ONCE = 2**18  # With fewer, numpy's calls cost more than its work.
_TOKENS_READ_AT_ONCE = 2**21
_SHUFFLED_NEIGHBOURS = 64
_ITEMS = 2**40  # More than a part has windows or documents.
_GOLDEN = (math.sqrt(5) - 1) / 2

KEYS = ("duplicate", "one-document", "boilerplate")
"""What windows can have in common: all their tokens, their longest document, or a phrase."""


class Measured(NamedTuple):
    """What is kept of some windows, one a row."""

    part: Ints
    item: Ints
    """Which of its part's samples the window is."""
    values: Array
    """A column for each of `SIGNALS`."""
    keys: Array
    """A column for each of `KEYS`."""

    def select(self, places: Array | slice) -> "Measured":
        return Measured(*(column[places] for column in self))

    @staticmethod
    def joined(several: list["Measured"]) -> "Measured":
        values = np.empty((0, len(SIGNALS)), np.float32)
        keys = np.empty((0, len(KEYS)), np.int64)
        empty = Measured(ints(), ints(), values, keys)
        return Measured(*map(np.concatenate, zip(empty, *several, strict=True)))


class Baseline:
    """Measures windows, and finds controls: other windows of the same corpora to compare with.

    Controls come from each corpus's own order, so no blend is searched for them.
    """

    def __init__(self, run: Run, dataset: Dataset, width: int) -> None:
        self.dataset, self.width = dataset, width
        self._vocabulary, self._eod_id = run.text.vocabulary, run.text.eod_id
        self._size = len(self._vocabulary) if self._vocabulary else run.config.known(VOCAB_SIZE)
        self._spellings = spellings_of(self._vocabulary) if self._vocabulary else None
        self._shares = np.array(dataset.shares) / sum(dataset.shares)
        main = np.argsort(-self._shares, kind="stable")[:_MAIN_CORPORA]
        main = main[self._shares[main] >= _MAIN_SHARE]
        self.pools = np.full(len(self._shares), len(main))
        """For each part, the number of the pool of corpora whose windows it is ranked among."""
        self.pools[main] = np.arange(len(main))
        self._languages: dict[int, CorpusModel] = {}
        self._controls = Measured.joined([])

    def arranged(self, parts: Ints) -> Ints:
        """Return the order in which to give windows of these parts: by pool, and then by part."""
        return np.lexsort((parts, self.pools[parts]))

    def measure(self, parts: Ints, items: Ints) -> Iterator[Measured]:
        """Yield the measures of some `arranged` windows, a few at a time."""
        for some, spans, features in self.features(parts, items):
            values = np.array([signal.measure(features) for signal in SIGNALS], np.float32).T
            yield Measured(parts[some], items[some], values, _keys(spans, features))

    def features(self, parts: Ints, items: Ints) -> Iterator[tuple[Ints, Spans, WindowFeatures]]:
        """Yield the places of a few `arranged` windows at a time, with their spans and features.

        Small corpora of one pool go together, since numpy's calls on a few rows are slow.
        """
        step = max(1, _TOKENS_AT_ONCE // self.width)
        for pool, places in groups(self.pools[parts]):
            language = self._language(pool)
            for read in _in_pieces(places, step * (_TOKENS_READ_AT_ONCE // _TOKENS_AT_ONCE)):
                spans, rows = self._read(parts[read], items[read])
                padding = np.repeat(spans.document == PADDING, spans.length).reshape(rows.shape)
                for start in range(0, len(read), step):
                    some = slice(start, start + step)
                    own = spans.select(slice(*spans.window.searchsorted([start, start + step])))
                    own = own._replace(window=own.window - start)
                    yield read[some], own, WindowFeatures(rows[some], padding[some], language)

    def _read(self, parts: Ints, items: Ints) -> tuple[Spans, Array]:
        """Return the spans and the tokens of some windows, whose parts ascend."""
        all_spans, tokens = [], []
        for part, places in groups(parts):
            source = self.dataset.parts[part]
            spans = source.spans(items[places])
            windows = Windows.read(items[places], spans, [source], source.corpus.dtype)
            if (np.diff(windows.bounds) != self.width).any():
                raise DataError(
                    "Triage compares windows of one length, and these differ: name a run, not "
                    "plain documents"
                )
            all_spans.append(spans._replace(window=places[spans.window], part=spans.part + part))
            tokens.append(windows.tokens)
        return Spans.merged(all_spans), np.concatenate(tokens).reshape(-1, self.width)

    def controls(
        self, quotas: Mapping[int, int], examined: Mapping[int, Ints]
    ) -> Iterator[Measured]:
        """Yield up to a quota of each part's windows, none of which is among those examined.

        They are the same whatever was asked before, and are measured only once.
        """
        wanted = []
        for part, count in quotas.items():
            # Each part begins elsewhere, or copies of one corpus would give the same controls.
            phase = part / len(self.dataset.parts)
            items = _scattered(self.dataset.parts[part], count + len(examined[part]), phase)
            items = items[~np.isin(items, examined[part])][:count]
            wanted.append(_name(part, items))
        names = joined(wanted)
        kept = [self._controls]
        known = _name(self._controls.part, self._controls.item)
        yield self._controls.select(np.isin(known, names))
        parts, items = np.divmod(names[~np.isin(names, known)], _ITEMS)
        order = self.arranged(parts)
        for measured in self.measure(parts[order], items[order]):
            kept.append(measured)
            yield measured
        self._controls = Measured.joined(kept)

    def _language(self, pool: int) -> CorpusModel:
        if pool not in self._languages:
            members = np.flatnonzero(self.pools == pool)
            edges = np.cumsum(self._shares[members])
            marks = (np.arange(_MODEL_CORPORA) + 0.5) / _MODEL_CORPORA * edges[-1]
            samples = []
            for member, drawn in groups(members[edges.searchsorted(marks)]):
                report("Learning what is usual", 0, 0)
                corpus = self.dataset.parts[member].corpus
                places = len(drawn) * _MODEL_PLACES // _MODEL_CORPORA
                samples += _stretches(corpus, places, phase=drawn[0] / _MODEL_CORPORA)
            tokens = np.concatenate(samples)
            spellings = inferred_spellings(tokens) if self._spellings is None else self._spellings
            model = Model(tokens[~layout_of(tokens[None], spellings)[0]])
            eod_id = infer_eod(corpus) if self._eod_id is None else self._eod_id
            self._languages[pool] = CorpusModel(
                model, self._vocabulary, self._size, eod_id, spellings
            )
        return self._languages[pool]


def cost_of_baseline(stream: Stream, controls: int, width: int) -> Cost:
    """Return what learning the usual, and reading so many controls, takes from servers."""
    stretches = _MODEL_PLACES * min(len(stream.dataset.parts), _MAIN_CORPORA + 1)
    windows = controls + stretches * _MODEL_STRETCH // width
    requests = (controls + stretches) // _neighbours(stream.dataset.parts[0].corpus)
    return cost_of_windows(stream, windows, requests)


_kept: WeakKeyDictionary[Stream, Baseline] = WeakKeyDictionary()


def baseline_of(run: Run, stream: Stream, width: int) -> Baseline:
    """Return the stream's baseline, which is kept for the next question while the run is open."""
    if stream not in _kept:
        _kept[stream] = Baseline(run, stream.dataset, width)
    return _kept[stream]


def _stretches(corpus: Corpus, count: int, phase: float) -> list[Array]:
    """Return evenly spread stretches. The phase keeps copies of a corpus from giving the same."""
    together = _neighbours(corpus)
    places = spread(corpus.readable(), _MODEL_PLACES // together, _MODEL_STRETCH * together)
    step = max(1, len(places) // count)
    return read_stretches(corpus, places[int(phase * step) :: step])


def _neighbours(corpus: Corpus) -> int:
    """Return how many windows, or stretches, to take from each place.

    A published corpus was shuffled, so neighbours are as good as any, and save the hub's requests.
    """
    return _SHUFFLED_NEIGHBOURS if published_at(corpus.prefix) else 1


def _in_pieces(items: Ints, size: int) -> Iterator[Ints]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _scattered(part: CorpusDataset, count: int, phase: float) -> Ints:
    """Return the first of a part's samples in a fixed order, of which any beginning is spread."""
    if part.window_length:
        held = [range(part.length)]
    else:  # Stored windows, of which some shards may be missing.
        width = part.corpus.stored_tokens // part.length
        held = [range(-(-e.start // width), e.stop // width) for e in part.corpus.readable()]
    sizes = ints([len(extent) for extent in held])
    together = _neighbours(part.corpus)
    total = int(sizes.sum()) // together
    stride = int(total * _GOLDEN)
    while math.gcd(stride, total) != 1:
        stride += 1
    run, within = np.divmod(np.arange(min(count, total * together)), together)
    places = (run * stride + int(phase * total)) % total * together + within
    extents = np.cumsum(sizes).searchsorted(places, "right")
    return ints(places + (ints([extent.start for extent in held]) - starts_of(sizes))[extents])


def _name(part: int | Ints, item: Ints) -> Ints:
    """Return one number for a window or a document of a part."""
    return part * _ITEMS + item


def _keys(spans: Spans, features: WindowFeatures) -> Array:
    lengths = np.where(spans.document == PADDING, -1, spans.length)
    longest = np.lexsort((lengths, spans.window))
    longest = longest[np.diff(spans.window[longest], append=-1) != 0]
    whole = features.phrases.sum(axis=1, dtype=np.int64)
    # The least hash picks the same phrase from a shared text, wherever that lies in the window.
    filled = features.real[:, -features.phrases.shape[1] :]
    phrase = np.where(filled, features.phrases, np.uint32(2**32 - 1)).min(axis=1)
    document = _name(spans.part[longest], spans.document[longest])
    return np.column_stack([whole, document, phrase])
