from batchlens.config.config import Setting
from batchlens.config.kinds import several, text
from batchlens.errors import DataError
from batchlens.sources.arguments import Arguments
from batchlens.trace.raw_files import files_named
from batchlens.trace.scan import trace
from batchlens_tui import terminal
from batchlens_tui.commands import Command, documents, shared
from batchlens_tui.reports import trace as wording

RAW = Setting("raw", several("FILE", str), "the files that were tokenized, or their folder")
FIELD = Setting("field", text("NAME"), "the field that holds the text (default: text)")


def run(arguments: Arguments) -> int:
    options = arguments.options
    files = files_named(options.require(RAW, "to name the files that the corpus was made from"))
    corpus, opened = documents.open_corpus_and_run(arguments)
    wanted = documents.documents_asked(options, corpus)
    run_text = opened.documents_of(corpus.prefix).text
    if run_text.vocabulary and run_text.problem:
        terminal.warn(run_text.problem)
    traced = trace(corpus, wanted, run_text, files, options[FIELD] or "text")
    if options[shared.JSON]:
        terminal.print_json(traced.as_dict())
    else:
        terminal.print_table(wording.rows(traced), right=(0, 2))
    for caveat in wording.caveats(traced):
        terminal.print_err(caveat, "yellow")
    if not options[shared.JSON]:
        terminal.print_err(wording.count(traced))
    for problem in traced.problems:
        terminal.complain(DataError(problem))
    return 2 if traced.problems else 0


COMMAND = Command(
    run,
    "find documents in the raw files that they were made from",
    "Find documents in the raw files by their content, and print each row's file, line and other "
    "fields. It reads JSON Lines, plain or compressed with gzip or zstd, and Parquet. It needs the "
    "tokenizer: give --tokenizer, or name the run beside the corpus.",
    "batchlens trace web --document 7366 --raw web.jsonl --tokenizer tokenizer.json\n"
    "batchlens trace web train.log --documents marks.json --raw crawl/*.zst",
    (*documents.FLAGS, RAW, FIELD, shared.JSON),
    usage="CORPUS [RUN] --document N... --raw FILE...",
)
