"""Sorting the logs, event files and checkpoints under a folder into runs.

Only names and places decide, and never a setting that affects the data: a log and a checkpoint
that disagree on the seed must meet, so that the user sees the contradiction.
"""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path, PurePath

from batchlens.common.phrases import counted
from batchlens.common.progress import note, report
from batchlens.common.textfiles import decode
from batchlens.config.missing import known, or_missing
from batchlens.config.settings import TRAINER
from batchlens.errors import BatchlensError, explain
from batchlens.sources.folders.records import CHECKPOINT, EVENTS, LOG, Record
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.readers import log
from batchlens.sources.source_config import FoundRun, ReadOptions

_KINDS = (CHECKPOINT, EVENTS, LOG)  # Of sources that disagree, the last counts.
_HEAD = 2**12


@dataclass(frozen=True)
class _Clues:
    record: Record
    trainer: tuple[str, ...] = ()
    save: str | None = None
    """The folder that the job was told to save to."""
    tensorboard: str | None = None
    from_scratch: bool = False
    log: TrainingLog | None = field(default=None, compare=False)

    @property
    def started(self) -> str:
        return self.log.jobs[0].started if self.log else ""


Group = list[_Clues]


def runs_of(folder: Path, records: list[Record]) -> list[FoundRun]:
    if len(records) == 1 and records[0].kind != LOG:  # If it is damaged, opening it says so.
        groups = [[_Clues(records[0])]]
    else:
        groups = _joined_if_moved(_grouped(_examined(folder, records), len(folder.parts)))
    runs = []
    for group in groups:
        others = chain.from_iterable(other for other in groups if other is not group)
        runs.append(_run_of(group, others, folder))
    return sorted(runs, key=lambda run: run.name)


def _run_of(group: Group, others: Iterable[_Clues], folder: Path) -> FoundRun:
    own = sorted((clues.record for clues in group), key=lambda record: _KINDS.index(record.kind))
    home = Path(os.path.commonpath([record.path for record in own]))
    sources = [home]
    if any(clues.record.path.is_relative_to(home) for clues in others):
        home = own[-1].path
        sources = _sources(own, folder)
    name = os.path.relpath(home, folder)
    if name == ".":
        name = folder.absolute().name
    kinds = Counter(record.noun or record.kind for record in reversed(own))
    made_of = ", ".join(counted(count, kind) for kind, count in kinds.items())
    parts = tuple((record.read, record.path) for record in own)
    begun = {clues.record.path: clues.log for clues in group if clues.log}
    return FoundRun(name, made_of, parts, tuple(map(str, sources)), begun)


def _sources(records: list[Record], folder: Path) -> list[Path]:
    """A checkpoint's folder names all that lies in it, but `folder` would only be listed again."""
    saves = [r.path for r in records if r.kind == CHECKPOINT and r.path != folder]
    outside = (record for record in records if not any(map(record.path.is_relative_to, saves)))
    return [*saves, *(file for record in outside for file in record.files)]


def _examined(folder: Path, records: list[Record]) -> Group:
    found = []
    for done, record in enumerate(records):
        report(f"Looking for runs in {folder}", done, len(records))
        try:
            if record.read is not log.read or is_log(record.path):
                found.append(_clues_in(record))
        except (BatchlensError, OSError) as error:
            if record.path == folder and record.kind == CHECKPOINT:
                raise
            note(f"{record.path} is left out: {explain(error)}")
    return found


def is_log(path: Path) -> bool:
    with path.open("rb") as file:
        return log.recognises(path, decode(file.read(_HEAD)))


def _clues_in(record: Record) -> _Clues:
    source = record.read([record.path], ReadOptions(quickly=True))
    if not source.log:
        return _Clues(record, source.values[TRAINER.name].words)
    job = source.log.jobs[0]
    said = known(or_missing(lambda: log.settings_of(job).values, (BatchlensError,))) or {}
    save = job.folder("save")
    tensorboard = job.folder("tensorboard_dir")
    # A log with no iterations, such as one that NeMo keeps for a rank, does not show its start.
    shows_start = len(job.lines.iteration) and (job.arguments or record.kind == EVENTS)
    from_scratch = bool(shows_start) and not job.resumed_after
    trainer = said[TRAINER.name].words if job.arguments and TRAINER.name in said else ()
    return _Clues(record, trainer, save, tensorboard, from_scratch, source.log)


