"""Sources and flags, merged into one config. Only this module knows their precedence."""

import shlex
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from batchlens.common.phrases import counted, listed
from batchlens.common.progress import note
from batchlens.common.textfiles import read_text
from batchlens.config import settings
from batchlens.config.config import FLAGS, Affects, Config, SettingValue
from batchlens.config.missing import Missing, known, or_missing
from batchlens.errors import MissingSetting, SettingError
from batchlens.plan.run_plan import RunPlan
from batchlens.sources import deepspeed_config
from batchlens.sources.arguments import Arguments
from batchlens.sources.detect import CORPUS_ORIGIN, read_sources
from batchlens.sources.flags import is_unrecognised
from batchlens.sources.logs.job_tree import saver_of
from batchlens.sources.logs.logged_job import LoggedJob
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.readers import index_maps, log
from batchlens.sources.source_config import FoundRun, ReadOptions, SourceConfig
from batchlens.sources.unmatched_moves import note_unmatched
from batchlens.storage.copies import local_copy
from batchlens.trainers import unmodelled
from batchlens.trainers.registry import (
    BY_NAME,
    UNIVERSAL,
    choose,
    declared,
    undecided,
)

RawSettings = dict[str, SettingValue]
"""The unparsed values, by setting name."""
_CARRIED_OVER = {setting.name for setting in (*settings.OURS, *settings.FOR_TEXT)}
"""What a script or a config seldom says, such as the trainer's release."""


class Ambiguous(SettingError):
    """A folder holds more than one thing to open, or nothing."""


