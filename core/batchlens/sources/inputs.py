"""Sources and flags, laid over one another to give a RunSpec."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlens import settings
from batchlens.errors import DataError, SettingError
from batchlens.order.trainer_maps import MappedRun, PartLabel
from batchlens.phrases import counted, listed
from batchlens.progress import note
from batchlens.sources import flags, log
from batchlens.sources.reading import Reading
from batchlens.sources.recognising import read_sources
from batchlens.sources.training_log import Job, TrainingLog
from batchlens.spec import FLAGS, Affects, Given, RunSpec, Setting, as_flag
from batchlens.textfiles import read_json
from batchlens.trainers import TRAINERS, unmodelled
from batchlens.trainers.base import Trainer
from batchlens.trainers.choosing import BY_NAME, Release, choose, make

_SIGNS = {sign for kind in TRAINERS for sign in kind.signs}


@dataclass(frozen=True)
class Arguments:
    """A command line, parsed. No file has been touched yet."""

    sources: tuple[str, ...] = ()
    flags: Reading = field(default_factory=Reading)
    options: RunSpec = field(default_factory=RunSpec)
    """The values of the command's own flags."""

    @property
    def words(self) -> list[str]:
        """The sources and the flags that matter, as they could be typed again."""
        words = list(self.sources)
        for name, given in self.flags.said.items():
            words += (
                [as_flag(name), *(() if given.words == ("true",) else given.words)]
                if given.words
                else []
            )
        return words


def parse_arguments(words: Sequence[str], options: Sequence[Setting[Any]] = ()) -> Arguments:
    by_name = {name: option for option in options for name in (option.name, *option.aliases)}
    line = flags.split_flags(words, by_name)
    reading, chosen, ignored = Reading(), {}, []
    for flag in line.flags:
        reading.flags_seen.add(flag.name)
        if option := by_name.get(flag.name):
            chosen[option] = Given(option.read(flag.words), tuple(flag.words), FLAGS)
        elif flags.matters(flag.name):
            earlier = reading.said.get(flag.name) if flag.name == settings.PATH_MAP.name else None
            reading.say(
                flag.name, [*(earlier.words if earlier else ()), *flags.words_of(flag)], FLAGS
            )
        elif flag.name not in _SIGNS and (meant := flags.near_miss(flag.name, by_name)):
            raise SettingError(
                f"{as_flag(flag.name)} is not a flag: did you mean {as_flag(meant)}?"
            )
        else:
            ignored.append(flag.name if flag.name.startswith("-") else as_flag(flag.name))
    if ignored:
        note(
            f"Ignored {counted(len(ignored), 'flag')} that cannot change the data: "
            f"{listed(ignored, 3)}"
        )
    return Arguments(tuple(line.loose), reading, RunSpec(chosen))


