import re

from batchlens.analysis.find import Hit, Query, Search, ids_query, text_query
from batchlens.common.escaping import escape
from batchlens.common.phrases import counted
from batchlens.common.progress import polite_workers
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import several, text, whole, whole_number
from batchlens.errors import SettingError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.find import context_of, json_ending, json_of_hit, sightings


def _ids(word: str) -> list[int]:
    return [whole_number(each, 0, 2**63 - 1) for each in re.findall(r"[^\s,\[\]]+", word)]


TEXT = Setting("text", text("TEXT"), "a text, however it was tokenized")
TOKENS = Setting("tokens", several("ID", _ids, r"[\d\s,\[\]]+"), "or token ids", aliases=("ids",))
DOCUMENT = Setting("document", whole(), "or a document's number")
MAX_HITS = Setting("max_hits", whole(), "stop after so many (1000; 0 for all)")
WORKERS = Setting("workers", whole(1, 256), "threads; by default at most 4")


def run(arguments: Arguments) -> int:
    options = arguments.options
    most = options.get(MAX_HITS, 1000)
    with joined_ranks(terminal.complain) as ranks:
        opened = shared.open_run(arguments)
        stream, iterations = options[shared.STREAM], shared.iterations_asked(options)
        if iterations:
            _check_range(opened, *iterations)
        query, workers = _query(opened, options), options[WORKERS] or polite_workers()
        search = Search(opened, query, [stream] if stream else None, iterations, workers, ranks)
        count = 0
        for hit in search.hits(most or None, unwanted=lambda: terminal.reader_left):
            count += 1
            if not ranks.leads or terminal.reader_left:
                continue
            if options[shared.JSON]:
                _show_as_json(hit, first=count == 1)
            else:
                _show(hit, opened)
    if not ranks.leads or terminal.reader_left:
        return 0
    cut_short = bool(most) and count == most
    if options[shared.JSON]:
        terminal.print_out(json_ending(count, cut_short))
    if cut_short or not options[shared.JSON]:
        why = ", where --max-hits stopped the search" if cut_short else ""
        terminal.print_err(counted(count, "hit") + why)
    return 0


def _check_range(run: Run, first: int, last: int) -> None:
    """Each end by itself, since a restart may lie between them."""
    for ends in [(first, last)] if first > last else [(first, first), (last, last)]:
        run.at(ends[0]).stream().iteration_ranges(*ends)


def _query(run: Run, options: Config) -> Query:
    shared.at_most_one(options, TEXT, TOKENS, DOCUMENT)
    if (wanted := options[TEXT]) is not None:
        if run.text.vocabulary and run.text.problem:
            terminal.warn(run.text.problem)
        return text_query(run, wanted)
    if ids := [token for some in options[TOKENS] or () for token in some]:
        return ids_query(ids)
    if (document := options[DOCUMENT]) is None:
        raise SettingError("Say what to find: --text TEXT, --tokens ID... or --document N")
    return document


def _show_as_json(hit: Hit, first: bool) -> None:
    for lines in json_of_hit(hit, first):
        terminal.print_out(lines)
        if terminal.reader_left:
            return


def _show(hit: Hit, run: Run) -> None:
    terminal.print_out(f"{hit.corpus.prefix}, document {hit.document}, offset {hit.offset}", "bold")
    terminal.print_out(f"  | {escape(''.join(context_of(hit, run.text.vocabulary)))}")
    if hit.seen:
        terminal.print_out(f"  read in {sightings(hit.seen, 20)}")
    elif run.plan.is_training_run:
        terminal.print_out("  never read by this run")


COMMAND = Command(
    run,
    "where a text is stored, and when it was read",
    "Find a text, token ids or a document, and every sample and iteration in which the run read "
    "it. It scans, with no index. Under mpiexec, srun or torchrun, the ranks share the scan.",
    'batchlens find train.log --text "What is the capital of Assyria?"\n'
    "batchlens find train.log --document 1204331 --range 1 50000",
    (
        TEXT,
        TOKENS,
        DOCUMENT,
        shared.ITERATION,
        shared.ITERATIONS,
        shared.STREAM,
        MAX_HITS,
        WORKERS,
        shared.JSON,
    ),
)
