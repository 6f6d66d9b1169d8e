"""NVIDIA's Megatron Core, releases 0.4 to 0.19."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import Ints, ints
from batchlens.common.textfiles import read_json, read_text
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import NUMBERS, PATH, REAL, SWITCH, is_number, text, whole
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    EVAL_ITERS,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    RAMPUP_BATCH_SIZE,
    RECOMPUTE,
    SEQ_LENGTH,
    SPLIT,
    STREAMS,
)
from batchlens.errors import MissingSetting, SettingError, TrainerStops
from batchlens.order import splits
from batchlens.order.blend import MARGIN, BlendedDataset, weights_of
from batchlens.order.dataset import Dataset, WeightedCorpus
from batchlens.order.packed import PackedDataset
from batchlens.order.shuffled import ShuffledDataset
from batchlens.order.trainer_maps import MapFiles, PartLabel
from batchlens.schedule import skips
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume, Step, by_tokens
from batchlens.text.loading import TokenizerHabits
from batchlens.trainers.base import LoggedArguments
from batchlens.trainers.megatron_family import (
    DATA_CACHE_PATH,
    FAMILY,
    NO_DATA_SHARDING,
    STREAM_PATHS,
    MegatronFamily,
    weighted_paths,
)

ORDER, CORPORA = Affects.ORDER, Affects.CORPORA
SCHEDULE, EVALUATION = Affects.SCHEDULE, Affects.EVALUATION
_BATCH = GLOBAL_BATCH_SIZE.kind

RENORMALIZE = Setting("renormalize_blend_weights", SWITCH, "shares follow the requests", ORDER)
DECREASE = Setting("decrease_batch_size_if_needed", SWITCH, "round batches down to fit", SCHEDULE)
DATA_ARGS = Setting(
    "data_args_path", PATH, "--data-path, from a file", CORPORA, exclusive_group=("data", "file")
)
PER_SPLIT_ARGS = Setting(
    "per_split_data_args_path",
    PATH,
    "each stream's corpora, as JSON",
    CORPORA,
    exclusive_group=("data", "json"),
)
TO_SKIP = Setting("iterations_to_skip", NUMBERS, "throw these batches away", SCHEDULE)
SKIPS_FROM = Setting(
    "skips_count_from", whole(0, 1), "0 or 1, for a commit between releases", SCHEDULE
)
SURPLUS = Setting("mid_level_dataset_surplus", REAL, "a blend's margin", ORDER)
FULL_VALIDATION = Setting("full_validation", SWITCH, "evaluate on the whole stream", EVALUATION)
SEVERAL_VALID = Setting(
    "multiple_validation_sets", SWITCH, "a stream for each valid corpus", EVALUATION
)
STEP_SCHEDULE = Setting(
    "step_batch_size_schedule",
    text("'TOKENS:SIZE ...'"),
    "batch sizes by tokens",
    SCHEDULE,
    exclusive_group=("batch", "steps"),
)
EVAL_BATCH = Setting("eval_global_batch_size", _BATCH, "an evaluation's batch", EVALUATION)
EVAL_MICRO_BATCH = Setting("eval_micro_batch_size", _BATCH, "its micro-batch", EVALUATION)
FIRST_EVALUATION = Setting("start_eval_at_iter", whole(), "no evaluation before this", EVALUATION)


@dataclass(frozen=True)
class Release:
    mark: str = "context_parallel_size"
    """The argument that first appears in its logs."""
    settings: tuple[Setting[Any], ...] = (
        *FAMILY,
        *STREAM_PATHS.values(),
        NO_DATA_SHARDING,
        DATA_CACHE_PATH,
    )
    cumulative_split: bool = False
    stream_lists: str = "ignore the split"
    unweighted_blends: bool = False
    checks_blends: bool = False
    short_ramp_ups: bool = False
    blends_by_target: bool = False
    first_skippable: int = 0
    needs_eval_interval: bool = False
    ramps_up: bool = True
    tokenizers: TokenizerHabits = TokenizerHabits()  # noqa: RUF009


def _releases() -> dict[str, Release]:
    """Each row holds until a later one changes it."""
    rows: list[tuple[str, tuple[Setting[Any], ...], dict[str, Any]]] = [
        ("mock_data", (), {"cumulative_split": True, "stream_lists": "fail"}),
        ("create_attention_mask_in_dataloader", (), {}),
        ("num_dataset_builder_threads", (), {"unweighted_blends": True, "checks_blends": True}),
        ("rotary_base", (), {"stream_lists": "exclude the split"}),
        (DECREASE.name, (RENORMALIZE, DECREASE), {"short_ramp_ups": True}),
        (DATA_ARGS.name, (DATA_ARGS, PER_SPLIT_ARGS), {}),
        ("attention_backend", (RENORMALIZE,), {"blends_by_target": True}),
        (TO_SKIP.name, (TO_SKIP, SKIPS_FROM), {}),
        (SURPLUS.name, (SURPLUS,), {}),
        (FULL_VALIDATION.name, (FULL_VALIDATION, SEVERAL_VALID), {}),
        ("perform_rl_step", (), {"tokenizers": TokenizerHabits(ends_with_eos=True)}),
        ("phase_transition_iterations", (), {"needs_eval_interval": True}),
        ("use_mup", (), {"first_skippable": 1}),
        (
            STEP_SCHEDULE.name,
            (STEP_SCHEDULE, EVAL_BATCH, EVAL_MICRO_BATCH, FIRST_EVALUATION),
            {"ramps_up": False, "tokenizers": TokenizerHabits(True, null_eod_inside=True)},
        ),
        ("dataloader_inter_document_masking", (), {}),
    ]

    def following(before: Release, row: tuple[str, tuple[Setting[Any], ...], Any]) -> Release:
        mark, toggled, changes = row  # A setting that is named again goes away.
        both = (*before.settings, *toggled)
        settings = tuple(setting for setting in both if both.count(setting) == 1)
        return replace(before, mark=mark, settings=settings, **changes)

    releases = accumulate(rows, following, initial=Release())
    return {f"0.{minor}": release for minor, release in enumerate(releases, 4)}


RELEASES = _releases()
_Mix = tuple[list[PackedDataset], list[float], int]
"""A blend's parts, their shares, and its length."""


