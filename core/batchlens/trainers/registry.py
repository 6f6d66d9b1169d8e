"""Choosing the trainer and its version from the evidence. The trainer is never guessed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from batchlens.common.phrases import listed
from batchlens.config import settings as shared
from batchlens.config.config import Affects, Config, Setting, SettingValue, as_flag
from batchlens.config.missing import Missing, known, or_missing
from batchlens.config.settings import TRAINER, TRAINER_VERSION
from batchlens.errors import MissingSetting, SettingError
from batchlens.order.trainer_maps import MappedRun
from batchlens.plan.from_maps import with_datasets_from
from batchlens.plan.run_plan import RunPlan
from batchlens.trainers import TRAINERS, known_flags, maps_on_disk
from batchlens.trainers.base import Trainer
from batchlens.trainers.plain import Plain

Release = tuple[type[Trainer], str]
RELEASES: list[Release] = [(kind, version) for kind in TRAINERS for version in kind.versions]
NAMES = tuple(sorted(kind.name for kind in TRAINERS))
UNIVERSAL = (*shared.OURS, *shared.SHARED, *shared.FOR_TEXT)
SETTINGS = tuple(dict.fromkeys([*UNIVERSAL, *(s for k, v in RELEASES for s in k.settings(v))]))
OTHER_NAMES = {s for k in TRAINERS for s, meant in k.stand_ins.items() if s.kind is meant.kind}
"""The settings that `another_name` made."""
BY_NAME = {name: s for s in reversed(SETTINGS) for name in (s.name, *s.aliases)}
"""The first declaration of each name, which tells how to cut a command line into flags."""


class TrainerUnknown(MissingSetting):
    """The settings fit several trainers."""


def choose(config: Config, mapped: MappedRun | None) -> RunPlan:
    """Return the plan of the trainer that the evidence names."""
    wanted = config[TRAINER_VERSION]
    name = config[TRAINER]
    if name:
        kind = _named(name)
        stated = _stated_version(kind, config)
        if stated:
            return _likeliest_plan([(kind, stated)], config, mapped)
        own = [(kind, v) for v in kind.versions if kind.evidence.allows(v, config)]
        accepting = [release for release in own if not _lacking(*release, config)]
        return _likeliest_plan(accepting or [(kind, kind.default_version)], config, mapped)
    accepting = [
        (kind, version)
        for kind, version in RELEASES
        if not _lacking(kind, version, config) and (not wanted or _spelled(wanted) == version)
    ]
    if not accepting:
        particular = [*map(as_flag, config.unparsed), *([TRAINER_VERSION.flag] if wanted else [])]
        raise SettingError(
            f"No trainer has all of these as given: {listed(particular)}. Leave out those that "
            "the run did not use. --help-flags lists each trainer's flags"
        )
    flagless = [(k, v) for k, v in accepting if not k.evidence.has_flags]
    accepting = [release for release in accepting if release not in flagless] or flagless
    signed = [(k, v) for k, v in accepting if k.evidence.identifying_flags & config.flags_seen]
    candidates = _fitting_best(signed or accepting, config)
    kinds = {kind for kind, _ in candidates}
    if len(kinds) == 1:
        (kind,) = kinds
        own = [release for release in accepting if release[0] is kind]
        return _likeliest_plan(own, _with_trainer(config, kind, "flags that only it has"), mapped)
    if not _lacking(Plain, "", config) and (mapped or not _names_a_run(config)):
        return _likeliest_plan([(Plain, "")], config, mapped)
    owner = None if mapped else _owner_of_maps(config, candidates)
    return owner or _without_trainer(config, [*candidates, *flagless])


def _undeclared(release: Release, config: Config) -> int:
    return len(known_flags.undeclared(release[0].name, release[1], config.flags_seen))


def _fitting_best(releases: list[Release], config: Config) -> list[Release]:
    """Return the releases whose parsers lack the fewest of the flags. A fork's may mix them."""
    fewest = min(_undeclared(release, config) for release in releases)
    return [release for release in releases if _undeclared(release, config) == fewest]


def undecided(config: Config, error: SettingError) -> RunPlan:
    """Return a plan that lists the settings, and raises this error for any window."""
    why = Missing(error)
    plan = Trainer(config, "").plan()
    streams = {
        name: replace(stream, num_samples=why, evaluation=why)
        for name, stream in plan.streams.items()
    }
    config = config.reading(BY_NAME.values())
    return replace(plan, config=config, streams=streams, training=why, undecided=why)


def _without_trainer(config: Config, candidates: list[Release]) -> RunPlan:
    """Return a plan that can list the corpora, and asks for --trainer for anything else."""
    names = "|".join(sorted({kind.name for kind, _ in candidates}))
    why = f"Which trainer ran this? They order data differently. Give --trainer {names}"
    plan = undecided(config, TrainerUnknown(why))
    plausible = [(k, v) for k, v in candidates if not k.evidence.must_be_named] or candidates
    # Prefer Megatron Core for listing the corpora: it reads every form of list.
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
    """Return whether the settings say more than which single corpus to show."""
    several = len(config.known(shared.DATA_PATH) or ()) > 1
    return several or any(
        s.affects not in (Affects.DISPLAY, Affects.CORPORA) for s in declared(config)
    )


def _named(name: str) -> type[Trainer]:
    for kind in TRAINERS:
        if kind.name == name.lower().replace("_", "-"):
            return kind
    raise SettingError(f"--trainer {name} is not one of {', '.join(NAMES)}")


