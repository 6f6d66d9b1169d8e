"""Corpora that a restart swapped for others of the same size, as after `clean --keep-order`."""

from pathlib import Path

from batchlens.config.missing import known
from batchlens.config.settings import DATA_PATH
from batchlens.corpus.reader import open_corpus
from batchlens.errors import BatchlensError
from batchlens.run.history import OrderChange
from batchlens.run.job import Job
from batchlens.storage.urls import is_url

_MOST_OPENED = 64


def replaced_by(change: OrderChange) -> dict[str, str]:
    """Return the corpora that a restart replaced, if it changed nothing else."""
    if change.changed != [DATA_PATH.flag]:
        return {}
    return replaced_corpora(change.before, change.job)


def replaced_corpora(before: Job, job: Job) -> dict[str, str]:
    """Return each new path by the old one, or nothing if the train blend changed otherwise."""
    old = known(before.plan.streams["train"].corpora) or ()
    new = known(job.plan.streams["train"].corpora) or ()
    if [listed.weight for listed in old] != [listed.weight for listed in new]:
        return {}
    pairs = {(a.path, b.path) for a, b in zip(old, new, strict=True) if a.path != b.path}
    if len(pairs) > _MOST_OPENED:
        return {}
    for old_path, new_path in pairs:
        old_prefix = before.plan.config.corpus_prefix(old_path)
        new_prefix = job.plan.config.corpus_prefix(new_path)
        if not _have_one_size(old_prefix, new_prefix):
            return {}
    return dict(sorted(pairs))


def _have_one_size(*prefixes: Path) -> bool:
    """In documents and in tokens. No server is asked, since only some words depend on it."""
    if any(map(is_url, prefixes)):
        return False
    try:
        corpora = list(map(open_corpus, prefixes))
        sizes = {(len(corpus), corpus.stored_tokens) for corpus in corpora}
    except (BatchlensError, OSError):
        return False
    return len(sizes) == 1
