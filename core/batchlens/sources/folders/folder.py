"""A folder as a source: the corpora, index maps and runs under it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from batchlens.corpus.paths import folders_under, is_corpus_index
from batchlens.errors import explain
from batchlens.order.trainer_maps import stem_of
from batchlens.sources.folders.found_runs import runs_of
from batchlens.sources.folders.records import CHECKPOINT, Record, records_in, without_earlier_saves
from batchlens.sources.readers import index_maps
from batchlens.sources.source_config import FoundRun, ReadOptions, SourceConfig


@dataclass(eq=False)
class Folder:
    path: Path
    corpora: list[Path] = field(default_factory=list)
    map_folders: list[Path] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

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
        return runs_of(self.path, self.records, [*self.corpora, *self.map_folders])

    @property
    def own_run(self) -> FoundRun | None:
        """The run that the folder stands for. One with corpora stands for those."""
        if self.corpora:
            return None
        for record in self.records:
            if record.kind == CHECKPOINT and record.path == self.path:
                return next(run for run in self.runs if (record.read, record.path) in run.parts)
        return self.runs[0] if not self.map_folders and len(self.runs) == 1 else None

    def read(self, paths: list[Path], options: ReadOptions) -> SourceConfig:
        reading = SourceConfig(map_folders=self.map_folders, unreadable=self.unreadable)
        reading.folders = [self.path, *list(self.path.absolute().parents)[:3]]
        if not self.own_run:
            reading.listed_folder, reading.corpora = self.path, self.corpora
            reading.mapped_runs = [r for maps in self.map_folders for r in index_maps.runs_in(maps)]
            reading.find_runs = lambda: self.runs
        return reading