class Inputs:
    """Everything that was said about one run."""

    def __init__(self, arguments: Arguments, readings: list[SourceConfig]) -> None:
        self.records = [reading for reading in readings if reading.log or reading.records_run]
        """The sources that a trainer wrote, each as it was read."""
        self.arguments = arguments
        self.readings = readings = _with_one_log(readings)
        self._logged: dict[LoggedJob, SourceConfig] = {}
        self._corpora_found: dict[str, tuple[Path, bool]] = {}
        self._moves_checked = False
        self._plans: dict[LoggedJob | None, RunPlan] = {}
        self._shared_plans: dict[object, RunPlan] | None = None
        self.log: TrainingLog | None = next((r.log for r in reversed(readings) if r.log), None)
        self.checkpoint = next((r.checkpoint for r in reversed(readings) if r.checkpoint), None)
        self.published = next((r.published for r in reversed(readings) if r.published), None)
        self.folders = [reading.listed_folder for reading in readings if reading.listed_folder]
        self.mapped_runs = [run for reading in readings for run in reading.mapped_runs]

    @staticmethod
    def read(arguments: Arguments, quickly: bool = False) -> "Inputs":
        """With `quickly`, a long log is read only as far as its first iterations."""
        options = ReadOptions.of(arguments.flags, quickly)
        readings = _logs_over_checkpoints(read_sources(arguments.sources, options))
        return Inputs(arguments, [*readings, arguments.flags])

    def changed(self, changes: Arguments, job: LoggedJob | None) -> "Inputs":
        """Return one job's settings with these changes, and without the figures that it logged."""
        later = Inputs.read(changes).readings
        is_own_run = _describe_a_run([r for r in later if r is not changes.flags])
        # Another trainer need not have the flags of this one.
        droppable = any(
            settings.TRAINER.name in r.values or (r.log and not r.log.has_curves_only)
            for r in later
        )
        earlier = []
        for reading in self.readings:
            own = self._of_job(reading, job)
            said = {name: replace(g, droppable=droppable) for name, g in own.values.items()}
            said.pop(settings.JOB.name, None)
            # What such a run leaves out has its default. Flags typed beside a source are for both.
            is_for_both = reading is self.arguments.flags and self.arguments.sources
            if is_own_run and not is_for_both:
                said = {name: given for name, given in said.items() if name in _CARRIED_OVER}
            kept = replace(reading, values=said, recorded=own.recorded)
            earlier.append(replace(kept, log=None, checkpoint=None, records_run=False))
        return Inputs(changes, [*earlier, *later])

    def assuming(self, **flags: str) -> "Inputs":
        """Return the same inputs, with these flags laid over them."""
        later = SourceConfig()
        for name, word in flags.items():
            later.set(name, [word] if word else [], FLAGS)
        assumed = Inputs(self.arguments, [*self.readings, later])
        assumed._logged, assumed._corpora_found = self._logged, self._corpora_found
        assumed._moves_checked = True
        assumed._shared_plans = {}
        return assumed

    @cached_property
    def corpora(self) -> list[Path]:
        """The corpora that were named as sources, or found in folders."""
        return list(dict.fromkeys(corpus for r in self.readings for corpus in r.corpora))

    @cached_property
    def found_runs(self) -> list[FoundRun]:
        """The runs that the logs, event files and checkpoints under the folders make."""
        return [run for reading in self.readings for run in reading.find_runs()]

    def naming(self, run: FoundRun) -> Arguments:
        """Return the command line with one run's sources in place of the folders."""
        others = (w for w in self.arguments.sources if Path(w).expanduser() not in self.folders)
        return replace(self.arguments, sources=(*run.sources, *others))

    def with_log(self, log: TrainingLog) -> "Inputs":
        """Return the same inputs, with the log as it has grown."""
        readings = [replace(r, log=log) if r.log else r for r in self.readings]
        return Inputs(self.arguments, readings)

    def without_job(self) -> "Inputs":
        arguments = self.arguments.without_job()
        readings = [arguments.flags if r is self.arguments.flags else r for r in self.readings]
        return Inputs(arguments, readings)

    @cached_property
    def saver(self) -> LoggedJob | None:
        """The logged job that saved the checkpoint that was named."""
        if not (self.log and self.checkpoint):
            return None
        began = self.checkpoint.resumed_after
        jobs = [job for job in self.log.jobs if job.resumed_after == began]
        return saver_of(self.checkpoint.iteration, jobs or self.log.jobs)

    @cached_property
    def chosen_job(self) -> int | None:
        """The number that `--job` gives."""
        for reading in reversed(self.readings):
            given = reading.values.get(settings.JOB.name)
            if given:
                return settings.JOB.read(given.words) if given.words else None
        return None

    def said(self) -> RawSettings:
        """Return each setting's words by its name, unparsed, so that none is refused."""
        return self._overlaid(None)

    def config(self, job: LoggedJob | None = None) -> Config:
        """Return the settings of one job of the log: by default, the first."""
        said = self._overlaid(job)
        unmodelled.refuse_flags(said)
        # A log prints every switch that is off, which is not worth listing.
        off = set()
        for name, given in said.items():
            is_off = given.implied and given.words == ("False",)
            if is_off and name in BY_NAME and BY_NAME[name].affects is Affects.DISPLAY:
                off.add(name)
        seen: set[str] = set()
        rows: set[str] = set()
        for reading in self.readings:
            seen |= reading.flags_seen
            if reading.log:
                rows |= self._of_job(reading, job).flags_seen
        latest_first = [self._of_job(reading, job) for reading in reversed(self.readings)]
        config = Config(
            token_format=next(filter(None, (r.token_format for r in latest_first)), None),
            recorded=next(filter(None, (r.recorded for r in latest_first)), None),
            corpora_found=self._corpora_found,
            flags_seen=frozenset(seen),
            unrecognised=tuple(sorted(filter(is_unrecognised, seen | rows))),
            folders=self._source_folders,
            typed_words=self._typed_words,
            map_folders=tuple(folder for r in self.readings for folder in r.map_folders),
            unparsed={n: given for n, given in said.items() if n in BY_NAME and n not in off},
        ).reading(UNIVERSAL)
        moves = config[settings.PATH_MAP] or ()
        config = replace(config, moves=moves, index_copies=config.known(settings.INDEX_COPIES))
        named = said.get(unmodelled.DEEPSPEED_CONFIG)
        paths = tuple(map(config.locate, named.words if named else ()))
        for path in paths:
            # Launch scripts write it at run time, and remove it.
            deepspeed_config.check(known(or_missing(partial(_text_at, path))) or "", str(path))
        return replace(config, other_files=paths)

    @cached_property
    def _source_folders(self) -> tuple[Path, ...]:
        folders = (folder for source in reversed(self.readings) for folder in source.folders)
        return tuple(dict.fromkeys(folders))

    @cached_property
    def _typed_words(self) -> frozenset[str]:
        typed = set(map(str, self.corpora))
        for source in self.readings:
            for given in source.values.values():
                if given.origin == FLAGS:
                    typed.update(given.words)
        return frozenset(typed)

    def plan(self, job: LoggedJob | None) -> RunPlan:
        if job not in self._plans:
            self._plans[job] = self._plan_if_new(job)
        plan = self._plans[job]
        if not self._moves_checked and (not self.log or self.log.complete):
            self._moves_checked = True
            moves = ReadOptions.of(self.arguments.flags, quickly=False).moves
            note_unmatched(moves, plan, self.readings)
        return plan

    def _plan_if_new(self, job: LoggedJob | None) -> RunPlan:
        """Where only the windows are wanted, jobs with the same settings can share a plan."""
        if self._shared_plans is None:
            return self._plan(job)
        key: list[object] = []
        for source in self.readings:
            if source.log:
                key.append(self._of_job(source, job).recorded)
                key += [(n, g.words) for n, g in self._of_job(source, job).values.items()]
        if tuple(key) not in self._shared_plans:
            self._shared_plans[tuple(key)] = self._plan(job)
        return self._shared_plans[tuple(key)]

    def _plan(self, job: LoggedJob | None) -> RunPlan:
        config = self.config(job)
        mapped = None
        given = declared(config)
        names_corpora = any(setting.affects is Affects.CORPORA for setting in given)
        has_length = any(s.exclusive_group and s.exclusive_group[0] == "length" for s in given)
        # Maps name the run unless the other sources do. Then they are only a place to look.
        if self.mapped_runs and not (names_corpora and has_length):
            mapped, *others = self.mapped_runs
            mapped_corpora = len({label.path for label in mapped.files})
            if others or (self.folders and len(self.corpora) > mapped_corpora):
                return undecided(config, self.ambiguity())
            mapped, config = index_maps.in_place_of_settings(mapped, config)
        elif self.folders and not names_corpora:
            if len(self.corpora) != 1:
                return undecided(config, self.ambiguity())
            only = (str(self.corpora[0]),)
            config = config.with_values({settings.DATA_PATH: SettingValue(only, only, "folder")})
        plan = choose(config, mapped)
        is_bare = not (plan.trainer or plan.undecided or known(plan.training))
        if is_bare and job and not (job.arguments or job.is_event_file):
            why = (
                f"{job.path.name} has iteration lines, but not the run's arguments. Name the first "
                "node's log or the script too, or give the run's flags"
            )
            return replace(plan, training=Missing(MissingSetting(why)))
        return plan

    def ambiguity(self) -> Ambiguous:
        corpora = counted(len(self.corpora), "corpus", "corpora")
        runs = counted(len(self.found_runs) + len(self.mapped_runs), "run")
        found = f"{listed(self.folders)} holds {corpora} and {runs}"
        names: list[object] = [shlex.join(run.sources) for run in self.found_runs]
        names += [*self.corpora, *(run.source for run in self.mapped_runs)]
        if not names:
            return Ambiguous(
                f"{listed(self.folders)} holds no corpus, log, checkpoint or event file. Name "
                "another folder, or the run's script"
            )
        return Ambiguous(f"{found}. Name one: {listed(names, 3)}")

    def _of_job(self, reading: SourceConfig, job: LoggedJob | None) -> SourceConfig:
        if not reading.log:
            return reading
        return self.settings_logged(job or reading.log.line[0].job)

    def settings_logged(self, job: LoggedJob) -> SourceConfig:
        if job.is_event_file and not job.arguments:
            return SourceConfig()
        if job not in self._logged:
            self._logged[job] = log.settings_of(job)
        return self._logged[job]

    def _overlaid(self, job: LoggedJob | None) -> RawSettings:
        said: RawSettings = {}
        for layer, reading in enumerate(self.readings):
            later = {
                n: replace(g, layer=layer) for n, g in self._of_job(reading, job).values.items()
            }
            said = _not_displaced(said, later) | later
        said = {name: given for name, given in said.items() if given.words}
        ranks = settings.DATA_PARALLEL_SIZE.name
        for source in filter(None, (reading.lacks_ranks for reading in self.readings)):
            why = f"{source} does not state it, and the answer depends on it"
            said.setdefault(ranks, SettingValue(None, ("?",), source, layer=-1, unknown=why))
        return said


