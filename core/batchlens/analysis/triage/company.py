"""What is unusual about windows taken together: copies, and one source filling a batch."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from batchlens.analysis.triage.baseline import Reason
from batchlens.analysis.triage.sheet import PHRASE, Sheet
from batchlens.arrays import Array, Ints, groups, ints, joined, starts_of
from batchlens.order.dataset import PADDING, Dataset, Spans
from batchlens.window import Windows

_SHARING_DOCUMENTS = 5
_SHARED_PART = 0.3
_FINGERPRINTS = 2**21  # Kept in all, whatever the range.
_BY_CHANCE = 1e-7
_LEAST_WINDOWS = 4

Remark = tuple[int, Reason]
"""About the window with this number."""


class Company:
    """Keeps a little about every window of a range, numbered in the order read."""

    def __init__(self, dataset: Dataset, count: int, width: int) -> None:
        self._dataset, self._count, self._width = dataset, count, width
        self._every = max(PHRASE, count * width // _FINGERPRINTS)
        self._digests: dict[bytes, list[int]] = defaultdict(list)
        self._prints: list[Array] = []
        # Of each window's longest span:
        self.part, self.document, self._offset, self._begin, self._length = np.zeros(
            (5, count), np.int64
        )

    def add(self, numbers: Ints, windows: Windows, sheet: Sheet) -> None:
        spans: Spans = windows.spans
        longest = np.lexsort((np.where(spans.document == PADDING, -1, spans.length), spans.window))
        longest = longest[np.diff(spans.window[longest], append=-1) != 0]
        begins = starts_of(spans.length) % self._width
        for kept, column in zip(
            (self.part, self.document, self._offset, self._begin, self._length),
            (spans.part, spans.document, spans.offset, begins, spans.length),
            strict=True,
        ):
            kept[numbers] = column[longest]
        for number, row in zip(
            numbers.tolist(), windows.tokens.reshape(-1, self._width), strict=True
        ):
            self._digests[hashlib.blake2b(row.tobytes(), digest_size=16).digest()].append(number)
        # Phrases are sampled by their hash, so that copies are sampled alike wherever they lie.
        rows, places = np.nonzero(sheet.phrases < 2**32 // self._every)
        holders = np.searchsorted(starts_of(spans.length), rows * self._width + places, "right") - 1
        # A second phrase makes up for the bits that the sampling has fixed.
        after = sheet.tokens[rows, np.minimum(places + PHRASE - 1, self._width - 1)].astype(
            np.int64
        )
        prints = ints(sheet.phrases[rows, places]) << 30 ^ after << 15 ^ sheet.tokens[rows, places]
        sources = spans.part[holders] << 40 | spans.document[holders]
        self._prints.append(np.stack([prints, sources, numbers[rows] << 25 | places]))

    def remarks(self, samples: Ints, iterations: Ints) -> Iterator[Remark]:
        yield from self._copies(samples, iterations)
        yield from self._boilerplate()
        for iteration, numbers in groups(iterations):
            if iteration >= 0:
                yield from self._crowding(numbers)

    def _copies(self, samples: Ints, iterations: Ints) -> Iterator[Remark]:
        for numbers in (numbers for numbers in self._digests.values() if len(numbers) > 1):
            places = {(self.part[n], self.document[n], self._offset[n]) for n in numbers}
            batches = Counter(iterations[numbers].tolist())
            # One place read again in a later batch is only the next epoch.
            twins = (
                numbers
                if len(places) > 1
                else [n for n in numbers if iterations[n] >= 0 and batches[iterations[n]] > 1]
            )
            for number in twins:
                other = samples[twins[1] if number == twins[0] else twins[0]]
                message = f"the same as sample {other:,}" + (
                    f" and {len(twins) - 2} more" if twins[2:] else ""
                )
                yield (
                    number,
                    Reason("duplicate", message, 1 + math.log2(len(twins)) / 2, range(self._width)),
                )

    def _boilerplate(self) -> Iterator[Remark]:
        prints, sources, where = (
            joined([chunk[row] for chunk in self._prints]) for row in range(3)
        )
        self._prints.clear()
        order = np.lexsort((sources, prints))
        prints, sources, where = prints[order], sources[order], where[order]
        new_print = np.diff(prints, prepend=prints[:1] - 1) != 0
        group = np.cumsum(new_print) - 1
        documents = np.bincount(group, new_print | (np.diff(sources, prepend=-1) != 0))[group]
        shared, numbers = documents >= _SHARING_DOCUMENTS, where >> 25
        totals = np.bincount(numbers, minlength=self._count)
        share = np.bincount(numbers[shared], minlength=self._count) / np.maximum(totals, 8)
        limits = np.empty(self._count)
        for _, own in groups(self.part):
            usual, upper = np.quantile(share[own], [0.5, 0.8])
            limits[own] = usual + max(_SHARED_PART, 6 * (upper - usual))
        flagged = shared & (share > limits)[numbers]
        numbers, places, documents = (
            numbers[flagged],
            where[flagged] & (2**25 - 1),
            documents[flagged],
        )
        for number, own in groups(numbers):
            message = (
                f"{share[number]:.0%} of it is text that {int(np.median(documents[own])):,} "
                "documents of this range share"
            )
            span = range(int(places[own].min()), int(places[own].max()) + PHRASE)
            yield (
                number,
                Reason("boilerplate", message, min(2, share[number] / limits[number]), span),
            )

    def _crowding(self, batch: Ints) -> Iterator[Remark]:
        for part_number, own in groups(self.part[batch]):
            part, numbers = self._dataset.parts[part_number], batch[own]
            expected = len(batch) * self._dataset.shares[part_number]
            if len(numbers) > 2 * expected and _unlikely(len(numbers), expected):
                message = (
                    f"{part.corpus.name} fills {len(numbers)} of the batch's {len(batch)} "
                    f"windows, and its share is {expected:.1f}"
                )
                yield from (
                    (n, Reason("one-corpus", message, 1.1, range(0))) for n in numbers.tolist()
                )
            documents, counts = np.unique(self.document[numbers], return_counts=True)
            for document, count in zip(
                documents[counts >= _LEAST_WINDOWS], counts[counts >= _LEAST_WINDOWS], strict=True
            ):
                fair = (
                    len(numbers)
                    * (part.corpus.index.lengths[document] + self._width)
                    / part.corpus.stored_tokens
                )
                if _unlikely(count, fair) or (
                    count >= 2 * _LEAST_WINDOWS and 4 * count >= len(batch)
                ):
                    message = (
                        f"document {document:,} fills {count} of the batch's {len(batch)} windows"
                    )
                    for n in numbers[self.document[numbers] == document].tolist():
                        yield (
                            n,
                            Reason(
                                "one-document",
                                message,
                                1.2,
                                range(self._begin[n], self._begin[n] + self._length[n]),
                            ),
                        )


def _unlikely(count: int, expected: float) -> bool:
    """Chernoff's bound on a Poisson count."""
    return count > expected > 0 and count - expected - count * math.log(
        count / expected
    ) < math.log(_BY_CHANCE)