class Inputs:
    """Everything that was said about one run."""

    def __init__(
        self, arguments: Arguments, readings: list[Reading], mapped: MappedRun | None = None
    ) -> None:
        self.arguments = arguments
        self.readings = readings
        self._chosen_maps = mapped

    @staticmethod
    def read(arguments: Arguments, quickly: bool = False) -> "Inputs":
        """With `quickly`, a long log is read only as far as its first iterations."""
        return Inputs(arguments, [*read_sources(arguments.sources, quickly), arguments.flags])

    def changed(self, changes: Arguments) -> "Inputs":
        """The run that these changes would make. A log's figures say nothing about that run."""
        later = Inputs.read(changes).readings
        names_trainer = any(settings.TRAINER.name in r.said or r.log for r in later)
        earlier = []
        for reading in self.readings:
            said = (
                log.settings_of(reading.log.surviving[0][1]).said if reading.log else reading.said
            )
            said = {
                name: replace(g, implied=g.implied or names_trainer) for name, g in said.items()
            }
            earlier.append(replace(reading, said=said, log=None))
        return Inputs(changes, [*earlier, *later], self._chosen_maps)

    def with_maps(self, mapped: MappedRun) -> "Inputs":
        source = str(mapped.files[mapped.first_part].shuffle)
        return Inputs(replace(self.arguments, sources=(source,)), self.readings, mapped)

    @cached_property
    def log(self) -> TrainingLog | None:
        return next((reading.log for reading in reversed(self.readings) if reading.log), None)

    @cached_property
    def corpora(self) -> list[Path]:
        """Those named as sources, or found in folders."""
        return list(
            dict.fromkeys(corpus for reading in self.readings for corpus in reading.corpora)
        )

    @property
    def mapped_runs(self) -> list[MappedRun]:
        return [run for reading in self.readings for run in reading.mapped_runs]

    @property
    def folders(self) -> list[Path]:
        return [folder for reading in self.readings for folder in reading.listed_folders]

    def spec(self, job: Job | None = None) -> RunSpec:
        """With this job's arguments where the log is; by default, the first job's."""
        job = job or (self.log.surviving[0][1] if self.log else None)
        said = self._overlaid(job)
        unmodelled.refuse_flags(said)
        given = {BY_NAME[n]: _parsed(BY_NAME[n], g) for n, g in said.items() if n in BY_NAME}
        given = {
            s: g
            for s, g in given.items()
            if not (g.implied and g.value is False and s.affects is Affects.DISPLAY)
        }
        spec = RunSpec(
            given,
            tuple(dict.fromkeys(f for reading in reversed(self.readings) for f in reading.folders)),
            given[settings.PATH_MAP].value if settings.PATH_MAP in given else (),
            tuple(folder for reading in self.readings for folder in reading.map_folders),
        )
        if config := said.get(unmodelled.DEEPSPEED_CONFIG):
            with suppress(DataError):  # Launch scripts write it at run time, and remove it.
                unmodelled.refuse_deepspeed_config(
                    read_json(spec.locate(config.words[0])), config.words[0]
                )
        return spec

    def trainer(self, job: Job | None, assuming: Release | None = None) -> Trainer:
        spec = self.spec(job)
        if assuming:
            return make(*assuming, spec, None)
        mapped = self._maps_in_place_of_settings(spec)
        if mapped:
            fixed = _settings_in(mapped, spec)
            for setting in (s for s in fixed if s in spec and spec.known(s) != fixed[s].value):
                raise SettingError(
                    f"These index maps were built with {setting.flag} {fixed[setting]}. "
                    "For another "
                    "order, name the run by its log, its script or all its flags"
                )
            spec = replace(spec, given={**spec.given, **fixed})
            mapped = _with_corpus(mapped, spec)
        elif not _names_corpora(spec) and self.folders:
            if len(self.corpora) != 1:
                raise self.ambiguity()
            only = str(self.corpora[0])
            spec = replace(
                spec, given={**spec.given, settings.DATA_PATH: Given((only,), (only,), "folder")}
            )
        return choose(
            spec, {name for reading in self.readings for name in reading.flags_seen}, mapped
        )

    def ambiguity(self) -> "Ambiguous":
        found = (
            f"{counted(len(self.corpora), 'corpus', 'corpora')} and "
            f"{counted(len(self.mapped_runs), 'run')}"
        )
        names = listed(
            [
                *self.corpora,
                *(
                    run.files[run.first_part].shuffle
                    for run in self.mapped_runs
                    if run.first_part in run.files
                ),
            ],
            3,
        )
        return Ambiguous(
            f"{listed(self.folders)} holds {found}" + (f". Name one: {names}" if names else "")
        )

    def _maps_in_place_of_settings(self, spec: RunSpec) -> MappedRun | None:
        """Maps name the run unless the other sources do. Then they are only a place to look."""
        if self._chosen_maps:
            return self._chosen_maps
        has_length = any(s.answers and s.answers[0] == "length" for s in spec.given)
        if not self.mapped_runs or (_names_corpora(spec) and has_length):
            return None
        if spec[settings.RECOMPUTE]:
            raise SettingError(
                "--recompute needs the run's settings, and index maps alone do not give them"
            )
        if len(self.mapped_runs) > 1 or (
            self.folders and len(self.corpora) > len(self.mapped_runs[0].files)
        ):
            raise self.ambiguity()
        return self.mapped_runs[0]

    def _overlaid(self, job: Job | None) -> dict[str, Given]:
        said: dict[str, Given] = {}
        for layer, reading in enumerate(self.readings):
            later = log.settings_of(job).said if job and reading.log is self.log else reading.said
            ways = {answer for name, g in later.items() if g.words and (answer := _answer(name))}
            for name in list(said):
                if (
                    (answer := _answer(name))
                    and answer not in ways
                    and any(answer[0] == w[0] for w in ways)
                ):
                    del said[name]
            said |= {name: replace(given, layer=layer) for name, given in later.items()}
        said = {name: given for name, given in said.items() if given.words}
        ranks = settings.DATA_PARALLEL_SIZE.name
        for reading in self.readings:
            if reading.lacks_ranks and ranks not in said:
                why = f"{reading.lacks_ranks} does not state it, and the answer depends on it"
                said[ranks] = Given(None, ("?",), reading.lacks_ranks, -1, unknown=why)
        return said


class Ambiguous(SettingError):
    """A folder holds more than one thing to open, or nothing."""


def _answer(name: str) -> tuple[str, str] | None:
    return BY_NAME[name].answers if name in BY_NAME else None


def _parsed(setting: Setting[Any], given: Given) -> Given:
    if given.unknown:
        return given
    try:
        return replace(given, value=setting.read(given.words, given.origin))
    except SettingError as error:
        if not given.implied:
            raise
        return replace(
            given, unknown=str(error).removeprefix(setting.flag).strip()
        )  # A damaged row.


def _names_corpora(spec: RunSpec) -> bool:
    return any(setting.affects is Affects.CORPORA for setting in spec.given)


def _settings_in(mapped: MappedRun, spec: RunSpec) -> Mapping[Setting[Any], Given]:
    part, train = mapped.first_part, mapped.streams.get("train")
    values: dict[Setting[Any], object] = {
        settings.SEED: part.seed,
        settings.SEQ_LENGTH: part.seq_length,
    }
    if train and train.length and settings.TRAIN_ITERS not in spec:
        values[settings.TRAIN_SAMPLES] = train.length
    if settings.TRAINER not in spec and (
        kind := next((k for k in TRAINERS if k.wrote(part)), None)
    ):
        values[settings.TRAINER] = kind.name
    return {s: Given(v, (str(v),), "index maps", implied=True) for s, v in values.items()}


def _with_corpus(mapped: MappedRun, spec: RunSpec) -> MappedRun:
    """A corpus named beside the maps of one corpus is where that corpus is now."""
    paths = spec[settings.DATA_PATH] or ()
    labels = [label for label in mapped.streams.values() if isinstance(label, PartLabel)]
    if not paths:
        return mapped
    if len(paths) != 1 or len(labels) != len(mapped.streams):
        raise SettingError(
            "The maps of a blend name its corpora: give --path-map if they have moved"
        )
    moved = [replace(label, path=paths[0]) for label in labels]
    files = {new: mapped.files[old] for old, new in zip(labels, moved, strict=True)}
    return replace(mapped, streams=dict(zip(mapped.streams, moved, strict=True)), files=files)
