"""Sample ids to windows.

Each file is cut into windows from its start. The windows of all the files, numbered in order, are
the instances. Every epoch shuffles them with the next seed, and sample ids count the entries of
one epoch's order after another's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchlens.common.arrays import Array, Ints, distinct, expand, groups, ints, joined, overlap
from batchlens.corpus.token_file import TokenFile
from batchlens.order.dataset import CorpusDataset, Dataset, Spans, WeightedCorpus
from batchlens.storage.location import side_by_side
from batchlens.trainers.olmo.shuffle import Shuffle, shuffle_of


class FileWindows(CorpusDataset):
    """The first windows of one file, as stored."""

    corpus: TokenFile

    def __init__(self, listed: WeightedCorpus, file: TokenFile, count: int, size: int) -> None:
        super().__init__(listed, file, None)
        self._count, self._size = count, size

    @property
    def length(self) -> int:
        return self._count

    @property
    def window_length(self) -> int:
        return self._size

    @property
    def recipe(self) -> dict[str, object]:
        return {"sequence length": self._size}

    def epochs_read(self, samples: float) -> float:
        return samples / max(1, self.corpus.stored_tokens // self._size)

    def spans(self, samples: Ints) -> Spans:
        rows = ints(self.corpus.pieces_of(samples * self._size, self._size)).reshape(-1, 4)
        window, document, offset, length = rows.T
        return Spans(window, np.zeros_like(window), document, offset, length)

    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        starts = documents[0]
        first = starts // self._size
        stop = -(-(starts + self.corpus.lengths_of(starts)) // self._size)
        items = distinct(expand(first, stop - first))
        return items[items < min(below, self._count)]


@dataclass(frozen=True)
class Order:
    """The orders of a run's epochs, which are counted from 0 here."""

    instances: int
    group: int
    """This many neighbouring instances are shuffled as one."""
    first_seed: int

    def shuffle(self, epoch: int) -> Shuffle:
        return shuffle_of(self.instances // self.group, self.first_seed + epoch)

    def at(self, epoch: int, entries: Ints) -> Ints:
        # An order that is padded goes on with its own start.
        group, within = np.divmod(entries % self.instances, self.group)
        return ints(self.shuffle(epoch).at(group) * self.group + within)

    def entries_of(self, epoch: int, instances: Ints) -> Ints:
        group, within = np.divmod(instances, self.group)
        return ints(self.shuffle(epoch).places_of(group) * self.group + within)


class ShuffledFiles(Dataset):
    def __init__(
        self,
        parts: Sequence[FileWindows],
        order: Order,
        epoch_length: int,
        epochs: int,
        masks_loss: Callable[[Array], bool] | None,
    ) -> None:
        self._parts, self.order, self._epochs = parts, order, epochs
        self.epoch_length: int = epoch_length
        self._edges = np.cumsum(ints([0, *(part.length for part in parts)]))
        for part in parts:
            part.masks_loss = masks_loss

    @property
    def length(self) -> int:
        return self.epoch_length * self._epochs

    @property
    def parts(self) -> Sequence[FileWindows]:
        return self._parts

    @cached_property
    def shares(self) -> Sequence[float]:
        return [part.length / self.order.instances for part in self._parts]

    @property
    def shuffling(self) -> dict[str, object]:
        return {
            "seed of the first epoch": self.order.first_seed,
            "number of windows": self.order.instances,
            "number of windows shuffled as one": self.order.group,
            "number of samples in an epoch": self.epoch_length,
        }

    def instances(self, samples: Ints) -> Ints:
        found = np.empty_like(samples)
        epochs, entries = np.divmod(samples, self.epoch_length)
        for epoch, places in groups(epochs):
            found[places] = self.order.at(epoch, entries[places])
        return found

    def choose(self, samples: Ints) -> tuple[Ints, Ints]:
        instances = self.instances(samples)
        parts = self._edges.searchsorted(instances, "right") - 1
        return ints(parts), instances - self._edges[parts]

    def stretches(self, samples: Ints) -> Spans:
        parts, items = self.choose(samples)
        size = self._parts[0].window_length
        lengths = np.full_like(items, size)
        return Spans(np.arange(len(items)), parts, items * size, np.zeros_like(items), lengths)

    def spans(self, samples: Ints) -> Spans:
        parts, items = self.choose(samples)

        def of_one_file(share: tuple[int, Ints]) -> Spans:
            part, places = share
            own = self._parts[part].spans(items[places])
            return own._replace(window=places[own.window], part=own.part + part)

        shares = list(groups(parts))
        remote = sum(self._parts[part].corpus.is_remote for part, _ in shares)
        return Spans.merged(list(side_by_side(of_one_file, shares, remote)))

    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        held = []
        for number, own in documents.items():
            part = self._parts[number]
            held.append(self._edges[number] + part.samples_holding({0: own}, part.length))
        instances = joined(held)
        if not len(instances):
            return instances
        found = []
        for epoch, _ in self._by_epoch(range(min(below, self.length))):
            entries = self.order.entries_of(epoch, instances)
            entries = np.concatenate([entries, entries + self.order.instances])  # The padding.
            found.append(epoch * self.epoch_length + entries[entries < self.epoch_length])
        samples = np.sort(joined(found))
        return samples[samples < below]

    def counts_before(self, sample: int) -> Ints:
        return self.counts_in(range(sample))

    def counts_in(self, samples: range) -> Ints:
        counts = np.zeros(len(self._parts), np.int64)
        size = self.order.group
        for epoch, entries in self._by_epoch(samples):
            stop = min(entries.stop, self.order.instances) // size
            whole = range(min(-(-entries.start // size), stop), stop)
            odd = [np.arange(entries.start, entries.stop)] if not whole else []
            if whole:
                counts += size * self.order.shuffle(epoch).counts(whole, self._edges // size)
                odd.append(np.arange(entries.start, whole.start * size))
                odd.append(np.arange(whole.stop * size, entries.stop))
            parts = self.choose(epoch * self.epoch_length + joined(odd))[0]
            counts += np.bincount(parts, minlength=len(counts))
        return counts

    def _by_epoch(self, samples: range) -> Iterator[tuple[int, range]]:
        """Yield each epoch that these samples touch, with their entries in it."""
        length = self.epoch_length
        for epoch in range(samples.start // length, -(-samples.stop // length)):
            origin = epoch * length
            own = overlap(samples, range(origin, origin + length))
            if own:
                yield epoch, range(own.start - origin, own.stop - origin)
