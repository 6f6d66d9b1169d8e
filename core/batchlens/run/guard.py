"""Which files an export may replace."""

import os
from collections.abc import Iterator
from pathlib import Path

from batchlens.common.textfiles import decode
from batchlens.config.kinds import PATH
from batchlens.config.missing import known
from batchlens.config.settings import TOKENIZER
from batchlens.corpus import output
from batchlens.corpus.index import MAGIC, OLD_MAGIC
from batchlens.corpus.paths import data_path, index_path, is_corpus, prefix_of
from batchlens.corpus.shards import SHARD_SUFFIX, shard_paths
from batchlens.errors import DataError, OutputExists
from batchlens.order.trainer_maps import stem_of
from batchlens.plan.run_plan import RunPlan
from batchlens.run.run import Run
from batchlens.sources.readers import event_files, log

_EXPORT_HEADS = (b"=== sample ", b'{"sample": ', b"\x93NUMPY")
_CHECKPOINT_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt", ".safetensors", ".distcp", ".nemo", ".pkl")
_CHECKPOINT_HEADS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x04", b"\x80\x05")  # Archives and pickles.
_CHECKPOINT_NAMES = ("latest", "latest_checkpointed_iteration.txt", "run_config.yaml", "io.json")
_BESIDE_A_TOKENIZER = (
    "tokenizer*",
    "*vocab*",
    "merges.txt",
    "*.model",
    "special_tokens_map.json",
    "config.json",
)
_HEAD = 4096


def check_export(run: Run, path: Path, force: bool) -> None:
    """Raise unless one file of windows may be written here. An earlier export may be replaced."""
    for name in dict.fromkeys([path, Path(os.path.realpath(path))]):
        if stem_of(name) or SHARD_SUFFIX.search(name.name):  # A trainer would load it.
            raise DataError(f"{path} is the name of a shard or an index map: choose another")
    output.check_outputs([path], files_of(run), force=True)
    if not force and path.exists() and (kind := _worth_sparing(path)):
        raise OutputExists(f"{path} is {kind}")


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
            yield (path := config.locate(given.value))
            if path.is_dir():
                for pattern in _BESIDE_A_TOKENIZER:
                    yield from path.glob(pattern)
    for stream in plan.streams.values():
        for listed in (*(known(stream.corpora) or ()), *stream.also_built):
            for name in filter(None, (listed.path, listed.labels)):
                yield from _corpus_files(config.corpus_prefix(name))


def _corpus_files(prefix: Path) -> list[Path]:
    return [index_path(prefix), data_path(prefix), *shard_paths(prefix)]


def _worth_sparing(path: Path) -> str | None:
    """Return what kind of file this is, if replacing it would probably be a mistake."""
    if not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK):
        return "write-protected"
    with path.open("rb") as file:
        head = file.read(_HEAD)
    names = path, Path(os.path.realpath(path))
    beside_an_index = any(n.suffix in (".idx", ".bin") and is_corpus(prefix_of(n)) for n in names)
    if beside_an_index or head.startswith((MAGIC, OLD_MAGIC)):
        return "part of a corpus"
    if not head or head.startswith(_EXPORT_HEADS):
        return None
    named = any(n.suffix in _CHECKPOINT_SUFFIXES or n.name in _CHECKPOINT_NAMES for n in names)
    if named or head.startswith(_CHECKPOINT_HEADS):
        return "a checkpoint, by its name or its content"
    if "tfevents" in path.name or event_files.is_event_file(path):
        return "a TensorBoard event file"
    return "a log" if log.recognises(path, decode(head)) else None
