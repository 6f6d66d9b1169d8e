"""Telling sources apart by their content."""

import os
import stat
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from batchlens.common import git_lfs
from batchlens.common.textfiles import decode, is_utf_16, not_utf_8
from batchlens.config.settings import DATA_PATH
from batchlens.corpus.paths import data_path, index_path, is_absent, is_corpus, prefix_of
from batchlens.corpus.shards import shard_paths
from batchlens.errors import BatchlensError, DataError, explain
from batchlens.sources.checkpoints.torch_file import is_torch_file
from batchlens.sources.flags import is_launcher
from batchlens.sources.folders.folder import Folder
from batchlens.sources.folders.records import is_named_like_a_log
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.readers import (
    bridge_config,
    checkpoint,
    event_files,
    index_maps,
    log,
    nemo_1,
    nemo_context,
    neox_yaml,
    pythia,
    script,
    tokenizer_file,
)
from batchlens.sources.source_config import Reader, ReadOptions, SourceConfig
from batchlens.sources.trainer_readers import trainer_readers
from batchlens.storage.dispatch import listing
from batchlens.storage.urls import Url, is_url

CORPUS_ORIGIN = "corpus named"
_FILE_KINDS = (
    bridge_config,
    nemo_context,
    checkpoint,
    event_files,
    index_maps,
    tokenizer_file,
    log,
    nemo_1,
    neox_yaml,
    script,
)
_HEAD = 2**18
_NOT_OF_A_CORPUS = (".log", ".out", ".err", ".txt", ".sh", ".yml", ".yaml", ".json", ".pt")


class _Unrecognised(DataError):
    def __init__(self, path: Path, message: str) -> None:
        super().__init__(message)
        self.path = path


def read_sources(words: Sequence[str], options: ReadOptions) -> list[SourceConfig]:
    """One reading for each kind of source, in the order in which each kind was last named."""
    check_sources(words)
    kinds: dict[Reader, list[Path]] = {}
    folders: list[Folder] = []
    blank: list[_Unrecognised] = []
    try:
        for word in words:
            if is_launcher(word) and not is_corpus(word):
                continue
            try:
                found = _recognise(word, folders)
            except _Unrecognised as error:
                blank.append(error)
                continue
            for reader, path in found:
                kinds[reader] = kinds.pop(reader, [])
                kinds[reader].append(path)
        for error_of_file in blank:
            # Most nodes print nothing that we read, and standard error is often empty.
            path = error_of_file.path
            if log.read not in kinds or not is_named_like_a_log(path.parent, path.name):
                raise error_of_file
            kinds[log.read].append(path)
        new_logs = partial(_new_logs, folders)
        options = replace(options, new_logs=new_logs, logs_begun=_logs_begun(folders))
        return [reader(paths, options) for reader, paths in kinds.items()]
    except OSError as error:
        raise DataError(explain(error)) from error


def _logs_begun(folders: list[Folder]) -> dict[Path, TrainingLog]:
    begun: dict[Path, TrainingLog] = {}
    for folder in folders:
        if folder.own_run:
            begun.update(folder.own_run.logs_begun)
    return begun


def _new_logs(folders: list[Folder]) -> list[Path]:
    paths = []
    for folder in folders:
        if folder.own_run:
            paths += folder.new_logs()
    return paths


def check_sources(words: Sequence[str]) -> None:
    """Refuse a source that does not exist, without reading anything."""
    for word in words:
        if pythia.recognises(word):
            pythia.model_named(word)
            continue
        if is_url(word):
            continue
        forms = (f"{prefix_of(word)}{ending}" for ending in ("", ".idx", ".bin", ".yml"))
        if not is_launcher(word) and all(map(is_absent, forms)):
            prefix = prefix_of(word)
            if shard_paths(prefix):
                raise DataError(
                    f"{index_path(prefix)} does not exist, and the shards cannot be read without "
                    "it: download it too"
                )
            if word.startswith("--"):
                raise DataError(f"{word} is no flag that batchlens reads: see --help-flags")
            raise DataError(f"{word} does not exist, as a file, a folder or a corpus prefix")


def is_source(word: str) -> bool:
    """Return whether the word names a folder, a corpus or a file of a kind that we read."""
    if pythia.recognises(word) or is_url(word):
        return True
    try:
        check_sources([word])
        if os.path.isdir(os.path.expanduser(word)):
            return True
        return bool(word and _recognise(word, []))
    except (BatchlensError, OSError, ValueError):
        return False


def _recognise(word: str, folders: list[Folder]) -> list[tuple[Reader, Path]]:
    """Return what a word names, each with its reader. A run's folder names several sources."""
    if pythia.recognises(word):
        return [(pythia.read, Path(word))]
    if is_url(word):
        return [_recognise_url(word)]
    path = Path(os.path.expanduser(word))
    for reader in trainer_readers():
        if os.path.isdir(path) and reader.recognises_folder(path, listing(path)):
            return [(reader.read, path)]
    if path.suffix == ".bin" and not is_corpus(word) and path.is_file() and is_torch_file(path):
        return [(checkpoint.read, path)]
    # Megatron keeps its cache in a folder that is named like the corpus.
    if is_corpus(word) or word.endswith((".idx", ".bin")) or os.path.isfile(data_path(path)):
        return [(_read_corpora, prefix_of(word))]
    if os.path.isdir(path):
        folder = Folder.at(path)
        folders.append(folder)
        parts = folder.own_run.parts if folder.own_run else ()
        return [(folder.read, path), *parts]
    return [_recognise_file(word, path)]


def _recognise_url(word: str) -> tuple[Reader, Path]:
    for reader in trainer_readers():
        if reader.recognises_url(word):
            return reader.read, Url(word)
    if word.endswith(_NOT_OF_A_CORPUS):
        raise DataError(f"{word} is on a server, from which only data is read: download it first")
    return _read_corpora, prefix_of(word)


def _recognise_file(word: str, path: Path) -> tuple[Reader, Path]:
    if is_absent(path):
        return neox_yaml.read, Path(f"{path}.yml")
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise DataError(
            f"{word} is a pipe or a device, and a source is read twice: save it to a file"
        )
    with path.open("rb") as file:
        head = file.read(_HEAD)
    git_lfs.refuse_pointer(word, head)
    text = decode(head)
    for reader in trainer_readers():
        if reader.recognises(path, text):
            return reader.read, path
    for kind in _FILE_KINDS:
        if kind.recognises(path, text):
            return kind.read, path
    if not head:
        raise _Unrecognised(path, f"{word} is empty")
    if path.suffix == ".npy" and not head.startswith(b"\x93NUMPY"):
        raise DataError(
            f"{word} holds bare tokens, which do not tell their dtype or their EOD: name the "
            "config or the folder of a run that reads it"
        )
    if is_utf_16(head):
        raise not_utf_8(word)
    raise _Unrecognised(
        path,
        f"{word} is not a corpus, nor a file that describes a run. Give a training log, an event "
        "file, a checkpoint, a launch script, GPT-NeoX's YAML files, Megatron-Bridge's "
        "run_config.yaml, NeMo's io.json or an index map",
    )


def _read_corpora(paths: list[Path], options: ReadOptions) -> SourceConfig:
    return corpora_named(paths)


def corpora_named(paths: list[Path]) -> SourceConfig:
    source = SourceConfig(corpora=paths)
    source.set(DATA_PATH.name, [str(paths[-1])], CORPUS_ORIGIN)
    return source
