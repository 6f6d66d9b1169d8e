"""Whether two orders agree, judged without building either.

There are three questions, by how much may be opened to answer them:

- `changes_to_order` reads only the settings. It cuts a run into segments, and names what changed.
- `read_alike` may open the corpora, and so tells whether another value changes any window.
- `same_dataset` and `part_key` are for two runs, which may reach one corpus by different paths.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from batchlens.common import limits
from batchlens.config.config import Affects
from batchlens.config.missing import known
from batchlens.order.blend import choose_alike
from batchlens.order.dataset import CorpusDataset, Dataset, Mixture
from batchlens.order.splits import normalised
from batchlens.plan.rules import SamplerRule
from batchlens.plan.run_plan import RunPlan, StreamPlan

if TYPE_CHECKING:
    from batchlens.run.stream import Stream

_SOME_SIZES = range(1000, 3000)  # Two ways to round a split differ on one of these, or never.


def changes_to_order(before: RunPlan, after: RunPlan, stream: str) -> list[str]:
    """Return the names of what differs, so that sample ids may name other windows."""
    old = _order_values(before, stream)
    new = _order_values(after, stream)
    return [name for name in old | new if old.get(name) != new.get(name)]


def _order_values(plan: RunPlan, stream: str) -> dict[str, object]:
    kinds = {Affects.ORDER, Affects.CORPORA}
    if stream != "train":
        kinds.add(Affects.EVALUATION)
    values: dict[str, object] = {"the trainer": str(plan)}
    for setting, given in plan.config.values.items():
        if setting.affects in kinds and given.value is not False:
            values[setting.flag] = given.value
    own = plan.streams[stream]
    values["the samples requested"] = own.num_samples
    values["the processor"] = _has_fused_blend(plan, own)
    if _permuting_sampler(own):
        values["the micro-batch size and ranks"] = own.layout
    if plan.loader:
        values |= plan.loader.order_values
    return values


def _has_fused_blend(plan: RunPlan, stream: StreamPlan) -> bool:
    """With one corpus there is nothing to choose, so the processor does not matter."""
    return plan.fused_blend and len(known(stream.corpora) or ()) > 1


def _permuting_sampler(stream: StreamPlan) -> SamplerRule | None:
    rule = known(stream.sampler)
    if rule and rule.permutes:
        return rule
    return None


def read_alike(ours: "Stream", theirs: "Stream") -> bool:
    """Return whether two streams read the same windows, as far as their settings tell."""
    if ours.plan.corpora == ():
        return True
    schedule = known(ours.schedule_or_missing)
    other_schedule = known(theirs.schedule_or_missing)
    if schedule and other_schedule and schedule.ranges != other_schedule.ranges:
        return False
    corpora = known(ours.plan.corpora)
    if not corpora:
        return True
    alike = _built_alike(ours, theirs)
    is_fused = _has_fused_blend(ours.job.plan, ours.plan)
    if alike and is_fused == _has_fused_blend(theirs.job.plan, theirs.plan):
        return True
    dataset = known(ours.job.datasets.dataset(ours.name))
    if not dataset or (not alike and dataset.has_many_corpora):
        shares = normalised([listed.weight or 1.0 for listed in corpora])
        blend = Mixture([], shares, known(ours.plan.num_samples) or limits.SAMPLES)
        return alike and choose_alike(blend, blend._replace(fused=True), blend.length)
    other = known(theirs.job.datasets.dataset(ours.name))
    if not other:
        return True
    same_sampler = known(ours.sampler_or_missing) == known(theirs.sampler_or_missing)
    return (
        same_sampler
        and (alike or _same_parts(dataset, other))
        and _same_blend(ours, dataset, other)
    )


def _built_alike(ours: "Stream", theirs: "Stream") -> bool:
    """Return whether two plans give the same dataset and sampler, whatever the corpora hold."""

    def deciding(plan: StreamPlan) -> object:
        corpora = known(plan.corpora) or ()
        blended = len(corpora) > 1 or any(listed.weight is not None for listed in corpora)
        cuts = list(map(_sample_cuts, dict.fromkeys(listed.cut for listed in corpora)))
        listed = [(c.path, c.weight, c.labels) for c in corpora]
        sampler = _permuting_sampler(plan)
        return listed, cuts, plan.num_samples, plan.packing, blended and plan.blending, sampler

    return deciding(ours.plan) == deciding(theirs.plan)


@lru_cache(maxsize=64)
def _sample_cuts(cut: Callable[[int], range]) -> list[range]:
    return list(map(cut, _SOME_SIZES))


def _same_parts(ours: Dataset, theirs: Dataset) -> bool:
    pairs = zip(ours.parts, theirs.parts, strict=True)
    return all(part.map_files or part.recipe == other.recipe for part, other in pairs)


def _same_blend(stream: "Stream", ours: Dataset, theirs: Dataset) -> bool:
    if not (ours.mixture and theirs.mixture and ours.blend_is_recomputed):
        return True
    in_order = stream.known_schedule and not stream.sampler.repeats
    return choose_alike(ours.mixture, theirs.mixture, stream.reach if in_order else ours.length)


def same_dataset(ours: Dataset, theirs: Dataset) -> bool:
    """Return True only if each sample id names the same window in both."""
    return _dataset_key(ours) == _dataset_key(theirs)


def part_key(part: CorpusDataset) -> object:
    """Return a value that two parts share only if they hold the same windows in one order."""
    tokens = os.path.realpath(part.corpus.data.path)
    return part.corpus.identity, tokens, part.recipe, part.map_files


def _dataset_key(dataset: Dataset) -> object:
    blend = None
    if len(dataset.parts) > 1 and dataset.mixture:
        rules = dataset.mixture._replace(parts=(), shares=(), length=0)
        blend = rules, dataset.blend_is_recomputed
    return list(map(part_key, dataset.parts)), list(dataset.shares), blend, dataset.shuffling
