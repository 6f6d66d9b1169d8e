from batchlens.clean.cleaning import clean
from batchlens.clean.resuming import changed_flags, path_map_to, spared_iterations
from batchlens.common.arrays import ints
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.corpus.output import new_prefix_of
from batchlens.errors import BatchlensError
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
    if not keep_order:
        terminal.print_out("\n".join(wording.removal(cleaned)))
        return 0
    flags = changed_flags(opened, corpus.prefix, new_prefix)
    path_map = path_map_to(opened, corpus.prefix, new_prefix)
    terminal.print_out("\n".join(wording.replacement(cleaned, corpus.prefix, flags, path_map)))
    try:
        terminal.print_out("\n".join(wording.spared(spared_iterations(opened, corpus, junk))))
    except BatchlensError as error:  # The corpus is written, and it is sound.
        terminal.print_out(wording.spared_unknown(error))
    return 0


COMMAND = Command(
    run,
    "write a new corpus without some documents",
    "Write a new corpus without some documents. That changes every batch. With --keep-order, other "
    "text of the same split takes their place, so a running job can resume on the new corpus and "
    "read the same order. Name the run too, to learn the flag to change and the iterations that "
    "are spared. The original is never changed.",
    "batchlens clean web --document 7366 7370 --output-prefix web-clean\n"
    "batchlens clean web train.log --documents marks.json --output-prefix web-clean --keep-order",
    (*documents.FLAGS, OUTPUT_PREFIX, KEEP_ORDER, FORCE),
    usage="CORPUS [RUN] (--document N... | --documents FILE) --output-prefix NEW",
)
