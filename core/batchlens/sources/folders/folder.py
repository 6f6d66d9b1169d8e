"""A folder as a source: the corpora, index maps and runs under it."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from batchlens.corpus.paths import folders_under, is_corpus_index
from batchlens.errors import BatchlensError, explain
from batchlens.order.trainer_maps import stem_of
from batchlens.sources.folders.found_runs import is_log, runs_of
from batchlens.sources.folders.records import (
    CHECKPOINT,
    LOG,
    Record,
    records_in,
    without_earlier_saves,
)
from batchlens.sources.readers import index_maps
from batchlens.sources.source_config import FoundRun, ReadOptions, SourceConfig


@dataclass(eq=False)
class Folder:
    path: Path
    corpora: list[Path] = field(default_factory=list)
    map_folders: list[Path] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    _sizes_seen: dict[Path, int] = field(default_factory=dict)

    @staticmethod
    def at(path: Path) -> "Folder":
        found = Folder(path)
        walk = folders_under(path, lambda error: found.unreadable.append(explain(error)))
        for folder, subfolders, names in walk:
            found.records += records_in(folder, subfolders, names)
            for file in (folder / name for name in names):
                if is_corpus_index(file):
                    found.corpora.append(file.with_suffix(""))
                elif stem_of(file) and folder not in found.map_folders:
                    found.map_folders.append(folder)
        found.records = without_earlier_saves(found.records)
        return found

    @cached_property
    def runs(self) -> list[FoundRun]:
        return runs_of(self.path, self.records)

    @cached_property
    def own_run(self) -> FoundRun | None:
        """The run that the folder stands for, if it holds only one."""
        for record in self.records:
            if record.kind == CHECKPOINT and record.path == self.path:
                return next(run for run in self.runs if (record.read, record.path) in run.parts)
        return self.runs[0] if len(self.runs) == 1 else None

    def new_logs(self) -> list[Path]:
        """Return the logs that have come since the folder was opened, or were still blank then."""
        known = {path for run in self.runs for _, path in run.parts}
        found = []
        for record in Folder.at(self.path).records:
            if record.kind == LOG and record.path not in known:
                with suppress(OSError, BatchlensError):
                    if self._has_become_a_log(record.path):
                        found.append(record.path)
        return found

    def _has_become_a_log(self, path: Path) -> bool:
        size = path.stat().st_size
        if self._sizes_seen.get(path) == size:
            return False
        self._sizes_seen[path] = size
        return is_log(path)

    def read(self, paths: list[Path], options: ReadOptions) -> SourceConfig:
        source = SourceConfig(map_folders=self.map_folders, unreadable=self.unreadable)
        source.folders = [self.path, *list(self.path.absolute().parents)[:3]]
        source.corpora = self.corpora
        if not self.own_run:
            source.listed_folder = self.path
            source.mapped_runs = [r for maps in self.map_folders for r in index_maps.runs_in(maps)]
            source.find_runs = lambda: self.runs
        return source
