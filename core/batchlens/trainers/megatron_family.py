"""What Megatron-LM and its forks have in common: batch sizes, requests, samplers and blends."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlens.common.textfiles import read_text
from batchlens.config.config import Affects, Config, Setting, SettingValue
from batchlens.config.kinds import PATH, PATHS, SWITCH, choice, real_number, whole
from batchlens.config.missing import known, or_missing
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    NO_ATTENTION_MASK,
    NODES,
    PROCESSES_PER_NODE,
    RAMPUP_BATCH_SIZE,
    RESET_ATTENTION,
    SEED,
    SEQ_LENGTH,
    SPLIT,
    STREAMS,
    TRAIN_ITERS,
    TRAIN_SAMPLES,
)
from batchlens.errors import MissingSetting, TrainerStops
from batchlens.order import splits
from batchlens.order.blend import MARGIN, weights_of
from batchlens.order.dataset import Dataset, Mixture, WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.plan.rules import (
    BlendRule,
    CyclicRule,
    MakePart,
    Packed,
    Packing,
    RankLayout,
    SamplerRule,
)
from batchlens.schedule.batch_sizes import Resume, Step, Training, lay_out, ramp_up
from batchlens.schedule.evaluations import Evaluation
from batchlens.trainers.base import LoggedArguments, Trainer, TrainerSigns

DATALOADER_TYPE = Setting(
    "dataloader_type",
    choice("single", "cyclic"),
    "read samples in order, or permuted each pass",
    Affects.ORDER,
)
NO_DATA_SHARDING = Setting(
    "no_data_sharding", SWITCH, "with cyclic: one permutation for all ranks", Affects.ORDER
)
ENCODER_SEQ_LENGTH = Setting(
    "encoder_seq_length", SEQ_LENGTH.kind, "used if --seq-length is not given", Affects.ORDER
)
TRAIN_TOKENS = Setting(
    "train_tokens", whole(1, 2**62), "end the run after this many tokens", Affects.SCHEDULE
)
DATA_CACHE_PATH = Setting("data_cache_path", PATH, "the folder of the trainer's index maps")
STREAM_PATHS = {
    stream: Setting(
        f"{stream}_data_path",
        PATHS,
        f"like --data-path, for the {stream} stream only",
        Affects.CORPORA if stream == "train" else Affects.EVALUATION,
        exclusive_group=("data", "by stream"),
    )
    for stream in STREAMS
}
TENSOR_PARALLEL = Setting("tensor_model_parallel_size", whole(1), "ranks that split each layer")
PIPELINE_PARALLEL = Setting(
    "pipeline_model_parallel_size", whole(1), "the number of pipeline stages"
)
CONTEXT_PARALLEL = Setting("context_parallel_size", whole(1), "ranks that split each window")
SEQUENCE_PARALLEL = Setting("ds_sequence_parallel_size", whole(1), "ranks that split each window")
STAGES_FIRST = Setting("use_tp_pp_dp_mapping", SWITCH, "order ranks as tensor, pipeline, data")
LOAD = Setting("load", PATH, "the checkpoint folder that the job loads")
FINETUNE = Setting("finetune", SWITCH, "after loading, count iterations from 0 again")
STREAM_FLAGS = "--train-data-path, --valid-data-path and --test-data-path"
FAMILY: tuple[Setting[Any], ...] = (
    TRAIN_SAMPLES,
    RAMPUP_BATCH_SIZE,
    DATALOADER_TYPE,
    ENCODER_SEQ_LENGTH,
    PROCESSES_PER_NODE,
    NODES,
    TENSOR_PARALLEL,
    PIPELINE_PARALLEL,
    LOAD,
    FINETUNE,
)


_NEGATED: dict[tuple[str, ...], tuple[str, ...]] = {("True",): (), ("False",): ("True",)}


def weighted_paths(words: Sequence[str], flag: str) -> list[tuple[float | None, str]]:
    """Return the weights and prefixes of a list: one prefix, or WEIGHT PREFIX pairs."""
    if len(words) == 1:
        return [(None, words[0])]
    try:
        if len(words) % 2:
            raise ValueError(f"{len(words)} words are not pairs")
        pairs = zip(words[::2], words[1::2], strict=True)
        return [(real_number(weight), path.strip()) for weight, path in pairs]
    except ValueError as error:
        raise TrainerStops(f"{flag} takes one corpus, or WEIGHT CORPUS pairs: {error}") from None


class FamilyEvidence(TrainerSigns):
    always_logged = (SEED, SPLIT, DATALOADER_TYPE, DATA_PARALLEL_SIZE)

    def flags_in_log(self, arguments: LoggedArguments) -> LoggedArguments:
        flags = dict(arguments)
        if flags.get("seq_length"):
            flags.pop("encoder_seq_length", None)
        sharding = flags.get("data_sharding")
        if sharding:
            flags[NO_DATA_SHARDING.name] = _NEGATED.get(sharding, sharding)
        builds_mask = flags.get("create_attention_mask_in_dataloader")
        if builds_mask and flags.get(RESET_ATTENTION.name) == ("True",):  # Or it changes nothing.
            flags[NO_ATTENTION_MASK.name] = _NEGATED.get(builds_mask, builds_mask)
        return flags


@dataclass(frozen=True)
class LegacyBlend(BlendRule):
    as_requested: bool = False
    """Whether the blend is as long as its parts' requests, and not as long as the parts."""

    def requests(self, corpora: Sequence[WeightedCorpus], num_samples: int) -> list[int]:
        weights = splits.plainly_normalised(weights_of(corpora))
        return [math.ceil(num_samples * weight * MARGIN) for weight in weights]

    def mix(
        self, corpora: Sequence[WeightedCorpus], num_samples: int | None, part: MakePart
    ) -> Mixture:
        requests = self.requests(corpora, num_samples or 0)
        parts = list(map(part, corpora, requests))
        shares = splits.normalised(splits.plainly_normalised(weights_of(corpora)))
        length = sum(requests) if self.as_requested else sum(part.length for part in parts)
        return Mixture(parts, shares, length)

    def check_at_start(self, blend: Dataset) -> None:
        if self.as_requested and not blend.length:
            raise TrainerStops("the blend would have no samples, as with --eval-iters 0")


