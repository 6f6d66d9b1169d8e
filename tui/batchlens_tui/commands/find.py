import re
from pathlib import Path

from batchlens.analysis.find import Hit, HitGroup, Query, Search, Tally, ids_query, texts_query
from batchlens.analysis.find.exposure import Exposure, iterations_to_count
from batchlens.analysis.find.patterns import Matcher
from batchlens.analysis.find.query_file import read_queries
from batchlens.common import limits
from batchlens.common.progress import polite_workers
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Config, Setting
from batchlens.config.kinds import SWITCH, several, text, texts, whole, whole_number
from batchlens.errors import SettingError
from batchlens.run.corpus_names import corpus_named
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import find as wording
from batchlens_tui.reports.hit_table import HitTable


def _ids(word: str) -> list[int]:
    return [whole_number(each, 0, 2**63 - 1) for each in re.findall(r"[^\s,\[\]]+", word)]


TEXT = Setting("text", texts("TEXT"), "a text to find; can be given several times")
QUERIES = Setting("queries", texts("FILE"), "a file of texts: lines, JSON, JSON Lines, CSV or TSV")
FIELD = Setting("field", text("NAME"), "the field or column of that file to use")
IGNORE_CASE = Setting("ignore_case", SWITCH, "ignore case, spacing and the style of quotes")
TOKENS = Setting(
    "tokens", several("ID", _ids, r"[\d\s,\[\]]+"), "token ids to find", aliases=("ids",)
)
DOCUMENT = Setting("document", whole(), "the number of a document to find")
MAX_HITS = Setting(
    "max_hits", whole(), f"hits per query (default: {limits.USUAL_MAX_HITS}; 0 for all)"
)
WORKERS = Setting("workers", whole(1, 256), "how many threads to use (default: at most 4)")
BY_CHECKPOINT = Setting("by_checkpoint", SWITCH, "count each text's reads by each checkpoint")
EVERY = Setting("every", whole(1), "count them at every Nth iteration instead")
CSV = Setting("csv", SWITCH, "write those counts as CSV")
_LINES_AT_ONCE = 2000


def run(arguments: Arguments) -> int:
    options = arguments.options
    most = options.get(MAX_HITS, limits.USUAL_MAX_HITS) or None
    as_json = options[shared.JSON]
    with joined_ranks(terminal.complain) as ranks:
        wanted = ranks.by_leader(lambda: _texts(options))  # Only one rank can read a pipe.
        opened = shared.open_run(arguments)
        stream = options[shared.STREAM]
        iterations = shared.iterations_asked(options)
        query = _query(opened, wanted, options)
        workers = options[WORKERS] or polite_workers()
        search = Search(opened, query, [stream] if stream else None, iterations, workers, ranks)
        if shared.CORPUS in options:
            search.only = corpus_named(opened, options[shared.CORPUS])
        tally = search.tally(wanted, most)
        by_query = len(wanted) > 1 or QUERIES in options
        exposure = _exposure(opened, len(tally.answers), options)
        table = None if as_json or by_query or exposure else HitTable(search)
        is_first = True
        for group in search.counted_groups(most, exposure, lambda: terminal.reader_left):
            if not ranks.leads or terminal.reader_left:
                continue
            tally.add(group)
            if table:
                _show_rows(table, group.hits)
            elif as_json and group.hits:
                _show_as_json(group, is_first)
                is_first = False
    if not ranks.leads or terminal.reader_left:
        return 0
    if table:
        _show_rows(table, [])
    if exposure:
        _show_exposure(tally, exposure, options)
    else:
        _conclude(search, tally, bool(as_json), by_query)
    return 0


def _exposure(run: Run, queries: int, options: Config) -> Exposure | None:
    if not (options[BY_CHECKPOINT] or EVERY in options):
        if options[CSV]:
            raise SettingError("--csv writes the table of reads: give --by-checkpoint too")
        return None
    shared.at_most_one(options, CSV, shared.JSON)
    for narrowing in (DOCUMENT, shared.ITERATION, shared.ITERATIONS, shared.STREAM):
        if narrowing in options:
            raise SettingError(
                "Reads are counted for texts or tokens, over all of the train stream: "
                f"leave out {narrowing.flag}"
            )
    return Exposure(queries, iterations_to_count(run, options[EVERY]))


