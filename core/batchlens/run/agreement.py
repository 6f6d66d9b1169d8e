"""Whether two plans for one run give the same windows, judged without building an order."""

from collections.abc import Callable
from functools import lru_cache

from batchlens.common import limits
from batchlens.config.missing import known
from batchlens.order.blend import choose_alike
from batchlens.order.dataset import Dataset, Mixture
from batchlens.order.splits import normalised
from batchlens.plan.run_plan import StreamPlan
from batchlens.run.stream import Stream

_SOME_SIZES = range(1000, 3000)  # Two ways to round a split differ on one of these, or never.


def read_alike(ours: Stream, theirs: Stream) -> bool:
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
    fused = [s.job.plan.fused_blend for s in (ours, theirs)]
    if alike and (len(corpora) == 1 or fused[0] == fused[1]):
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


def _built_alike(ours: Stream, theirs: Stream) -> bool:
    """Return whether two plans give the same dataset and sampler, whatever the corpora hold."""

    def deciding(plan: StreamPlan) -> object:
        corpora = known(plan.corpora) or ()
        rule = known(plan.sampler)
        blended = len(corpora) > 1 or any(listed.weight is not None for listed in corpora)
        cuts = list(map(_sample_cuts, dict.fromkeys(listed.cut for listed in corpora)))
        listed = [(c.path, c.weight, c.labels) for c in corpora]
        sampler = rule if rule and rule.permutes else None
        return listed, cuts, plan.num_samples, plan.packing, blended and plan.blending, sampler

    return deciding(ours.plan) == deciding(theirs.plan)


@lru_cache(maxsize=64)
def _sample_cuts(cut: Callable[[int], range]) -> list[range]:
    return list(map(cut, _SOME_SIZES))


def _same_parts(ours: Dataset, theirs: Dataset) -> bool:
    pairs = zip(ours.parts, theirs.parts, strict=True)
    return all(part.map_files or part.recipe == other.recipe for part, other in pairs)


def _same_blend(stream: Stream, ours: Dataset, theirs: Dataset) -> bool:
    if not (ours.mixture and theirs.mixture and ours.blend_is_recomputed):
        return True
    in_order = stream.known_schedule and not stream.sampler.repeats
    return choose_alike(ours.mixture, theirs.mixture, stream.reach if in_order else ours.length)
