"""A folder as a source: every corpus under it, and a run for each set of index maps there."""

from pathlib import Path

from batchlens.corpus.paths import files_under, is_corpus_index
from batchlens.errors import explain
from batchlens.order.trainer_maps import stem_of
from batchlens.sources import index_maps
from batchlens.sources.source_config import ReadOptions, SourceConfig


def recognises_folder(path: Path) -> bool:
    """Any folder that is no other kind of source."""
    return True


def read(paths: list[Path], options: ReadOptions) -> SourceConfig:
    reading = SourceConfig(listed_folders=paths)
    for folder in paths:
        reading.folders += [folder, *list(folder.absolute().parents)[:3]]
        for file in files_under(folder, lambda error: reading.unreadable.append(explain(error))):
            if is_corpus_index(file):
                reading.corpora.append(file.with_suffix(""))
            elif stem_of(file) and file.parent not in reading.map_folders:
                reading.map_folders.append(file.parent)
    reading.mapped_runs = [
        run for folder in reading.map_folders for run in index_maps.runs_in(folder)
    ]
    return reading
