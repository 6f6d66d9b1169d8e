"""Finding one of a run's corpora by the name that a person gives it."""

from pathlib import Path

from batchlens.common.phrases import listed
from batchlens.config.missing import known
from batchlens.corpus.paths import is_same_corpus, names_of, prefix_of, short_name
from batchlens.corpus.reader import IndexedCorpus
from batchlens.errors import SettingError
from batchlens.run.run import Run

NEEDS_AN_INDEX = (
    "this command needs a corpus with an index (.bin and .idx). To keep a batch from the model, "
    "use the flag that `batchlens triage` gives"
)


def corpus_named(run: Run, name: str | None) -> Path:
    """Return the prefix for a path or a short name. With no name, the run must have one corpus."""
    shown = names_of(run.prefixes)
    if not shown:
        raise SettingError("Name a corpus, or a run that reads one")
    choices = listed(shown.values(), 8)
    if name is None:
        if len(shown) > 1:
            raise SettingError(f"Say which corpus with --corpus NAME: {choices}")
        return run.prefixes[0]
    as_listed = listed_paths(run)
    found = [prefix for prefix in shown if is_same_corpus(prefix, prefix_of(name))]
    if not found and name in as_listed:
        found = [as_listed[name]]
    if found:
        return found[0]
    found = [p for p in shown if name in (shown[p], p.name, short_name(p))]
    if not found:
        raise SettingError(f"The run has no corpus {name}. It has {choices}")
    if len(found) > 1:
        raise SettingError(f"{name} could be any of {listed(found)}: give its path")
    return found[0]


def listed_paths(run: Run) -> dict[str, Path]:
    """Return each corpus's prefix, by its path as the run's settings spell it."""
    paths = {}
    for job in run.history.jobs:
        for stream in job.plan.streams.values():
            for corpus in known(stream.corpora) or ():
                paths[corpus.path] = run.config.corpus_prefix(corpus.path)
    return paths


def indexed_corpus(run: Run, prefix: Path) -> IndexedCorpus:
    """Open a corpus for work that needs its documents to have an index."""
    corpus = run.open_corpus(prefix)
    if not isinstance(corpus, IndexedCorpus):
        raise SettingError(f"{prefix} holds bare tokens, and {NEEDS_AN_INDEX}")
    return corpus
