"""EleutherAI's GPT-NeoX, which trained Pythia."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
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
from batchlens.config.missing import Missing, known, or_missing
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    SEED,
    SEQ_LENGTH,
    SPLIT,
    STREAMS,
    TOKENIZER_TYPE,
    TRAIN_ITERS,
    TRAINER_PYTHON,
)
from batchlens.errors import TrainerStops
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order import splits
from batchlens.order.blend import MARGIN, weights_of
from batchlens.order.dataset import Mixture, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.order.map_search import MapSearch, PlainlyNamedMaps
from batchlens.order.samplers import Sampler, Sequential, Wrapping, check_fills_micro_step
from batchlens.order.trainer_maps import PartLabel
from batchlens.plan.rules import (
    BlendRule,
    DocumentAligned,
    MakePart,
    MicroBatchLayout,
    Packed,
    Packing,
    RankLayout,
    SamplerRule,
)
from batchlens.plan.run_plan import Passes
from batchlens.schedule.batch_schedule import BatchSchedule, Ending
from batchlens.schedule.batch_sizes import Resume, Step, Training
from batchlens.schedule.evaluations import Evaluation
from batchlens.trainers.base import LoggedArguments, Trainer, TrainerSigns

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
BY_DOCUMENTS = Setting(
    "weight_by_num_documents", SWITCH, "weight corpora by their numbers of documents", ORDER
)
ALPHA = Setting("weighted_sampler_alpha", REAL, "the exponent of --weight-by-num-documents", ORDER)
PACKING = Setting(
    "pack_impl",
    choice("packed", "pack_until_overflow", "unpacked"),
    "how documents are packed into windows",
    ORDER,
)
ALLOW_CHOPPED = Setting("allow_chopped", SWITCH, "keep documents longer than a window", ORDER)
TRAIN_EPOCHS = Setting(
    "train_epochs",
    whole(1),
    "the run's length in epochs",
    SCHEDULE,
    exclusive_group=("length", "epochs"),
)
ACCUMULATION = Setting(
    "gradient_accumulation_steps",
    one("N", lambda word: DERIVED if word in ("null", "None") else whole_number(word, 1)),
    "micro-steps in an iteration",
    SCHEDULE,
)
GPUS = Setting(
    "global_num_gpus",
    whole(1),
    "the number of GPUs in the whole job",
    SCHEDULE,
    exclusive_group=("ranks", "GPUs"),
)
PIPE_PARALLEL = Setting("pipe_parallel_size", whole(), "the number of pipeline stages", SCHEDULE)
MODEL_PARALLEL = Setting("model_parallel_size", whole(), "ranks that split each layer", SCHEDULE)


@dataclass(frozen=True)
class Release:
    alpha: str = "0.3"
    settings: tuple[Setting[Any], ...] = ()
    wraps: bool = False
    """Whether a loader starts again at the end of its stream."""


RELEASES = {
    "1.0": Release(),
    "2.0": Release(),
    "newest": Release(
        alpha="1.0",
        settings=(PACKING, ALLOW_CHOPPED, TRAIN_EPOCHS, *LABEL_PATHS.values()),
        wraps=True,
    ),
}


class _Evidence(TrainerSigns):
    def version_in_log(self, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if not arguments:
            return "" if "lm_loss" in iteration_line else None
        if DATA_PATHS["train"].name not in arguments and GPUS.name not in arguments:
            return None
        if PACKING.name in arguments:
            return "newest"
        if "gas" in arguments and "curriculum_learning" not in arguments:
            return "1.0"
        return "2.0"

    def flags_in_log(self, arguments: LoggedArguments) -> LoggedArguments:
        """Drop the weights of 1.0 that NeoX fills in: they would not fit other corpora."""
        even = [s.name for s in WEIGHTS.values() if set(arguments.get(s.name, ())) == {"1.0"}]
        return {**arguments, **dict.fromkeys(even, ())}

    def owns_index_maps(self, label: PartLabel) -> bool:
        numbered = re.fullmatch(r"(train|valid|test)_\d+", label.name)
        return label.naming == "plain" and bool(label.packing or numbered)


@dataclass(frozen=True)
class _Blend(BlendRule):
    alpha: float | None
    """Set where the weights follow from the corpora's numbers of documents."""
    compensated: bool

    @property
    def weighs_by_size(self) -> bool:
        return self.alpha is not None

    def mix(
        self, corpora: Sequence[WeightedCorpus], num_samples: int | None, part: MakePart
    ) -> Mixture:
        if self.alpha is None:
            weights = splits.plainly_normalised(weights_of(corpora), self.compensated)
        else:
            weights = self._by_documents([len(part(c, None).corpus) for c in corpora], self.alpha)
        requests = [num_samples and math.ceil(num_samples * w * MARGIN) for w in weights]
        parts = list(map(part, corpora, requests))
        length = sum(max(0, part.length - 1) for part in parts)
        return Mixture(parts, splits.normalised(weights), length, wraps=True)

    def _by_documents(self, counts: list[int], alpha: float) -> list[float]:
        normalised = partial(splits.plainly_normalised, compensated=self.compensated)
        try:
            sizes = normalised(counts)
            powers = normalised([size**alpha for size in sizes])
            weights = [power * (1 - size) for power, size in zip(powers, sizes, strict=True)]
            return normalised(normalised(weights))
        except ArithmeticError:
            raise TrainerStops(f"{ALPHA.name} {alpha} gives no usable weights") from None