class MegatronFamily(Trainer):
    """The rules of Megatron-LM before Core. Subclasses override what their fork changed."""

    family = "megatron"
    drops_empty_streams = True

    def __init__(self, config: Config, version: str) -> None:
        super().__init__(config, version)
        if not self.config.states(DATA_PARALLEL_SIZE) and PROCESSES_PER_NODE in self.config:
            self.config = self.config.with_values({DATA_PARALLEL_SIZE: self._launched_ranks()})

    def _launched_ranks(self) -> SettingValue:
        """Return the data-parallel size that follows from the launcher's flags."""
        config, launcher = self.config, self.config.values[PROCESSES_PER_NODE]
        sizes = TENSOR_PARALLEL, PIPELINE_PARALLEL, CONTEXT_PARALLEL, SEQUENCE_PARALLEL
        for setting in (s for s in (PROCESSES_PER_NODE, NODES, *sizes) if s in config):
            if not config.known(setting):
                given = config.values[setting]
                why = given.unknown or f"{setting.flag} {given} is not a number"
                return SettingValue(None, ("?",), given.origin, layer=-1, unknown=why)
        world = (config[PROCESSES_PER_NODE] or 1) * (config[NODES] or 1)
        per_copy = math.prod(config.get(size, 1) for size in sizes)
        ranks, spare = divmod(world, per_copy)
        if spare:
            why = f"the launcher starts {world} ranks, and one copy of the model takes {per_copy}"
            return SettingValue(None, ("?",), launcher.origin, layer=-1, unknown=why)
        return SettingValue(
            ranks, (str(ranks),), f"the launcher's ranks ({launcher.origin})", launcher.layer
        )

    def _rank_layout(self) -> RankLayout:
        sharing = TENSOR_PARALLEL, CONTEXT_PARALLEL, SEQUENCE_PARALLEL
        stride = math.prod(self.config.get(setting, 1) for setting in sharing)
        per_copy = stride * self.config.get(PIPELINE_PARALLEL, 1)
        return RankLayout(per_copy if self.config[STAGES_FIRST] else stride, per_copy)

    def _finetune_resets_counts(self) -> bool:
        return False

    def _inherits_counts(self) -> str | None:
        folder = self.config.known(LOAD)
        if not folder and LOAD not in self.config:
            return None
        if self.config.known(FINETUNE):
            if self._finetune_resets_counts():
                return None
            return f"with {FINETUNE.flag}"
        tracker = self.config.locate(folder or "") / "latest_checkpointed_iteration.txt"
        is_release = os.path.isfile(tracker) and read_text(tracker).strip() == "release"
        if folder and is_release:
            return "on loading a release checkpoint"
        return None

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults: dict[Setting[Any], str] = {
            SEED: "1234",
            SPLIT: "969, 30, 1",
            EVAL_ITERS: "100",
            EVAL_INTERVAL: "1000",
            DATALOADER_TYPE: "single",
        }
        length = self.config.known(ENCODER_SEQ_LENGTH)
        if length:
            defaults[SEQ_LENGTH] = str(length)
        return defaults

    def _check_settings(self) -> None:
        self._check_length()
        training = known(or_missing(self._training))
        if training:
            size = [step.size for step in training.steps if not step.threshold][-1]
            if size < 1 or size % self._micro_step:
                raise TrainerStops(
                    f"a batch of {size} is not a multiple of --micro-batch-size × "
                    f"--data-parallel-size = {self._micro_step}"
                )

    def _check_length(self) -> None:
        self._refuse_together(TRAIN_ITERS, TRAIN_SAMPLES)
        if known(or_missing(self._ramp_up)) and TRAIN_ITERS in self.config:
            raise TrainerStops("--rampup-batch-size needs --train-samples, not --train-iters")

    def _refuse_together(self, one: Setting[Any], *others: Setting[Any]) -> None:
        for other in others:
            # A later source replaces an earlier one, so only one source can contradict itself.
            both = self.config.states(one) and self.config.states(other)
            if both and self.config.values[one].layer == self.config.values[other].layer:
                raise TrainerStops(
                    f"{one.flag} and {other.flag} cannot be given together. Leave one out"
                )

    # Batch sizes.

    @property
    def _micro_step(self) -> int:
        """Micro-batch size × data-parallel size. One that is not known counts as 1."""
        micro, ranks = map(self.config.known, (MICRO_BATCH_SIZE, DATA_PARALLEL_SIZE))
        return (micro or 1) * (ranks or 1)

    def _global_batch_size(self) -> int:
        if GLOBAL_BATCH_SIZE in self.config or MICRO_BATCH_SIZE not in self.config:
            return super()._global_batch_size()
        return self._layout("train").micro_step

    def _ramp_up(self) -> tuple[int, ...] | None:
        return self.config[RAMPUP_BATCH_SIZE]

    @cached_property
    def _steps(self) -> list[Step]:
        ramp = self._ramp_up()
        if not ramp:
            return [Step(0, self._global_batch_size())]
        start, increment, samples = ramp
        return ramp_up(start, increment, samples, self._global_batch_size())

    def _training(self) -> Training:
        return Training(tuple(self._steps), self._micro_step)

    def _train_iters(self) -> int | None:
        samples = self.config[TRAIN_SAMPLES]
        if samples is None:
            return self.config[TRAIN_ITERS]
        return self._iterations_for(samples)

    def _iterations_for(self, samples: int) -> int:
        ramp = self._ramp_up()
        iterations, consumed = self._first_past(ramp[2]) if ramp else (0, 0)
        return iterations + (samples - consumed) // self._global_batch_size()

    def _first_past(self, samples: int) -> tuple[int, int]:
        """Return the first iteration after which more samples are consumed, and how many."""
        plain = lay_out(self._steps, Resume())
        iteration = plain.iteration_consuming(samples)
        return iteration, plain.between(iteration, iteration)[0].consumed_after

    def _evaluation(self, stream: str) -> Evaluation:
        eval_iters = self.config.require(EVAL_ITERS)
        periodic = stream == "valid" and eval_iters
        return Evaluation(eval_iters, self._interval() if periodic else None)

    def _interval(self) -> int | None:
        return self.config.require(EVAL_INTERVAL)

    def _evaluations_requested(self, train_iters: int) -> int:
        interval = self.config.require(EVAL_INTERVAL)
        return max(0, train_iters // interval + 1 - self._first_evaluation() // interval)

    def _first_evaluation(self) -> int:
        return 0

    def _evaluation_batch_size(self) -> int:
        return self._global_batch_size()

    def _num_samples(self, stream: str) -> int | None:
        if stream == "test":
            return self.config.require(EVAL_ITERS) * self._evaluation_batch_size()
        if stream == "train":
            samples = self.config[TRAIN_SAMPLES]
            if samples:
                return samples
        train_iters = self._train_iters()
        if train_iters is None:
            raise MissingSetting(
                "--train-iters or --train-samples is needed: the order depends on it"
            )
        if stream == "train":
            return train_iters * self._global_batch_size()
        count = self._evaluations_requested(train_iters)
        return count * self.config.require(EVAL_ITERS) * self._evaluation_batch_size()

    def _sampler(self, stream: str) -> SamplerRule:
        if self.config[DATALOADER_TYPE] == "cyclic":
            return self._cyclic(stream)
        return SamplerRule()

    def _cyclic(self, stream: str) -> SamplerRule:
        layout = self._layout(stream, "for the cyclic sampler")
        return CyclicRule(layout=layout, sharded=not self.config[NO_DATA_SHARDING])

    # Corpora.

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        if DATA_PATH in self.config or not self.config.has_any(*STREAM_PATHS.values()):
            listed = weighted_paths(self.config.require(DATA_PATH), DATA_PATH.flag)
            shares = splits.listed_shares(self.config.require(SPLIT))
            cut = splits.RoundedApart(tuple(shares), STREAMS.index(stream))
            return [WeightedCorpus(path, stream, weight, cut) for weight, path in listed]
        words = self.config[STREAM_PATHS[stream]]
        listed = weighted_paths(words, STREAM_PATHS[stream].flag) if words else []
        return [WeightedCorpus(path, stream, weight) for weight, path in listed]

    def _epoch_rule(self, stream: str) -> EpochRule:
        return EpochRule(separate_below=0.80)

    def _packing(self, stream: str) -> Packing:
        seq_length = self.config.require(SEQ_LENGTH)
        seed = self.config.require(SEED)
        return Packed(seq_length, seed, self._epoch_rule(stream))

    def _blending(self, stream: str) -> BlendRule:
        return LegacyBlend()

    def _cache_folders(self) -> list[Path]:
        path = self.config.known(DATA_CACHE_PATH)
        return [*self.config.map_folders, *([self.config.locate(path)] if path else [])]
