"""NeMo 2's PreTrainingDataModule: Megatron Core's datasets under Lightning's loop."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from batchlens.config.config import Affects, Config, Setting
from batchlens.config.kinds import choice, one, real_number, whole, whole_number
from batchlens.config.missing import Missing, known, need, or_missing
from batchlens.config.settings import (
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    NODES,
    PROCESSES_PER_NODE,
    RAMPUP_BATCH_SIZE,
    SEED,
    SEQ_LENGTH,
    SPLIT,
    TRAIN_ITERS,
    TRAIN_SAMPLES,
    TRAINER_VERSION,
)
from batchlens.errors import MissingSetting, SettingError, TrainerStops
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order.dataset import WeightedCorpus
from batchlens.order.samplers import Sampler, Wrapping
from batchlens.plan.rules import SamplerRule
from batchlens.schedule.batch_schedule import BatchSchedule, Ending, IterationRange
from batchlens.schedule.batch_sizes import Resume, Training
from batchlens.schedule.evaluations import Evaluation
from batchlens.trainers import megatron as core
from batchlens.trainers import megatron_family as family
from batchlens.trainers import unmodelled
from batchlens.trainers.base import ASK_BY_SAMPLE, TrainerSigns, another_name


def _count_or_fraction(word: str) -> float:
    """Return an int or a float as typed: to Lightning, 1 is one batch and 1.0 a whole epoch."""
    if "." not in word:
        return whole_number(word)
    fraction = real_number(word)
    if not 0 <= fraction < 2**32:
        raise ValueError(f"{word} is out of range")
    return fraction


_BATCHES, _EVALUATION = one("N", _count_or_fraction), Affects.EVALUATION
VAL_INTERVAL = Setting("val_check_interval", _BATCHES, "the same as --eval-interval", _EVALUATION)
VAL_BATCHES = Setting("limit_val_batches", _BATCHES, "the same as --eval-iters", _EVALUATION)
TEST_BATCHES = Setting(
    "limit_test_batches", _BATCHES, "batches to build the test stream for", _EVALUATION
)
REQUESTS = {
    "train": Setting(
        "num_train_samples", whole(1), "samples to build the train stream for", Affects.SCHEDULE
    ),
    "valid": Setting(
        "num_val_samples", whole(), "samples to build the valid stream for", _EVALUATION
    ),
    "test": Setting(
        "num_test_samples", whole(), "samples to build the test stream for", _EVALUATION
    ),
}
_REQUEST_FACTORS: tuple[Setting[Any], ...] = (
    *(TRAIN_ITERS, GLOBAL_BATCH_SIZE, VAL_INTERVAL, VAL_BATCHES),
    REQUESTS["train"],
)
BLEND_SIZES = Setting(
    "blend_sizes", choice("0.10", "0.11"), "size blends as this Megatron Core does"
)
_OWN_KEYS: Mapping[Setting[Any], Setting[Any]] = {
    another_name("paths", DATA_PATH): DATA_PATH,
    another_name("max_steps", TRAIN_ITERS): TRAIN_ITERS,
    another_name("index_mapping_dir", family.DATA_CACHE_PATH): family.DATA_CACHE_PATH,
    another_name("devices", PROCESSES_PER_NODE): PROCESSES_PER_NODE,
    another_name("num_nodes", NODES): NODES,
}
DEFAULTS: Mapping[Setting[Any], str] = {
    SEED: "1234",
    SEQ_LENGTH: "2048",
    SPLIT: "900,50,50",
    MICRO_BATCH_SIZE: "4",
    GLOBAL_BATCH_SIZE: "8",
    TEST_BATCHES: "1.0",
}
RAMP_UP_FAULT = "NeMo stops at each new size, and miscounts the samples when it resumes"

_FROM_2_0 = (
    *_OWN_KEYS,
    *family.STREAM_PATHS.values(),
    family.DATA_CACHE_PATH,
    VAL_INTERVAL,
    VAL_BATCHES,
    TEST_BATCHES,
    BLEND_SIZES,
    PROCESSES_PER_NODE,
    NODES,
    family.TENSOR_PARALLEL,
    family.PIPELINE_PARALLEL,
    family.CONTEXT_PARALLEL,
    family.STAGES_FIRST,
    family.DATALOADER_TYPE,
    RAMPUP_BATCH_SIZE,  # Only to be refused, with the reason.
)
_FROM_2_1 = (*_FROM_2_0, *REQUESTS.values(), TRAIN_SAMPLES)
RELEASES = {
    "2.0": replace(core.RELEASES["0.9"], settings=_FROM_2_0),
    "2.1": replace(core.RELEASES["0.10"], settings=_FROM_2_1),
    # Later releases of Core change nothing that NeMo uses.
    **dict.fromkeys(
        ("2.2", "2.3", "2.4", "2.5", "2.6", "2.7"),
        replace(core.RELEASES["0.11"], settings=_FROM_2_1),
    ),
}


class _Evidence(TrainerSigns):
    must_be_named = True
    has_flags = False

    def allows(self, version: str, config: Config) -> bool:
        sizes = config.reading([BLEND_SIZES]).known(BLEND_SIZES)
        return not sizes or RELEASES[version].blends_by_target == (sizes == "0.11")


@dataclass(frozen=True)
class _OneEpoch(Training):
    """Training that ends where the train stream runs out."""

    length: int | None = None

    def over(self, train_length: Callable[[], int | Missing]) -> Training:
        return replace(self, length=known(train_length()))

    def schedule(
        self, resume: Resume, train_iters: int | None, sampler: Callable[[], Sampler]
    ) -> BatchSchedule:
        schedule = super().schedule(resume, train_iters, sampler)
        if self.length is None:
            return schedule
        why = (
            f"the train stream of {self.length:,} samples runs out there. NeMo then silently "
            "starts again at the sample where the job began, which depends on the restarts"
        )
        left = max(0, self.length - resume.consumed) // self.steps[0].size
        if resume.iteration and not resume.consumed:  # It resumed after the stream ran out.
            left = 0
        return schedule.until(resume.iteration + left, Ending(why))


@dataclass(frozen=True, kw_only=True)
class _Validation(Evaluation):
    """An evaluation after every `interval` iterations, and one where the train stream ends."""

    counts_samples = False
    closes_the_run = False
    train_length: int = 0

    def over(self, train_length: Callable[[], int | Missing]) -> Evaluation:
        return replace(self, train_length=need(train_length()))

    def schedule(self, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        if not (self.eval_iters and self.interval):
            return BatchSchedule([], Ending("with limit_val_batches 0 no evaluation runs"))
        evaluations = self._periodic(training, 0, self.interval)
        if training.ranges:
            trained = training.ranges[-1]
            ends_epoch = trained.positions.stop + trained.size > self.train_length
            last = trained.last
            if ends_epoch and last % self.interval:
                at = evaluations[-1].positions.stop if evaluations else 0
                evaluations.append(IterationRange(last, 1, self._samples(trained), at, at, last))
        return BatchSchedule(evaluations, training.ending)


@dataclass(frozen=True)
class _NeverRead(Evaluation):
    def schedule(self, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        return BatchSchedule([], Ending(f"NeMo's pre-training never reads it. {ASK_BY_SAMPLE}"))


@dataclass(frozen=True, kw_only=True)
class _SameSamples(SamplerRule):
    """Every evaluation reads the first samples of the stream."""

    count: int

    def over(self, loader_length: Callable[[], int | Missing]) -> Sampler:
        length = known(loader_length())
        if length is not None and length < self.count:
            raise SettingError(
                f"An evaluation takes {self.count:,} samples, and the valid stream has only "
                f"{length:,}. That is not modelled. {ASK_BY_SAMPLE}"
            )
        return Wrapping(self.count)


class NeMo(core.Megatron):
    name = "nemo"
    family = ""  # It is no fork, and borrows no flags.
    releases = RELEASES
    versions = tuple(RELEASES)
    default_version = "2.7"
    evidence: ClassVar[TrainerSigns] = _Evidence()
    first_step = 0
    step_name = "global_step"
    stand_ins: ClassVar[Mapping[Setting[Any], Setting[Any]]] = {
        **_OWN_KEYS,
        EVAL_INTERVAL: VAL_INTERVAL,
        EVAL_ITERS: VAL_BATCHES,
        TRAIN_SAMPLES: REQUESTS["train"],
    }

    def __init__(self, config: Config, version: str) -> None:
        super().__init__(config, version)
        if not self._shares_one_list:
            self.config = self.config.without([SPLIT])
        # A later log or checkpoint that states no request must not inherit an earlier one's.
        if self.config.values[SEED].implied:
            earlier = [s for s in REQUESTS.values() if self.config.overrides(SEED, s)]
            self.config = self.config.without(earlier)
        for stream in ("train", "valid"):
            if self._flags_outgrow_request(stream):
                self.config = self.config.without([REQUESTS[stream]])

    def _flags_outgrow_request(self, stream: str) -> bool:
        """A log prints the requests that NeMo worked out. A longer run would have larger ones."""
        request = self.config.values.get(REQUESTS[stream])
        flags = (self.config.values[s] for s in _REQUEST_FACTORS if self.config.states(s))
        has_flags = any(not flag.implied for flag in flags)
        return bool(request and request.implied and has_flags and self._shortfall(stream))

    def _shortfall(self, stream: str) -> int:
        """Return by how many samples a stated request is below what the run needs."""
        stated = self.config.known(REQUESTS[stream])
        needed = known(or_missing(partial(self._request, stream)))
        if stated is None or needed is None:
            return 0
        return max(0, needed - stated)

    @property
    def _release(self) -> core.Release:
        sizes = self.config.known(BLEND_SIZES)
        if not sizes or self.config.overrides(TRAINER_VERSION, BLEND_SIZES):
            return super()._release
        return replace(super()._release, blends_by_target=sizes == "0.11")

    def _defaults(self) -> Mapping[Setting[Any], str]:
        unsure = (GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE, SEQ_LENGTH) if self._is_recorded else ()
        return {setting: word for setting, word in DEFAULTS.items() if setting not in unsure}

    def _remarks(self) -> Iterator[Finding]:
        sizes = self.config.known(BLEND_SIZES)
        if sizes and self._release.blends_by_target != (sizes == "0.11"):
            origin = self.config.values[BLEND_SIZES].origin
            yield remarks.other_blend_sizes(origin, sizes, self.version)

    def _check_settings(self) -> None:
        given = self.config.values.get(RAMPUP_BATCH_SIZE)
        if given:
            raise unmodelled.not_modelled(RAMPUP_BATCH_SIZE.name, given, RAMP_UP_FAULT)
        given = self.config.values.get(family.DATALOADER_TYPE)
        if given and given.value != "single":
            why = f"NeMo's {given} sampler reads in another order than single"
            raise unmodelled.not_modelled(family.DATALOADER_TYPE.name, given, why)
        super()._check_settings()

    def _check_length(self) -> None:
        for stream, setting in REQUESTS.items():
            given = self.config.values.get(setting)
            # NeMo accepted a recorded request, whatever another job's checkpoint says.
            if not given or given.implied:
                continue
            short = self._shortfall(stream)
            if short:
                raise TrainerStops(
                    f"{setting.flag} {given} is below the {given.value + short:,} samples that "
                    "the run needs. Raise it, or leave it out"
                )

    # Training.

    def _global_batch_size(self) -> int:
        return self.config.require(GLOBAL_BATCH_SIZE)

    def _training(self) -> Training:
        return _OneEpoch(tuple(self._steps), self._micro_step)

    def _train_iters(self) -> int | None:
        return self.config[TRAIN_ITERS] or self._iterations_requested()

    def _iterations_requested(self) -> int | None:
        samples = self.config[REQUESTS["train"]]
        if samples:
            return samples // self._global_batch_size()
        return self.config[TRAIN_ITERS]

    def _num_samples(self, stream: str) -> int | None:
        if stream == "valid":
            self._refuse_fractions()
        stated = self.config[REQUESTS[stream]]
        return self._request(stream) if stated is None else stated

    def _request(self, stream: str) -> int:
        """Return the samples that the trainer's own settings ask for."""
        size = self._global_batch_size()
        if stream == "test":
            return int(self.config.require(TEST_BATCHES) * size)
        iterations = self._iterations_requested() if stream == "valid" else None
        if iterations is None:
            iterations = self.config.require(TRAIN_ITERS, "(max_steps): the order depends on it")
        if stream == "train":
            return iterations * size
        evaluations = iterations // self._interval() + 1
        return evaluations * self._count(VAL_BATCHES) * size

    # Evaluation.

    def _refuse_fractions(self) -> None:
        for setting in (VAL_BATCHES, VAL_INTERVAL):
            fraction = self.config.known(setting)
            if isinstance(fraction, float):
                raise MissingSetting(
                    f"{setting.name} {fraction} (from {self.config.values[setting].origin}) is a "
                    "fraction of an epoch, which is not modelled. The train stream can still be "
                    f"read. If you know the number of batches, give {setting.flag} N"
                )

    def _count(self, setting: Setting[float]) -> int:
        self._refuse_fractions()
        return int(self.config.require(setting, "for evaluations: NeMo does not log it"))

    def _interval(self) -> int:
        interval = self._count(VAL_INTERVAL)
        if not interval:
            raise MissingSetting(f"{VAL_INTERVAL.flag} must be above 0")
        return interval

    def _evaluation(self, stream: str) -> Evaluation:
        if stream == "test":
            return _NeverRead(0, None)
        return _Validation(self._count(VAL_BATCHES), self._interval(), self._global_batch_size())

    def _sampler(self, stream: str) -> SamplerRule:
        count = known(or_missing(lambda: self._count(VAL_BATCHES) * self._global_batch_size()))
        if stream == "valid" and count:
            return _SameSamples(count=count)
        return SamplerRule()

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        corpora = super()._corpora(stream)
        if len(corpora) == 1:
            return [replace(corpora[0], weight=None)]
        return corpora
