"""A run's command line, rewritten so that it works from any folder."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from batchlens.config import settings
from batchlens.config.config import FLAGS, Config
from batchlens.config.kinds import PATH
from batchlens.config.path_maps import PathMap
from batchlens.corpus.paths import is_corpus
from batchlens.run.corpus_names import listed_paths
from batchlens.run.run import Run
from batchlens.sources.source_config import SourceConfig
from batchlens.storage.urls import is_url, without_secrets


def portable_words(run: Run) -> list[str]:
    """Return the sources and flags, without `--job`.

    A corpus keeps its spelling, which the trainer's index maps are named after. If it is found
    from the working directory, a path map says where that is.
    """
    arguments = run.inputs.arguments.without_job()
    flags = SourceConfig(values=dict(arguments.flags.values))
    tokenizer = flags.values.get(settings.TOKENIZER.name)
    if tokenizer:
        flags.set(settings.TOKENIZER.name, list(map(absolute_if_there, tokenizer.words)), FLAGS)
    moves = list(map(absolute_move, run.config.moves))
    for start in dict.fromkeys(map(_first_name, _found_from_here(run))):
        # It comes first, so that the user's own map wins where both fit.
        moves.insert(0, PathMap(start, os.path.abspath(start)))
    if moves:
        flags.set(settings.PATH_MAP.name, [f"{old}={new}" for old, new in moves], FLAGS)
    sources = tuple(map(absolute_if_there, arguments.sources))
    return list(map(without_secrets, replace(arguments, sources=sources, flags=flags).words))


def absolute_if_there(word: str) -> str:
    """Return a path's absolute form. Any other word, such as a hub name, stays as it is."""
    path = os.path.expanduser(word)
    if is_url(word):
        return word
    if _is_there(path) or os.path.exists(f"{path}.yml"):
        return os.path.abspath(path)
    return word


def absolute_move(move: PathMap) -> PathMap:
    """The new side may be only the start of a name, so its folder is what has to exist."""
    new = os.path.expanduser(move.new)
    if is_url(new) or not os.path.isdir(os.path.dirname(new.rstrip("/")) or "."):
        return move
    return PathMap(move.old, os.path.abspath(new))


def _found_from_here(run: Run) -> Iterator[str]:
    config = run.config
    for path in _paths_named(run):
        if is_url(path) or os.path.isabs(path) or config.moved(path) != path:
            continue
        if not _is_there(path):
            continue
        if path in config.typed_words or not _is_beside_a_source(path, config):
            yield path


def _paths_named(run: Run) -> Iterator[str]:
    named_as_sources = set(map(str, run.inputs.corpora))
    yield from (path for path in listed_paths(run) if path not in named_as_sources)
    for job in run.history.jobs:
        for setting, given in job.plan.config.values.items():
            if setting.kind is PATH:
                yield from given.words
    for reading in run.inputs.readings:
        yield from reading.paths_named


def _is_beside_a_source(path: str, config: Config) -> bool:
    return any(_is_there(str(folder / path)) for folder in config.folders)


def _is_there(path: str) -> bool:
    return os.path.exists(path) or is_corpus(path)


def _first_name(path: str) -> str:
    """Return the path up to the end of its first real name: `../data` for `../data/web`."""
    names = path.split("/")
    for count, name in enumerate(names, 1):
        if name not in ("", ".", ".."):
            return "/".join(names[:count])
    return str(Path(path))
