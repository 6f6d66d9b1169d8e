"""What index maps on disk say of which trainer, and which version of it, ran."""

from batchlens.config.missing import known
from batchlens.order.dataset import MANY_CORPORA, Dataset
from batchlens.order.map_search import has_maps_beside
from batchlens.plan.datasets import DatasetBuilder
from batchlens.plan.run_plan import RunPlan


def may_have_maps(plan: RunPlan) -> bool:
    """Take a quick look beside the first corpus, which spares most runs the question."""
    first = (known(plan.streams["train"].corpora) or ())[:1]
    prefixes = (plan.config.corpus_prefix(listed.path) for listed in first)
    return bool(plan.maps.folders) or any(map(has_maps_beside, prefixes))


def backing(plan: RunPlan) -> tuple[bool, bool]:
    """Return whether maps hold the train stream's parts, and whether they hold its blend too."""
    dataset = known(DatasetBuilder(plan).dataset("train"))
    if dataset and _is_mapped(dataset):
        return True, bool(dataset.mixture) and not dataset.blend_is_recomputed
    return False, False


def is_fully_backed(plan: RunPlan) -> bool:
    """Return whether no other version could find more. Only a named folder holds a blend."""
    parts, blend = backing(plan)
    return parts and (blend or not plan.maps.folders)


def all_mapped(plan: RunPlan) -> bool:
    train, *others = map(known, map(DatasetBuilder(plan).dataset, plan.streams))
    return bool(train) and all(map(_is_mapped, filter(None, [train, *others])))


def _is_mapped(dataset: Dataset) -> bool:
    return all(part.map_files for part in dataset.parts[:MANY_CORPORA])
