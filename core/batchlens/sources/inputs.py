"""Sources and flags, laid over one another to give a RunSpec and its trainer."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlens.common.phrases import counted, listed
from batchlens.common.progress import note
from batchlens.common.textfiles import read_json
from batchlens.config import settings
from batchlens.config.config import Affects, Config, Setting, SettingValue
from batchlens.errors import DataError, SettingError
from batchlens.order.trainer_maps import MappedRun
from batchlens.sources import index_maps, log
from batchlens.sources.arguments import Arguments
from batchlens.sources.recognising import CORPUS_ORIGIN, read_sources
from batchlens.sources.source_config import SourceConfig
from batchlens.sources.training_log import LoggedJob, TrainingLog
from batchlens.trainers import unmodelled
from batchlens.trainers.base import Trainer
from batchlens.trainers.choosing import BY_NAME, Release, choose, make

Said = dict[str, SettingValue]


class Ambiguous(SettingError):
    """A folder holds more than one thing to open, or nothing."""


class Inputs:
    """Everything that was said about one run."""

    def __init__(self, arguments: Arguments, readings: list[SourceConfig]) -> None:
        self.arguments = arguments
        self.readings = readings
        self.log: TrainingLog | None = next((r.log for r in reversed(readings) if r.log), None)
        self.folders = [folder for reading in readings for folder in reading.listed_folders]
        self.mapped_runs = [run for reading in readings for run in reading.mapped_runs]

    @staticmethod
    def read(arguments: Arguments, quickly: bool = False) -> "Inputs":
        """With `quickly`, a long log is read only as far as its first iterations."""
        return Inputs(arguments, [*read_sources(arguments.sources, quickly), arguments.flags])

    def changed(self, changes: Arguments) -> "Inputs":
        """The run that these changes would make. A log's figures say nothing about that run."""
        later = Inputs.read(changes).readings
        # Another trainer need not have the flags of this one.
        droppable = any(settings.TRAINER.name in reading.values or reading.log for reading in later)
        earlier = []
        for reading in self.readings:
            said = self._said_by(reading, None)
            said = {name: replace(g, implied=g.implied or droppable) for name, g in said.items()}
            earlier.append(replace(reading, values=said, log=None))
        return Inputs(changes, [*earlier, *later])

    @cached_property
    def corpora(self) -> list[Path]:
        """Those named as sources, or found in folders."""
        return list(dict.fromkeys(corpus for r in self.readings for corpus in r.corpora))

    def config(self, job: LoggedJob | None = None) -> Config:
        """With this job's arguments where the log is; by default, the first job's."""
        said = self._overlaid(job)
        unmodelled.refuse_flags(said)
        given = {BY_NAME[n]: _parsed(BY_NAME[n], g) for n, g in said.items() if n in BY_NAME}
        config = Config(
            given,
            tuple(dict.fromkeys(f for reading in reversed(self.readings) for f in reading.folders)),
            given[settings.PATH_MAP].value if settings.PATH_MAP in given else (),
            tuple(folder for reading in self.readings for folder in reading.map_folders),
        )
        deepspeed_config = said.get(unmodelled.DEEPSPEED_CONFIG)
        for path in deepspeed_config.words if deepspeed_config else ():
            with suppress(DataError):  # Launch scripts write it at run time, and remove it.
                unmodelled.refuse_deepspeed_config(read_json(config.locate(path)), path)
        # A log prints every switch that is off, which is not worth listing.
        off = (s for s, g in given.items() if g.implied and g.value is False)
        return config.without(setting for setting in off if setting.affects is Affects.DISPLAY)

    def trainer(self, job: LoggedJob | None, assuming: Release | None = None) -> Trainer:
        config = self.config(job)
        if assuming:
            return make(*assuming, config, None)
        names_corpora = any(setting.affects is Affects.CORPORA for setting in config.values)
        has_length = any(
            s.exclusive_group and s.exclusive_group[0] == "length" for s in config.values
        )
        mapped = None
        # Maps name the run unless the other sources do. Then they are only a place to look.
        if self.mapped_runs and not (names_corpora and has_length):
            mapped, config = index_maps.in_place_of_settings(self._only_mapped_run(), config)
        elif self.folders and not names_corpora:
            if len(self.corpora) != 1:
                raise self.ambiguity()
            only = (str(self.corpora[0]),)
            config = config.with_values({settings.DATA_PATH: SettingValue(only, only, "folder")})
        flags_seen = {name for reading in self.readings for name in reading.flags_seen}
        return choose(config, flags_seen, mapped)

    def ambiguity(self) -> Ambiguous:
        corpora = counted(len(self.corpora), "corpus", "corpora")
        runs = counted(len(self.mapped_runs), "run")
        found = f"{listed(self.folders)} holds {corpora} and {runs}"
        names = [*self.corpora, *(run.source for run in self.mapped_runs)]
        return Ambiguous(f"{found}. Name one: {listed(names, 3)}" if names else found)

    def _only_mapped_run(self) -> MappedRun:
        run, *others = self.mapped_runs
        mapped_corpora = len({label.path for label in run.files})
        if others or (self.folders and len(self.corpora) > mapped_corpora):
            raise self.ambiguity()
        return run

    def _said_by(self, reading: SourceConfig, job: LoggedJob | None) -> Said:
        if not reading.log:
            return reading.values
        return log.settings_of(job or reading.log.surviving[0][1]).values

    def _overlaid(self, job: LoggedJob | None) -> Said:
        said: Said = {}
        for layer, reading in enumerate(self.readings):
            later = {n: replace(g, layer=layer) for n, g in self._said_by(reading, job).items()}
            said = _not_displaced(said, later) | later
        said = {name: given for name, given in said.items() if given.words}
        ranks = settings.DATA_PARALLEL_SIZE.name
        for source in filter(None, (reading.lacks_ranks for reading in self.readings)):
            why = f"{source} does not state it, and the answer depends on it"
            said.setdefault(ranks, SettingValue(None, ("?",), source, layer=-1, unknown=why))
        return said


def _not_displaced(earlier: Said, later: Said) -> Said:
    """Without what answers a question that `later` answers another way: iterations for samples."""
    ways = {_answer(name): given for name, given in later.items() if given.words}
    asked = {answer[0]: given for answer, given in ways.items() if answer}
    kept = {}
    for name, given in earlier.items():
        answer = _answer(name)
        if not answer or answer in ways or answer[0] not in asked:
            kept[name] = given
        elif given.words and asked[answer[0]].origin == CORPUS_ORIGIN:
            note(
                f"The corpus named replaces the lists in {given.origin}, so the split applies and "
                "the order is another. For data that has only moved, give --path-map OLD=NEW"
            )
    return kept


def _answer(name: str) -> tuple[str, str] | None:
    return BY_NAME[name].exclusive_group if name in BY_NAME else None


def _parsed(setting: Setting[Any], given: SettingValue) -> SettingValue:
    if given.unknown:
        return given
    try:
        return replace(given, value=setting.read(given.words, given.origin))
    except SettingError as error:
        if not given.implied:
            raise
        # A damaged row of a log matters only if it is needed.
        return replace(given, unknown=str(error).removeprefix(setting.flag).strip())
