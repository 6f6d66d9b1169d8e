"""How well the index maps on disk fit a plan. That tells which trainer and version ran."""

from batchlens.config.missing import known
from batchlens.order.dataset import MANY_CORPORA, Dataset
from batchlens.order.map_search import has_maps_beside
from batchlens.plan.datasets import DatasetBuilder
from batchlens.plan.run_plan import RunPlan


def _may_have_maps(plan: RunPlan) -> bool:
    """Return whether a cache folder is named, or the first corpus has maps beside it."""
    first = (known(plan.streams["train"].corpora) or ())[:1]
    prefixes = (plan.config.corpus_prefix(listed.path) for listed in first)
    return bool(plan.maps.folders) or any(map(has_maps_beside, prefixes))


def train_maps_found(plan: RunPlan) -> tuple[bool, bool]:
    """Return whether maps hold the train stream's parts, and whether they hold its blend too."""
    dataset = known(DatasetBuilder(plan).dataset("train"))
    if dataset and _is_mapped(dataset):
        return True, bool(dataset.mixture) and not dataset.blend_is_recomputed
    return False, False


def another_version_may_fit(plan: RunPlan) -> bool:
    """Return whether maps may exist that this plan does not find."""
    if not _may_have_maps(plan):
        return False
    parts, blend = train_maps_found(plan)
    # A blend's maps are saved only to a cache folder that was named.
    return not parts or (not blend and bool(plan.maps.folders))


def cover_every_stream(plan: RunPlan) -> bool:
    if not _may_have_maps(plan):
        return False
    train, *others = map(known, map(DatasetBuilder(plan).dataset, plan.streams))
    return bool(train) and all(map(_is_mapped, filter(None, [train, *others])))


def _is_mapped(dataset: Dataset) -> bool:
    return all(part.map_files for part in dataset.parts[:MANY_CORPORA])
