"""Which trainer and version the evidence names. It is never guessed."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from batchlens.common.phrases import listed
from batchlens.config import settings as shared
from batchlens.config.config import Affects, Config, Setting, SettingValue, as_flag
from batchlens.config.missing import Missing, known, settled
from batchlens.config.settings import TRAINER, TRAINER_VERSION
from batchlens.errors import MissingSetting, SettingError
from batchlens.order.trainer_maps import MappedRun
from batchlens.plan.from_maps import with_datasets_from
from batchlens.plan.run_plan import RunPlan
from batchlens.trainers import TRAINERS
from batchlens.trainers.base import Trainer
from batchlens.trainers.evidence import all_mapped, backing, is_fully_backed, may_have_maps
from batchlens.trainers.plain import Plain

Release = tuple[type[Trainer], str]
RELEASES: list[Release] = [(kind, version) for kind in TRAINERS for version in kind.versions]
NAMES = tuple(sorted(kind.name for kind in TRAINERS))
UNIVERSAL = (*shared.OURS, *shared.SHARED, *shared.FOR_TEXT)
SETTINGS = tuple(dict.fromkeys([*UNIVERSAL, *(s for k, v in RELEASES for s in k.settings(v))]))
BY_NAME = {name: s for s in reversed(SETTINGS) for name in (s.name, *s.aliases)}
"""The first declaration of each name, which tells how to cut a command line into flags."""


class TrainerUnknown(MissingSetting):
    """The settings fit several trainers."""


def choose(config: Config, flags_seen: Collection[str], mapped: MappedRun | None) -> RunPlan:
    """Return the plan of the trainer that the evidence names."""
    if name := config[TRAINER]:
        kind = _named(name)
        return _planned(kind, _version(kind, config), config, mapped)
    wanted = config[TRAINER_VERSION]
    candidates = [
        (kind, version)
        for kind, version in RELEASES
        if not _lacking(kind, version, config) and (not wanted or _plain(wanted) == version)
    ]
    signed = [(k, v) for k, v in candidates if k.evidence.identifying_flags & set(flags_seen)]
    candidates = signed or candidates
    kinds = {kind for kind, _ in candidates}
    if not kinds:
        particular = [*map(as_flag, config.unparsed), *([TRAINER_VERSION.flag] if wanted else [])]
        raise SettingError(f"No trainer has all of these as given: {listed(particular)}")
    if len(kinds) == 1:
        kind, versions = candidates[0][0], [version for _, version in candidates]
        version = kind.default_version if kind.default_version in versions else versions[-1]
        return _planned(kind, version, _noting(config, kind, "a flag that only it has"), mapped)
    if not _lacking(Plain, "", config) and (mapped or not _names_a_run(config)):
        return _planned(Plain, "", config, mapped)
    return (None if mapped else _owner_of_maps(config, candidates)) or _open(config, candidates)


def undecided(config: Config, error: SettingError) -> RunPlan:
    """Return a plan that knows the settings, and gives this error for all that rests on them."""
    why, plan = Missing(error), Trainer(config, "").plan()
    streams = {
        name: replace(stream, num_samples=why, evaluation=why)
        for name, stream in plan.streams.items()
    }
    config = config.reading(BY_NAME.values())
    return replace(plan, config=config, streams=streams, training=why, undecided=why)


def _open(config: Config, candidates: list[Release]) -> RunPlan:
    names = "|".join(sorted({kind.name for kind, _ in candidates}))
    why = f"Which trainer ran this? They order data differently. Give --trainer {names}"
    plan = undecided(config, TrainerUnknown(why))
    plausible = [(k, v) for k, v in candidates if not k.evidence.must_be_named]
    # Megatron Core, if it could be that, reads every form of list.
    kind, version = max(plausible, key=lambda release: release[0].most_corpora)
    widest = kind(config, kind.default_version or version)
    streams = {
        name: replace(stream, corpora=widest.corpora(name)) for name, stream in plan.streams.items()
    }
    return replace(plan, streams=streams, candidates=tuple((k.name, v) for k, v in plausible))


def declared(config: Config) -> list[Setting[Any]]:
    """Return every setting that a source gave, whichever trainer it belongs to."""
    return [*config.values, *(BY_NAME[name] for name in config.unparsed)]


def _names_a_run(config: Config) -> bool:
    several = len(config.known(shared.DATA_PATH) or ()) > 1
    return several or any(
        s.affects not in (Affects.DISPLAY, Affects.CORPORA) for s in declared(config)
    )


def _named(name: str) -> type[Trainer]:
    for kind in TRAINERS:
        if kind.name == name.lower().replace("_", "-"):
            return kind
    raise SettingError(f"--trainer {name} is not one of {', '.join(NAMES)}")


def _plain(version: str) -> str:
    """core_v0.16.1 is 0.16, and 1 is 1.0."""
    numbered = re.fullmatch(r"(?:core_)?[rv]?(\d+)(\.\d+)?(\.\w+)*", version.lower())
    return numbered[1] + (numbered[2] or ".0") if numbered else version.lower()


def _version(kind: type[Trainer], config: Config) -> str:
    if not (wanted := config[TRAINER_VERSION]):
        return kind.default_version
    if _plain(wanted) in kind.versions:
        return _plain(wanted)
    if config.overrides(TRAINER, TRAINER_VERSION):  # It was the other trainer's.
        return kind.default_version
    known = ", ".join(kind.versions) or "none"
    raise SettingError(
        f"--trainer-version {wanted} is not known for {kind.name}; its versions: {known}"
    )


def _names_of(kind: type[Trainer], version: str) -> set[str]:
    return {setting.name for setting in kind.settings(version)}


def _lacking(kind: type[Trainer], version: str, config: Config) -> list[str]:
    """Return the settings that were asked for and would matter, but that this release lacks."""
    return [
        name
        for name, given in config.unparsed.items()
        if name not in _names_of(kind, version)
        and BY_NAME[name].affects is not Affects.DISPLAY
        and not given.implied
    ]


def _plan(kind: type[Trainer], version: str, config: Config) -> RunPlan:
    for name in _lacking(kind, version, config):
        own = [v for v in kind.versions if name in _names_of(kind, v)]
        owners = sorted({k.name for k, v in RELEASES if name in _names_of(k, v)})
        hint = f"--trainer-version {listed(own, 20)}" if own else f"--trainer {listed(owners)}"
        release = f"{kind.name} {version}".strip()
        raise SettingError(f"{release} has no {as_flag(name)}; it belongs to {hint}")
    if _plain(config.known(TRAINER_VERSION) or "") != version:
        config = config.without([TRAINER_VERSION])
    return kind(config, version).plan()


def _plans(releases: Iterable[Release], config: Config) -> Iterator[tuple[Release, RunPlan]]:
    """Yield the plans of the releases that accept these settings."""
    for release in releases:
        if plan := known(settled(partial(_plan, *release, config), (SettingError,))):
            yield release, plan


def _noting(config: Config, kind: type[Trainer], evidence: str) -> Config:
    return config.with_values({TRAINER: SettingValue(kind.name, (kind.name,), evidence)})


def _planned(
    kind: type[Trainer], version: str, config: Config, mapped: MappedRun | None
) -> RunPlan:
    """A version that nobody stated gives way to one that finds more of its maps on disk."""
    plan = _plan(kind, version, config)
    if mapped:
        return with_datasets_from(mapped, plan)
    if not plan.version_assumed or not may_have_maps(plan) or is_fully_backed(plan):
        return plan
    others = ((kind, other) for other in reversed(kind.versions) if other != version)
    return max([plan, *(other for _, other in _plans(others, config))], key=backing)


def _owner_of_maps(config: Config, candidates: list[Release]) -> RunPlan | None:
    """Find a trainer whose maps for this very run are on disk, so nothing rests on its rules."""
    plans = _plans(reversed(candidates), config)
    owners = [
        (release, plan) for release, plan in plans if may_have_maps(plan) and all_mapped(plan)
    ]
    fitting = list(dict.fromkeys(plan.trainer for _, plan in owners))
    samplers = (known(plan.streams["train"].sampler) for _, plan in owners)
    if not owners or (fitting[1:] and any(not rule or rule.permutes for rule in samplers)):
        return None
    evidence = "index maps on disk" + (f", which fit {listed(fitting)}" if fitting[1:] else "")
    (kind, version), _ = min(owners, key=lambda owner: NAMES.index(owner[1].trainer))
    return _planned(kind, version, _noting(config, kind, evidence), None)
