"""Opening a plan's corpora and building its datasets. Nothing is shuffled until it is read."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

from batchlens.config.missing import Missing, known, need, or_missing
from batchlens.corpus.reader import UnopenedCorpus
from batchlens.corpus.token_file import TokenFile
from batchlens.errors import BatchlensError, DataError, RangeError, TrainerStops
from batchlens.order.blend import BlendedDataset
from batchlens.order.dataset import MANY_CORPORA, CorpusDataset, Dataset, WeightedCorpus
from batchlens.order.epochs import has_tokens
from batchlens.order.stored import StoredDataset
from batchlens.plan.cache_watch import CacheWatch
from batchlens.plan.run_plan import RunPlan, StreamPlan


class NoSuchStream(RangeError):
    """The run has no stream of this name."""


class DatasetBuilder:
    def __init__(self, plan: RunPlan) -> None:
        self._plan = plan
        self._corpora: dict[str, UnopenedCorpus] = {}
        self._datasets: dict[str, Dataset | Missing] = {}
        self._cache_watch = CacheWatch(lambda: map(self.dataset, plan.streams))

    def corpus(self, path: str) -> UnopenedCorpus:
        if path not in self._corpora:
            self._corpora[path] = UnopenedCorpus(self._plan.config.corpus_prefix(path))
        return self._corpora[path]

    def dataset(self, stream: str) -> Dataset | Missing:
        """Return the stream's dataset, even if the trainer would stop before it got that far."""
        if stream not in self._datasets:
            self._datasets[stream] = or_missing(
                partial(self._as_planned, stream), (BatchlensError,)
            )
        return self._datasets[stream]

    def build(self, stream: str, num_samples: int | None) -> Dataset:
        if self._plan.loader:
            return self._plan.loader.dataset
        plan, config = self._plan.streams[stream], self._plan.config
        corpora = need(plan.corpora)
        if config.token_format:  # With no loader, this is one file's own documents.
            file = TokenFile(config.corpus_prefix(corpora[0].path), config.token_format)
            return StoredDataset(corpora[0], file, None)
        part = partial(self._part, plan)
        paths = [listed.path for listed in corpora]
        if len(paths) > MANY_CORPORA:
            paths = self._plan.config.absent_corpora(paths)
        UnopenedCorpus.open_remote_ones(map(self.corpus, paths))
        for path in paths:
            len(self.corpus(path))  # This opens it, and raises if it is missing or damaged.
        if len(corpora) == 1 and corpora[0].weight is None:
            return part(corpora[0], num_samples)
        mixture = need(plan.blending).mix(corpora, num_samples, part)
        mixture = mixture._replace(fused=self._plan.fused_blend)
        return BlendedDataset(mixture, self._plan.maps.of_blend(mixture))

    @cached_property
    def startup_fault(self) -> Missing | None:
        """Why the trainer would not start, as far as that can be told quickly."""
        return self.find_startup_fault(thorough=False)

    def find_startup_fault(self, thorough: bool) -> Missing | None:
        """Return why the trainer would not start. It builds every stream, so all are checked."""
        if not (self._plan.index_maps or self._plan.loader):
            for stream in self._plan.streams:
                # Only the stream that is looked at needs all its settings, and its files.
                fault = or_missing(partial(self._check, stream, thorough), (BatchlensError,))
                if fault and isinstance(fault.error, TrainerStops):
                    return fault
        return None

    def corpora_that_stop(self) -> Iterator[tuple[Path, TrainerStops]]:
        """Yield every corpus on which the trainer would stop at its start, with the reason."""
        if self._plan.index_maps or self._plan.loader or not self._plan.trainer:
            return
        for plan in self._plan.streams.values():
            if known(plan.corpora) and self._exists(plan):
                yield from self._empty_ranges(plan)
        dataset = known(self.dataset("train"))
        if not dataset:
            return
        for part in dataset.parts:
            try:
                part.check_epochs()
            except TrainerStops as error:
                yield part.corpus.prefix, error

    def _empty_ranges(self, plan: StreamPlan) -> Iterator[tuple[Path, TrainerStops]]:
        packing = known(plan.packing)
        needs_tokens = not packing or packing.shuffles
        UnopenedCorpus.open_remote_ones(self.corpus(each.path) for each in need(plan.corpora))
        for listed in (*need(plan.corpora), *plan.also_built):
            corpus = self.corpus(listed.path)
            documents = listed.cut(len(corpus))
            if needs_tokens and not has_tokens(corpus, documents):
                why = (
                    f"the {listed.name} range of {corpus.prefix} ({len(corpus):,} documents) "
                    "holds no tokens: check its split"
                )
                yield corpus.prefix, TrainerStops(why)

    def _as_planned(self, stream: str) -> Dataset:
        need(self._plan.undecided)
        if not self._exists(self._plan.streams[stream]):
            raise NoSuchStream(f"This run has no {stream} stream")
        return self.build(stream, need(self._plan.streams[stream].num_samples))

    def _exists(self, plan: StreamPlan) -> bool:
        return any(
            not plan.dropped_if_empty or listed.cut(len(self.corpus(listed.path)))
            for listed in need(plan.corpora)
        )

    def _part(
        self, plan: StreamPlan, listed: WeightedCorpus, num_samples: int | None
    ) -> CorpusDataset:
        corpus = self.corpus(listed.path)
        part = need(plan.packing).dataset(listed, corpus, num_samples, self._plan.maps.of_part)
        part.when_cache_is_full = self._cache_watch.check
        if listed.labels:
            part.labels = labels = self.corpus(listed.labels)
            if (len(labels), labels.stored_tokens) != (len(corpus), corpus.stored_tokens):
                raise DataError(
                    f"the labels in {listed.labels} do not have the lengths of {listed.path}. "
                    "Check that both lists are in the same order"
                )
        return part

    def _check(self, stream: str, thorough: bool) -> None:
        plan, most = self._plan.streams[stream], self._plan.most_corpora
        count = len(need(plan.corpora))
        if count > most:
            raise TrainerStops(f"a blend of {count:,} corpora is over its limit of {most:,}")
        if not (self._plan.trainer and self._exists(plan)):
            return
        opens_all = thorough or count <= MANY_CORPORA
        if not opens_all and stream != "train":
            return
        if opens_all:
            for _, error in self._empty_ranges(plan):
                raise error
        dataset = need(self.dataset(stream))
        if stream == "train" and opens_all:
            for part in dataset.parts:
                part.check_epochs()
        if dataset.mixture:
            try:
                need(plan.blending).check_at_start(dataset)
            except TrainerStops as error:
                raise TrainerStops(f"in the {stream} stream, {error.args[0]}") from None
