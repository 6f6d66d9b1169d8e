from batchlens.clean import clean
from batchlens.common.arrays import ints
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.corpus.output import new_prefix_of
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import FORCE, OUTPUT_PREFIX, Command, documents
from batchlens_tui.reports import clean as wording

KEEP_ORDER = Setting(
    "keep_order", SWITCH, "put other text in their place, so that a job can resume"
)


def run(arguments: Arguments) -> int:
    options = arguments.options
    new_prefix = new_prefix_of(options.require(OUTPUT_PREFIX))
    corpus, opened = documents.open_corpus_and_run(arguments)
    junk = ints(documents.documents_asked(options, corpus))
    keep_order = bool(options[KEEP_ORDER])
    cleaned = clean(opened, corpus, junk, new_prefix, keep_order, bool(options[FORCE]))
    for line in wording.account(opened, corpus, junk, cleaned, keep_order):
        terminal.print_out(line)
    return 0


COMMAND = Command(
    run,
    "write a new corpus without some documents",
    "Write a new corpus without some documents. That changes every batch. With --keep-order, other "
    "text of the same split takes their place, so a running job can resume on the new corpus and "
    "read the same order. Name the run too, to learn the flag to change and the iterations that "
    "are spared. The original is never changed.",
    "batchlens clean web --document 7366 7370 --output-prefix web-clean\n"
    "batchlens clean web train.log --document 7366 --output-prefix new --keep-order",
    (*documents.FLAGS, OUTPUT_PREFIX, KEEP_ORDER, FORCE),
    usage="CORPUS [RUN] --document N... --output-prefix NEW",
)
