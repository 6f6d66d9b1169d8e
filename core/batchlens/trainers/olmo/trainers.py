"""OLMo and OLMo-core. Their plans have a loader, which the sizes of the files decide."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from batchlens.common import limits
from batchlens.config import settings as shared
from batchlens.config.config import Config, Setting
from batchlens.corpus.token_file import TokenFormat
from batchlens.errors import MissingSetting
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order.dataset import WeightedCorpus
from batchlens.order.map_search import MapSearch
from batchlens.plan.rules import DealtLayout, FileOrder, MicroBatchLayout, Packing, RankLayout
from batchlens.plan.run_plan import RunPlan
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipRule
from batchlens.trainers.base import Trainer, TrainerSigns
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.skips import FastForward, StepsToSkip, spelled_as_ours

if TYPE_CHECKING:
    from batchlens.trainers.olmo.loader import ShuffleLoader

_COMMON: tuple[Setting[Any], ...] = (
    own.DTYPE,
    own.EXPAND_GLOB,
    own.MAX_DURATION,
    own.INSTANCE_FILTER,
)
_NO_EFFECT: tuple[Setting[Any], ...] = shared.SPLIT, shared.EVAL_ITERS, shared.EVAL_INTERVAL


class _Evidence(TrainerSigns):
    must_be_named = True
    has_flags = False
    always_logged = ()


class _Family(Trainer):
    family = own.OLMO
    evidence = _Evidence()
    reader = f"{__package__}.readers"
    most_corpora = limits.BLEND_CORPORA

    def __init__(self, config: Config, version: str) -> None:
        super().__init__(config, version)
        dtype = np.dtype(self.config.known(own.DTYPE) or "uint16").newbyteorder("<")
        token_format = TokenFormat(dtype, self.config.known(shared.EOD_ID))
        self.config = replace(self.config, token_format=token_format)

    @cached_property
    def loader(self) -> "ShuffleLoader":
        from batchlens.trainers.olmo.loader import CoreLoader, OlmoLoader  # Few runs need them.

        kind = OlmoLoader if self.name == own.OLMO else CoreLoader
        return kind(self.config, self.version)

    def plan(self) -> RunPlan:
        return replace(super().plan(), loader=self.loader, extra_tokens=0)

    def _remarks(self) -> Iterator[Finding]:
        for setting in _NO_EFFECT:
            if setting in self.config:
                yield remarks.no_effect(setting.flag, self.name)

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        if stream != "train":
            return []
        return [WeightedCorpus(path, stream) for path in self.loader.files.paths]

    def _packing(self, stream: str) -> Packing:
        return FileOrder()

    def _maps(self) -> MapSearch:
        return MapSearch()

    def _evaluation(self, stream: str) -> Evaluation:
        raise MissingSetting(f"Only the train stream of {self.name} is modelled")

    def _layout(self, stream: str, purpose: str = "") -> MicroBatchLayout:
        ranks = self.config.require(shared.DATA_PARALLEL_SIZE)
        whole_share = max(1, self._global_batch_size() // ranks)
        return DealtLayout(self.config.get(shared.MICRO_BATCH_SIZE, whole_share), ranks)


class Olmo(_Family):
    name = own.OLMO
    versions = ("0.2", "0.3", "0.4", "0.5", "0.6")
    default_version = "0.6"

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return *_COMMON, own.STOP_AT, own.FIRST_EPOCH, own.FAST_FORWARD, own.DROP_LAST

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {
            own.DTYPE: "uint16",
            shared.SEED: "6198",
            shared.SEQ_LENGTH: "1024",
            shared.GLOBAL_BATCH_SIZE: "512",
            shared.MICRO_BATCH_SIZE: "16",
        }
        if shared.TRAIN_ITERS not in self.config:
            defaults[own.MAX_DURATION] = "10000"
        return defaults

    def _skipping(self) -> SkipRule:
        return FastForward(self.loader.record.checkpoints)


class OlmoCore(_Family):
    name = own.OLMO_CORE
    versions = ("1.9", "2.0", "2.1", "2.2", "2.3", "2.4", "2.5")
    default_version = "2.5"

    @staticmethod
    def spelled_as_flags(word: str) -> list[str]:
        return spelled_as_ours(word)

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return *_COMMON, own.HARD_STOP, own.STEPS_TO_SKIP, own.TARGET_LENGTH, own.PERMUTATION_SEED

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {}
        size = self.config.known(shared.VOCAB_SIZE)
        if size:
            defaults[own.DTYPE] = np.min_scalar_type(size - 1).name
        if shared.TRAIN_ITERS not in self.config:
            defaults[own.MAX_DURATION] = "1ep"
        return defaults

    def _rank_layout(self) -> RankLayout:
        record = self.loader.record
        return RankLayout(record.ranks_in_a_row, record.ranks_per_copy)

    def _skipping(self) -> SkipRule:
        return StepsToSkip(self.config[own.STEPS_TO_SKIP] or ())
