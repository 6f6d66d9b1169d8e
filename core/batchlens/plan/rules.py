"""The rules in a plan that need a corpus's size before they give a dataset or a sampler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from batchlens.common.arrays import Ints, ints
from batchlens.config.missing import Missing, need
from batchlens.corpus.reader import IndexedCorpus
from batchlens.order.dataset import CorpusDataset, Dataset, Mixture, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.order.packed import PackedDataset
from batchlens.order.samplers import Cyclic, Sampler, Sequential
from batchlens.order.shuffled import FindMaps, Shuffling
from batchlens.order.stored import StoredDataset
from batchlens.order.unbroken import UnpackedDataset, UntilOverflowDataset

MakePart = Callable[[WeightedCorpus, int | None], CorpusDataset]
"""Gives the dataset of one corpus, built for a number of samples."""


class MicroBatchLayout(NamedTuple):
    micro_batch_size: int
    ranks: int

    @property
    def micro_step(self) -> int:
        return self.micro_batch_size * self.ranks

    def entries(self, size: int) -> Ints:
        """Return the entries of a batch in the order of its rows: by micro-step, rank and slot."""
        return np.arange(size)

    def slots(self, entries: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the micro-step, the rank and the slot that each entry of a batch goes to."""
        micro_steps, within = np.divmod(entries, self.micro_step)
        return micro_steps, *np.divmod(within, self.micro_batch_size)


class DealtLayout(MicroBatchLayout):
    """The entries are dealt to the ranks like cards. A rank's last micro-batch may be short."""

    def entries(self, size: int) -> Ints:
        return ints(np.lexsort(self.slots(np.arange(size))[::-1]))

    def slots(self, entries: Ints) -> tuple[Ints, Ints, Ints]:
        in_hand, ranks = np.divmod(entries, self.ranks)
        micro_steps, slots = np.divmod(in_hand, self.micro_batch_size)
        return micro_steps, ranks, slots


class RankLayout(NamedTuple):
    """Which data-parallel rank each global rank belongs to."""

    stride: int = 1
    """This many global ranks in a row read the same data."""
    per_copy: int = 1
    """The global ranks that hold one copy of the model."""


@dataclass(frozen=True)
class Packing:
    """How documents become windows. In this base class they are read as they are stored."""

    shuffles: ClassVar[bool] = False

    def dataset(
        self, listed: WeightedCorpus, corpus: IndexedCorpus, num_samples: int | None, find: FindMaps
    ) -> CorpusDataset:
        return StoredDataset(listed, corpus, None)


@dataclass(frozen=True)
class FileOrder(Packing):
    """Windows are cut from the tokens as they are stored, and the plan's loader shuffles them."""

    shuffles = True


@dataclass(frozen=True)
class Packed(Packing):
    """Shuffled documents are laid end to end, and cut into windows."""

    shuffles = True
    seq_length: int
    seed: int
    epochs: EpochRule

    def dataset(
        self, listed: WeightedCorpus, corpus: IndexedCorpus, num_samples: int | None, find: FindMaps
    ) -> CorpusDataset:
        shuffling = Shuffling(self.seq_length, self.seed, find)
        return PackedDataset(listed, corpus, num_samples, shuffling, self.epochs)


@dataclass(frozen=True)
class DocumentAligned(Packing):
    """Each window starts at the start of a document."""

    shuffles = True
    seq_length: int
    seed: int
    one_document_each: bool = False
    allow_chopped: bool = True

    def dataset(
        self, listed: WeightedCorpus, corpus: IndexedCorpus, num_samples: int | None, find: FindMaps
    ) -> CorpusDataset:
        kind = UnpackedDataset if self.one_document_each else UntilOverflowDataset
        shuffling = Shuffling(self.seq_length, self.seed, find)
        return kind(listed, corpus, num_samples or 0, shuffling, self.allow_chopped)


@dataclass(frozen=True)
class BlendRule:
    """How a trainer shares a stream's samples among its corpora."""

    @property
    def weighs_by_size(self) -> bool:
        """Whether the corpora's sizes decide their weights, and the listed ones do not."""
        return False

    def mix(
        self, corpora: Sequence[WeightedCorpus], num_samples: int | None, part: MakePart
    ) -> Mixture:
        raise NotImplementedError

    def check_at_start(self, blend: Dataset) -> None:
        """Raise if the trainer would refuse this blend before its first iteration."""


@dataclass(frozen=True)
class SamplerRule:
    """In which order the loader draws sample ids. In this base class, each once and in order."""

    permutes: ClassVar[bool] = False
    unreported: int = 0
    """The samples at the end of a dataset that the loader does not know of."""

    def over(self, loader_length: Callable[[], int | Missing]) -> Sampler:
        return Sequential()


@dataclass(frozen=True, kw_only=True)
class CyclicRule(SamplerRule):
    permutes = True
    layout: MicroBatchLayout
    sharded: bool

    def over(self, loader_length: Callable[[], int | Missing]) -> Sampler:
        return Cyclic(need(loader_length()), *self.layout, self.sharded)
