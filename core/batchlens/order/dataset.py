"""What every order offers: sample ids to spans of documents, and a way back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batchlens.common.arrays import Array, Ints, joined
from batchlens.corpus.protocol import Corpus
from batchlens.order.epochs import Epochs
from batchlens.order.trainer_maps import MapFiles

PADDING = -1
MANY_CORPORA = 64
"""A blend of more opens a corpus only to read from it: each costs a dozen file system calls."""


class Spans(NamedTuple):
    """Pieces of documents, in the order that windows hold them."""

    window: Ints
    """Which of the windows asked for each piece belongs to."""
    part: Ints
    document: Ints
    offset: Ints
    length: Ints

    def select(self, places: Array | slice) -> "Spans":
        return Spans(*(column[places] for column in self))

    @staticmethod
    def merged(several: Sequence["Spans"]) -> "Spans":
        spans = Spans(*(joined([s[column] for s in several]) for column in range(5)))
        return spans.select(np.argsort(spans.window, kind="stable"))


@dataclass(frozen=True)
class WeightedCorpus:
    """What the settings alone say about one corpus's place in a stream."""

    path: str
    """As typed: the trainers' cache names depend on the spelling."""
    name: str
    """The trainer's name for this part in its index maps, such as `train` or `valid_0`."""
    weight: float | None = None
    cut: Callable[[int], range] = range
    """From the corpus's number of documents to those that this stream reads."""
    cut_known: bool = True
    """False where only index maps name the corpus."""
    labels: str | None = None


class Mixture(NamedTuple):
    """What a blend is made of."""

    parts: Sequence["CorpusDataset"]
    shares: Sequence[float]
    length: int
    wraps: bool = False
    """Whether a part of W samples that runs out gives its sample j mod (W − 1)."""
    fused: bool = False
    """Whether the blend is computed with a fused multiply-add, as on ARM."""


@dataclass(frozen=True)
class Overrun:
    """The first sample of a blend that one of its parts cannot give."""

    sample: int
    part: "CorpusDataset"

    def __str__(self) -> str:
        return (
            f"sample {self.sample:,} of the blend asks {self.part.corpus.prefix} for more than "
            f"its {self.part.length:,} samples"
        )


class Dataset(ABC):
    mixture: Mixture | None = None
    """None unless this is a blend."""
    blend_is_recomputed = False
    epoch_length: int | None = None
    """Set where each stretch of this many samples is one shuffle of all the parts' windows."""

    @property
    def shuffling(self) -> dict[str, object]:
        """All that decides that shuffle, by the names that people use."""
        return {}

    @property
    def has_many_corpora(self) -> bool:
        return len(self.parts) > MANY_CORPORA

    def counts_before(self, sample: int) -> Ints:
        """Return how many of the sample ids below this one each part gives."""
        return np.array([sample])

    def counts_in(self, samples: range) -> Ints:
        """Return how many of these sample ids each part gives."""
        return self.counts_before(samples.stop) - self.counts_before(samples.start)

    def samples_choosing(self, part: int, items: Ints, below: int) -> Ints:
        """Return the sample ids below a bound that are these samples of one part."""
        return items[items < below]

    def overruns(self, below: int) -> list[Overrun]:
        """Return where each part of a blend runs out, among the samples below a bound."""
        return []

    def samples_beyond(self, overrun: Overrun, below: int) -> Ints:
        """Return every sample below the bound that the overrun part cannot give."""
        return joined([])

    @property
    @abstractmethod
    def length(self) -> int:
        """The number of samples."""

    @property
    @abstractmethod
    def parts(self) -> Sequence["CorpusDataset"]: ...

    @property
    @abstractmethod
    def shares(self) -> Sequence[float]: ...

    @abstractmethod
    def choose(self, samples: Ints) -> tuple[Ints, Ints]:
        """Return, for each sample, its part and its number among that part's samples."""

    @abstractmethod
    def spans(self, samples: Ints) -> Spans: ...

    def stretches(self, samples: Ints) -> Spans:
        """Return spans that give the same tokens, but need not be cut at the documents' ends."""
        return self.spans(samples)

    @abstractmethod
    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        """Return every sample id below a bound that holds any of these documents, given by part.

        It may name others too: callers look at the spans of what it gives.
        """


class CorpusDataset(Dataset):
    """The samples of one range of one corpus."""

    labels: Corpus | None = None
    masks_loss: Callable[[Array], bool] | None = None
    """The trainer's filter, which tells from a window's tokens that none of them has a loss."""
    when_cache_is_full: Callable[[], None] | None = None
    """Called when the cache has no room left for this part's order."""

    def __init__(self, listed: WeightedCorpus, corpus: Corpus, num_samples: int | None) -> None:
        self.listed = listed
        self.corpus = corpus
        self.num_samples = num_samples

    @cached_property
    def documents(self) -> range:
        return self.listed.cut(len(self.corpus))

    def has_sample(self, sample: int) -> bool:
        return sample < self.length

    def __str__(self) -> str:
        return f"the {self.listed.name} range of {self.corpus.prefix}"

    @property
    def parts(self) -> Sequence["CorpusDataset"]:
        return [self]

    @property
    def shares(self) -> Sequence[float]:
        return [1.0]

    def choose(self, samples: Ints) -> tuple[Ints, Ints]:
        return np.zeros_like(samples), samples

    @property
    def window_length(self) -> int | None:
        """None for a corpus read as stored, whose documents may be of any length."""
        return None

    @property
    def map_files(self) -> MapFiles | None:
        """The trainer's own index maps, if they are on disk."""
        return None

    @property
    def epochs(self) -> Epochs | None:
        """None unless documents are shuffled over whole epochs."""
        return None

    @property
    def epochs_built(self) -> int | None:
        """The epochs in the order that is read, which is the trainer's if its maps are on disk."""
        return None

    @property
    def entries(self) -> int:
        """About how many shuffled documents and windows the order holds."""
        return 0

    def check_epochs(self) -> None:
        """Raise if the last epoch fails the trainer's assertion."""

    def staleness(self, thorough: bool) -> str | None:
        """Return why the trainer's maps do not fit the corpus or the settings, if they do not."""
        return None

    def cache_claims(self) -> dict[Path, int]:
        """Return the cache entries that the order needs, with their sizes. Nothing is built."""
        return {}

    def keep(self) -> None:
        """Build the order into the cache, or raise an OSError."""

    def is_kept(self) -> bool:
        """Return whether another process would find the order ready."""
        return True

    @property
    def ready(self) -> bool:
        """Whether a sample can be read without a wait."""
        return True

    @property
    @abstractmethod
    def recipe(self) -> dict[str, object]:
        """All that decides the order, apart from the corpus, by the names that people use."""

    @abstractmethod
    def epochs_read(self, samples: float) -> float:
        """Return the passes over the documents that this many samples make."""
