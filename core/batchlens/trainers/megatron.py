"""NVIDIA's Megatron Core, releases 0.4 to 0.19, and the main branch that calls itself 0.20."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from batchlens.common import limits
from batchlens.common.arrays import Ints, ints
from batchlens.common.textfiles import read_json, read_text
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import NUMBERS, PATH, REAL, SWITCH, choice, is_number, text, whole
from batchlens.config.missing import Missing, known, or_missing
from batchlens.config.settings import (
    DATA_PARALLEL_SIZE,
    DATA_PATH,
    EVAL_INTERVAL,
    GLOBAL_BATCH_SIZE,
    MICRO_BATCH_SIZE,
    RAMPUP_BATCH_SIZE,
    SEQ_LENGTH,
    SPLIT,
    STREAMS,
)
from batchlens.errors import DataError, SettingError, TrainerStops
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order import splits
from batchlens.order.blend import MARGIN, weights_of
from batchlens.order.dataset import CorpusDataset, Dataset, Mixture, WeightedCorpus
from batchlens.order.map_search import DescribedMaps, MapSearch
from batchlens.order.trainer_maps import PartLabel
from batchlens.plan.rules import BlendRule, MakePart, MicroBatchLayout
from batchlens.plan.run_plan import StreamPlan
from batchlens.schedule.batch_sizes import Step, Training, by_tokens
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipRule, ThrownAway
from batchlens.storage.copies import local_copy
from batchlens.text.loader import TokenizerRules
from batchlens.trainers.base import ASK_BY_SAMPLE, SPLIT_MATRIX, LoggedArguments, TrainerSigns
from batchlens.trainers.megatron_family import (
    CONTEXT_PARALLEL,
    DATA_CACHE_PATH,
    FAMILY,
    FINETUNE,
    NO_DATA_SHARDING,
    STAGES_FIRST,
    STREAM_FLAGS,
    STREAM_PATHS,
    FamilyEvidence,
    MegatronFamily,
    weighted_paths,
)

ORDER, CORPORA = Affects.ORDER, Affects.CORPORA
SCHEDULE, EVALUATION = Affects.SCHEDULE, Affects.EVALUATION
_BATCH = GLOBAL_BATCH_SIZE.kind

RENORMALIZE = Setting(
    "renormalize_blend_weights", SWITCH, "take the weights from the corpora's requests", ORDER
)
DECREASE = Setting(
    "decrease_batch_size_if_needed", SWITCH, "round the batch down to fit the ranks", SCHEDULE
)
DATA_ARGS = Setting(
    "data_args_path",
    PATH,
    "a file that holds the words of --data-path",
    CORPORA,
    exclusive_group=("data", "file"),
)
PER_SPLIT_ARGS = Setting(
    "per_split_data_args_path",
    PATH,
    "a JSON file of each stream's corpora",
    CORPORA,
    exclusive_group=("data", "json"),
)
TO_SKIP = Setting(
    "iterations_to_skip", NUMBERS, "draw these batches, but do not train on them", SCHEDULE
)
SKIPS_FROM = Setting(
    "skips_count_from", whole(0, 1), "whether the skips count from 0 or from 1", SCHEDULE
)
SURPLUS = Setting(
    "mid_level_dataset_surplus", REAL, "spare share of samples built for each corpus", ORDER
)
FULL_VALIDATION = Setting(
    "full_validation", SWITCH, "evaluate on the whole valid stream", EVALUATION
)
SEVERAL_VALID = Setting(
    "multiple_validation_sets", SWITCH, "evaluate each valid corpus on its own", EVALUATION
)
STEP_SCHEDULE = Setting(
    "step_batch_size_schedule",
    text("'TOKENS:SIZE ...'"),
    "the batch size from each count of tokens on",
    SCHEDULE,
    exclusive_group=("batch", "steps"),
)
EVAL_BATCH = Setting(
    "eval_global_batch_size", _BATCH, "the global batch size of evaluations", EVALUATION
)
EVAL_MICRO_BATCH = Setting(
    "eval_micro_batch_size", _BATCH, "the micro-batch size of evaluations", EVALUATION
)
SPLIT_ROUNDING = Setting(
    "split_rounding",
    choice("apart", "cumulative"),
    "round each share of --split, or their sums",
    ORDER,
)
UPCYCLING = Setting("moe_use_upcycling", SWITCH, "start from a dense model's checkpoint")
FIRST_EVALUATION = Setting(
    "start_eval_at_iter", whole(), "no evaluation runs before this iteration", EVALUATION
)


@dataclass(frozen=True)
class Release:
    log_marker: str = "context_parallel_size"
    """The argument that first appears in its logs."""
    settings: tuple[Setting[Any], ...] = (
        *FAMILY,
        *STREAM_PATHS.values(),
        NO_DATA_SHARDING,
        DATA_CACHE_PATH,
        CONTEXT_PARALLEL,
        SPLIT_ROUNDING,
    )
    cumulative_split: bool = False
    stream_lists_fail: bool = False
    """Whether --train-data-path and the other two always stop the trainer."""
    stream_lists_exclude_split: bool = False
    unweighted_blends: bool = False
    checks_blends: bool = False
    """Whether a weight of 0, or a corpus that would run out, stops the trainer at its start."""
    short_ramp_ups: bool = False
    """Whether a run given in samples can end before its ramp-up does."""
    blends_by_target: bool = False
    """Whether a blend's length leaves out the margin that its parts are built with."""
    first_skippable: int = 0
    """The value of --iterations-to-skip that skips iteration 1."""
    needs_eval_interval: bool = False
    ramps_up: bool = True
    tokenizers: TokenizerRules = TokenizerRules()  # noqa: RUF009