def _spelled(version: str) -> str:
    """Return a version as we spell it: core_v0.16.1 is 0.16, and 1 is 1.0."""
    numbered = re.fullmatch(r"(?:core_)?[rv]?(\d+)(\.\d+)?(\.\w+)*", version.lower())
    if numbered:
        return numbered[1] + (numbered[2] or ".0")
    return version.lower()


def _stated_version(kind: type[Trainer], config: Config) -> str | None:
    wanted = config[TRAINER_VERSION]
    if not wanted:
        return None
    if _spelled(wanted) in kind.versions:
        return _spelled(wanted)
    if config.overrides(TRAINER, TRAINER_VERSION):  # It was the other trainer's.
        return None
    versions = ", ".join(kind.versions)
    advice = f"Give one of {versions}" if versions else "It has no versions, so leave the flag out"
    raise SettingError(f"--trainer-version {wanted} is not known for {kind.name}. {advice}")


def _setting_names(kind: type[Trainer], version: str) -> set[str]:
    return {setting.name for setting in kind.settings(version)}


def _lacking(kind: type[Trainer], version: str, config: Config) -> list[str]:
    """Return the settings that were asked for and would matter, but that this release lacks."""
    own = _setting_names(kind, version)
    names = []
    for name, given in config.unparsed.items():
        if name in own or given.droppable or BY_NAME[name].affects is Affects.DISPLAY:
            continue
        if not given.implied or _borrowed(kind, name, given):
            names.append(name)
    return names


def _borrowed(kind: type[Trainer], name: str, logged: SettingValue) -> bool:
    """Return whether a log has turned on a setting that only this trainer's relatives have."""
    owners = {k for k, version in RELEASES if name in _setting_names(k, version)}
    related = kind.family and any(owner.family == kind.family for owner in owners)
    return bool(related) and kind not in owners and logged.words != ("False",)


def _plan(kind: type[Trainer], version: str, config: Config) -> RunPlan:
    for name in _lacking(kind, version, config):
        own = [v for v in kind.versions if name in _setting_names(kind, v)]
        owners = sorted({k.name for k, v in RELEASES if name in _setting_names(k, v)})
        hint = f"--trainer-version {listed(own, 20)}" if own else f"--trainer {listed(owners)}"
        release = f"{kind.name} {version}".strip()
        given = config.unparsed[name]
        if given.implied:
            raise SettingError(
                f"{given.origin} sets {as_flag(name)}, which {release} does not have. A fork "
                f"that borrowed it from {listed(owners)} is not modelled"
            )
        raise SettingError(f"{release} has no {as_flag(name)}; it belongs to {hint}")
    own_names = _setting_names(kind, version)
    kept = {n: g for n, g in config.unparsed.items() if n in own_names or not g.droppable}
    config = replace(config, unparsed=kept)
    if _spelled(config.known(TRAINER_VERSION) or "") != version:
        config = config.without([TRAINER_VERSION])
    return kind(config, version).plan()


def _plans(releases: Iterable[Release], config: Config) -> Iterator[tuple[Release, RunPlan]]:
    """Yield the plans of the releases that accept these settings."""
    for release in releases:
        plan = known(or_missing(partial(_plan, *release, config), (SettingError,)))
        if plan:
            yield release, plan


def _with_trainer(config: Config, kind: type[Trainer], evidence: str) -> Config:
    return config.with_values({TRAINER: SettingValue(kind.name, (kind.name,), evidence)})


def _likeliest_plan(accepting: list[Release], config: Config, mapped: MappedRun | None) -> RunPlan:
    """Plan with the likeliest of one trainer's releases, and keep the others as candidates."""
    fitting = _fitting_best(accepting, config)
    kind = fitting[0][0]
    default = kind, kind.default_version
    chosen = default if default in fitting else fitting[-1]
    plan = _plan(*chosen, config)
    candidates = accepting if _undeclared(chosen, config) else fitting
    if mapped:
        plan = with_datasets_from(mapped, plan)
    elif plan.version_assumed and maps_on_disk.another_version_may_fit(plan):
        # A version that nobody stated gives way to one that finds more of its maps on disk.
        others = _plans((other for other in reversed(candidates) if other != chosen), config)
        plan = max([plan, *(other for _, other in others)], key=maps_on_disk.train_maps_found)
    return replace(plan, candidates=tuple((k.name, version) for k, version in candidates))


def _owner_of_maps(config: Config, candidates: list[Release]) -> RunPlan | None:
    """Return the plan of a trainer whose maps for every stream of this run are on disk."""
    plans = _plans(reversed(candidates), config)
    owners = [(release, plan) for release, plan in plans if maps_on_disk.cover_every_stream(plan)]
    fitting = list(dict.fromkeys(plan.trainer for _, plan in owners))
    samplers = (known(plan.streams["train"].sampler) for _, plan in owners)
    if not owners or (fitting[1:] and any(not rule or rule.permutes for rule in samplers)):
        return None
    evidence = "index maps on disk" + (f", which fit {listed(fitting)}" if fitting[1:] else "")
    (kind, _), _ = min(owners, key=lambda owner: NAMES.index(owner[1].trainer))
    own = [release for release, _ in reversed(owners) if release[0] is kind]
    return _likeliest_plan(own, _with_trainer(config, kind, evidence), None)
