"""EleutherAI's GPT-NeoX, which trained Pythia."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from operator import mul
from typing import Any

from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import (
    PATHS,
    REAL,
    SWITCH,
    Kind,
    choice,
    one,
    real_number,
    several,
    whole,
    whole_number,
)
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    SEED,
    SPLIT,
    STREAMS,
    TOKENIZER_TYPE,
    TRAIN_ITERS,
)
from batchlens.errors import DataError, MissingSetting, TrainerStops
from batchlens.order import splits
from batchlens.order.blend import MARGIN, BlendedDataset, weights_of
from batchlens.order.dataset import Dataset, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.order.packed import PackedDataset
from batchlens.order.samplers import Sampler, Sequential, Wrapping
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.trainer_maps import MapFiles, PartLabel
from batchlens.order.unbroken import UnpackedDataset, UntilOverflowDataset
from batchlens.schedule import evaluations
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume, Step, lay_out
from batchlens.trainers.base import LoggedArguments, Trainer

ORDER, SCHEDULE = Affects.ORDER, Affects.SCHEDULE
DERIVED = 0
"""An explicit null for the accumulation steps, which then follow from the other sizes."""


def _for_each_stream(name: str, kind: Kind[Any], help: str) -> dict[str, Setting[Any]]:
    return {
        stream: Setting(
            f"{stream}_{name}",
            kind,
            f"the {stream} stream's {help}",
            Affects.CORPORA if stream == "train" else Affects.EVALUATION,
            exclusive_group=("data", "lists"),
        )
        for stream in STREAMS
    }


DATA_PATHS = _for_each_stream("data_paths", PATHS, "corpora")
WEIGHTS = _for_each_stream("data_weights", several("X", real_number, r"[\d.e+-]+"), "weights")
LABEL_PATHS = _for_each_stream("label_data_paths", PATHS, "label corpora")
BY_DOCUMENTS = Setting("weight_by_num_documents", SWITCH, "weights follow the sizes", ORDER)
ALPHA = Setting("weighted_sampler_alpha", REAL, "the exponent for that", ORDER)
PACKING = Setting(
    "pack_impl", choice("packed", "pack_until_overflow", "unpacked"), "the packing", ORDER
)
ALLOW_CHOPPED = Setting("allow_chopped", SWITCH, "keep documents longer than a window", ORDER)
TRAIN_EPOCHS = Setting(
    "train_epochs", whole(1), "length in epochs", SCHEDULE, exclusive_group=("length", "epochs")
)
ACCUMULATION = Setting(
    "gradient_accumulation_steps",
    one("N", lambda word: DERIVED if word in ("null", "None") else whole_number(word, 1)),
    "micro-steps in an iteration",
    SCHEDULE,
)
GPUS = Setting(
    "global_num_gpus", whole(1), "all the job's GPUs", SCHEDULE, exclusive_group=("ranks", "GPUs")
)
PIPE_PARALLEL = Setting("pipe_parallel_size", whole(), "pipeline stages", SCHEDULE)
MODEL_PARALLEL = Setting("model_parallel_size", whole(), "tensor-parallel size", SCHEDULE)


@dataclass(frozen=True)
class Release:
    alpha: str = "0.3"
    settings: tuple[Setting[Any], ...] = ()
    wraps: bool = False


RELEASES = {
    "1.0": Release(),
    "2.0": Release(),
    "newest": Release("1.0", (PACKING, ALLOW_CHOPPED, TRAIN_EPOCHS, *LABEL_PATHS.values()), True),
}


class NeoX(Trainer):
    name = "neox"
    versions = tuple(RELEASES)
    default_version = "newest"
    signs = frozenset({"train_micro_batch_size_per_gpu", "train_batch_size"})

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        batch = ACCUMULATION, GPUS, PIPE_PARALLEL, MODEL_PARALLEL
        data = *DATA_PATHS.values(), *WEIGHTS.values(), BY_DOCUMENTS, ALPHA
        return (*data, *batch, *RELEASES[version].settings)

    @classmethod
    def version_in_log(cls, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if not arguments:
            return "" if "lm_loss" in iteration_line else None
        if DATA_PATHS["train"].name not in arguments and GPUS.name not in arguments:
            return None
        if PACKING.name in arguments:
            return "newest"
        return "1.0" if "gas" in arguments and "curriculum_learning" not in arguments else "2.0"

    @classmethod
    def flags_in_log(cls, arguments: LoggedArguments) -> LoggedArguments:
        """Weights of 1.0 are filled in, and must not get in the way of another list of corpora."""
        even = [s.name for s in WEIGHTS.values() if set(arguments.get(s.name, ())) == {"1.0"}]
        return {**arguments, **dict.fromkeys(even, ())}

    @classmethod
    def wrote(cls, label: PartLabel) -> bool:
        numbered = re.fullmatch(r"(train|valid|test)_\d+", label.name)
        return label.naming == "plain" and bool(label.packing or numbered)

    @property
    def release(self) -> Release:
        return RELEASES[self.version]

    def defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {
            SEED: "1234",
            SPLIT: "969, 30, 1",
            EVAL_ITERS: "100",
            EVAL_INTERVAL: "1000",
            ACCUMULATION: "1",
            ALPHA: self.release.alpha,
            TOKENIZER_TYPE: "GPT2BPETokenizer",
        }
        if PACKING in self.release.settings:
            defaults |= {PACKING: "packed", ALLOW_CHOPPED: "true"}
        return defaults

    def check_settings(self) -> None:
        listed = [setting for setting in DATA_PATHS.values() if setting in self.config]
        if listed and (len(listed) < len(STREAMS) or DATA_PATH in self.config):
            raise TrainerStops(
                "it takes either data_path, or all three of train_data_paths, valid_data_paths "
                "and test_data_paths"
            )
        if self._packing == "unpacked" and not all(s in self.config for s in LABEL_PATHS.values()):
            raise TrainerStops("pack_impl unpacked needs label corpora for all three streams")
        if TRAIN_EPOCHS in self.config:
            uneven = any(weight != 1 for weight in self.config[WEIGHTS["train"]] or ())
            weighted = uneven or self.config[BY_DOCUMENTS]
            if TRAIN_ITERS in self.config or self._packing != "packed" or weighted:
                raise TrainerStops(
                    "train_epochs cannot go with train_iters, another pack_impl, "
                    "weight_by_num_documents or a train weight other than 1"
                )
        with suppress(MissingSetting):
            _ = self._batch

    def remarks(self) -> Iterator[str]:
        if TRAIN_EPOCHS in self.config:
            yield (
                "train_epochs replays the first epoch in the same order, and blends corpora with "
                "equal weights."
            )
        if self._packing != "packed" and DATA_PATH in self.config:
            yield (
                f"With {self._packing}, the valid and test splits read the start of the corpus, "
                "which is training data."
            )

    # Batch sizes.

    @property
    def _ranks(self) -> int:
        if self.config.states(DATA_PARALLEL_SIZE) or not (gpus := self.config[GPUS]):
            return self.config.require(DATA_PARALLEL_SIZE)
        per_copy = (self.config[PIPE_PARALLEL] or 1) * (self.config[MODEL_PARALLEL] or 1)
        if gpus % per_copy:
            raise TrainerStops(f"{gpus} GPUs do not divide into copies of the model of {per_copy}")
        return gpus // per_copy

    @cached_property
    def _batch(self) -> tuple[int, int]:
        """The global batch size, and the accumulation steps."""
        total, micro = self.config[GLOBAL_BATCH_SIZE], self.config[MICRO_BATCH_SIZE]
        steps = self.config.require(ACCUMULATION)
        # A size given later is meant to change the one that follows from it.
        if self.config.overrides(GLOBAL_BATCH_SIZE, MICRO_BATCH_SIZE):
            micro = None
        elif micro and self._factor_changed():
            total = None
        if total is None:
            micro = micro or self.config.require(GLOBAL_BATCH_SIZE)
            return micro * (steps or 1) * self._ranks, steps or 1
        steps = steps or (total // micro // self._ranks if micro else 1)
        with suppress(MissingSetting):  # Without the ranks it cannot be checked, and need not be.
            micro = micro or total // self._ranks // steps
            if total != micro * steps * self._ranks:
                raise TrainerStops(
                    f"train_batch_size {total} is not micro-batch {micro} × {steps} accumulation "
                    f"steps × --data-parallel-size {self._ranks}"
                )
        if total % steps:
            raise TrainerStops(f"train_batch_size {total} does not divide into {steps} steps")
        return total, steps

    def _factor_changed(self) -> bool:
        logged = GLOBAL_BATCH_SIZE in self.config and self.config.values[GLOBAL_BATCH_SIZE].implied
        factors = (MICRO_BATCH_SIZE, *((ACCUMULATION, DATA_PARALLEL_SIZE, GPUS) if logged else ()))
        return any(self.config.overrides(factor, GLOBAL_BATCH_SIZE) for factor in factors)

    @property
    def global_batch_size(self) -> int:
        return self._batch[0]

    @property
    def _loader_step(self) -> int:
        return self._batch[0] // self._batch[1]

    def seating(self, stream: str) -> tuple[int, int] | None:
        with suppress(MissingSetting):
            return self._loader_step // self._ranks, self._ranks
        return None

    def loader_length(self, dataset: Dataset) -> int:
        return dataset.length if isinstance(dataset, BlendedDataset) else dataset.length - 1

    def _loader_steps(self, stream: str) -> int:
        dataset = self.dataset(stream)
        if not dataset or self.loader_length(dataset) < self._loader_step:
            raise TrainerStops(f"the {stream} stream cannot fill one micro-step")
        return self.loader_length(dataset) // self._loader_step

    @cached_property
    def train_iters(self) -> int | None:
        if epochs := self.config[TRAIN_EPOCHS]:
            return self._loader_steps("train") * epochs // self._batch[1]
        return self.config[TRAIN_ITERS]

    def num_samples(self, stream: str) -> int | None:
        if TRAIN_EPOCHS in self.config:
            return None
        if stream == "test":
            return self.config.require(EVAL_ITERS) * self.global_batch_size
        iterations = self.config.require(
            TRAIN_ITERS, "(or --train-epochs): the order depends on it"
        )
        if stream == "valid":
            evaluated = iterations // self.config.require(EVAL_INTERVAL) + 1
            iterations = evaluated * self.config.require(EVAL_ITERS)
        return iterations * self.global_batch_size

    def training(self, resume: Resume) -> BatchSchedule:
        # The place in the loader follows from the iteration, not from a count of samples.
        resume = Resume(resume.iteration, resume.iteration * self.global_batch_size)
        schedule = lay_out([Step(0, self.global_batch_size)], resume)
        if self.train_iters is not None:
            schedule = schedule.until(self.train_iters)
        sampler = self.sampler("train") if resume.iteration else None
        if isinstance(sampler, Wrapping) and resume.consumed % sampler.period:
            wrap = -(-resume.consumed // sampler.period) * sampler.period
            return schedule.until(
                wrap // self.global_batch_size,
                f"the job resumed after iteration {resume.iteration:,} wraps round to where it "
                "began, which is not modelled",
            )
        return schedule

    def evaluations(self, stream: str, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        batches, interval = self.config.require(EVAL_ITERS), self.config.require(EVAL_INTERVAL)
        if not batches:
            return BatchSchedule([], "with eval_iters 0 no evaluation runs")
        samples = partial(mul, batches)
        if stream == "test":
            return evaluations.closing(training, samples)
        # A resumed job works its place out from the iteration, and counts micro-steps for that.
        position = resume.iteration * self._batch[1] // interval * batches * self._loader_step
        return evaluations.periodic(training, interval, samples, position)

    def sampler(self, stream: str) -> Sampler:
        if self.release.wraps:
            # Without the corpus, take the loader to last: with train_iters it all but always does.
            with suppress(MissingSetting, DataError):
                return Wrapping(self._loader_steps(stream) * self._loader_step)
        return Sequential()

    # Corpora.

    @property
    def _packing(self) -> str:
        return self.config[PACKING] or "packed"

    def portions(self, stream: str) -> list[WeightedCorpus]:
        if DATA_PATHS[stream] not in self.config:
            if len(words := self.config.require(DATA_PATH)) != 1:
                raise TrainerStops("data_path takes one corpus: list several in train_data_paths")
            shares = splits.listed_shares(self.config.require(SPLIT))
            cut = partial(splits.rounded_apart, shares, STREAMS.index(stream))
            return [WeightedCorpus(words[0], stream, cut=cut)]
        paths = self.config.require(DATA_PATHS[stream])
        weights = self._beside(WEIGHTS[stream], paths) or [1.0] * len(paths)
        return [WeightedCorpus(path, f"{stream}_{i}", weights[i]) for i, path in enumerate(paths)]

    def _beside(self, setting: Setting[Any], paths: Sequence[object]) -> Sequence[Any] | None:
        """A list that pairs with the corpora by position."""
        values: Sequence[Any] | None = self.config[setting]
        if values and len(values) != len(paths):
            raise TrainerStops(f"{setting.name} has {len(values)} entries for {len(paths)} corpora")
        return values

    def build(self, stream: str, num_samples: int | None) -> Dataset | None:
        portions = self.portions(stream)
        if portions[0].weight is None:
            return self._part(portions[0], num_samples, None)
        weights = splits.plainly_normalised(self._weights(portions))
        labels = self._beside(LABEL_PATHS[stream], portions) or [None] * len(portions)
        parts = [
            self._part(listed, num_samples and math.ceil(num_samples * weight * MARGIN), label)
            for listed, weight, label in zip(portions, weights, labels, strict=True)
        ]
        length = sum(max(0, part.length - 1) for part in parts)
        return BlendedDataset(parts, splits.normalised(weights), length, wraps=True)

    def _weights(self, portions: list[WeightedCorpus]) -> list[float]:
        if not self.config[BY_DOCUMENTS]:
            return weights_of(portions)
        if len(portions) == 1:
            return [1.0]
        try:
            sizes = splits.plainly_normalised([len(self.corpus(p.path)) for p in portions])
            powers = splits.plainly_normalised(
                [size ** self.config.require(ALPHA) for size in sizes]
            )
            weights = [power * (1 - size) for power, size in zip(powers, sizes, strict=True)]
            return splits.plainly_normalised(weights)
        except ArithmeticError:
            raise TrainerStops(f"{ALPHA.name} gives no usable weights") from None

    def _part(
        self, listed: WeightedCorpus, num_samples: int | None, labels: str | None
    ) -> ShuffledDataset:
        corpus = self.corpus(listed.path)
        part: ShuffledDataset
        if self._packing == "packed":
            part = PackedDataset(listed, corpus, num_samples, self.shuffling, EpochRule())
        else:
            packing = UnpackedDataset if self._packing == "unpacked" else UntilOverflowDataset
            chopped = bool(self.config[ALLOW_CHOPPED])
            part = packing(listed, corpus, num_samples or 0, self.shuffling, chopped)
        if labels:
            part.labels = self.corpus(labels)
            if (len(part.labels), part.labels.stored_tokens) != (len(corpus), corpus.stored_tokens):
                raise DataError(f"the labels in {labels} do not have the lengths of {listed.path}")
        return part

    def find_maps(self, part: ShuffledDataset) -> MapFiles | None:
        suffix = f"_{self._packing}pi{'_ac' if self.config[ALLOW_CHOPPED] else ''}"
        return self.plainly_named_maps(part, suffix if PACKING in self.config else "")