@dataclass(frozen=True)
class Change:
    log_marker: str
    adds: tuple[Setting[Any], ...] = ()
    removes: tuple[Setting[Any], ...] = ()
    rules: Mapping[str, Any] = field(default_factory=dict)
    """New values for fields of `Release`."""

    def applied_to(self, before: Release) -> Release:
        settings = tuple(s for s in (*before.settings, *self.adds) if s not in self.removes)
        return replace(before, log_marker=self.log_marker, settings=settings, **self.rules)


_TOKENIZERS_0_7 = TokenizerRules(replaces_pad=True)
_TOKENIZERS_0_15 = replace(_TOKENIZERS_0_7, ends_with_eos=True)
_TOKENIZERS_0_16 = replace(_TOKENIZERS_0_15, spares_shared_pad=True)
_TOKENIZERS_0_18 = replace(_TOKENIZERS_0_16, null_eod_inside=True)

# Each change holds until a later one undoes it.
_CHANGES = {
    "0.5": Change("mock_data", rules={"cumulative_split": True, "stream_lists_fail": True}),
    "0.6": Change("create_attention_mask_in_dataloader"),
    "0.7": Change(
        "num_dataset_builder_threads",
        adds=(STAGES_FIRST,),
        rules={"unweighted_blends": True, "checks_blends": True, "tokenizers": _TOKENIZERS_0_7},
    ),
    "0.8": Change(
        "rotary_base", rules={"stream_lists_fail": False, "stream_lists_exclude_split": True}
    ),
    "0.9": Change(
        DECREASE.name, adds=(RENORMALIZE, DECREASE, UPCYCLING), rules={"short_ramp_ups": True}
    ),
    "0.10": Change(DATA_ARGS.name, adds=(DATA_ARGS, PER_SPLIT_ARGS)),
    "0.11": Change("attention_backend", removes=(RENORMALIZE,), rules={"blends_by_target": True}),
    "0.12": Change(TO_SKIP.name, adds=(TO_SKIP, SKIPS_FROM)),
    "0.13": Change(SURPLUS.name, adds=(SURPLUS,)),
    "0.14": Change(FULL_VALIDATION.name, adds=(FULL_VALIDATION, SEVERAL_VALID)),
    "0.15": Change("perform_rl_step", rules={"tokenizers": _TOKENIZERS_0_15}),
    "0.16": Change(
        "phase_transition_iterations",
        rules={"needs_eval_interval": True, "tokenizers": _TOKENIZERS_0_16},
    ),
    "0.17": Change("use_mup", rules={"first_skippable": 1}),
    "0.18": Change(
        STEP_SCHEDULE.name,
        adds=(STEP_SCHEDULE, EVAL_BATCH, EVAL_MICRO_BATCH, FIRST_EVALUATION),
        rules={"ramps_up": False, "tokenizers": _TOKENIZERS_0_18},
    ),
    "0.19": Change("dataloader_inter_document_masking"),
    "0.20": Change(""),  # Its logs state their version.
}
RELEASES = {"0.4": Release()}
for _version, _change in _CHANGES.items():
    RELEASES[_version] = _change.applied_to([*RELEASES.values()][-1])


def skips_counted_from(words: Sequence[str], logged: Ints) -> int | None:
    """Return 0 or 1 if the logged iterations tell: a skipped iteration prints no line."""
    values = ints([int(word) for word in words if word.isdecimal() and len(word) < 16])
    possible = [n for n in (0, 1) if not np.isin(logged, values + 1 - n).any()]
    return possible[0] if len(possible) == 1 else None