class Megatron(MegatronFamily):
    name = "megatron"
    versions = tuple(RELEASES)
    default_version = versions[-1]
    signs = frozenset({"context_parallel_size", "num_dataset_builder_threads", "attention_backend"})
    most_corpora = limits.BLEND_CORPORA

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return RELEASES[version].settings

    @classmethod
    def version_in_log(cls, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if Release.mark not in arguments or "data_impl" in arguments:
            return None
        if stated := re.match(r"\d+\.\d+", "".join(arguments.get("Megatron-Core version", ()))):
            return stated[0]
        marked = [version for version, release in RELEASES.items() if release.mark in arguments]
        # A commit between releases that still has this flag sizes its blends the old way.
        between = RENORMALIZE.name in arguments and RELEASES[marked[-1]].blends_by_target
        return "0.10" if between else marked[-1]

    @classmethod
    def flags_in_log(cls, arguments: LoggedArguments) -> LoggedArguments:
        flags = dict(super().flags_in_log(arguments))
        if flags.get(STEP_SCHEDULE.name):
            flags[GLOBAL_BATCH_SIZE.name] = ()
        defaults = {EVAL_BATCH: GLOBAL_BATCH_SIZE, EVAL_MICRO_BATCH: MICRO_BATCH_SIZE}
        for filled_in, default in defaults.items():
            if flags.get(filled_in.name) == arguments.get(default.name):
                flags[filled_in.name] = ()
        return flags

    @classmethod
    def flags_in_lines(cls, flags: LoggedArguments, version: str, logged: Ints) -> LoggedArguments:
        """A skipped iteration prints no line, so one that did shows the other way of counting."""
        words = flags.get(TO_SKIP.name, ())
        values = [int(word) for word in words if word.isdecimal() and len(word) < 16]
        if not values or version not in RELEASES:
            return {}
        possible = [n for n in (0, 1) if not np.isin(logged, ints(values) + 1 - n).any()]
        other = 1 - RELEASES[version].first_skippable
        return {SKIPS_FROM.name: (str(other),)} if possible == [other] else {}

    @classmethod
    def wrote(cls, label: PartLabel) -> bool:
        return label.naming in ("dataset_path", "path_prefix")

    @property
    def release(self) -> Release:
        return RELEASES[self.version]

    @property
    def tokenizer_habits(self) -> TokenizerHabits:
        return self.release.tokenizers

    def defaults(self) -> Mapping[Setting[Any], str]:
        defaults = dict(super().defaults())
        if self.release.stream_lists == "exclude the split" and DATA_PATH not in self.config:
            del defaults[SPLIT]
        if self.release.needs_eval_interval:
            del defaults[EVAL_INTERVAL]
        return defaults

    def check_settings(self) -> None:
        self.refuse_together(STEP_SCHEDULE, GLOBAL_BATCH_SIZE)
        if self.config.known(DECREASE):
            self.refuse_together(STEP_SCHEDULE, DECREASE)
        super().check_settings()
        self.refuse_together(DATA_PATH, DATA_ARGS, *STREAM_PATHS.values())
        self.refuse_together(PER_SPLIT_ARGS, *STREAM_PATHS.values())
        if not self._shares_one_list and self.release.stream_lists == "fail":
            raise TrainerStops(
                f"--train-data-path and its fellows always fail in release {self.version}"
            )
        if not self._shares_one_list and self.release.stream_lists == "exclude the split":
            self.refuse_together(SPLIT, PER_SPLIT_ARGS, *STREAM_PATHS.values())
        with suppress(MissingSetting):
            checked = EVAL_BATCH in self.release.settings
            if checked and self.evaluation_batch_size % self._evaluation_step:
                raise TrainerStops(
                    f"{EVAL_BATCH.flag} ({self.evaluation_batch_size}) is not a multiple of "
                    f"{EVAL_MICRO_BATCH.flag} × --data-parallel-size = {self._evaluation_step}"
                )

    def remarks(self) -> Iterator[str]:
        if RAMPUP_BATCH_SIZE in self.config and not self.release.ramps_up:
            yield (
                f"Release {self.version} accepts --rampup-batch-size and ignores it: the batch is "
                "full from the start."
            )
        if self.config.known(TO_SKIP):
            which = "iteration V" if self._skips_from else "iteration V + 1, not V"
            yield (
                f"{TO_SKIP.flag} V throws away the batch of {which}; the other iterations "
                "keep theirs."
            )
        if self.config.known(FULL_VALIDATION) and not self.config.known(SEVERAL_VALID):
            yield (
                f"{FULL_VALIDATION.flag} fails at the first evaluation without "
                f"{SEVERAL_VALID.flag}."
            )

    # Batch sizes.

    @property
    def ramp_up(self) -> tuple[int, ...] | None:
        return super().ramp_up if self.release.ramps_up else None

    @property
    def global_batch_size(self) -> int:
        if STEP_SCHEDULE in self.config:
            return math.prod(self.require_seating(f"with {STEP_SCHEDULE.flag}"))
        return super().global_batch_size

    @cached_property
    def steps(self) -> list[Step]:
        if not (schedule := self.config[STEP_SCHEDULE]):
            return super().steps
        return by_tokens(schedule, self.config.require(SEQ_LENGTH, f"with {STEP_SCHEDULE.flag}"))

    @property
    def steps_taken(self) -> list[Step]:
        if not self.config[DECREASE]:
            return self.steps
        unit = math.prod(self.require_seating(f"with {DECREASE.flag}"))
        return [Step(threshold, size // unit * unit) for threshold, size in self.steps]

    def iterations_for(self, samples: int) -> int:
        if STEP_SCHEDULE in self.config:
            return self.first_past(samples - 1)[0]
        if not (self.ramp_up and self.release.short_ramp_ups):
            return super().iterations_for(samples)
        iterations, consumed = self.first_past(min(self.ramp_up[2], samples))
        return iterations + max(0, samples - consumed) // self.global_batch_size

    @property
    def _skips_from(self) -> int:
        return self.config.get(SKIPS_FROM, self.release.first_skippable)

    def training(self, resume: Resume) -> BatchSchedule:
        shift = 1 - self._skips_from
        iterations = [value + shift for value in self.config[TO_SKIP] or ()]
        return skips.throw_away(super().training(resume), iterations)

    def skip_advice(self, batches: list[int], schedule: BatchSchedule) -> tuple[str | None, str]:
        if TO_SKIP not in self.release.settings:
            return super().skip_advice(batches, schedule)
        shift = 1 - self._skips_from
        values = sorted({*(self.config[TO_SKIP] or ()), *(batch - shift for batch in batches)})
        counting = f"In release {self.version} this flag counts from {self._skips_from}."
        return f"{TO_SKIP.flag} {' '.join(map(str, values))}", counting

    # Evaluation.

    @property
    def evaluation_batch_size(self) -> int:
        return self.config[EVAL_BATCH] or self.global_batch_size

    @property
    def _evaluation_step(self) -> int:
        micro = self.config.known(EVAL_MICRO_BATCH) or self.config.known(MICRO_BATCH_SIZE)
        return (micro or 1) * (self.config.known(DATA_PARALLEL_SIZE) or 1)

    @property
    def first_evaluation(self) -> int:
        return self.config[FIRST_EVALUATION] or 0

    def evaluation_samples(self, batch_size: int) -> int:
        micro_steps = self.evaluation_batch_size // self._evaluation_step
        return self.config.require(EVAL_ITERS) * micro_steps * self._evaluation_step

    def evaluations(self, stream: str, training: BatchSchedule, resume: Resume) -> BatchSchedule:
        if stream == "valid" and self.config[FULL_VALIDATION]:
            raise SettingError(
                f"when {FULL_VALIDATION.flag} reads what is not modelled: ask by sample id"
            )
        return super().evaluations(stream, training, resume)

    def seating(self, stream: str) -> tuple[int, int] | None:
        seating = super().seating(stream)
        if stream == "train" or not seating:
            return seating
        return self.config[EVAL_MICRO_BATCH] or seating[0], seating[1]

    def num_samples(self, stream: str) -> int | None:
        return (
            None
            if stream == "valid" and self.config[FULL_VALIDATION]
            else super().num_samples(stream)
        )

    # Corpora.

    @property
    def _shares_one_list(self) -> bool:
        by_stream = self.config.has_any(PER_SPLIT_ARGS, *STREAM_PATHS.values())
        return DATA_PATH in self.config or DATA_ARGS in self.config or not by_stream

    def _words(self, stream: str) -> Sequence[str]:
        if file := self.config[DATA_ARGS]:
            if not (words := read_text(self.config.locate(file)).split()):
                raise TrainerStops(f"{file} names no corpus")
            return words
        if self._shares_one_list:
            return self.config.require(DATA_PATH, "(without it the trainer reads mock data)")
        if not (file := self.config[PER_SPLIT_ARGS]):
            return self.config[STREAM_PATHS[stream]] or ()
        lists = read_json(self.config.locate(file))
        if not (isinstance(lists, dict) and set(STREAMS) <= set(lists)):
            raise TrainerStops(f"{file} must be an object with the keys train, valid and test")
        listed = lists[stream] or []
        return list(map(str, listed)) if isinstance(listed, list) else str(listed).split()

    def portions(self, stream: str) -> list[WeightedCorpus]:
        if not (words := self._words(stream)):
            return []
        paired = len(words) % 2 == 0 and all(map(is_number, words[::2]))
        listed: list[tuple[float | None, str]] = [(None, word.strip()) for word in words]
        if paired or not self.release.unweighted_blends:
            listed = weighted_paths(words, "the list of corpora")
        if not self._shares_one_list:
            lone = len(listed) == 1 and self.release.unweighted_blends
            return [
                WeightedCorpus(path, stream, None if lone else weight) for weight, path in listed
            ]
        shares = splits.core_shares(self.config.require(SPLIT, f"with {DATA_ARGS.flag}"))
        number = STREAMS.index(stream)
        together = self.release.cumulative_split
        cut = partial(splits.rounded_together if together else splits.rounded_apart, shares, number)
        return [
            WeightedCorpus(path, stream, weight, cut) for weight, path in listed if shares[number]
        ]

    def has_stream(self, stream: str) -> bool:
        return bool(self.listed_portions(stream))

    def _is_several_sets(self, stream: str) -> bool:
        apart = stream == "valid" and self.config[SEVERAL_VALID] and not self._shares_one_list
        return bool(apart) and len(self.portions(stream)) > 1

    def dataset(self, stream: str) -> Dataset | None:
        if self._is_several_sets(stream):
            raise SettingError(f"{SEVERAL_VALID.flag} with several valid corpora is not modelled")
        return super().dataset(stream)

    def build(self, stream: str, num_samples: int | None) -> Dataset | None:
        portions = self.portions(stream)
        if portions[0].weight is None and len(portions) == 1:
            return self.part(stream, portions[0], num_samples)
        blend = self._unweighted if portions[0].weight is None else self._weighted
        parts, shares, length = blend(stream, portions, num_samples)
        folders = [] if self.config[RECOMPUTE] else self.cache_folders
        stored = self.described_maps.of_blend(len(parts), shares, length, folders)
        return BlendedDataset(parts, shares, length, stored)

    def _unweighted(
        self, stream: str, portions: list[WeightedCorpus], num_samples: int | None
    ) -> _Mix:
        parts = [self.part(stream, listed, None) for listed in portions]
        lengths = [part.length for part in parts]
        if 0 in lengths:
            raise TrainerStops(f"{parts[lengths.index(0)]} is too short for one window")
        length = sum(lengths) if num_samples is None else min(num_samples, sum(lengths))
        return parts, splits.normalised(lengths), length

    def _weighted(
        self, stream: str, portions: list[WeightedCorpus], num_samples: int | None
    ) -> _Mix:
        if num_samples is None:
            raise TrainerStops(f"{FULL_VALIDATION.flag} cannot be used with a weighted blend")
        weights = splits.normalised(weights_of(portions))
        if not all(weights):
            raise TrainerStops("every weight of a blend must be above 0")
        if self.release.blends_by_target:
            surplus = self.config.get(SURPLUS, 0.005)
            sizes = [math.ceil(num_samples * weight) for weight in weights]
            requests = [math.ceil(size * (1 + surplus)) for size in sizes]
        else:
            sizes = requests = [math.ceil(num_samples * weight * MARGIN) for weight in weights]
            if self.config[RENORMALIZE] and num_samples:
                weights = [size / sum(sizes) for size in sizes]
        parts = [self.part(stream, *asked) for asked in zip(portions, requests, strict=True)]
        return parts, splits.normalised(weights), sum(sizes)

    def check_data(self, stream: str) -> None:
        super().check_data(stream)
        if self.release.checks_blends and not self._is_several_sets(stream):
            dataset = self.unchecked_dataset(stream)
            if isinstance(dataset, BlendedDataset) and (
                overruns := dataset.overruns(dataset.length)
            ):
                raise TrainerStops(f"in the {stream} stream, {overruns[0]}")

    def find_maps(self, part: ShuffledDataset) -> MapFiles | None:
        own = part.corpus.prefix / "cache" / "GPTDataset_indices"
        folders = self.cache_folders + ([] if DATA_CACHE_PATH in self.config else [own])
        naming = "dataset_path" if self.release.cumulative_split else "path_prefix"
        return self.described_maps.of_part(part, folders, own, lambda label: label.naming == naming)
