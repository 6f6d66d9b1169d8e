"""Where a corpus is cut into train, valid and test."""

from pathlib import Path

from batchlens.config import settings
from batchlens.config.missing import known
from batchlens.corpus.paths import is_same_corpus
from batchlens.order.dataset import CorpusDataset, WeightedCorpus
from batchlens.order.splits import RoundedApart, core_shares, rounded_together
from batchlens.run.run import Run


def split_bounds(run: Run, prefix: Path, count: int) -> list[int] | None:
    """Return every document at which a split of any job begins or ends, or None if not known."""
    ranges = _ranges_of_the_run(run, prefix, count) or _ranges_of_the_flag(run, count)
    if not ranges:
        return None
    bounds = {0, count}
    for documents in ranges:
        bounds.update((documents.start, documents.stop))
    return sorted(bounds)


def parts_reading(run: Run, prefix: Path) -> list[CorpusDataset]:
    """Return the datasets that the last job makes of the corpus."""
    parts = []
    for name in settings.STREAMS:
        dataset = known(run.segments[-1].stream(name).dataset_or_missing)
        if dataset:
            parts += [part for part in dataset.parts if is_same_corpus(part.corpus.prefix, prefix)]
    return parts


def listings_of(run: Run, prefix: Path) -> list[WeightedCorpus]:
    """Return each mention of the corpus in the settings of the run's jobs."""
    listings: list[WeightedCorpus] = []
    for job in run.history.jobs:
        for stream in job.plan.streams.values():
            listings += [*(known(stream.corpora) or ()), *stream.also_built]
    paths = {listed.path for listed in listings}
    own = {path for path in paths if is_same_corpus(run.config.corpus_prefix(path), prefix)}
    return [listed for listed in listings if listed.path in own]


def _ranges_of_the_run(run: Run, prefix: Path, count: int) -> list[range]:
    listings = listings_of(run, prefix)
    if not run.plan.is_training_run or not all(listed.cut_known for listed in listings):
        return []
    # Some packings read another range than the split gives them.
    read = [part.documents for part in parts_reading(run, prefix)]
    return [listed.cut(count) for listed in listings] + read


def _ranges_of_the_flag(run: Run, count: int) -> list[range]:
    """With no trainer named, the cuts of both ways of rounding count."""
    split = run.config.known(settings.SPLIT)
    if not split:
        return []
    shares = core_shares(split)
    ranges = []
    for stream in range(len(shares)):
        ranges.append(rounded_together(shares, stream)(count))
        ranges.append(RoundedApart(tuple(shares), stream)(count))
    return ranges