class _Evidence(FamilyEvidence):
    def version_in_log(self, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if Release.log_marker not in arguments or "data_impl" in arguments:
            return None
        stated = re.match(r"\d+\.\d+", "".join(arguments.get("Megatron-Core version", ())))
        if stated:
            return stated[0] if stated[0] in RELEASES else [*RELEASES][-1]
        marked = [name for name, release in RELEASES.items() if release.log_marker in arguments]
        # A commit between releases that still has this flag sizes its blends the old way.
        between = RENORMALIZE.name in arguments and RELEASES[marked[-1]].blends_by_target
        return "0.10" if between else marked[-1]

    def flags_in_log(self, arguments: LoggedArguments) -> LoggedArguments:
        flags = dict(super().flags_in_log(arguments))
        if flags.get(STEP_SCHEDULE.name):
            flags[GLOBAL_BATCH_SIZE.name] = ()
        defaults = {EVAL_BATCH: GLOBAL_BATCH_SIZE, EVAL_MICRO_BATCH: MICRO_BATCH_SIZE}
        for filled_in, default in defaults.items():
            if flags.get(filled_in.name) == arguments.get(default.name):
                flags[filled_in.name] = ()
        return flags

    def flags_in_lines(
        self, flags: LoggedArguments, version: str, logged: Ints, signs: Collection[str]
    ) -> LoggedArguments:
        if version == "0.4" and ("retro_attention_gate" in flags or SPLIT_MATRIX in signs):
            return {SPLIT_ROUNDING.name: ("cumulative",)}
        first = skips_counted_from(flags.get(TO_SKIP.name, ()), logged)
        if first is None or version not in RELEASES or first == RELEASES[version].first_skippable:
            return {}
        return {SKIPS_FROM.name: (str(first),)}

    def owns_index_maps(self, label: PartLabel) -> bool:
        return label.naming in ("dataset_path", "path_prefix")


@dataclass(frozen=True)
class CoreBlend(BlendRule):
    surplus: float | None
    """None before 0.11, when the blend was as long as its parts' requests."""
    renormalize: bool = False
    checked: bool = True

    def mix(
        self, corpora: Sequence[WeightedCorpus], num_samples: int | None, part: MakePart
    ) -> Mixture:
        if corpora[0].weight is None:
            return self._by_length([part(listed, None) for listed in corpora], num_samples)
        if num_samples is None:
            raise TrainerStops(f"{FULL_VALIDATION.flag} cannot be used with a weighted blend")
        weights = splits.normalised(weights_of(corpora))
        if self.checked and not all(weights):
            raise TrainerStops("every weight of a blend must be above 0")
        if self.surplus is None:
            sizes = requests = [math.ceil(num_samples * weight * MARGIN) for weight in weights]
        else:
            sizes = [math.ceil(num_samples * weight) for weight in weights]
            requests = [math.ceil(size * (1 + self.surplus)) for size in sizes]
        length = sum(sizes)
        if self.renormalize and num_samples:
            weights = [size / length for size in sizes]
        return Mixture(list(map(part, corpora, requests)), splits.normalised(weights), length)

    def check_at_start(self, blend: Dataset) -> None:
        if self.checked:
            for overrun in blend.overruns(blend.length):
                raise TrainerStops(str(overrun))

    def _by_length(self, parts: list[CorpusDataset], num_samples: int | None) -> Mixture:
        lengths = [part.length for part in parts]
        if 0 in lengths:
            raise TrainerStops(
                f"{parts[lengths.index(0)]} is too short for one window. Check --split"
            )
        length = sum(lengths) if num_samples is None else min(num_samples, sum(lengths))
        return Mixture(parts, splits.normalised(lengths), length)


class Megatron(MegatronFamily):
    """Also the base of the trainers that hand their settings to Core's dataset builder."""

    name = "megatron"
    releases: ClassVar[Mapping[str, Release]] = RELEASES
    versions = tuple(RELEASES)
    default_version = "0.19"
    evidence: ClassVar[TrainerSigns] = _Evidence()
    most_corpora = limits.BLEND_CORPORA
    checks_document_table = True
    drops_empty_streams = False

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return cls.releases[version].settings

    @property
    def _release(self) -> Release:
        return self.releases[self.version]

    def _tokenizers(self) -> TokenizerRules:
        return self._release.tokenizers

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults = dict(super()._defaults())
        if self._release.stream_lists_exclude_split and DATA_PATH not in self.config:
            del defaults[SPLIT]
        if self._release.needs_eval_interval:
            del defaults[EVAL_INTERVAL]
        return defaults

    def _check_settings(self) -> None:
        self._refuse_together(STEP_SCHEDULE, GLOBAL_BATCH_SIZE)
        if self.config.known(DECREASE):
            self._refuse_together(STEP_SCHEDULE, DECREASE)
        super()._check_settings()
        self._refuse_together(DATA_PATH, DATA_ARGS, *STREAM_PATHS.values())
        self._refuse_together(PER_SPLIT_ARGS, *STREAM_PATHS.values())
        if not self._shares_one_list and self._release.stream_lists_fail:
            raise TrainerStops(
                f"{STREAM_FLAGS} always fail in release {self.version}. Check --trainer-version"
            )
        if not self._shares_one_list and self._release.stream_lists_exclude_split:
            self._refuse_together(SPLIT, PER_SPLIT_ARGS, *STREAM_PATHS.values())
        self._check_evaluation_batch()

    def _check_evaluation_batch(self) -> None:
        size = known(or_missing(self._evaluation_batch_size))
        if EVAL_BATCH in self._release.settings and size and size % self._evaluation_step:
            raise TrainerStops(
                f"{EVAL_BATCH.flag} ({size}) is not a multiple of "
                f"{EVAL_MICRO_BATCH.flag} × --data-parallel-size = {self._evaluation_step}"
            )

    def _remarks(self) -> Iterator[Finding]:
        if RAMPUP_BATCH_SIZE in self.config and not self._release.ramps_up:
            yield remarks.ignored_ramp_up(self.version)
        if self.config.known(TO_SKIP):
            rule = self._thrown_away()
            yield remarks.thrown_away(rule.flag, rule.counts_from, rule.iterations)
        if self.config.known(FULL_VALIDATION) and not self.config.known(SEVERAL_VALID):
            yield remarks.evaluation_fails(FULL_VALIDATION.flag, without=SEVERAL_VALID.flag)

    # Batch sizes.

    def _ramp_up(self) -> tuple[int, ...] | None:
        return super()._ramp_up() if self._release.ramps_up else None

    def _global_batch_size(self) -> int:
        if STEP_SCHEDULE in self.config:
            return self._layout("train", f"with {STEP_SCHEDULE.flag}").micro_step
        return super()._global_batch_size()

    @cached_property
    def _steps(self) -> list[Step]:
        schedule = self.config[STEP_SCHEDULE]
        if not schedule:
            return super()._steps
        return by_tokens(schedule, self.config.require(SEQ_LENGTH, f"with {STEP_SCHEDULE.flag}"))

    def _training(self) -> Training:
        if not self.config[DECREASE]:
            return super()._training()
        unit = self._layout("train", f"with {DECREASE.flag}").micro_step
        return Training(tuple(Step(at, size // unit * unit) for at, size in self._steps), unit)

    def _iterations_for(self, samples: int) -> int:
        if STEP_SCHEDULE in self.config:
            return self._first_past(samples - 1)[0]
        ramp = self._ramp_up()
        if not ramp or not self._release.short_ramp_ups:
            return super()._iterations_for(samples)
        iterations, consumed = self._first_past(min(ramp[2], samples))
        return iterations + max(0, samples - consumed) // self._global_batch_size()

    def _skips_from(self) -> int:
        return self.config.get(SKIPS_FROM, self._release.first_skippable)

    def _finetune_resets_counts(self) -> bool:
        return True

    def _inherits_counts(self) -> str | None:
        upcycles = self.config.known(UPCYCLING) and not self.config.known(FINETUNE)
        if upcycles:
            return f"with {UPCYCLING.flag}"
        return super()._inherits_counts()

    def _skipping(self) -> SkipRule:
        if TO_SKIP not in self._release.settings and TO_SKIP not in self.config:
            return SkipRule()
        return self._thrown_away()

    def _thrown_away(self) -> ThrownAway:
        return ThrownAway(TO_SKIP.flag, self.config[TO_SKIP] or (), self._skips_from())

    # Evaluation.

    def _evaluation_batch_size(self) -> int:
        return self.config[EVAL_BATCH] or self._global_batch_size()

    @property
    def _evaluation_step(self) -> int:
        micro = self.config.known(EVAL_MICRO_BATCH) or self.config.known(MICRO_BATCH_SIZE)
        return (micro or 1) * (self.config.known(DATA_PARALLEL_SIZE) or 1)

    def _first_evaluation(self) -> int:
        return self.config[FIRST_EVALUATION] or 0

    def _evaluation(self, stream: str) -> Evaluation:
        if stream == "valid" and self.config[FULL_VALIDATION]:
            raise SettingError(
                f"with {FULL_VALIDATION.flag}, evaluations are not modelled. {ASK_BY_SAMPLE}"
            )
        size = self._evaluation_batch_size()
        step = self._evaluation_step
        return replace(
            super()._evaluation(stream),
            batch_size=size // step * step,
            booked_batch_size=size,
            not_before=self._first_evaluation(),
        )

    def _layout(self, stream: str, purpose: str = "") -> MicroBatchLayout:
        layout = super()._layout(stream, purpose)
        micro = None if stream == "train" else self.config[EVAL_MICRO_BATCH]
        if micro:
            return MicroBatchLayout(micro, layout.ranks)
        return layout

    def _num_samples(self, stream: str) -> int | None:
        reads_all = stream == "valid" and self.config[FULL_VALIDATION]
        return None if reads_all else super()._num_samples(stream)

    # Corpora.

    @property
    def _shares_one_list(self) -> bool:
        by_stream = self.config.has_any(PER_SPLIT_ARGS, *STREAM_PATHS.values())
        return DATA_PATH in self.config or DATA_ARGS in self.config or not by_stream

    @property
    def _cumulative_split(self) -> bool:
        stated = self.config.known(SPLIT_ROUNDING)
        if stated:
            return stated == "cumulative"
        return self._release.cumulative_split

    def _list_file(self, setting: Setting[str]) -> Path:
        path = local_copy(self.config.locate(self.config.require(setting)))
        if not os.path.lexists(path):
            raise DataError(
                f"{path} does not exist, and it lists the run's corpora. Give {setting.flag} with "
                "the file's new place, or --path-map OLD=NEW"
            )
        return path

    def _words(self, stream: str) -> Sequence[str]:
        file = self.config[DATA_ARGS]
        if file:
            words = read_text(self._list_file(DATA_ARGS)).split()
            if not words:
                raise TrainerStops(f"{file} names no corpus")
            return words
        if self._shares_one_list:
            return self.config.require(DATA_PATH, "(without it the trainer reads mock data)")
        file = self.config[PER_SPLIT_ARGS]
        if not file:
            return self.config[STREAM_PATHS[stream]] or ()
        lists = read_json(self._list_file(PER_SPLIT_ARGS))
        if not (isinstance(lists, dict) and set(STREAMS) <= set(lists)):
            raise TrainerStops(f"{file} must be an object with the keys train, valid and test")
        listed = lists[stream] or []
        if isinstance(listed, list):
            return list(map(str, listed))
        return str(listed).split()

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        words = self._words(stream)
        if not words:
            return []
        paired = len(words) % 2 == 0 and all(map(is_number, words[::2]))
        listed: list[tuple[float | None, str]] = [(None, word.strip()) for word in words]
        if paired or not self._release.unweighted_blends:
            listed = weighted_paths(words, "the list of corpora")
        if not self._shares_one_list:
            lone = len(listed) == 1 and self._release.unweighted_blends
            return [WeightedCorpus(path, stream, None if lone else w) for w, path in listed]
        purpose = f"with {DATA_ARGS.flag}" if DATA_ARGS in self.config else ""
        shares = splits.core_shares(self.config.require(SPLIT, purpose))
        number = STREAMS.index(stream)
        cut: Callable[[int], range] = splits.RoundedApart(tuple(shares), number)
        if self._cumulative_split:
            cut = splits.rounded_together(shares, number)
        return [WeightedCorpus(path, stream, w, cut) for w, path in listed if shares[number]]

    def _stream(self, stream: str) -> StreamPlan:
        plan = super()._stream(stream)
        apart = stream == "valid" and self.config.known(SEVERAL_VALID) and not self._shares_one_list
        if apart and len(known(plan.corpora) or ()) > 1:
            why = f"{SEVERAL_VALID.flag} with several valid corpora is not modelled"
            return replace(plan, blending=Missing(SettingError(why)))
        return plan

    def _blending(self, stream: str) -> BlendRule:
        surplus = self.config.get(SURPLUS, 0.005) if self._release.blends_by_target else None
        return CoreBlend(surplus, bool(self.config[RENORMALIZE]), self._release.checks_blends)

    def _maps(self) -> MapSearch:
        return DescribedMaps(
            config=self.config,
            naming="dataset_path" if self._cumulative_split else "path_prefix",
            folders=self._cache_folders(),
            beside_corpus=DATA_CACHE_PATH not in self.config,
        )
