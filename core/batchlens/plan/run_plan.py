"""The plan of one job. Everything after this point works from it, and never asks the trainer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from batchlens.config.config import Config
from batchlens.config.missing import Missing
from batchlens.findings.finding import Finding
from batchlens.order.dataset import WeightedCorpus
from batchlens.order.map_search import MapSearch
from batchlens.order.trainer_maps import MappedRun
from batchlens.plan.loader import Loader
from batchlens.plan.rules import BlendRule, MicroBatchLayout, Packing, RankLayout, SamplerRule
from batchlens.schedule.batch_sizes import Training
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipRule
from batchlens.text.loader import TokenizerRules


class Passes(NamedTuple):
    """A run's length where it follows from the size of its train stream."""

    epochs: int
    micro_step: int
    accumulation: int = 1
    at_most: int | None = None
    optional: bool = False
    """Whether the run can be laid out without its corpus, as far as `at_most`."""


@dataclass(frozen=True)
class StreamPlan:
    corpora: tuple[WeightedCorpus, ...] | Missing
    """Empty if the run has no such stream."""
    num_samples: int | Missing | None
    """The samples that the stream is built for. None is one epoch."""
    packing: Packing | Missing
    blending: BlendRule | Missing
    sampler: SamplerRule | Missing
    layout: MicroBatchLayout | None
    evaluation: Evaluation | Missing | None
    """When the stream is read. None for the train stream."""
    also_built: tuple[WeightedCorpus, ...] = ()
    """Further corpora that the trainer builds, and that `--stream` cannot name."""
    dropped_if_empty: bool = False
    """True if a split that leaves it no document removes it. False if that stops the trainer."""


@dataclass(frozen=True)
class RunPlan:
    trainer: str
    """Empty where no trainer is known."""
    version: str
    config: Config = field(compare=False)
    streams: Mapping[str, StreamPlan]
    global_batch_size: int | Missing
    train_iters: int | Passes | Missing | None
    training: Training | Missing
    skipping: SkipRule | Missing
    rank_layout: RankLayout | Missing
    maps: MapSearch = field(compare=False)
    tokenizers: TokenizerRules
    most_corpora: int
    extra_tokens: int = 1
    """What a window holds beyond the sequence length: for most trainers, the last target."""
    loader: Loader | None = field(default=None, compare=False)
    """Set for a trainer whose train stream follows from the sizes of its files."""
    checks_document_table: bool = False
    """Whether the trainer stops at a document table that does not end at the last sequence."""
    first_step: int | None = None
    """The number of iteration 1 where the trainer's users count steps in their own way."""
    step_name: str | None = None
    """What the trainer's logs call that number, if they print it."""
    version_assumed: bool = False
    remarks: tuple[Finding, ...] = ()
    """One for each setting that does not do what its name suggests."""
    fused_blend: bool = False
    """Whether the blend is computed with a fused multiply-add, as on ARM."""
    inherits_counts: str | None = None
    """Why the job starts at iteration 0 with a checkpoint's consumed samples, if it does."""
    index_maps: MappedRun | None = None
    """Set where the trainer's index maps are all that is known of the datasets."""
    undecided: Missing | None = None
    """Set where the sources leave open which trainer ran, or which run is meant."""
    candidates: tuple[tuple[str, str], ...] = ()
    """The trainers and versions that the sources leave open."""

    @property
    def is_training_run(self) -> bool:
        """Return whether the sources describe a training run, and not just corpora."""
        return bool(self.trainer or self.index_maps)

    @property
    def default_stream(self) -> str:
        if self.index_maps:
            return next(iter(self.index_maps.streams))
        return "train"

    def logged_step(self, iteration: int) -> int | None:
        """Return the number that the trainer's logs give an iteration, if that is another."""
        if self.step_name:
            return iteration - 1 + (self.first_step or 0)
        return None

    def __str__(self) -> str:
        return f"{self.trainer} {self.version}".strip()
