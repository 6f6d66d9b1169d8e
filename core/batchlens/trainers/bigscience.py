"""BigScience's Megatron-DeepSpeed, which trained BLOOM."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from batchlens.common.textfiles import read_text
from batchlens.config.config import Affects, Setting
from batchlens.config.kinds import PATH, RANGES, real_number, several
from batchlens.config.missing import Missing, known, need, or_missing
from batchlens.config.settings import DATA_PATH, SPLIT, STREAMS
from batchlens.errors import TrainerStops
from batchlens.findings import remarks
from batchlens.findings.finding import Finding
from batchlens.order import splits
from batchlens.order.dataset import WeightedCorpus
from batchlens.order.epochs import EpochRule
from batchlens.plan.run_plan import StreamPlan
from batchlens.schedule import skips
from batchlens.schedule.batch_schedule import BatchSchedule
from batchlens.schedule.batch_sizes import Resume
from batchlens.schedule.evaluations import Evaluation
from batchlens.schedule.skips import SkipFlag, SkipRule
from batchlens.storage.copies import local_copy
from batchlens.trainers.base import ASK_BY_SAMPLE, LoggedArguments
from batchlens.trainers.megatron_family import (
    DATALOADER_TYPE,
    FAMILY,
    TRAIN_TOKENS,
    FamilyEvidence,
    LegacyBlend,
    MegatronFamily,
)

SKIP_RANGES = Setting(
    "skip_train_iteration_range",
    RANGES,
    "drop one micro-step for each iteration listed",
    Affects.SCHEDULE,
)
GROUPS = {
    stream: Setting(
        f"{stream}_weighted_split_paths",
        several("GROUP", str),
        "each is 'NAME: WEIGHT START:END CORPUS, ...'",
        Affects.CORPORA if stream == "train" else Affects.EVALUATION,
        exclusive_group=("data", "groups"),
    )
    for stream in STREAMS
}
GROUP_FILES = {
    stream: Setting(
        f"{groups.name}_path",
        PATH,
        f"a file that holds the {stream} stream's groups",
        groups.affects,
        exclusive_group=groups.exclusive_group,
    )
    for stream, groups in GROUPS.items()
}
_GROUPING: tuple[Setting[Any], ...] = (*GROUPS.values(), *GROUP_FILES.values())


class _Evidence(FamilyEvidence):
    identifying_flags = frozenset({"print_text", "print_tokens"})

    def version_in_log(self, arguments: LoggedArguments, iteration_line: str) -> str | None:
        if arguments:
            return "" if GROUPS["train"].name in arguments else None
        in_seconds = "per iteration (s)" in iteration_line and "consumed tokens" in iteration_line
        return "" if in_seconds else None

    def flags_in_log(self, arguments: LoggedArguments) -> LoggedArguments:
        flags = dict(super().flags_in_log(arguments))
        printed = " ".join(flags.get(SKIP_RANGES.name, ()))
        flags[SKIP_RANGES.name] = tuple(map("-".join, re.findall(r"(\d+), (\d+)", printed)))
        for stream in STREAMS:
            if flags.get(GROUPS[stream].name):
                flags[GROUPS[stream].name] = _printed_groups(stream, arguments)
                flags[GROUP_FILES[stream].name] = flags[SPLIT.name] = ()
        return flags


@dataclass(frozen=True)
class _DroppedMicroSteps(SkipRule):
    ranges: tuple[skips.Range, ...]
    micro_step: int | Missing

    def apply(self, schedule: BatchSchedule, resume: Resume) -> BatchSchedule:
        dropped = _discarded(self.ranges, resume.iteration).items()
        return skips.discard_before(schedule, {i: n * need(self.micro_step) for i, n in dropped})

    def flag_for(self, batches: list[int], plain: BatchSchedule) -> SkipFlag:
        if isinstance(self.micro_step, Missing):
            return SkipFlag(None, f"{self.micro_step}.")
        ranges = self._ranges_dropping(batches, plain, self.micro_step)
        return SkipFlag(
            f"{SKIP_RANGES.flag} {' '.join(f'{first}-{last}' for first, last in ranges)}",
            "This flag drops one micro-step for each iteration listed, so its ranges are wider "
            "than the iterations. It holds for one job: a restart loses the shift.",
        )

    def _ranges_dropping(
        self, batches: list[int], plain: BatchSchedule, size: int
    ) -> list[skips.Range]:
        """Return ranges whose micro-steps cover these batches, and those dropped already."""
        schedule = self.apply(plain, Resume())
        unwanted = [schedule.between(batch, batch)[0].positions for batch in batches]
        for first, count in _discarded(self.ranges, 0).items():
            batch = schedule.at(first)
            if batch:
                unwanted.append(range(batch.position - count * size, batch.position))
        ranges: list[skips.Range] = []
        dropped = 0
        micro_steps = [(each.start // size, each.stop // size) for each in unwanted]
        for start, stop in skips.merged(micro_steps, gap=0):
            # Earlier drops bring this data forward, and perhaps into the middle of a batch.
            position = max(0, start - dropped) * size
            origin = plain.ranges[0].position
            first = plain.iteration_consuming(position - origin + plain.ranges[0].consumed)
            if ranges and first <= ranges[-1][1]:  # The trainer would merge them.
                first, last = ranges.pop()
                dropped -= last - first + 1
            count = stop - dropped - plain.between(first, first)[0].position // size
            ranges.append((first, first + count - 1))
            dropped += count
        return ranges


class BigScience(MegatronFamily):
    name = "bigscience"
    evidence = _Evidence()

    @classmethod
    def settings(cls, version: str) -> Sequence[Setting[Any]]:
        return (*FAMILY, TRAIN_TOKENS, SKIP_RANGES, *_GROUPING)

    def _defaults(self) -> Mapping[Setting[Any], str]:
        defaults = dict(super()._defaults())
        if self._grouped:
            del defaults[SPLIT]
        return defaults

    def _check_settings(self) -> None:
        super()._check_settings()
        for setting in _GROUPING:
            self._refuse_together(setting, DATA_PATH, SPLIT)

    def _remarks(self) -> Iterator[Finding]:
        if self.config.known(SKIP_RANGES):
            yield remarks.dropped_micro_steps(SKIP_RANGES.flag)
        if TRAIN_TOKENS in self.config:
            yield remarks.ignored(TRAIN_TOKENS.flag)

    def _skipping(self) -> SkipRule:
        micro_step = or_missing(lambda: self._layout("train", f"for {SKIP_RANGES.flag}").micro_step)
        return _DroppedMicroSteps(self.config[SKIP_RANGES] or (), micro_step)

    def _evaluation(self, stream: str) -> Evaluation:
        if self.config[DATALOADER_TYPE] == "cyclic":
            raise TrainerStops(f"it cannot evaluate with --dataloader-type cyclic. {ASK_BY_SAMPLE}")
        return super()._evaluation(stream)

    def _epoch_rule(self, stream: str) -> EpochRule:
        return EpochRule(separate_below=0.95, overhang=0)

    def _stream(self, stream: str) -> StreamPlan:
        plan = super()._stream(stream)
        if not self._grouped or isinstance(plan.corpora, Missing):
            return plan
        others = tuple(listed for group in self._groups[stream][1:] for listed in group)
        return replace(plan, also_built=others, dropped_if_empty=False)

    @property
    def _grouped(self) -> bool:
        return self.config.has_any(*_GROUPING)

    @cached_property
    def _groups(self) -> dict[str, list[list[WeightedCorpus]]]:
        groups = {stream: list(map(_parse_group, self._group_words(stream))) for stream in STREAMS}
        if len(groups["train"]) != 1:
            raise TrainerStops(f"{GROUPS['train'].flag} takes exactly one group")
        return groups

    def _group_words(self, stream: str) -> Sequence[str]:
        listed, file = GROUPS[stream], GROUP_FILES[stream]
        if file not in self.config or self.config.overrides(listed, file):
            return self.config[listed] or ()
        path = self.config.locate(self.config.require(file))
        line = read_text(local_copy(path)).strip()
        if "\n" in line or not re.fullmatch(r'"[^"]*"(\s+"[^"]*")*', line):
            raise TrainerStops(f"{path} must be one line of groups, each in double quotes")
        return re.findall(r'"([^"]*)"', line)

    def _corpora(self, stream: str) -> list[WeightedCorpus]:
        if not self._grouped:
            return super()._corpora(stream)
        # The name of a part's maps omits its range of documents. So a part loads the maps of
        # any earlier one with the same name, and reads that one's range.
        cuts: dict[object, Callable[[int], range]] = {}
        for built in STREAMS[: STREAMS.index(stream) + 1]:
            for group in self._groups[built]:
                corpora = [
                    replace(listed, cut=cuts.setdefault(name, listed.cut))
                    for listed, name in zip(group, self._cache_names(built, group), strict=True)
                ]
                if built == stream:
                    return corpora
        return []

    def _cache_names(self, stream: str, group: list[WeightedCorpus]) -> Iterator[object]:
        total = known(or_missing(partial(self._num_samples, stream))) or 0
        requests = LegacyBlend().requests(group, total) if len(group) > 1 else [total]
        for listed, num_samples in zip(group, requests, strict=True):
            prefix = self.config.corpus_prefix(listed.path)
            yield prefix.parent.resolve() / prefix.name, listed.name, num_samples


def _discarded(ranges: Sequence[skips.Range], resumed: int) -> dict[int, int]:
    """Return the micro-steps that a job drops before each iteration, given where it resumed."""
    discarded: Counter[int] = Counter()
    for first, last in skips.merged(ranges, gap=0):
        if last == resumed:  # This range never fires, and blocks those behind it.
            break
        if last > resumed:
            first = max(first, resumed + 1)
            discarded[first] += last - first + 1
    return discarded


def _parse_group(group: str) -> list[WeightedCorpus]:
    name, colon, entries = group.partition(":")
    corpora = []
    try:
        for entry in entries.split(","):
            fields = entry.split()
            if not colon or len(fields) != 3 or fields[1].count(":") != 1:
                raise ValueError(f"{entry.strip()!r} is not WEIGHT START:END CORPUS after a NAME:")
            start, end = map(real_number, fields[1].split(":"))
            if not 0 <= start < end <= 1:
                raise ValueError(f"{fields[1]} is not a range within 0:1")
            cut = splits.Between(start, end)
            corpora.append(WeightedCorpus(fields[2], name, real_number(fields[0]), cut))
    except ValueError as error:
        raise TrainerStops(f"in the weighted split paths of {name[:40]!r}, {error}") from None
    if len(corpora) > 1:
        return corpora
    return [replace(corpora[0], weight=None)]


def _printed_groups(stream: str, arguments: LoggedArguments) -> tuple[str, ...]:
    """Return the groups as they were typed. The log prints them parsed into four lists."""
    names, *lists = (
        arguments.get(f"{stream}_weighted_split_{field}", ())
        for field in ("names", "weights", "splits", "paths")
    )
    try:
        return tuple(
            f"{name}: " + ", ".join(map(" ".join, zip(*map(ast.literal_eval, fields), strict=True)))
            for name, *fields in zip(names, *lists, strict=True)
        )
    except (ValueError, SyntaxError, TypeError):
        return ("damaged in the log",)
