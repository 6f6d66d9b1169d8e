"""What Megatron-LM and its forks have in common: batch sizes, requests, samplers and blends."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import PATH, PATHS, SWITCH, choice, real_number, whole
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    RAMPUP_BATCH_SIZE,
    SEED,
    SEQ_LENGTH,
    SPLIT,
    STREAMS,
    TRAIN_ITERS,
    TRAIN_SAMPLES,
)
from batchlens.errors import MissingSetting, TrainerStops
from batchlens.order import splits
from batchlens.order.blend import MARGIN, BlendedDataset, weights_of
from batchlens.order.dataset import Dataset, WeightedCorpus
from batchlens.order.described_maps import DescribedMaps
from batchlens.order.epochs import EpochRule
from batchlens.order.packed import PackedDataset
from batchlens.order.samplers import Cyclic, Sampler, Sequential
from batchlens.schedule import evaluations
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume, Step, lay_out, ramp_up
from batchlens.trainers.base import LoggedArguments, Trainer

DATALOADER_TYPE = Setting(
    "dataloader_type", choice("single", "cyclic"), "the sampler", Affects.ORDER
)
NO_DATA_SHARDING = Setting(
    "no_data_sharding", SWITCH, "cyclic: ranks share a permutation", Affects.ORDER
)
ENCODER_SEQ_LENGTH = Setting(
    "encoder_seq_length", SEQ_LENGTH.kind, "stands in for --seq-length", Affects.ORDER
)
TRAIN_TOKENS = Setting(
    "train_tokens", whole(1, 2**62), "end after so many tokens", Affects.SCHEDULE
)
DATA_CACHE_PATH = Setting("data_cache_path", PATH, "where the trainer keeps its index maps")
STREAM_PATHS = {
    stream: Setting(
        f"{stream}_data_path",
        PATHS,
        f"the {stream} stream's own corpora",
        Affects.CORPORA if stream == "train" else Affects.EVALUATION,
        exclusive_group=("data", "by stream"),
    )
    for stream in STREAMS
}
FAMILY: tuple[Setting[Any], ...] = (
    TRAIN_SAMPLES,
    RAMPUP_BATCH_SIZE,
    DATALOADER_TYPE,
    ENCODER_SEQ_LENGTH,
)


_NEGATED: dict[tuple[str, ...], tuple[str, ...]] = {("True",): (), ("False",): ("True",)}


def weighted_paths(words: Sequence[str], flag: str) -> list[tuple[float | None, str]]:
    """One prefix, or pairs of a weight and a prefix."""
    if len(words) == 1:
        return [(None, words[0])]
    try:
        if len(words) % 2:
            raise ValueError(f"{len(words)} words are not pairs")
        pairs = zip(words[::2], words[1::2], strict=True)
        return [(real_number(weight), path.strip()) for weight, path in pairs]
    except ValueError as error:
        raise TrainerStops(f"{flag} takes one corpus, or WEIGHT CORPUS pairs: {error}") from None


class MegatronFamily(Trainer):
    """As Megatron-LM behaved before Core. Subclasses override what their fork changed."""

    always_logged = (SEED, SPLIT, DATALOADER_TYPE, DATA_PARALLEL_SIZE)

    @classmethod
    def flags_in_log(cls, arguments: LoggedArguments) -> LoggedArguments:
        flags = dict(arguments)
        if flags.get("seq_length"):
            flags.pop("encoder_seq_length", None)
        if sharding := flags.get("data_sharding"):
            flags[NO_DATA_SHARDING.name] = _NEGATED.get(sharding, sharding)
        return flags

    def defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {
            SEED: "1234",
            SPLIT: "969, 30, 1",
            EVAL_ITERS: "100",
            EVAL_INTERVAL: "1000",
            DATALOADER_TYPE: "single",
        }
        if length := self.config.known(ENCODER_SEQ_LENGTH):
            defaults[SEQ_LENGTH] = str(length)
        return defaults

    def check_settings(self) -> None:
        self.refuse_together(TRAIN_ITERS, TRAIN_SAMPLES)
        with suppress(MissingSetting):
            if self.ramp_up and TRAIN_ITERS in self.config:
                raise TrainerStops("--rampup-batch-size needs --train-samples, not --train-iters")
            size = [step.size for step in self.steps_taken if not step.threshold][-1]
            if size < 1 or size % self.micro_step:
                raise TrainerStops(
                    f"a batch of {size} is not a multiple of --micro-batch-size × "
                    f"--data-parallel-size = {self.micro_step}"
                )

    def refuse_together(self, one: Setting[Any], *others: Setting[Any]) -> None:
        for other in others:
            both = self.config.states(one) and self.config.states(other)
            if both and self.config.values[one].layer == self.config.values[other].layer:
                raise TrainerStops(f"{one.flag} and {other.flag} cannot be given together")

    # Batch sizes.

    @property
    def micro_step(self) -> int:
        """Micro-batch size × ranks, or as much of it as is known."""
        return (self.config.known(MICRO_BATCH_SIZE) or 1) * (
            self.config.known(DATA_PARALLEL_SIZE) or 1
        )

    def require_seating(self, purpose: str) -> tuple[int, int]:
        return self.config.require(MICRO_BATCH_SIZE, purpose), self.config.require(
            DATA_PARALLEL_SIZE
        )

    @property
    def global_batch_size(self) -> int:
        if GLOBAL_BATCH_SIZE in self.config or MICRO_BATCH_SIZE not in self.config:
            return super().global_batch_size
        return math.prod(self.require_seating(""))

    @property
    def ramp_up(self) -> tuple[int, ...] | None:
        return self.config[RAMPUP_BATCH_SIZE]

    @cached_property
    def steps(self) -> list[Step]:
        if not self.ramp_up:
            return [Step(0, self.global_batch_size)]
        start, increment, samples = self.ramp_up
        return ramp_up(start, increment, samples, self.global_batch_size)

    @property
    def steps_taken(self) -> list[Step]:
        """The sizes that iterations really have. The run's length is worked out from `steps`."""
        return self.steps

    @cached_property
    def train_iters(self) -> int | None:
        samples = self.config[TRAIN_SAMPLES]
        return self.config[TRAIN_ITERS] if samples is None else self.iterations_for(samples)

    def iterations_for(self, samples: int) -> int:
        iterations, consumed = self.first_past(self.ramp_up[2]) if self.ramp_up else (0, 0)
        return iterations + (samples - consumed) // self.global_batch_size

    def first_past(self, samples: int) -> tuple[int, int]:
        """The first iteration to take the consumed samples past these, and that count."""
        plain = lay_out(self.steps, Resume())
        iteration = plain.iteration_consuming(samples)
        return iteration, plain.between(iteration, iteration)[0].consumed_after

    def training(self, resume: Resume) -> BatchSchedule:
        schedule = lay_out(self.steps_taken, resume, self.micro_step)
        if self.train_iters is None:
            return schedule
        if self.train_iters <= schedule.last:
            return BatchSchedule(schedule.between(0, self.train_iters))
        return schedule

    def evaluations(self, stream: str, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        if not self.config.require(EVAL_ITERS):
            return BatchSchedule([], "with --eval-iters 0 no evaluation runs")
        if stream == "test":
            return evaluations.closing(training, self.evaluation_samples)
        interval, samples = self.config.require(EVAL_INTERVAL), self.evaluation_samples
        first = self.first_evaluation
        return evaluations.periodic(training, interval, samples, resume.consumed, first)

    def evaluation_samples(self, batch_size: int) -> int:
        return self.config.require(EVAL_ITERS) * batch_size

    @property
    def first_evaluation(self) -> int:
        return 0

    @property
    def evaluation_batch_size(self) -> int:
        return self.global_batch_size

    def num_samples(self, stream: str) -> int | None:
        if stream == "test":
            return self.config.require(EVAL_ITERS) * self.evaluation_batch_size
        if stream == "train" and (samples := self.config[TRAIN_SAMPLES]):
            return samples
        if self.train_iters is None:
            raise MissingSetting(
                "--train-iters or --train-samples is needed: the order depends on it"
            )
        if stream == "train":
            return self.train_iters * self.global_batch_size
        interval = self.config.require(EVAL_INTERVAL)
        count = max(0, self.train_iters // interval + 1 - self.first_evaluation // interval)
        return count * self.config.require(EVAL_ITERS) * self.evaluation_batch_size

    def sampler(self, stream: str) -> Sampler:
        if self.config[DATALOADER_TYPE] != "cyclic" or not (dataset := self.dataset(stream)):
            return Sequential()
        micro, ranks = self.seating(stream) or self.require_seating("for the cyclic sampler")
        return Cyclic(dataset.length, micro, ranks, not self.config[NO_DATA_SHARDING])

    def deciding(self, stream: str) -> dict[str, object]:
        cyclic = self.config.known(DATALOADER_TYPE) == "cyclic"
        seating = {"the micro-batch size and ranks": self.seating(stream)} if cyclic else {}
        return {**super().deciding(stream), **seating}

    # Corpora.

    def portions(self, stream: str) -> list[WeightedCorpus]:
        if DATA_PATH in self.config or not self.config.has_any(*STREAM_PATHS.values()):
            listed = weighted_paths(self.config.require(DATA_PATH), DATA_PATH.flag)
            shares = splits.listed_shares(self.config.require(SPLIT))
            cut = partial(splits.rounded_apart, shares, STREAMS.index(stream))
            return [WeightedCorpus(path, stream, weight, cut) for weight, path in listed]
        words = self.config[STREAM_PATHS[stream]]
        listed = weighted_paths(words, STREAM_PATHS[stream].flag) if words else []
        return [WeightedCorpus(path, stream, weight) for weight, path in listed]

    def epoch_rule(self, stream: str) -> EpochRule:
        return EpochRule(separate_below=0.80)

    def part(self, stream: str, listed: WeightedCorpus, num_samples: int | None) -> PackedDataset:
        corpus = self.corpus(listed.path)
        return PackedDataset(listed, corpus, num_samples, self.shuffling, self.epoch_rule(stream))

    def build(self, stream: str, num_samples: int | None) -> Dataset | None:
        portions = self.portions(stream)
        if portions[0].weight is None:
            return self.part(stream, portions[0], num_samples)
        weights, requests = self.divide(portions, num_samples or 0)
        parts = [self.part(stream, *asked) for asked in zip(portions, requests, strict=True)]
        return BlendedDataset(parts, splits.normalised(weights), self.blend_length(parts))

    def divide(
        self, portions: list[WeightedCorpus], num_samples: int
    ) -> tuple[list[float], list[int]]:
        """A blend's weights, normalised once, and what each of its parts is asked for."""
        weights = splits.plainly_normalised(weights_of(portions))
        return weights, [math.ceil(num_samples * weight * MARGIN) for weight in weights]

    def blend_length(self, parts: list[PackedDataset]) -> int:
        return sum(part.length for part in parts)

    def check_data(self, stream: str) -> None:
        super().check_data(stream)
        dataset = self.unchecked_dataset(stream) if stream == "train" else None
        for part in dataset.parts if dataset else ():
            _ = part.length  # Its last epoch may fail an assertion, though no sample is of it.

    @cached_property
    def described_maps(self) -> DescribedMaps:
        return DescribedMaps(self.config.known(SPLIT), self.prefix)

    @cached_property
    def cache_folders(self) -> list[Path]:
        path = self.config.known(DATA_CACHE_PATH)
        return [*self.config.map_folders, *([self.config.locate(path)] if path else [])]