def _text_at(path: Path) -> str:
    return read_text(local_copy(path))


def _with_one_log(readings: list[SourceConfig]) -> list[SourceConfig]:
    """Combine a log with event files, in the place of the one whose arguments count."""
    logs = {r.log.is_of_event_files: (n, r.log) for n, r in enumerate(readings) if r.log}
    if len(logs) < 2:
        return readings
    from batchlens.sources.logs.combined import combine

    (of_log, text), (of_events, events) = logs[False], logs[True]
    place = of_log if text.has_arguments or events.has_curves_only else of_events
    readings = [replace(reading, log=None) if reading.log else reading for reading in readings]
    readings[place].log = combine(text, events)
    if place == of_log:  # The arguments that an event file may lack are not missed.
        readings[of_events].cautions = []
    return readings


def _logs_over_checkpoints(readings: list[SourceConfig]) -> list[SourceConfig]:
    """A checkpoint has one job's settings, which must not replace those of every logged job."""
    logs = (n for n, reading in enumerate(readings) if reading.log and reading.log.has_arguments)
    first = next(logs, len(readings))
    return readings[:first] + sorted(readings[first:], key=lambda reading: not reading.checkpoint)


def _not_displaced(earlier: RawSettings, later: RawSettings) -> RawSettings:
    """Drop the values that `later` gives in another form, such as a length in samples."""
    later_forms = {_exclusive_group(name): given for name, given in later.items() if given.words}
    later_groups = {group[0]: given for group, given in later_forms.items() if group}
    kept = {}
    for name, given in earlier.items():
        group = _exclusive_group(name)
        if not group or group in later_forms or group[0] not in later_groups:
            kept[name] = given
        elif given.words and later_groups[group[0]].origin == CORPUS_ORIGIN:
            note(
                f"The corpus named replaces the lists in {given.origin}, so the split applies and "
                "the order is another. For data that has only moved, give --path-map OLD=NEW"
            )
    # Trainers number their releases alike, so a version holds only with its own trainer.
    trainers = [earlier.get(settings.TRAINER.name), later.get(settings.TRAINER.name)]
    names = {str(trainer).lower() for trainer in trainers if trainer}
    if len({name.replace("_", "-") for name in names}) > 1:
        kept.pop(settings.TRAINER_VERSION.name, None)
    return kept


def _exclusive_group(name: str) -> tuple[str, str] | None:
    if name in BY_NAME:
        group: tuple[str, str] | None = BY_NAME[name].exclusive_group
        return group
    return None


def _describe_a_run(sources: list[SourceConfig]) -> bool:
    """Return whether these say what a trainer must be told, and so are more than some changes."""
    names: set[str] = set()
    for source in sources:
        names.update(filter(source.words_of, source.values))
    names_corpora = any(BY_NAME[name].affects is Affects.CORPORA for name in names & BY_NAME.keys())
    return names_corpora and {settings.SEQ_LENGTH.name, settings.MICRO_BATCH_SIZE.name} <= names
