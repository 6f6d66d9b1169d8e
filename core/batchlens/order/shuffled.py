"""A part whose order lies in three index maps: the trainer's own, or ones that we build."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from batchlens.cache.checked_column import CacheDamaged
from batchlens.cache.entry import Cached, Sink
from batchlens.common import limits
from batchlens.common.arrays import Ints, distinct, expand, ints
from batchlens.corpus.columns import Column
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import Damage, SettingError
from batchlens.order.dataset import CorpusDataset, Spans, WeightedCorpus
from batchlens.order.epochs import count_tokens
from batchlens.order.trainer_maps import MapFiles, npy_column
from batchlens.storage import cache_folder

Result = TypeVar("Result")

FindMaps = Callable[["ShuffledDataset"], MapFiles | None]
_REBUILT_UP_TO = 10**7  # Entries of an order that is built again, to check the trainer's maps.
_PROBES = 4096
SMALL = 50_000
"""An order of fewer entries is built in a millisecond or two, and never cached."""


@dataclass(frozen=True)
class IndexMaps:
    document_index: Column
    """Document ids in shuffled order."""
    sample_index: Column
    """Flattened rows of (place in `document_index`, offset), one for each `stride`th window."""
    shuffle_index: Column
    """The window that each sample is."""
    stride: int = 1


@dataclass(frozen=True)
class Shuffling:
    seq_length: int
    seed: int
    find_maps: FindMaps


def index_dtype(count: int) -> np.dtype[Any]:
    """Return the narrowest type that can number this many things."""
    return np.dtype("<u4" if count <= 2**32 else "<i8")


class ShuffledDataset(CorpusDataset):
    corpus: IndexedCorpus
    stride = 1

    def __init__(
        self,
        listed: WeightedCorpus,
        corpus: IndexedCorpus,
        num_samples: int | None,
        shuffling: Shuffling,
    ) -> None:
        super().__init__(listed, corpus, num_samples)
        self.seq_length, self.seed = shuffling.seq_length, shuffling.seed
        self._find_maps = shuffling.find_maps
        self._maps: IndexMaps | None = None
        self._building = RLock()

    @property
    @abstractmethod
    def planned_length(self) -> int:
        """The length that the settings and the corpus give, whatever maps are on disk."""

    @property
    def window_length(self) -> int:
        return self.seq_length + 1

    @abstractmethod
    def _fill(self, sinks: Mapping[str, Sink], in_memory: bool) -> None: ...

    @abstractmethod
    def _cut(self, maps: IndexMaps, samples: Ints) -> Spans: ...

    @cached_property
    def map_files(self) -> MapFiles | None:
        return self._find_maps(self)

    @cached_property
    def length(self) -> int:
        if self.map_files:
            return self.maps.shuffle_index.length
        return self.planned_length

    @property
    def tokens(self) -> int:
        return count_tokens(self.corpus, self.documents)

    @property
    def maps(self) -> IndexMaps:
        with self._building:
            if self._maps is None:
                files = self.map_files
                self._maps = self._trainers_maps(files) if files else self.build()
            return self._maps

    @property
    def ready(self) -> bool:
        return self.corpus.is_open and (bool(self._maps or self.map_files) or self.entries < SMALL)

    def spans(self, samples: Ints) -> Spans:
        return self._surviving_damage(lambda maps: self._cut(maps, samples))

    def samples_holding(self, documents: Mapping[int, Ints], below: int) -> Ints:
        samples = self._surviving_damage(lambda maps: self._holding(maps, documents[0]))
        return samples[samples < below]

    def build(self) -> IndexMaps:
        self._check_entries()
        entry = self._cache_entry
        is_worth_keeping = self.entries >= SMALL
        columns = entry.load() if is_worth_keeping else None
        if is_worth_keeping and not columns:
            size = self._cached_size
            if not cache_folder.has_room(size) and self.when_cache_is_full:
                self.when_cache_is_full()
            if size <= cache_folder.size_limit():
                columns = entry.store(self._fill, size)
        return IndexMaps(**(columns or entry.in_memory(self._fill)), stride=self.stride)

    def cache_claims(self) -> dict[Path, int]:
        if self.map_files or self.entries < SMALL:
            return {}
        self._check_entries()
        return {self._cache_entry.path: self._cached_size}

    def is_kept(self) -> bool:
        return not self.cache_claims() or self._cache_entry.load() is not None

    def keep(self) -> None:
        if not self.is_kept():
            self._cache_entry.write(self._fill, self._cached_size)

    def _check_entries(self) -> None:
        if self.entries > limits.ORDER_ENTRIES:
            raise SettingError(
                f"{self} would shuffle {self.entries:,} documents and windows, over the limit of "
                f"{limits.ORDER_ENTRIES:,}: check the run's length"
            )

    @property
    def _cached_size(self) -> int:
        windows = self.planned_length
        lengths = {
            "document_index": self.entries - windows,
            "sample_index": 2 * (windows // self.stride + 2),
            "shuffle_index": windows,
        }
        return self._cache_entry.size_of(lengths)

    def staleness(self, thorough: bool) -> str | None:
        # Unless `thorough`, this takes only a few small reads.
        if not self.map_files:
            return None
        try:
            why = self._wrong_shape() if self.listed.cut_known else None
            if thorough and not why and self._differs_from_a_fresh_order():
                why = "these settings give another order, so another split or trainer made them"
        except Damage as error:
            return str(error)
        return why and str(self.stale(why))

    def _wrong_shape(self) -> str | None:
        return None

    def _differs_from_a_fresh_order(self) -> bool:
        samples = distinct(ints(np.linspace(0, self.length - 1, min(_PROBES, self.length))))
        spans = self.spans(samples)  # This finds maps that are damaged.
        if not self.listed.cut_known or self.entries > _REBUILT_UP_TO:
            return False
        fresh = copy(self)
        fresh.map_files, fresh.length, fresh._maps = None, self.planned_length, None
        same_length = fresh.length == self.length
        return not (same_length and all(map(np.array_equal, spans, fresh.spans(samples))))

    def stale(self, why: str) -> Damage:
        assert self.map_files
        return Damage(
            "stale-index-map",
            f"{self.map_files.shuffle_index} no longer fits {self.corpus.prefix}: {why}",
        )

    @property
    def _cache_entry(self) -> Cached:
        return Cached(
            ("order", self.corpus.identity, self.labels and self.labels.identity, self.recipe),
            f"{self.listed.name} order of {self.corpus.prefix}, seed {self.seed}",
            {
                "document_index": index_dtype(len(self.corpus)),
                "sample_index": index_dtype(self.entries),
                "shuffle_index": index_dtype(self.planned_length),
            },
        )

    def _trainers_maps(self, files: MapFiles) -> IndexMaps:
        documents, marks, shuffle = map(npy_column, files.paths)
        maps = IndexMaps(documents, marks, shuffle)
        if maps.sample_index.length < 2 * maps.shuffle_index.length:
            raise self.stale("its three files are not of one set. Give --recompute to ignore them")
        return maps

    def _surviving_damage(self, read: Callable[[IndexMaps], Result]) -> Result:
        try:
            return read(self.maps)
        except CacheDamaged:
            self._cache_entry.discard()
            self._maps = None
            return read(self.maps)

    def _holding(self, maps: IndexMaps, documents: Ints) -> Ints:
        task = f"Tracing documents through the order of {self.corpus.name}"
        positions = maps.document_index.places_of(documents, task)
        first = np.maximum(maps.sample_index.count_below(positions, step=2) - 1, 0)
        stop = maps.sample_index.count_below(positions + 1, step=2)
        windows = expand(first * maps.stride, (stop - first) * maps.stride)
        return maps.shuffle_index.places_of(np.unique(windows), task)

    def _checked(self, values: Ints, bound: int, what: str) -> Ints:
        """Return values read from the maps, if they are in range. Nothing else checks the files."""
        if self.map_files and len(values) and not 0 <= values.min() <= values.max() < bound:
            raise self.stale(f"it names {what} that does not exist. Give --recompute to ignore it")
        return values

    def _documents_at(self, maps: IndexMaps, first: Ints, counts: Ints) -> Ints:
        return self._checked(
            maps.document_index.runs(first, counts), len(self.corpus), "a document"
        )