@dataclass(frozen=True, kw_only=True)
class _WrappingRule(SamplerRule):
    micro_step: int

    def over(self, loader_length: Callable[[], int | Missing]) -> Sampler:
        # Without the corpus, assume that the loader never wraps. With train_iters it rarely does.
        length = known(loader_length())
        if length is None:
            return Sequential()
        check_fills_micro_step(length, self.micro_step)
        return Wrapping(length // self.micro_step * self.micro_step)


class _Training(Training):
    counts_samples = False

    def schedule(
        self, resume: Resume, train_iters: int | None, sampler: Callable[[], Sampler]
    ) -> BatchSchedule:
        # The place in the loader follows from the iteration, not from a count of samples.
        size = self.steps[0].size
        resume = Resume(resume.iteration, resume.iteration * size)
        schedule = super().schedule(resume, train_iters, sampler)
        period = sampler().period if resume.iteration else None
        if not (period and resume.consumed % period):
            return schedule
        why = (
            f"the job resumed after iteration {resume.iteration:,} wraps round to where it began, "
            "which is not modelled"
        )
        return schedule.until(-(-resume.consumed // period) * period // size, Ending(why))


@dataclass(frozen=True, kw_only=True)
class _Evaluation(Evaluation):
    accumulation: int
    micro_step: int

    counts_samples = False

    def start(self, resume: Resume) -> int:
        """Return the place that NeoX derives from the iteration, miscounted in micro-steps."""
        evaluations = resume.iteration * self.accumulation // (self.interval or 1)
        return evaluations * self.eval_iters * self.micro_step


class NeoX(Trainer):
    name = "neox"
    versions = tuple(RELEASES)
    default_version = "newest"
    evidence = _Evidence()
    drops_empty_streams = True

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        batch = ACCUMULATION, GPUS, PIPE_PARALLEL, MODEL_PARALLEL
        data = *DATA_PATHS.values(), *WEIGHTS.values(), BY_DOCUMENTS, ALPHA
        return (*data, *batch, *RELEASES[version].settings)

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {
            SEED: "1234",
            SPLIT: "969, 30, 1",
            EVAL_ITERS: "100",
            EVAL_INTERVAL: "1000",
            ACCUMULATION: "1",
            ALPHA: RELEASES[self.version].alpha,
            TOKENIZER_TYPE: "GPT2BPETokenizer",
        }
        if PACKING in RELEASES[self.version].settings:
            defaults |= {PACKING: "packed", ALLOW_CHOPPED: "true"}
        return defaults

    def _check_settings(self) -> None:
        config = self.config
        listed = [setting for setting in DATA_PATHS.values() if setting in config]
        if listed and (len(listed) < len(STREAMS) or DATA_PATH in config):
            raise TrainerStops(
                "GPT-NeoX takes either data_path, or all three of train_data_paths, "
                "valid_data_paths and test_data_paths"
            )
        if self._pack_impl == "unpacked" and not all(s in config for s in LABEL_PATHS.values()):
            raise TrainerStops("pack_impl unpacked needs label corpora for all three streams")
        if TRAIN_EPOCHS in config:
            uneven = any(weight != 1 for weight in config[WEIGHTS["train"]] or ())
            weighted = uneven or config[BY_DOCUMENTS]
            if TRAIN_ITERS in config or self._pack_impl != "packed" or weighted:
                raise TrainerStops(
                    "train_epochs cannot go with train_iters, another pack_impl, "
                    "weight_by_num_documents or a train weight other than 1"
                )

    def _remarks(self) -> Iterator[Finding]:
        if TRAIN_EPOCHS in self.config:
            yield remarks.replayed_epochs()
        if self._pack_impl != "packed" and DATA_PATH in self.config:
            yield remarks.splits_read_training_data(self._pack_impl)

    # Batch sizes.

    def _ranks(self) -> int:
        gpus = None if self.config.states(DATA_PARALLEL_SIZE) else self.config[GPUS]
        if not gpus:
            return self.config.require(DATA_PARALLEL_SIZE)
        per_copy = (self.config[PIPE_PARALLEL] or 1) * (self.config[MODEL_PARALLEL] or 1)
        if gpus % per_copy:
            raise TrainerStops(
                f"{gpus} GPUs are not a multiple of pipe_parallel_size × model_parallel_size = "
                f"{per_copy}"
            )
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
            return micro * (steps or 1) * self._ranks(), steps or 1
        steps = steps or (total // micro // self._ranks() if micro else 1)
        ranks = known(or_missing(self._ranks))
        if ranks:  # Without them nothing can be checked, or need be.
            micro = micro or total // ranks // steps
            if total != micro * steps * ranks:
                raise TrainerStops(
                    f"train_batch_size {total} is not micro-batch {micro} × {steps} accumulation "
                    f"steps × --data-parallel-size {ranks}"
                )
        if total % steps:
            raise TrainerStops(f"train_batch_size {total} does not divide into {steps} steps")
        return total, steps

    def _factor_changed(self) -> bool:
        """Return whether a later source changed a factor of the global batch size."""
        logged = GLOBAL_BATCH_SIZE in self.config and self.config.values[GLOBAL_BATCH_SIZE].implied
        factors = (MICRO_BATCH_SIZE, *((ACCUMULATION, DATA_PARALLEL_SIZE, GPUS) if logged else ()))
        return any(self.config.overrides(factor, GLOBAL_BATCH_SIZE) for factor in factors)

    def _global_batch_size(self) -> int:
        return self._batch[0]

    def _rank_layout(self) -> RankLayout:
        stride = self.config[MODEL_PARALLEL] or 1
        return RankLayout(stride, stride * (self.config[PIPE_PARALLEL] or 1))

    def _micro_step(self) -> int:
        return self._batch[0] // self._batch[1]

    def _layout(self, stream: str, purpose: str = "") -> MicroBatchLayout:
        return MicroBatchLayout(self._micro_step() // self._ranks(), self._ranks())

    def _train_iters(self) -> int | Passes | None:
        epochs = self.config[TRAIN_EPOCHS]
        if epochs:
            return Passes(epochs, self._micro_step(), accumulation=self._batch[1])
        return self.config[TRAIN_ITERS]

    def _num_samples(self, stream: str) -> int | None:
        if TRAIN_EPOCHS in self.config:
            return None
        if stream == "test":
            return self.config.require(EVAL_ITERS) * self._global_batch_size()
        iterations = self.config.require(
            TRAIN_ITERS, "(or --train-epochs): the order depends on it"
        )
        if stream == "valid":
            evaluated = iterations // self.config.require(EVAL_INTERVAL) + 1
            iterations = evaluated * self.config.require(EVAL_ITERS)
        return iterations * self._global_batch_size()

    def _training(self) -> Training:
        return _Training((Step(0, self._global_batch_size()),))

    def _evaluation(self, stream: str) -> Evaluation:
        return _Evaluation(
            self.config.require(EVAL_ITERS),
            self.config.require(EVAL_INTERVAL) if stream == "valid" else None,
            accumulation=self._batch[1],
            micro_step=self._micro_step(),
        )

    def _sampler(self, stream: str) -> SamplerRule:
        # Only a blend reports its whole length to the loader.
        unreported = 0 if DATA_PATHS[stream] in self.config else 1
        if RELEASES[self.version].wraps:
            step = known(or_missing(self._micro_step))
            if step:
                return _WrappingRule(unreported, micro_step=step)
        return SamplerRule(unreported)

    # Corpora.

    @property
    def _pack_impl(self) -> str:
        return self.config[PACKING] or "packed"

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        if DATA_PATHS[stream] not in self.config:
            words = self.config.require(DATA_PATH)
            if len(words) != 1:
                raise TrainerStops("data_path takes one corpus: list several in train_data_paths")
            shares = splits.listed_shares(self.config.require(SPLIT), self._compensated)
            cut = splits.RoundedApart(tuple(shares), STREAMS.index(stream))
            return [WeightedCorpus(words[0], stream, cut=cut)]
        paths = self.config.require(DATA_PATHS[stream])
        weights = self._for_each_corpus(WEIGHTS[stream], paths) or [1.0] * len(paths)
        labels = self._for_each_corpus(LABEL_PATHS[stream], paths) or [None] * len(paths)
        return [
            WeightedCorpus(path, f"{stream}_{i}", weights[i], labels=labels[i])
            for i, path in enumerate(paths)
        ]

    def _for_each_corpus(
        self, setting: Setting[Any], paths: Sequence[object]
    ) -> Sequence[Any] | None:
        """Return a list that pairs with the corpora by position."""
        values: Sequence[Any] | None = self.config[setting]
        if values and len(values) != len(paths):
            raise TrainerStops(f"{setting.name} has {len(values)} entries for {len(paths)} corpora")
        return values

    def _blending(self, stream: str) -> BlendRule:
        weights = [listed.weight or 0.0 for listed in known(self.corpora(stream)) or ()]
        if self.config[BY_DOCUMENTS] and len(weights) > 1:
            return _Blend(self.config.require(ALPHA), self._compensated)
        sums_differ = splits.compensated_sum(weights) != splits.plain_sum(weights)
        return _Blend(None, self._compensated and sums_differ)

    @property
    def _compensated(self) -> bool:
        """Whether the trainer's Python adds floats with compensation."""
        return (self.config.known(TRAINER_PYTHON) or (3, 11)) >= (3, 12)

    def _packing(self, stream: str) -> Packing:
        seq_length = self.config.require(SEQ_LENGTH)
        seed = self.config.require(SEED)
        if self._pack_impl == "packed":
            return Packed(seq_length, seed, EpochRule())
        chopped = bool(self.config[ALLOW_CHOPPED])
        return DocumentAligned(seq_length, seed, self._pack_impl == "unpacked", chopped)

    def _maps(self) -> MapSearch:
        suffix = f"_{self._pack_impl}pi{'_ac' if self.config[ALLOW_CHOPPED] else ''}"
        return PlainlyNamedMaps(self.config.map_folders, suffix if PACKING in self.config else "")
