"""Whether two orders agree, judged without building either.

`same_order` decides. `changes_to_order` only names the settings that a restart changed. It opens
nothing, so a run is cut into segments wherever it names one.
"""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

from batchlens.common import limits
from batchlens.config.config import Affects
from batchlens.config.missing import known, need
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


def same_order(ours: "Stream", theirs: "Stream", same_files: bool = False) -> bool | None:
    """Return whether each loader position gives both the same window, or None if we cannot tell.

    With `same_files`, both find the same corpora and index maps, so their plans may settle it.
    """
    if not known(ours.plan.corpora):
        return None
    built_alike = same_files and _built_alike(ours, theirs)
    is_fused = _has_fused_blend(ours.job.plan, ours.plan)
    if built_alike and is_fused == _has_fused_blend(theirs.job.plan, theirs.plan):
        return True
    dataset = known(ours.job.datasets.dataset(ours.name))
    if not dataset:
        return built_alike and _fusing_changes_nothing(ours.plan)
    if same_files and not built_alike and dataset.has_many_corpora:
        return False  # Opening them all, for each doubt about the settings, would take too long.
    other = known(theirs.job.datasets.dataset(theirs.name))
    if not other:
        return None
    if known(ours.sampler_or_missing) != known(theirs.sampler_or_missing):
        return False
    if dataset.shuffling != other.shuffling or len(dataset.parts) != len(other.parts):
        return False
    answers = {_same_blend(ours, dataset, other)}
    if not built_alike:
        answers.update(map(_same_part, dataset.parts, other.parts))
    if False in answers:
        return False
    return None if None in answers else True


def _fusing_changes_nothing(plan: StreamPlan) -> bool:
    shares = normalised([listed.weight or 1.0 for listed in need(plan.corpora)])
    blend = Mixture([], shares, known(plan.num_samples) or limits.SAMPLES)
    return choose_alike(blend, blend._replace(fused=True), blend.length)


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


def _same_part(ours: CorpusDataset, theirs: CorpusDataset) -> bool | None:
    if part_key(ours) == part_key(theirs):
        return True
    if ours.map_files:  # Only the maps themselves tell what they hold.
        return None
    if theirs.map_files and ours.recipe == theirs.recipe:
        return None
    return False


def _same_blend(stream: "Stream", ours: Dataset, theirs: Dataset) -> bool | None:
    """Return whether each sample id takes the same item of the same part."""
    same_shares = list(ours.shares) == list(theirs.shares)
    if not (ours.mixture and theirs.mixture):
        return same_shares
    if not ours.blend_is_recomputed:
        if same_shares and not theirs.blend_is_recomputed:
            return True
        return None
    samples = ours.length
    if stream.known_schedule and not stream.sampler.repeats:
        samples = stream.reach
    if not choose_alike(ours.mixture, theirs.mixture, samples):
        return False
    if ours.mixture.wraps != theirs.mixture.wraps or not theirs.blend_is_recomputed:
        return None
    return True


def part_key(part: CorpusDataset) -> object:
    """Return a value that two parts share only if they hold the same windows in one order."""
    tokens = os.path.realpath(part.corpus.data.path)
    return part.corpus.identity, tokens, part.recipe, part.map_files
