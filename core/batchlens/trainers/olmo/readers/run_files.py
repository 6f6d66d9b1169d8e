"""From what was named, to all the files of a run, and from those to each job's settings."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from batchlens.common.progress import note, report
from batchlens.config import settings as shared
from batchlens.config.path_maps import moved
from batchlens.corpus.token_file import TokenFile, TokenFormat
from batchlens.errors import BatchlensError, DataError, SettingError
from batchlens.sources.folders.records import is_named_like_a_log
from batchlens.sources.logs.job_tree import refuse_two_runs
from batchlens.sources.logs.log_file import CHUNK, LogFile, chunks_of
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.source_config import Checkpoint, ReadOptions, SourceConfig
from batchlens.storage.dispatch import listing
from batchlens.storage.urls import as_path, is_url
from batchlens.trainers.olmo import readers
from batchlens.trainers.olmo import settings as own
from batchlens.trainers.olmo.optional_files import is_there
from batchlens.trainers.olmo.readers import saved_files
from batchlens.trainers.olmo.readers.jobs import Job, Sources, disagreements, jobs_of
from batchlens.trainers.olmo.readers.log_text import LogText
from batchlens.trainers.olmo.readers.saved_files import SavedConfig
from batchlens.trainers.olmo.readers.small_files import read_with
from batchlens.trainers.olmo.record import Record

_LOG_FOLDERS = ("log", "logs", "slurm")


def read_run(paths: list[Path], options: ReadOptions) -> SourceConfig:
    files = RunFiles(options)
    for path in paths:
        files.add(path)
    return files.source()


@dataclass
class RunFiles:
    """It follows the logs too, as they grow."""

    options: ReadOptions
    homes: list[Path] = field(default_factory=list)
    """The folders that the run saved to, or that hold what was named."""
    searched: list[Path] = field(default_factory=list)
    """The folders that were named, in which later logs and checkpoints may appear."""
    checkpoints: dict[Path, SavedConfig] = field(default_factory=dict)
    named_config: SavedConfig | None = None
    folder_config: SavedConfig | None = None
    logs: dict[str, tuple[LogFile | None, LogText]] = field(default_factory=dict)
    opened: dict[tuple[Path, TokenFormat], TokenFile] = field(default_factory=dict)
    _unreadable: set[Path] = field(default_factory=set)
    _has_news: bool = False

    # Finding the files.

    def add(self, path: Path) -> None:
        is_file = is_there(path) if not is_url(path) or path.suffix else False
        folder = readers.checkpoint_above(path) if is_file else path
        is_config = path.suffix.lower() in (".yaml", ".yml", ".json")
        is_part = path.name in (*readers.CONFIGS, "train.pt", "rank0.pt", "data_paths.txt")
        if folder and saved_files.state_in(folder) and (is_part or not is_file):
            self._add_named_checkpoint(folder)
        elif not is_file:
            self.homes.append(path)
            self.searched.append(path)
            config = readers.config_in(path)
            if config:
                self.folder_config = saved_files.read_config(config)
            self._search(path)
        elif is_config:
            self._add_named_config(path)
        else:
            self.homes.append(path.parent)
            self._add_log(path)

    def _add_named_config(self, path: Path) -> None:
        if self.named_config and self.named_config.path != path:
            raise SettingError(
                f"{self.named_config.path} and {path} are two configs, and a job has one. To "
                "compare them, give the second to compare --to"
            )
        self.named_config = saved_files.read_config(path)
        self.homes.append(path.parent)

    def _add_named_checkpoint(self, folder: Path) -> None:
        saved = self._read_checkpoint(folder)
        if not saved:
            raise DataError(f"{folder} has no config of the run beside its trainer's state")
        self.checkpoints[folder] = saved
        home = folder.parent if is_url(folder) else Path(os.path.normpath(folder / ".."))
        self.homes.append(home)
        if readers.STEP_FOLDER.fullmatch(folder.resolve().name):
            # The earlier ones beside it tell how the run came this far.
            self._add_checkpoints(home, saved.iteration - 1)

    def _search(self, folder: Path) -> None:
        self._add_checkpoints(folder)
        for place in (folder, *(folder / name for name in _LOG_FOLDERS)):
            for name in listing(place) or ():
                path = place / name
                is_new = os.path.realpath(path) not in self.logs
                if is_new and is_named_like_a_log(place, name) and _is_log(path):
                    self._add_log(path)

    def _add_checkpoints(self, home: Path, last: int | None = None) -> None:
        names = list(filter(None, map(readers.STEP_FOLDER.fullmatch, listing(home) or ())))
        known = {saved.iteration for saved in self.checkpoints.values()}
        for done, name in enumerate(names):
            folder, iteration = home / name[0], int(name[1])
            if iteration in known or folder in self._unreadable:
                continue
            if last is not None and iteration > last:
                continue
            report(f"Reading the checkpoints in {home}", done, len(names))
            try:
                saved = self._read_checkpoint(folder)
            except DataError as error:  # A job may have died while it saved.
                self._unreadable.add(folder)
                note(f"{folder} is left out: {error}")
                saved = None
            if saved:
                self.checkpoints[folder] = saved
                known.add(iteration)
                self._has_news = True
            elif not self.folder_config:
                self._take_config_in(folder)

    def _take_config_in(self, folder: Path) -> None:
        """A checkpoint that has no counters may still hold the settings."""
        config = readers.config_in(folder)
        if config:
            with suppress(DataError):
                self.folder_config = saved_files.read_config(config)

    @staticmethod
    def _read_checkpoint(folder: Path) -> SavedConfig | None:
        state = saved_files.state_in(folder)
        config = next(filter(is_there, (folder / name for name in readers.CONFIGS)), None)
        return saved_files.read_checkpoint(config, state) if config and state else None

    def _checkpoint_at(self, written: str) -> SavedConfig | None:
        for folder in self._places(written):
            with suppress(BatchlensError):
                saved = self._read_checkpoint(folder)
                if saved:
                    return saved
        return None

    def _places(self, written: str) -> list[Path]:
        """Return where a folder that a config names may be. No server is asked unless named."""
        now = moved(written, self.options.moves)
        places = [home / PurePath(written).name for home in self.homes]
        if not is_url(now) or now != written:
            places.insert(0, as_path(now))
        return list(dict.fromkeys(places))

    # The logs.

    def _add_log(self, path: Path) -> None:
        key = str(path) if is_url(path) else os.path.realpath(path)
        if key in self.logs:
            return
        text = LogText(path)
        if is_url(path):
            read_with(lambda copy: list(map(text.feed, chunks_of(copy))), path)
        self.logs[key] = None if is_url(path) else LogFile(path), text

    def _read_logs(self, beginning_only: bool = False) -> bool:
        """Return whether all were read to their ends."""
        complete = True
        for file, text in self.logs.values():
            if not file:
                continue
            taken = 0
            for lines in file.new_lines():
                text.feed(lines)
                self._has_news = True
                taken += len(lines)
                if beginning_only and taken >= 2 * CHUNK:
                    complete = False
                    break
        return complete

    def read(self) -> TrainingLog:
        self._catch_up()
        return self._log(self._jobs(), complete=True)

    def poll(self) -> TrainingLog | None:
        self._catch_up()
        return self._log(self._jobs(), complete=True) if self._has_news else None

    def _catch_up(self) -> None:
        for folder in self.searched:
            self._search(folder)
        self._read_logs()

    def _log(self, jobs: list[Job], complete: bool) -> TrainingLog:
        self._has_news = not complete
        logged = [job.logged for job in jobs]
        refuse_two_runs(logged)
        return TrainingLog(logged, complete, self)

    # The settings.

    def source(self) -> SourceConfig:
        complete = self._read_logs(self.options.quickly)
        if self.logs and not (self.checkpoints or self.named_config or self.folder_config):
            self._add_what_the_logs_saved()
        jobs = self._jobs()
        source = SourceConfig(records_run=True, files=list(self._files()))
        if any(job.part for job in jobs) or len(self.checkpoints) > 1:
            source.log = self._log(jobs, complete)
        else:
            assert jobs[0].logged.settings
            source.values, source.recorded = jobs[0].logged.settings
            for folder, saved in self.checkpoints.items():
                source.checkpoint = Checkpoint(
                    folder, saved.iteration, None, hides_earlier_jobs=False
                )
        steps = (f for f in self.checkpoints if readers.STEP_FOLDER.fullmatch(f.name))
        source.save_folder = next((folder.parent for folder in steps), None)
        for home in self.homes:
            if not is_url(home):
                source.folders += [home, *list(home.absolute().parents)[:3]]
        return source

    def _add_what_the_logs_saved(self) -> None:
        for _, text in self.logs.values():
            saves = {step: path for part in text.parts for step, path in part.saves.items()}
            if saves:
                last = max(saves)
                for folder in self._places(saves[last]):
                    if not self.checkpoints and saved_files.state_in(folder):
                        self.homes.append(folder.parent)
                        self._add_checkpoints(folder.parent, last)

    def _jobs(self) -> list[Job]:
        parts = [part for _, text in self.logs.values() for part in text.parts]
        saved = sorted(self.checkpoints.values(), key=lambda each: each.iteration)
        has_jobs = any(part.figures or part.saves or part.shows_start for part in parts)
        if not (has_jobs or saved or self.named_config or self.folder_config):
            named = parts[0].path if parts else self.homes[0]
            raise DataError(
                f"{named} holds no step, no config and no whole checkpoint. If the job has just "
                "begun, try again later"
            )
        sources = Sources(parts, saved, self.named_config, self.folder_config, self._checkpoint_at)
        jobs = jobs_of(sources)
        for job in jobs:
            config, said = job.config, SourceConfig()
            said.set(shared.TRAINER.name, [config.trainer], config.origin, implied=True)
            for name, words in config.words.items():
                said.set(name, words, config.origin, implied=True)
            for name, why in config.unknown.items():
                said.set(name, ["?"], config.origin, implied=True, unknown=why)
            job.logged.settings = said.values, self._record(job, jobs)
        return jobs

    def _record(self, job: Job, jobs: list[Job]) -> Record:
        config, part = job.config, job.part
        # A later job overwrites OLMo's order and its ranks' indices.
        is_latest = job is jobs[-1]
        folders: list[Path] = []
        if config.work_dir:
            folders = self._places(config.work_dir)
        elif config.data == jobs[-1].config.data and job.source.path.name in readers.CONFIGS:
            folders = [home / "train_data" for home in self.homes[:1]]
        elif config.data == jobs[-1].config.data and config.save_folder:
            folders = [place / "train_data" for place in self._places(config.save_folder)[:1]]
        home = self.homes[0]
        has_indices = is_latest and config.trainer == own.OLMO and folders and not is_url(home)
        epochs = part.epochs.items() if part else ()
        work_dir, save_folder = PurePath(config.work_dir or ""), config.save_folder
        return Record(
            origin=config.origin,
            words=config.words,
            starts=job.starts,
            reached=max([job.reached, *(other.after for other in jobs if other.parent is job)]),
            only_a_config=not (self.checkpoints or part),
            has_log=bool(part) or len(jobs) > 1 or len(self.checkpoints) > 1,
            mixture=config.mixture,
            listed_paths=job.source.listed_paths,
            paths_are_final=bool(config.mix),
            tokenizer_ids=config.tokenizer_ids,
            fingerprint=job.source.fingerprint,
            order_folders=tuple(folders),
            owns_order_folder=bool(save_folder and work_dir.is_relative_to(save_folder)),
            indices_folder=folders[0].parent / "data-indices" if has_indices else None,
            checkpoints=self._saved_along(job),
            log_name=part.path.name if part else "",
            logged_epochs=tuple((step, epoch) for epoch, steps in epochs for step in steps),
            logged_length=part.length if part else None,
            disagreements=disagreements(job),
            ranks_in_a_row=config.ranks_in_a_row,
            ranks_per_copy=config.ranks_per_copy,
            opened=self.opened,
        )

    @staticmethod
    def _saved_along(last: Job) -> dict[int, str]:
        found: dict[int, str] = {}
        job: Job | None = last
        until = last.reached
        while job:
            paths = dict(job.part.saves) if job.part else {}
            paths |= {saved.iteration: str(saved.path.parent) for saved in job.checkpoints}
            found |= {step: path for step, path in paths.items() if step <= until}
            until = job.after
            job = job.parent
        return found

    def _files(self) -> Iterator[Path]:
        """Yield the files that no export may replace."""
        for saved in filter(None, [self.named_config, self.folder_config]):
            yield saved.path
        for folder, saved in self.checkpoints.items():
            yield saved.path
            yield from (folder / name for name in (*readers.STATES, "data_paths.txt"))
        yield from (text.parts[0].path for _, text in self.logs.values())


def _is_log(path: Path) -> bool:
    if is_url(path):
        return False
    with suppress(OSError, DataError):
        return readers.is_log(next(chunks_of(path)).decode(errors="replace"))
    return False
