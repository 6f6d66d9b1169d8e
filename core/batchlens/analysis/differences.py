"""How two jobs differ, of one run or of two: in the blend's weights, and in their arguments."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from batchlens.config.config import Config
from batchlens.config.missing import known
from batchlens.errors import BatchlensError
from batchlens.order.dataset import Dataset
from batchlens.plan.run_plan import RunPlan
from batchlens.run.run import Run
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.logged_job import LoggedJob, changes_between
from batchlens.trainers.registry import BY_NAME

_NAMES_THE_BLEND = re.compile(r"--(?:.*\.)?(?:(?:train-)?data-paths?|blend|train-data-weights)")
_SAYS_WHERE = re.compile(r"--(?:.*\.)?(?:save|load|wandb-.*|.*-dir|master-.*|data-cache-path)")
"""Arguments that differ between any two runs, and change nothing that is learnt."""


@dataclass(frozen=True)
class ChangedSetting:
    flag: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class ChangedWeight:
    path: Path
    old: float
    new: float
    """Shares of the samples. 0 for a corpus that the blend lacks."""


@dataclass(frozen=True)
class Differences:
    settings: list[ChangedSetting]
    weights: list[ChangedWeight]

    @staticmethod
    def of(settings: list[ChangedSetting], weights: list[ChangedWeight]) -> "Differences":
        """The weights say better than the list of paths how a blend changed."""
        if weights:
            settings = [each for each in settings if not _NAMES_THE_BLEND.fullmatch(each.flag)]
        return Differences(settings, weights)

    def reversed(self) -> "Differences":
        return Differences(
            [ChangedSetting(each.flag, each.new, each.old) for each in self.settings],
            [ChangedWeight(each.path, each.new, each.old) for each in self.weights],
        )


def differences_of_runs(ours: Run, theirs: Run) -> Differences:
    """Compare the settings that were in force last."""
    before, after = ours.segments[-1].plan, theirs.segments[-1].plan
    by_flag = {each.flag: each for each in changed_settings(before.config, after.config)}
    if ours.log and theirs.log:
        logged = _changed_arguments(ours.log.last_job, theirs.log.last_job)
        by_flag = {each.flag: each for each in logged} | by_flag
    settings = [each for each in by_flag.values() if not _SAYS_WHERE.fullmatch(each.flag)]
    return Differences.of(settings, _reweighted(before, after))


def other_arguments(ours: Run, theirs: Run) -> list[ChangedSetting]:
    """Return what two runs' last jobs printed otherwise, apart from the settings that we read."""
    if not (ours.log and theirs.log):
        return []
    changed = _changed_arguments(ours.log.last_job, theirs.log.last_job)
    return [each for each in changed if each.flag[2:].replace("-", "_") not in BY_NAME]


def differences_of_jobs(inputs: Inputs, job: LoggedJob) -> Differences:
    """Return what a job changed from the one whose checkpoint it loaded."""
    if not job.parent:
        return Differences([], [])
    settings = _changed_arguments(job.parent, job)
    weights = []
    if settings:
        with suppress(BatchlensError):  # Its arguments are still worth showing.
            weights = _reweighted(inputs.plan(job.parent), inputs.plan(job))
    return Differences.of(settings, weights)


def _reweighted(before: RunPlan, after: RunPlan) -> list[ChangedWeight]:
    old = _stated_weights(before)
    new = _stated_weights(after)
    if old and new:
        return changed_weights(old, new)
    return []


def changed_settings(ours: Config, theirs: Config) -> list[ChangedSetting]:
    before = {setting.flag: given for setting, given in ours.values.items()}
    after = {setting.flag: given for setting, given in theirs.values.items()}
    changed = []
    for flag in sorted(before | after):
        old = before.get(flag)
        new = after.get(flag)
        if (old.value if old else None) != (new.value if new else None):
            changed.append(
                ChangedSetting(flag, str(old) if old else None, str(new) if new else None)
            )
    return changed


def weights_of(dataset: Dataset) -> dict[Path, float]:
    weights: dict[Path, float] = {}
    for part, share in zip(dataset.parts, dataset.shares, strict=True):
        prefix = part.corpus.prefix
        weights[prefix] = weights.get(prefix, 0) + float(share)
    return weights


def _stated_weights(plan: RunPlan) -> dict[Path, float]:
    """Return the train weights without opening a corpus, or none if the sizes decide them."""
    train = plan.streams.get("train")
    corpora = known(train.corpora) if train else None
    if not corpora or (len(corpora) > 1 and any(c.weight is None for c in corpora)):
        return {}
    weights: dict[Path, float] = {}
    for listed in corpora:
        prefix = plan.config.corpus_prefix(listed.path)
        weight = 1 if listed.weight is None else listed.weight
        weights[prefix] = weights.get(prefix, 0) + weight
    total = sum(weights.values()) or 1
    return {prefix: weight / total for prefix, weight in weights.items()}


def changed_weights(
    before: Mapping[Path, float], after: Mapping[Path, float]
) -> list[ChangedWeight]:
    """Return those that changed, the largest change first."""
    changed = []
    for path in {**before, **after}:
        old = before.get(path, 0)
        new = after.get(path, 0)
        if not math.isclose(old, new):
            changed.append(ChangedWeight(path, old, new))
    return sorted(changed, key=_size, reverse=True)


def _size(change: ChangedWeight) -> tuple[float, float]:
    gain = round(change.new - change.old, 9)
    return abs(gain), gain


def _changed_arguments(before: LoggedJob, after: LoggedJob) -> list[ChangedSetting]:
    """Compare what two jobs printed, such as the learning rate."""
    changed = []
    for name, (old, new) in changes_between(before.arguments, after.arguments).items():
        flag = f"--{name.replace('_', '-')}"
        if not _SAYS_WHERE.fullmatch(flag):
            changed.append(ChangedSetting(flag, _if_set(old), _if_set(new)))
    return changed


def _if_set(printed: str | None) -> str | None:
    return None if printed == "None" else printed
