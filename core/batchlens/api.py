"""The functions that `batchlens` exports. Each imports its analysis, so opening stays quick."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from batchlens.analysis.provenance import provenance_along
from batchlens.common import limits
from batchlens.common.progress import note
from batchlens.config.config import as_flag
from batchlens.config.missing import need
from batchlens.errors import SettingError
from batchlens.run.corpus_names import corpus_named
from batchlens.run.run import Run
from batchlens.sources.arguments import parse_arguments
from batchlens.sources.inputs import Inputs
from batchlens.sources.logs.training_log import TrainingLog
from batchlens.sources.source_config import as_words

Source = str | os.PathLike[str]


def open_run(*sources: Source | Sequence[Source], **flags: object) -> Run:
    """Open a run from logs, scripts, YAML files, corpora or index maps, and flags.

    Flags are the command line's, as keywords: `seq_length=2048`, `data_path=[0.7, "a", 0.3, "b"]`.
    """
    words: list[str] = []
    for source in sources:
        words += map(str, [source] if isinstance(source, str | os.PathLike) else source)
    run = Run(Inputs.read(parse_arguments([*words, *_flag_words(flags)])))
    need(run.plan.undecided)  # Fail here, and not at the first window.
    trust = provenance_along(run, run.plan.default_stream)
    for warning in (*trust.warnings, *trust.notes):
        note(warning)
    return run


def stats(
    run: Run,
    iteration_range: tuple[int, int] | None = None,
    against: tuple[int, int] | None = None,
    windows: bool = True,
) -> dict[str, Any]:
    """Return what some iterations held, or the whole run, as `batchlens stats --json` does."""
    from batchlens.analysis import stats as analysis

    run = _line_of(run, iteration_range)
    ranges = [_ends(iteration_range) or analysis.whole_run(run), *filter(None, [_ends(against)])]
    return analysis.stats_as_dict(*analysis.stats(run, ranges, windows))


def find(
    run: Run,
    text: str | Iterable[str] | None = None,
    *,
    queries: Source | None = None,
    field: str | None = None,
    tokens: Iterable[int] | None = None,
    document: int | None = None,
    ignore_case: bool = False,
    max_hits: int | None = limits.USUAL_MAX_HITS,
    iteration_range: tuple[int, int] | None = None,
    stream: str | None = None,
    corpus: Source | None = None,
    by_checkpoint: bool = False,
    every: int | None = None,
) -> dict[str, Any]:
    """Return where texts, ids or a document are and when they were read, as `find --json` does."""
    from batchlens.analysis.find import Query, Search, ids_query, texts_query
    from batchlens.analysis.find.exposure import Exposure, iterations_to_count
    from batchlens.analysis.find.patterns import Matcher
    from batchlens.analysis.find.query_file import read_queries

    texts: list[str] = []
    if isinstance(text, str):
        texts.append(text)
    elif text is not None:
        texts.extend(text)
    if queries:
        texts += read_queries(Path(queries).expanduser(), field)
    ids = [] if tokens is None else list(map(operator.index, tokens))
    if bool(texts) + bool(ids) + (document is not None) != 1:
        raise SettingError("Say what to find: either texts, or tokens, or a document")
    if not all(isinstance(each, str) for each in texts):
        raise SettingError("Each text must be a str. Give token ids as tokens=")
    if min(max_hits or 0, document or 0, *ids) < 0:
        raise SettingError("max_hits, document and tokens cannot be below 0")
    if texts and run.text.vocabulary and run.text.problem:
        note(run.text.problem)
    query: Query | Matcher
    if texts:
        query = texts_query(run, texts, ignore_case)
    else:
        query = ids_query(ids) if document is None else operator.index(document)
    streams = [run.segment.stream(stream).name] if stream else None
    search = Search(_line_of(run, iteration_range), query, streams, _ends(iteration_range))
    if corpus is not None:
        search.only = corpus_named(run, str(corpus))
    tally = search.tally(texts, max_hits or None)
    hits = []
    exposure = None
    if by_checkpoint or every is not None:
        if document is not None or iteration_range or stream:
            raise SettingError(
                "Reads are counted for texts or tokens, over all of the train stream"
            )
        exposure = Exposure(len(tally.answers), iterations_to_count(run, every))
    for group in search.counted_groups(max_hits or None, exposure, lambda: False):
        tally.add(group)
        hits += [hit.as_dict() for hit in group.hits]
    return {"hits": hits, **tally.as_dict(exposure)}


def confirm(run: Run, iteration_range: tuple[int, int] | None = None) -> dict[str, Any]:
    """Return whether the loss follows the rebuilt batches, as `batchlens confirm --json` does."""
    from batchlens.analysis import confirm as analysis

    return analysis.confirm(_line_of(run, iteration_range), _ends(iteration_range)).as_dict()


def triage(run: Run, iteration_range: tuple[int, int] | None = None) -> dict[str, Any]:
    """Return whether some iterations' data is unusual, as `batchlens triage --json` does.

    With no range, it takes the failure that ends the log, or else the largest spike.
    """
    from batchlens.analysis.triage import Incident, Scope, check_order, default_scope, triage_range

    run = _line_of(run, iteration_range)
    ends = _ends(iteration_range)
    scope = Scope(*ends) if ends else default_scope(run)
    if not scope:
        raise SettingError("No log shows a spike. Say where to look: iteration_range=(A, B)")
    order_check = check_order(run, scope)
    return Incident(run, scope, triage_range(run, scope), order_check).as_dict()


def verify(run: Run, full: bool = False) -> dict[str, Any]:
    """Check the run and its corpora, and return what `batchlens verify --json` does."""
    from batchlens.analysis import verify as analysis
    from batchlens.analysis.verify.plain_data import as_dict

    return as_dict(analysis.verify(run, full))


def compare(run: Run, other: Run | None = None, **flags: object) -> dict[str, Any]:
    """Return whether another run, or this one with other flags, reads the same windows."""
    from batchlens.analysis.compare import compare_runs, compare_with_changes

    words = _flag_words(flags)
    if bool(words) == (other is not None) or not isinstance(other, Run | None):
        raise SettingError("Give either a second run from open_run, or the flags that change")
    if other:
        return compare_runs(run, other).as_dict()
    return compare_with_changes(run, parse_arguments(words)).as_dict()


def losses(run: Run, job: int | None = None) -> dict[str, list[Any]]:
    """Return the logged curves as columns. With `job`, those of the line that ends in it."""
    from batchlens.analysis.log_data import curve_as_dict

    log = _log_of(run)
    if job is not None:
        if not 1 <= job <= len(log.jobs):
            raise SettingError(f"There is no job {job}: the logs hold jobs 1 to {len(log.jobs)}")
        log = log.along(job)
    return curve_as_dict(log)


def spikes(run: Run) -> list[dict[str, Any]]:
    """Return the spikes of every job, as `spikes` of `batchlens info --json` does."""
    from batchlens.analysis.log_data import spike_as_dict
    from batchlens.analysis.spikes import find_spikes

    return list(map(spike_as_dict, find_spikes(_log_of(run))))


def jobs(run: Run) -> list[dict[str, Any]]:
    """Return the tree of jobs, as `job_tree` of `batchlens info --json` does."""
    from batchlens.analysis.log_data import job_as_dict

    log = _log_of(run)
    return [job_as_dict(log, job) for job in log.jobs]


def checkpoints(run: Run) -> list[int]:
    """Return the iterations at which the run saved one, leaving out those that were rolled back."""
    return run.checkpoints


def _log_of(run: Run) -> TrainingLog:
    if not run.log:
        raise SettingError("This needs a run that was opened from its log or its event files")
    return run.log


def _flag_words(flags: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in flags.items():
        if value is not None:
            words += [as_flag(name), *as_words(value)]
    return words


def _line_of(run: Run, iterations: tuple[int, int] | None) -> Run:
    ends = _ends(iterations)
    return run.for_iterations(*ends) if ends else run


def _ends(iterations: tuple[int, int] | None) -> tuple[int, int] | None:
    if iterations is None:
        return None
    if not isinstance(iterations, tuple | list) or len(iterations) != 2:
        raise SettingError(f"A range of iterations is a pair (first, last), and not {iterations!r}")
    return operator.index(iterations[0]), operator.index(iterations[1])
