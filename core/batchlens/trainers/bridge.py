"""Megatron-Bridge, releases 0.1 to 0.6: Megatron Core's datasets under a loop of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from batchlens.config.config import Affects, Config, Setting
from batchlens.config.kinds import SWITCH, whole
from batchlens.config.missing import known, or_missing
from batchlens.config.settings import (
    EVAL_INTERVAL,
    GLOBAL_BATCH_SIZE,
    NODES,
    PROCESSES_PER_NODE,
    RAMPUP_BATCH_SIZE,
    SEED,
    SEQ_LENGTH,
    SPLIT,
    TRAIN_ITERS,
    TRAIN_SAMPLES,
)
from batchlens.errors import SettingError, TrainerStops
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.plan.rules import SamplerRule
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipFlag, SkipRule, ThrownAway
from batchlens.trainers import megatron as core
from batchlens.trainers import megatron_family as family
from batchlens.trainers.base import ASK_BY_SAMPLE, TrainerSigns, another_name

NO_EVAL_INTERVAL = Setting(
    "no_eval_interval", SWITCH, "the config's eval_interval is null", Affects.EVALUATION
)
EVAL_CONTEXT_PARALLEL = Setting(
    "eval_context_parallel_size",
    whole(1),
    "if set, evaluations cannot be shown",
    Affects.EVALUATION,
)
_OWN_KEYS: Mapping[Setting[Any], Setting[Any]] = {
    another_name("random_seed", SEED): SEED,
    another_name("sequence_length", SEQ_LENGTH): SEQ_LENGTH,
    another_name("path_to_cache", family.DATA_CACHE_PATH): family.DATA_CACHE_PATH,
}
_SAVED_AND_IGNORED: tuple[Setting[Any], ...] = core.STEP_SCHEDULE, core.FULL_VALIDATION

_FROM_0_1 = (
    *_OWN_KEYS,
    *family.STREAM_PATHS.values(),
    family.DATA_CACHE_PATH,
    family.DATALOADER_TYPE,
    family.NO_DATA_SHARDING,
    RAMPUP_BATCH_SIZE,
    core.DECREASE,
    core.SURPLUS,
    NO_EVAL_INTERVAL,
    PROCESSES_PER_NODE,
    NODES,
    family.TENSOR_PARALLEL,
    family.PIPELINE_PARALLEL,
    family.CONTEXT_PARALLEL,
    family.STAGES_FIRST,
)
_FROM_0_2 = (*_FROM_0_1, TRAIN_SAMPLES, core.TO_SKIP)
_FROM_0_4 = (*_FROM_0_2, core.FULL_VALIDATION, core.SEVERAL_VALID)
_FROM_0_5 = (
    *_FROM_0_4,
    core.STEP_SCHEDULE,
    core.EVAL_BATCH,
    core.EVAL_MICRO_BATCH,
    core.FIRST_EVALUATION,
    EVAL_CONTEXT_PARALLEL,
)
RELEASES = {
    "0.1": replace(core.RELEASES["0.14"], settings=_FROM_0_1),
    "0.2": replace(core.RELEASES["0.15"], settings=_FROM_0_2),
    "0.3": replace(core.RELEASES["0.16"], settings=_FROM_0_2),
    "0.4": replace(core.RELEASES["0.17"], settings=_FROM_0_4, first_skippable=0),
    "0.5": replace(core.RELEASES["0.18"], settings=_FROM_0_5),
    "0.6": replace(core.RELEASES["0.19"], settings=_FROM_0_5),
}


class _Evidence(TrainerSigns):
    must_be_named = True
    has_flags = False


@dataclass(frozen=True)
class _Skips(ThrownAway):
    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag:
        key = f"train.iterations_to_skip=[{','.join(map(str, self.values_with(batches)))}]"
        flag, remark = super().flag_for(batches, plain)
        return SkipFlag(flag, f"{remark} In Bridge's config, set {key}.")


class Bridge(core.Megatron):
    name = "bridge"
    family = ""  # It is no fork, and borrows no flags.
    releases = RELEASES
    versions = tuple(RELEASES)
    default_version = "0.6"
    evidence: ClassVar[TrainerSigns] = _Evidence()
    stand_ins = _OWN_KEYS

    def __init__(self, config: Config, version: str) -> None:
        super().__init__(config, version)
        self._ignored = [setting for setting in _SAVED_AND_IGNORED if self.config.known(setting)]
        self.config = self.config.without(_SAVED_AND_IGNORED)

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults = dict(super()._defaults())
        if SPLIT in defaults:
            defaults[SPLIT] = "9999,8,2"  # Bridge's recipes use this.
        unsure = (EVAL_INTERVAL, SEED, SPLIT) if self._is_recorded else (EVAL_INTERVAL,)
        return {setting: word for setting, word in defaults.items() if setting not in unsure}

    def _check_length(self) -> None:
        samples = self.config.known(TRAIN_SAMPLES)
        if samples and known(or_missing(self._ramp_up)):
            raise TrainerStops(
                f"in Bridge {self.version}, --rampup-batch-size needs --train-iters, not "
                "--train-samples"
            )
        # A saved config holds both: the iterations are those that the samples give.
        if self.config.known(TRAIN_ITERS) != known(or_missing(self._train_iters)):
            self._refuse_together(TRAIN_ITERS, TRAIN_SAMPLES)

    def _check_evaluation_batch(self) -> None:
        if EVAL_CONTEXT_PARALLEL not in self.config:
            super()._check_evaluation_batch()

    def _remarks(self) -> Iterator[Finding]:
        yield from super()._remarks()
        for setting in self._ignored:
            yield remarks.saved_and_ignored(setting.name)

    def _global_batch_size(self) -> int:
        if core.STEP_SCHEDULE in self._ignored:  # Bridge takes no batch size from it.
            return self.config.require(GLOBAL_BATCH_SIZE, f"with {core.STEP_SCHEDULE.flag}")
        return super()._global_batch_size()

    def _skipping(self) -> SkipRule:
        rule = super()._skipping()
        if isinstance(rule, ThrownAway):
            return _Skips(**vars(rule))
        return rule

    # Evaluation.

    def _interval(self) -> int | None:
        if self.config[NO_EVAL_INTERVAL] and EVAL_INTERVAL not in self.config:
            return None
        return self.config.require(EVAL_INTERVAL, f"(if it was null, give {NO_EVAL_INTERVAL.flag})")

    def _evaluations_requested(self, train_iters: int) -> int:
        interval = self._interval()
        return train_iters // interval + 1 if interval else 0

    def _evaluation(self, stream: str) -> Evaluation:
        if EVAL_CONTEXT_PARALLEL in self.config:
            raise SettingError(
                f"dist.{EVAL_CONTEXT_PARALLEL.name} is not modelled: evaluations then have other "
                f"data-parallel ranks. {ASK_BY_SAMPLE}"
            )
        return super()._evaluation(stream)

    def _sampler(self, stream: str) -> SamplerRule:
        if stream == "valid":
            return self._cyclic(stream)
        return super()._sampler(stream)
