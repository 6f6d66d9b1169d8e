"""A plan for a run whose datasets are known only from the trainer's index maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from batchlens.config.missing import Missing
from batchlens.errors import DataError, RangeError
from batchlens.order.blend_index import BlendIndex, StoredBlendIndex
from batchlens.order.dataset import Mixture, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.order.map_search import MapSearch
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.splits import normalised
from batchlens.order.trainer_maps import BlendLabel, MapFiles, MappedRun
from batchlens.plan.rules import BlendRule, DocumentAligned, MakePart, Packed, Packing
from batchlens.plan.run_plan import RunPlan, StreamPlan


def with_datasets_from(run: MappedRun, plan: RunPlan) -> RunPlan:
    streams = {name: _stream(run, name, stream) for name, stream in plan.streams.items()}
    return replace(plan, streams=streams, maps=_TheseMaps(run), index_maps=run)


def _stream(run: MappedRun, name: str, plan: StreamPlan) -> StreamPlan:
    label = run.streams.get(name)
    if not label:
        why = (
            f"Cannot tell which index maps belong to the {name} stream: name one of their files "
            "as the source, or the run's log or script"
        )
        return replace(plan, corpora=Missing(RangeError(why)))
    first = label.parts[0]
    packing: Packing = Packed(first.seq_length, first.seed, EpochRule())
    if first.packing not in (None, "packed"):  # Once built, the other packings are read alike.
        packing = DocumentAligned(first.seq_length, first.seed)
    weight, blending = None, plan.blending
    if isinstance(label, BlendLabel):
        weight = 1.0
        blending = _DescribedBlend(label)
    return replace(
        plan,
        corpora=tuple(WeightedCorpus(p.path, p.name, weight, cut_known=False) for p in label.parts),
        num_samples=label.length,
        packing=packing,
        blending=blending,
        dropped_if_empty=False,
    )


@dataclass(frozen=True)
class _DescribedBlend(BlendRule):
    label: BlendLabel

    def mix(
        self, corpora: Sequence[WeightedCorpus], num_samples: int | None, part: MakePart
    ) -> Mixture:
        label = self.label
        parts = [part(c, own.num_samples) for c, own in zip(corpora, label.parts, strict=True)]
        if label.length is None:  # An exhaustive blend is described by its parts' lengths.
            return Mixture(parts, normalised(label.shares), int(sum(label.shares)))
        return Mixture(parts, label.shares, label.length)


class _TheseMaps(MapSearch):
    def __init__(self, run: MappedRun) -> None:
        self._run = run

    def of_part(self, part: ShuffledDataset) -> MapFiles:
        wanted = part.listed.path, part.listed.name, part.num_samples or None
        for label in (label for stream in self._run.streams.values() for label in stream.parts):
            fits = (label.path, label.name, label.num_samples or None) == wanted
            if fits and label in self._run.files:
                return self._run.files[label]
        raise DataError(f"the blend's maps are here, but not those of {part.listed.path}")

    def of_blend(self, mixture: Mixture) -> BlendIndex | None:
        for label in self._run.streams.values():
            own = label.parts[0].name == mixture.parts[0].listed.name
            if own and isinstance(label, BlendLabel) and label.choices:
                return StoredBlendIndex(*label.choices, len(mixture.parts), mixture.length)
        return None