def _show_exposure(tally: Tally, exposure: Exposure, options: Config) -> None:
    if options[shared.JSON]:
        terminal.print_out(wording.json_ending(tally, exposure))
    elif options[CSV]:
        terminal.write_corpus_text(wording.exposure_csv(tally.answers, exposure))
    else:
        rows = wording.exposure_rows(tally.answers, exposure)
        figures = len(rows[0]) - (rows[0][0] == "query")
        terminal.print_table(rows, right=range(figures))
    if tally.missing.shards:
        terminal.warn("Some shards are missing, so the true counts may be higher")


def _show_rows(table: HitTable, hits: list[Hit]) -> None:
    has_begun = bool(table.documents)
    lines = table.take(hits)
    if lines and not has_begun:
        terminal.print_out(lines.pop(0), "dim")
    for start in range(0, len(lines), _LINES_AT_ONCE):
        terminal.print_out("\n".join(lines[start : start + _LINES_AT_ONCE]))


def _conclude(search: Search, tally: Tally, as_json: bool, by_query: bool) -> None:
    answers = tally.answers
    if as_json:
        terminal.print_out(wording.json_ending(tally, None))
    elif by_query:
        terminal.print_table(wording.answer_rows(tally), right=range(4))
    elif answers[0].read_by_iteration is not None:
        terminal.print_out(wording.first_read(answers[0]), "bold")
    for caveat in wording.caveats(search, answers):
        terminal.print_err(caveat, "yellow")
    if not as_json or any(answer.stopped_at_max_hits for answer in answers):
        terminal.print_err(wording.count(answers))


def _texts(options: Config) -> list[str]:
    for textual in (TEXT, QUERIES, IGNORE_CASE):
        shared.at_most_one(options, textual, TOKENS, DOCUMENT)
    if FIELD in options and QUERIES not in options:
        raise SettingError("--field names a field of a file: give --queries FILE too")
    files = (
        read_queries(Path(name).expanduser(), options[FIELD]) for name in options[QUERIES] or ()
    )
    return [*(options[TEXT] or ()), *(line for lines in files for line in lines)]


def _query(run: Run, wanted: list[str], options: Config) -> Query | Matcher:
    if wanted:
        if run.text.vocabulary and run.text.problem:
            terminal.warn(run.text.problem)
        return texts_query(run, wanted, bool(options[IGNORE_CASE]))
    ids = [token for some in options[TOKENS] or () for token in some]
    if ids:
        return ids_query(ids)
    document = options[DOCUMENT]
    if document is None:
        raise SettingError(
            "Say what to find: --text TEXT, --queries FILE, --tokens ID... or --document N"
        )
    return document


def _show_as_json(group: HitGroup, first: bool) -> None:
    for lines in wording.json_of_hits(group, first):
        terminal.print_json_lines(lines)
        if terminal.reader_left:
            return


COMMAND = Command(
    run,
    "find a text in the corpora, and the iterations that read it",
    "Find a text, token ids or a document, and every sample and iteration that read it. A text is "
    "found however it was tokenized. No search index is needed. Under mpiexec, srun or torchrun, "
    "the ranks share the work.",
    'batchlens find train.log --text "What is the capital of Assyria?"\n'
    "batchlens find train.log --queries test.jsonl --field question\n"
    "batchlens find train.log --queries test.txt --by-checkpoint --csv\n"
    "batchlens find train.log --document 1204331 --corpus web --range 1 50000",
    (
        TEXT,
        QUERIES,
        FIELD,
        IGNORE_CASE,
        TOKENS,
        DOCUMENT,
        shared.CORPUS,
        shared.ITERATION,
        shared.ITERATIONS,
        shared.STREAM,
        BY_CHECKPOINT,
        EVERY,
        CSV,
        MAX_HITS,
        WORKERS,
        shared.JSON,
    ),
)
