"""Which files an export may replace."""

import os
from collections.abc import Iterator
from pathlib import Path

from batchlens.config.kinds import PATH
from batchlens.config.missing import known
from batchlens.config.settings import TOKENIZER
from batchlens.corpus import output
from batchlens.corpus.paths import data_path, index_path
from batchlens.corpus.shards import SHARD_SUFFIX, shard_paths
from batchlens.errors import DataError, OutputExists
from batchlens.order.trainer_maps import stem_of
from batchlens.plan.run_plan import RunPlan
from batchlens.run.run import Run

_BESIDE_A_TOKENIZER = (
    "tokenizer*",
    "*vocab*",
    "merges.txt",
    "*.model",
    "special_tokens_map.json",
    "config.json",
)


def check_export(run: Run, path: Path, force: bool) -> None:
    """Raise unless one file of windows may be written here."""
    for name in dict.fromkeys([path, Path(os.path.realpath(path))]):
        if stem_of(name) or SHARD_SUFFIX.search(name.name):  # A trainer would load it.
            raise DataError(f"{path} is the name of a shard or an index map: choose another")
    output.check_outputs([path], files_of(run), force=True)
    if not force and path.exists() and path.stat().st_size:
        raise OutputExists(f"{path} exists")


def files_of(run: Run) -> Iterator[Path]:
    """Yield every file that the run names, in any of its jobs."""
    if run.origin:
        yield from files_of(run.origin.run)
    yield from (Path(os.path.expanduser(word)) for word in run.inputs.arguments.sources)
    for source in run.inputs.readings:
        yield from source.files
    for prefix in run.inputs.corpora:
        yield from _corpus_files(prefix)
    if run.log:
        yield from (job.path for job in run.log.jobs)
    for job in run.history.jobs:
        yield from _named_by(job.plan)
    vocabulary = run.text.tokenizer
    if vocabulary:
        yield Path(vocabulary.name)


def _named_by(plan: RunPlan) -> Iterator[Path]:
    config = plan.config
    yield from config.other_files
    for setting, given in config.values.items():
        if (setting.kind is PATH or setting is TOKENIZER) and given.value:
            path = config.locate(given.value)
            yield path
            if path.is_dir():
                for pattern in _BESIDE_A_TOKENIZER:
                    yield from path.glob(pattern)
    for stream in plan.streams.values():
        for listed in (*(known(stream.corpora) or ()), *stream.also_built):
            for name in filter(None, (listed.path, listed.labels)):
                yield from _corpus_files(config.corpus_prefix(name))


def _corpus_files(prefix: Path) -> list[Path]:
    """A file of bare tokens is its own prefix."""
    return [prefix, index_path(prefix), data_path(prefix), *shard_paths(prefix)]
