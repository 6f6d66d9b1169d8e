"""A stream known only from the trainer's index maps."""

from collections.abc import Callable

from batchlens.corpus.reader import Corpus
from batchlens.errors import DataError
from batchlens.order.blend import BlendedDataset
from batchlens.order.blend_index import StoredBlendIndex
from batchlens.order.dataset import CorpusDataset, Dataset, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.order.packed import PackedDataset
from batchlens.order.shuffled import Shuffling
from batchlens.order.splits import normalised
from batchlens.order.trainer_maps import MappedRun, PartLabel
from batchlens.order.unbroken import UntilOverflowDataset


def mapped_dataset(run: MappedRun, stream: str, corpus: Callable[[str], Corpus]) -> Dataset | None:
    def part(label: PartLabel) -> CorpusDataset:
        if label not in run.files:
            raise DataError(f"the blend's maps are here, but not those of {label.path}")
        shuffling = Shuffling(label.seq_length, label.seed, lambda _: run.files[label])
        listed, opened = WeightedCorpus(label.path, label.name), corpus(label.path)
        if label.packing in (None, "packed"):
            return PackedDataset(listed, opened, label.num_samples, shuffling, EpochRule())
        # Once they are built, both of the other packings are read alike.
        return UntilOverflowDataset(listed, opened, label.num_samples or 0, shuffling, True)

    label = run.streams.get(stream)
    if label is None or isinstance(label, PartLabel):
        return part(label) if label else None
    parts = list(map(part, label.parts))
    # An exhaustive blend is described by its parts' lengths, and no size.
    shares = normalised(label.shares) if label.length is None else label.shares
    length = int(sum(label.shares)) if label.length is None else label.length
    choices = label.choices and StoredBlendIndex(*label.choices, len(parts), length)
    return BlendedDataset(parts, shares, length, choices)
