"""Which trainer and version the evidence names. It is never guessed."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

from batchlens.common.phrases import listed
from batchlens.config import settings as shared
from batchlens.config.config import Affects, Config, Setting, SettingValue
from batchlens.config.settings import TRAINER, TRAINER_VERSION
from batchlens.errors import BatchlensError, MissingSetting, SettingError
from batchlens.order.samplers import Cyclic
from batchlens.order.trainer_maps import MappedRun
from batchlens.trainers import TRAINERS
from batchlens.trainers.base import Trainer
from batchlens.trainers.evidence import all_mapped, backing, is_fully_backed, may_have_maps
from batchlens.trainers.plain import Plain

Release = tuple[type[Trainer], str]
RELEASES: list[Release] = [(kind, version) for kind in TRAINERS for version in kind.versions]
NAMES = tuple(sorted(kind.name for kind in TRAINERS))
UNIVERSAL = (*shared.OURS, *shared.SHARED, *shared.FOR_TEXT)
SETTINGS = tuple(dict.fromkeys([*UNIVERSAL, *(s for k, v in RELEASES for s in k.settings(v))]))
BY_NAME = {name: setting for setting in SETTINGS for name in (setting.name, *setting.aliases)}


class TrainerUnknown(MissingSetting):
    def __init__(self, config: Config, candidates: list[Release]) -> None:
        names = sorted({kind.name for kind, _ in candidates})
        super().__init__(
            f"Which trainer ran this? They order data differently. Give --trainer {'|'.join(names)}"
        )
        self.config, self.candidates = config, candidates

    @property
    def plausible(self) -> list[Release]:
        """Those to ask a question that they may all answer alike."""
        return [(kind, version) for kind, version in self.candidates if not kind.needs_evidence]


def choose(config: Config, flags_seen: Collection[str], mapped: MappedRun | None) -> Trainer:
    if name := config[TRAINER]:
        kind = _named(name)
        return _as_its_maps_suggest(make(kind, _version(kind, config), config, mapped), config)

    wanted = config[TRAINER_VERSION]
    candidates = [
        (kind, version)
        for kind, version in RELEASES
        if not _lacking(kind, version, config) and (not wanted or _plain(wanted) == version)
    ]
    if signed := [(kind, version) for kind, version in candidates if kind.signs & set(flags_seen)]:
        candidates = signed
    kinds = {kind for kind, _ in candidates}
    if not kinds:
        particular = [s.flag for s in config.values if s not in UNIVERSAL or s is TRAINER_VERSION]
        raise SettingError(f"No trainer has all of these as given: {listed(particular)}")
    if len(kinds) == 1:
        kind, versions = candidates[0][0], [version for _, version in candidates]
        version = kind.default_version if kind.default_version in versions else versions[-1]
        config = _noting(config, kind, "a flag that only it has")
        return _as_its_maps_suggest(make(kind, version, config, mapped), config)
    if not _lacking(Plain, "", config) and (mapped or not _names_a_run(config)):
        return Plain(config, "", mapped)
    unknown = TrainerUnknown(config, candidates)
    if trainer := None if mapped else _owner_of_maps(unknown):
        return trainer
    raise unknown


def _names_a_run(config: Config) -> bool:
    several = len(config.known(shared.DATA_PATH) or ()) > 1
    return several or any(
        s.affects not in (Affects.DISPLAY, Affects.CORPORA) for s in config.values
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


@cache
def _settings_of(kind: type[Trainer], version: str) -> frozenset[Setting[Any]]:
    return frozenset((*UNIVERSAL, *kind.settings(version)))


def _lacking(kind: type[Trainer], version: str, config: Config) -> list[Setting[Any]]:
    """The settings that were asked for and would matter, but that this release does not have."""
    return [
        setting
        for setting, given in config.values.items()
        if setting not in _settings_of(kind, version)
        and setting.affects is not Affects.DISPLAY
        and not given.implied
    ]


def make(kind: type[Trainer], version: str, config: Config, mapped: MappedRun | None) -> Trainer:
    for setting in _lacking(kind, version, config):
        own = [v for v in kind.versions if setting in _settings_of(kind, v)]
        owners = sorted({k.name for k, v in RELEASES if setting in _settings_of(k, v)})
        hint = f"--trainer-version {listed(own, 20)}" if own else f"--trainer {listed(owners)}"
        release = f"{kind.name} {version}".strip()
        raise SettingError(f"{release} has no {setting.flag}; it belongs to {hint}")
    foreign = [setting for setting in config.values if setting not in _settings_of(kind, version)]
    if _plain(config.known(TRAINER_VERSION) or "") != version:
        foreign.append(TRAINER_VERSION)
    trainer = kind(config.without(foreign), version, mapped)
    trainer.check_settings()
    return trainer


def _noting(config: Config, kind: type[Trainer], evidence: str) -> Config:
    return config.with_values({TRAINER: SettingValue(kind.name, (kind.name,), evidence)})


def _as_its_maps_suggest(assumed: Trainer, config: Config) -> Trainer:
    """A version that nobody stated gives way to one that finds more of its maps on disk."""
    if assumed.mapped or not assumed.version_assumed:
        return assumed
    trainers = [assumed]
    with suppress(BatchlensError):
        if not may_have_maps(assumed) or is_fully_backed(assumed):
            return assumed
        for version in (v for v in reversed(assumed.versions) if v != assumed.version):
            with suppress(SettingError):
                trainers.append(make(type(assumed), version, config, None))
    return max(trainers, key=backing)


def _owner_of_maps(unknown: TrainerUnknown) -> Trainer | None:
    """A trainer whose maps for this very run are on disk, so that nothing rests on its rules."""
    owners = []
    for kind, version in reversed(unknown.candidates):
        with suppress(BatchlensError):
            trainer = make(kind, version, unknown.config, None)
            if all_mapped(trainer):
                owners.append(trainer)
    fitting = list(dict.fromkeys(owner.name for owner in owners))
    if not owners or (len(fitting) > 1 and isinstance(owners[0].sampler("train"), Cyclic)):
        return None
    evidence = "index maps on disk" + (f", which fit {listed(fitting)}" if fitting[1:] else "")
    chosen = min(owners, key=lambda owner: NAMES.index(owner.name))
    config = _noting(unknown.config, type(chosen), evidence)
    return _as_its_maps_suggest(make(type(chosen), chosen.version, config, None), config)
