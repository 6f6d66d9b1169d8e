"""Checking a run's settings, under every trainer that fits them if no source names one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from batchlens.analysis.verify import run_checks
from batchlens.config.config import Affects
from batchlens.config.missing import Missing
from batchlens.config.settings import SEQ_LENGTH
from batchlens.errors import Damage, MissingSetting, SettingError, TrainerStops
from batchlens.findings.finding import Finding, relayed
from batchlens.run.run import Run
from batchlens.run.segment import Segment
from batchlens.trainers.registry import declared

UNCHECKED = "unchecked-settings"


def check_settings(run: Run) -> list[Finding]:
    """What cannot be checked is a finding too, so that it does not pass."""
    found = list(run_checks.listed_twice(run.segments))
    undecided = [segment.plan for segment in run.segments if segment.plan.undecided]
    if not undecided:
        return found + _under_its_trainer(run.segments)
    if not describes_a_run(run):
        return found
    by_trainer = {}
    for name in dict.fromkeys(name for name, _ in undecided[0].candidates):
        try:
            assumed = Run(run.inputs.assuming(trainer=name), run.last_job)
            by_trainer[name] = _under_its_trainer(assumed.segments)
        except TrainerStops as error:
            by_trainer[name] = [relayed("trainer-stops", error)]
        except SettingError:  # It does not take these settings, so it did not run them.
            continue
    if not by_trainer:
        return [*found, relayed(UNCHECKED, undecided[0].undecided)]
    return found + _combined(by_trainer)


def describes_a_run(run: Run) -> bool:
    """Return whether a source gives a run's length, and not only how to look at a corpus."""
    groups = (setting.exclusive_group for setting in declared(run.config))
    return any(group and group[0] == "length" for group in groups)


def needs_all_settings(run: Run) -> bool:
    """Typed flags may leave out what the user does not ask about, such as the evaluations."""
    if not describes_a_run(run):
        return False
    given = run.config.values.items()
    if any(value.unknown and setting.affects is not Affects.DISPLAY for setting, value in given):
        return True
    if run.plan.undecided:
        return not run.config.has_any(SEQ_LENGTH) or not run.plan.candidates
    return _lacks_setting(run.segment.job.datasets.dataset("train"))


def _lacks_setting(value: object) -> bool:
    return isinstance(value, Missing) and isinstance(value.error, MissingSetting)


def _under_its_trainer(segments: Sequence[Segment]) -> list[Finding]:
    checks: list[Callable[[], Iterator[Finding]]] = []
    for segment in segments:
        checks += [partial(check, segment) for check in (_unknowns, *run_checks.CHECKS)]
    checks += [partial(check, segments) for check in run_checks.WHOLE_RUN_CHECKS]
    found: list[Finding] = []
    for check in checks:
        try:
            found += check()
        except MissingSetting as error:
            found.append(relayed(UNCHECKED, error))
        except Damage as error:
            found.append(relayed(error.code, error))
    return found


def _unknowns(segment: Segment) -> Iterator[Finding]:
    """The other checks pass over a stream that cannot be planned."""
    if not segment.plan.trainer:
        return
    needed: list[object] = [segment.stream().schedule_or_missing]
    needed += map(segment.job.datasets.dataset, segment.plan.streams)
    for missing in filter(_lacks_setting, needed):
        yield relayed(UNCHECKED, missing)


def _combined(by_trainer: dict[str, list[Finding]]) -> list[Finding]:
    """Return one finding of each kind for each corpus. It names its trainers, unless all agree."""
    kinds: dict[object, dict[str, Finding]] = {}
    for name, findings in by_trainer.items():
        for finding in findings:
            kinds.setdefault((finding.code, finding.corpus), {}).setdefault(name, finding)
    combined = []
    for alike in kinds.values():
        finding = next(iter(alike.values()))
        if len(alike) < len(by_trainer):
            finding = replace(finding, trainers=tuple(alike))
        combined.append(finding)
    return combined
