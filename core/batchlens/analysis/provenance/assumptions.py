"""What was assumed, and could change a window of this run.

A setting that no source gave matters only if another value of it gives other windows. So the run
is planned again with each other value, and the plans are compared.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from batchlens.common import limits
from batchlens.config import settings
from batchlens.config.config import Affects, Setting
from batchlens.config.missing import known, settled
from batchlens.errors import BatchlensError
from batchlens.order.blend import choose_alike
from batchlens.order.dataset import Dataset, Mixture
from batchlens.order.splits import normalised
from batchlens.plan.run_plan import StreamPlan
from batchlens.run.run import Run
from batchlens.run.stream import Stream

_SOME_SIZES = range(1000, 3000)  # Two ways to round a split differ on one of these, or never.
_WORDS_SHOWN = 4  # A data path may have thousands.
_OTHER_RANKS = ("2", "3", "5", "7")  # A batch may not divide by the first.


@dataclass(frozen=True)
class Assumption:
    flag: str
    value: object
    why: str

    def __str__(self) -> str:
        words = str(self.value).split()
        more = " …" * (len(words) > _WORDS_SHOWN)
        return f"{self.flag} {' '.join(words[:_WORDS_SHOWN])}{more} ({self.why})"


def assumptions_of(run: Run, streams: tuple[str, ...] = settings.STREAMS) -> list[Assumption]:
    if not run.plan.trainer:
        return []
    found = [
        Assumption(setting.flag, value, why)
        for setting, value, others, why in _open_questions(run)
        if any(_changes_a_window(run, streams, setting, other) for other in others)
    ]
    found += [*_unconfirmed_defaults(run), *_doubted_by_source(run, streams)]
    return [*found, *(_valid_start(run) if "valid" in streams else ())]


def _open_questions(run: Run) -> Iterator[tuple[Setting[Any], object, list[str], str]]:
    """Yield each setting that no source gave, with its value here and those that it could have."""
    plan, config = run.plan, run.config
    if plan.version_assumed:
        others = [version for _, version in plan.candidates if version != plan.version]
        why = "no source names the release, and another gives other windows"
        yield settings.TRAINER_VERSION, plan.version, others, why
    if settings.TRAINER_CPU not in config:
        why = "an ARM machine blends these weights in another order"
        yield settings.TRAINER_CPU, "x86", ["arm"], why
    if settings.TRAINER_PYTHON not in config:
        why = "Python 3.12 and later add up these weights differently"
        yield settings.TRAINER_PYTHON, "3.11", ["3.12"], why
    layout = plan.streams["train"].layout
    ranks = settings.DATA_PARALLEL_SIZE
    defaulted = config.known(ranks) and not config.states(ranks)
    logged = run.inputs.log and not run.inputs.log.has_curves_only
    if defaulted and layout and layout.ranks == 1 and not logged:
        why = "no source gives the ranks, and the batches depend on them"
        yield ranks, 1, list(_OTHER_RANKS), why


def _changes_a_window(run: Run, streams: tuple[str, ...], setting: Setting[Any], word: str) -> bool:
    def differs() -> bool:
        inputs = run.inputs.assuming(trainer=run.plan.trainer, **{setting.name: word})
        if setting is not settings.TRAINER_VERSION:
            inputs = inputs.assuming(trainer_version=run.plan.version)
        other = Run(inputs, job=run.job_numbers.start)
        return other.plan != run.plan and any(
            not _read_alike(run.stream(name), other.stream(name)) for name in streams
        )

    # The run cannot have had a value with which the trainer would have stopped.
    return bool(known(settled(differs, (BatchlensError,))))


def _read_alike(ours: Stream, theirs: Stream) -> bool:
    """Return whether two streams read the same windows, as far as their settings tell."""
    if ours.plan.corpora == ():
        return True
    schedule, other_schedule = known(ours.schedule_or_missing), known(theirs.schedule_or_missing)
    if schedule and other_schedule and schedule.ranges != other_schedule.ranges:
        return False
    if not (corpora := known(ours.plan.corpora)):
        return True
    alike, fused = _built_alike(ours, theirs), [s.job.plan.fused_blend for s in (ours, theirs)]
    if alike and (len(corpora) == 1 or fused[0] == fused[1]):
        return True
    dataset = known(ours.job.datasets.dataset(ours.name))
    if not dataset or (not alike and dataset.has_many_corpora):
        shares = normalised([listed.weight or 1.0 for listed in corpora])
        blend = Mixture([], shares, known(ours.plan.num_samples) or limits.SAMPLES)
        return alike and choose_alike(blend, blend._replace(fused=True), blend.length)
    if not (other := known(theirs.job.datasets.dataset(ours.name))):
        return True
    same_sampler = known(ours.sampler_or_missing) == known(theirs.sampler_or_missing)
    return (
        same_sampler
        and (alike or _same_parts(dataset, other))
        and _same_blend(ours, dataset, other)
    )


def _built_alike(ours: Stream, theirs: Stream) -> bool:
    """Return whether two plans give the same dataset and sampler, whatever the corpora hold."""

    def deciding(plan: StreamPlan) -> object:
        corpora, rule = known(plan.corpora) or (), known(plan.sampler)
        blended = len(corpora) > 1 or any(listed.weight is not None for listed in corpora)
        cuts = list(map(_sample_cuts, dict.fromkeys(listed.cut for listed in corpora)))
        listed = [(c.path, c.weight, c.labels) for c in corpora]
        sampler = rule if rule and rule.permutes else None
        return listed, cuts, plan.num_samples, plan.packing, blended and plan.blending, sampler

    return deciding(ours.plan) == deciding(theirs.plan)


@lru_cache(maxsize=64)
def _sample_cuts(cut: Callable[[int], range]) -> list[range]:
    return list(map(cut, _SOME_SIZES))


def _same_parts(ours: Dataset, theirs: Dataset) -> bool:
    pairs = zip(ours.parts, theirs.parts, strict=True)
    return all(part.map_files or part.recipe == other.recipe for part, other in pairs)


def _same_blend(stream: Stream, ours: Dataset, theirs: Dataset) -> bool:
    if not (ours.mixture and theirs.mixture and ours.blend_is_recomputed):
        return True
    in_order = stream.known_schedule and not stream.sampler.repeats
    return choose_alike(ours.mixture, theirs.mixture, stream.reach if in_order else ours.length)


def _unconfirmed_defaults(run: Run) -> Iterator[Assumption]:
    """Yield the default seed and split if the log has no arguments: it agrees with any values."""
    config, log = run.config, run.inputs.log
    deciding: tuple[Setting[Any], ...] = settings.SEED, settings.SPLIT
    is_excerpt = log and not (log.jobs[0].arguments or log.has_curves_only)
    for setting in deciding if is_excerpt and run.prefixes else ():
        if (value := config.known(setting)) is not None and not config.states(setting):
            yield Assumption(setting.flag, value, "the default, as the log holds no arguments")


def _doubted_by_source(run: Run, streams: tuple[str, ...]) -> Iterator[Assumption]:
    """Yield the values that their source is unsure of, unless a log has the run's arguments."""
    if run.inputs.log and run.inputs.log.jobs[0].arguments:
        return
    harmless = {Affects.DISPLAY, *([Affects.EVALUATION] if streams == ("train",) else [])}
    for setting, given in run.config.values.items():
        if not given.assumed:
            continue
        if type(count := given.value) is int:
            others = map(str, (2 * count, count // 2, count + 1))
            matters = any(_changes_a_window(run, streams, setting, other) for other in others)
        else:
            matters = setting.affects not in harmless
        if matters:
            yield Assumption(setting.flag, str(given), given.assumed)


def _valid_start(run: Run) -> Iterator[Assumption]:
    """Yield where each job starts in the valid stream, if no source tells."""
    if not known(run.plan.streams["valid"].corpora):
        return
    if not (schedule := run.stream("valid").known_schedule):
        return
    for number, why in run.history.doubts_about_valid_start().items():
        later = schedule.between(run.history.jobs[number].resumed_after + 1, schedule.last)
        in_view = later and number < run.job_numbers.stop
        if in_view and run.history.stated_valid_start(number) is None:
            job = f"job {number + 1}: " if len(run.history.jobs) > 1 else ""
            yield Assumption(settings.CONSUMED_VALID_SAMPLES.flag, later[0].position, job + why)
