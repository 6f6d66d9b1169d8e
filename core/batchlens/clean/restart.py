"""What a running job has to change to read the new corpus, and what it gains."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchlens.analysis.find.hits import Hit
from batchlens.analysis.find.sightings import traced
from batchlens.clean.splits import listings_of
from batchlens.common.arrays import Ints, distinct, joined
from batchlens.config import settings
from batchlens.config.config import Affects
from batchlens.corpus.reader import IndexedCorpus
from batchlens.run.corpus_names import listed_paths
from batchlens.run.run import Run
from batchlens.run.stream import NEVER
from batchlens.storage.urls import is_url


@dataclass(frozen=True)
class Spared:
    """The train iterations that read any of the junk, ascending."""

    to_come: list[int]
    past: list[int]
    reached: int | None
    """The last iteration that has run, if a log or a checkpoint tells."""


def changed_flags(run: Run, new_prefixes: Mapping[Path, Path]) -> list[list[str]]:
    """Return each flag of the last job that names these corpora, with the new prefixes in it.

    The other corpora are where `--path-map` puts them, so one that was cleaned before stays so.
    """
    cleaned = _by_listed_path(run, new_prefixes)
    if not (cleaned and run.plan.is_training_run):
        return []
    moved = _moved_corpora(run) | cleaned
    flags = []
    for setting, given in run.segments[-1].config.values.items():
        if setting.affects not in (Affects.CORPORA, Affects.EVALUATION):
            continue
        if _renamed(given.words, cleaned) != list(given.words):
            flags.append([setting.flag, *_renamed(given.words, moved)])
    return flags


def _by_listed_path(run: Run, new_prefixes: Mapping[Path, Path]) -> dict[str, str]:
    paths = {}
    for prefix, new_prefix in new_prefixes.items():
        for listed in listings_of(run, prefix):
            paths[listed.path] = os.path.abspath(new_prefix)
    return paths


def _moved_corpora(run: Run) -> dict[str, str]:
    """Return where `--path-map` puts the local corpora that it moves, by their listed paths."""
    moved = {}
    for path, prefix in listed_paths(run).items():
        if run.config.moved(path) != path and not is_url(prefix):
            moved[path] = os.path.abspath(prefix)
    return moved


def _renamed(words: Sequence[str], paths: Mapping[str, str]) -> list[str]:
    names = "|".join(map(re.escape, paths))
    # A word may be a group, as in 'NAME: WEIGHT 0:1 CORPUS, ...'.
    path = re.compile(rf"^({names})$|(?<=\d )({names})(?=,|$)")
    return [path.sub(lambda match: paths[match[0]], word) for word in words]


def path_map_to(run: Run, new_prefixes: Mapping[Path, Path]) -> list[str]:
    """Return the flag with which batchlens shows the run as it would read the new corpora."""
    paths = _by_listed_path(run, new_prefixes)
    if not (paths and run.plan.is_training_run):
        return []
    moves = [f"{path}={new}" for path, new in paths.items()]
    for other, its_prefix in listed_paths(run).items():
        if other not in paths and other.startswith(tuple(paths)):  # The map would move it too.
            moves.append(f"{other}={its_prefix}")
    return [settings.PATH_MAP.flag, *moves]


def spared_iterations(run: Run, corpus: IndexedCorpus, junk: Ints) -> Spared | None:
    """Return None if the settings do not say what an iteration reads. This builds the order."""
    if not run.plan.is_training_run:
        return None
    streams = [segment.stream("train") for segment in run.segments]
    if not all(stream.known_schedule for stream in streams):
        return None
    lengths = corpus.lengths_of(junk).tolist()
    hits = [Hit(corpus, n, 0, length) for n, length in zip(junk.tolist(), lengths, strict=True)]
    found = []
    for group in traced(hits, streams, None, None):
        found += [hit.seen.rows["iteration"] for hit in group]
    read = joined(found)
    iterations = distinct(read[read != NEVER])
    reached = _reached(run)
    is_past = iterations <= (reached or 0)
    return Spared(iterations[~is_past].tolist(), iterations[is_past].tolist(), reached)


def _reached(run: Run) -> int | None:
    if run.log:
        return run.log.last_job.reached
    if run.inputs.checkpoint:
        return run.inputs.checkpoint.iteration
    return None
