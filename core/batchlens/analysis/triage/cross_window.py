"""What is unusual about windows taken together: copies, and one source filling a batch."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from batchlens.analysis.triage.baseline import Reason
from batchlens.analysis.triage.features import PHRASE, WindowFeatures
from batchlens.common.arrays import Array, Ints, groups, ints, starts_of
from batchlens.corpus.reader import Corpus
from batchlens.order.dataset import PADDING, Dataset, Spans
from batchlens.run.window import Windows

_SHARING_DOCUMENTS = 5
_SHARED_PART = 0.3
_FINGERPRINTS = 2**21  # Kept in all, whatever the range.
_BY_CHANCE = 1e-7
_LEAST_WINDOWS = 4
_PLACE_BITS = 25

Remark = tuple[int, Reason]
"""About the window with this number."""


class CrossWindowSignals:
    """Keeps a little about every window of a range, numbered in the order read."""

    def __init__(self, dataset: Dataset, count: int, width: int) -> None:
        self._dataset, self._count, self._width = dataset, count, width
        self._every = max(PHRASE, count * width // _FINGERPRINTS)
        self._digests: dict[bytes, list[int]] = defaultdict(list)
        self._prints: list[Array] = []
        self._longest = Spans(*np.zeros((len(Spans._fields), count), np.int64))
        """Each window's longest span."""
        self._begin = np.zeros(count, np.int64)
        """Where in the window that span begins."""

    def add(self, numbers: Ints, windows: Windows, features: WindowFeatures) -> None:
        spans = windows.spans
        longest = np.lexsort((np.where(spans.document == PADDING, -1, spans.length), spans.window))
        longest = longest[np.diff(spans.window[longest], append=-1) != 0]
        for kept, column in zip(self._longest, spans.select(longest), strict=True):
            kept[numbers] = column
        self._begin[numbers] = starts_of(spans.length)[longest] % self._width
        rows = windows.tokens.reshape(-1, self._width)
        for number, row in zip(numbers.tolist(), rows, strict=True):
            self._digests[hashlib.blake2b(row.tobytes(), digest_size=16).digest()].append(number)
        self._prints.append(self._fingerprints(numbers, spans, features))

    def _fingerprints(self, numbers: Ints, spans: Spans, features: WindowFeatures) -> Array:
        """Three rows: a phrase's hash, its document, and its window with its place there."""
        # Phrases are sampled by their hash, so that copies are sampled alike wherever they lie.
        rows, places = np.nonzero(features.phrases < 2**32 // self._every)
        holders = np.searchsorted(starts_of(spans.length), rows * self._width + places, "right") - 1
        # The phrase's first and last tokens make up for the bits that the sampling has fixed.
        last = ints(features.tokens[rows, np.minimum(places + PHRASE - 1, self._width - 1)])
        prints = (
            ints(features.phrases[rows, places]) << 30 ^ last << 15 ^ features.tokens[rows, places]
        )
        sources = spans.part[holders] << 40 | spans.document[holders]
        return np.stack([prints, sources, numbers[rows] << _PLACE_BITS | places])

    def remarks(self, samples: Ints, iterations: Ints) -> Iterator[Remark]:
        yield from self._copies(samples, iterations)
        yield from self._boilerplate()
        for iteration, numbers in groups(iterations):
            if iteration >= 0:
                yield from self._crowding(numbers)

    def _copies(self, samples: Ints, iterations: Ints) -> Iterator[Remark]:
        longest = self._longest
        for twins in (numbers for numbers in self._digests.values() if len(numbers) > 1):
            if len({(longest.part[n], longest.document[n], longest.offset[n]) for n in twins}) == 1:
                # One place read again in a later batch is only the next epoch.
                batches = Counter(iterations[twins].tolist())
                twins = [n for n in twins if iterations[n] >= 0 and batches[iterations[n]] > 1]
            for number in twins:
                other = samples[twins[1] if number == twins[0] else twins[0]]
                more = f" and {len(twins) - 2} more" if twins[2:] else ""
                message = f"the same as sample {other:,}{more}"
                score = 1 + math.log2(len(twins)) / 2
                yield number, Reason("duplicate", message, score, range(self._width))

    def _boilerplate(self) -> Iterator[Remark]:
        prints, sources, where = np.concatenate(self._prints, axis=1)
        self._prints.clear()
        order = np.lexsort((sources, prints))
        prints, sources, where = prints[order], sources[order], where[order]
        new_print = np.diff(prints, prepend=prints[:1] - 1) != 0
        group = np.cumsum(new_print) - 1
        documents = np.bincount(group, new_print | (np.diff(sources, prepend=-1) != 0))[group]
        shared, numbers = documents >= _SHARING_DOCUMENTS, where >> _PLACE_BITS
        totals = np.bincount(numbers, minlength=self._count)
        share = np.bincount(numbers[shared], minlength=self._count) / np.maximum(totals, 8)
        limits = np.empty(self._count)
        for _, own in groups(self._longest.part):
            usual, upper = np.quantile(share[own], [0.5, 0.8])
            limits[own] = usual + max(_SHARED_PART, 6 * (upper - usual))
        flagged = shared & (share > limits)[numbers]
        numbers, documents = numbers[flagged], documents[flagged]
        places = where[flagged] % 2**_PLACE_BITS
        for number, own in groups(numbers):
            message = (
                f"{share[number]:.0%} of it is text that {int(np.median(documents[own])):,} "
                "documents of this range share"
            )
            span = range(int(places[own].min()), int(places[own].max()) + PHRASE)
            score = min(2, share[number] / limits[number])
            yield number, Reason("boilerplate", message, score, span)

    def _crowding(self, batch: Ints) -> Iterator[Remark]:
        for part, own in groups(self._longest.part[batch]):
            corpus, numbers = self._dataset.parts[part].corpus, batch[own]
            expected = len(batch) * self._dataset.shares[part]
            if len(numbers) > 2 * expected and _unlikely(len(numbers), expected):
                message = (
                    f"{corpus.name} fills {len(numbers)} of the batch's {len(batch)} windows, "
                    f"and its share is {expected:.1f}"
                )
                for number in numbers.tolist():
                    yield number, Reason("one-corpus", message, 1.1, range(0))
            yield from self._crowding_documents(corpus, numbers, len(batch))

    def _crowding_documents(self, corpus: Corpus, numbers: Ints, batch: int) -> Iterator[Remark]:
        sources = self._longest.document[numbers]
        documents, counts = np.unique(sources, return_counts=True)
        for document in documents[counts >= _LEAST_WINDOWS].tolist():
            own = numbers[sources == document].tolist()
            share = (corpus.length_of(document) + self._width) / corpus.stored_tokens
            a_quarter = len(own) >= max(2 * _LEAST_WINDOWS, batch / 4)
            if a_quarter or _unlikely(len(own), len(numbers) * share):
                message = f"document {document:,} fills {len(own)} of the batch's {batch} windows"
                for number in own:
                    begin, length = self._begin[number], self._longest.length[number]
                    yield number, Reason("one-document", message, 1.2, range(begin, begin + length))


def _unlikely(count: int, expected: float) -> bool:
    """Chernoff's bound on a Poisson count."""
    if not count > expected > 0:
        return False
    return count - expected - count * math.log(count / expected) < math.log(_BY_CHANCE)
