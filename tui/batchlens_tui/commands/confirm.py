from batchlens.analysis.confirm import OrderCheck, confirm
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import confirm as words

_STATUS = {"fits": 0, "does-not-fit": 1, "cannot-tell": 2}
_STYLE = {"fits": "bold green", "does-not-fit": "bold red", "cannot-tell": "bold"}


def run(arguments: Arguments) -> int:
    options = arguments.options
    check = confirm(shared.open_run(arguments), shared.iterations_asked(options))
    if options[shared.JSON]:
        terminal.print_json(check.as_dict())
    else:
        _show(check)
    return _STATUS[check.result]


def _show(check: OrderCheck) -> None:
    terminal.print_out(words.verdict(check), _STYLE[check.result])
    for line in words.advice(check):
        terminal.print_out(line)
    if len(check.checks) > 1:
        terminal.print_out("")
        terminal.print_table([words.COLUMNS, *map(words.row, check.checks)], right=(0, 3, 4))
    corpora = words.corpus_rows(check)
    if corpora:
        terminal.print_out("")
        terminal.print_table([("corpus", "result"), *corpora])


COMMAND = Command(
    run,
    "tell whether the logged loss follows the rebuilt batches",
    "The small ups and downs of a loss curve come from the batches. This predicts them from the "
    "rebuilt windows, for each job and each large corpus, and tries nearby orders too. It needs "
    "about 50 lines of a log or an event file. It exits with 0 if the order fits, 1 if it does "
    "not, and 2 if it cannot tell.",
    "batchlens confirm train.log\nbatchlens confirm train.log --range 5000 6000 --json",
    (shared.ITERATIONS, shared.JSON),
)