def _grouped(records: Group, depth: int) -> list[Group]:
    """Group those of each subfolder first, since neighbours are the likeliest to be one run."""
    groups: list[Group] = []
    below: dict[str, Group] = {}
    for clues in records:
        parts = clues.record.path.parts
        if len(parts) > depth:
            below.setdefault(parts[depth], []).append(clues)
        else:
            groups.append([clues])
    groups += [group for own in below.values() for group in _grouped(own, depth + 1)]
    return _joined_if_unambiguous(_joined_by_name(groups))


def _joined_by_name(groups: list[Group]) -> list[Group]:
    joined: list[Group] = []
    # Those that name folders come first, so that the folders find them.
    for group in sorted(groups, key=lambda group: not any(clues.save for clues in group)):
        linked = [other for other in joined if _are_linked(other, group)]
        if len(linked) == 1:
            linked[0] += group
        else:
            joined.append(list(group))
    return joined


def _are_linked(one: Group, other: Group) -> bool:
    is_named = any(_names(a, b) or _names(b, a) for a, b in product(one, other))
    return is_named and _may_be_one_run(one, other)


def _joined_if_unambiguous(groups: list[Group]) -> list[Group]:
    """Join the groups that all fit each other, and no others."""
    fitting = [
        frozenset(n for n, other in enumerate(groups) if other is g or _may_be_one_run(g, other))
        for g in groups
    ]
    joined: dict[object, Group] = {}
    for number, (group, fits) in enumerate(zip(groups, fitting, strict=True)):
        is_closed = all(fitting[other] == fits for other in fits)
        joined.setdefault(fits if is_closed else number, []).extend(group)
    return list(joined.values())


def _joined_if_moved(groups: list[Group]) -> list[Group]:
    """A run may go on in a new save folder, from the last checkpoint of the old one."""
    for later in list(groups):
        earlier = [group for group in groups if group is not later and _goes_on(group, later)]
        if len(earlier) != 1:
            continue
        if sum(_goes_on(earlier[0], group) for group in groups if group is not earlier[0]) == 1:
            later += earlier[0]
            groups = [group for group in groups if group is not earlier[0]]
    return groups


def _goes_on(earlier: Group, later: Group) -> bool:
    both = [*earlier, *later]
    if sum(clues.record.kind == CHECKPOINT for clues in both) > 1:
        return False
    old = _jobs_of(earlier)
    new = _jobs_of(later)
    if not (old and new and all(job.started for job in (*old, *new))):
        return False
    if not all(clues.log.complete for clues in earlier if clues.log):
        return False
    last_saved = max((iteration for job in old for iteration in job.saved), default=None)
    first = min(new, key=lambda job: job.started)
    ended = max(max(job.started, job.last_line_at) for job in old)
    return first.resumed_after == last_saved and first.started >= ended


def _jobs_of(group: Group) -> list[LoggedJob]:
    jobs: list[LoggedJob] = []
    for clues in group:
        if clues.log and clues.record.kind == LOG:
            jobs += clues.log.jobs
    return jobs


def _names(one: _Clues, other: _Clues) -> bool:
    """Return whether one's arguments point to the other. A run may have been moved since."""
    folder = {CHECKPOINT: one.save, EVENTS: one.tensorboard}.get(other.record.kind)
    same_name = bool(folder and PurePath(folder).name == other.record.path.absolute().name)
    return same_name or bool(one.save and one.save == other.save)


def _may_be_one_run(one: Group, other: Group) -> bool:
    return not any(_exclude_each_other(a, b) for a, b in product(one, other))


def _exclude_each_other(a: _Clues, b: _Clues) -> bool:
    if (a.trainer and b.trainer and a.trainer != b.trainer) or (
        a.save and b.save and a.save != b.save
    ):
        return True
    if a.record.kind != b.record.kind:
        return False
    if a.record.kind == CHECKPOINT:
        return True
    if not (a.from_scratch and b.from_scratch):
        return False
    if a.started and a.started == b.started:  # One is a copy of the other.
        return False
    # Two jobs from iteration 0 are a first and a second try only if they saved to one place.
    neighbours = a.record.path.parent == b.record.path.parent
    saved_together = bool(a.save and b.save and (neighbours or os.path.isabs(a.save)))
    return not saved_together
