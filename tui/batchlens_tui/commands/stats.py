from batchlens.analysis.stats import Stats, stats, stats_as_dict, whole_run
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH, wholes
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports import stats as wording

AGAINST = Setting("against", wholes("C", "D"), "compare with iterations C to D")
NO_WINDOWS = Setting("no_windows", SWITCH, "skip the figures on windows, which is faster")


def run(arguments: Arguments) -> int:
    options = arguments.options
    opened = shared.open_run(arguments)
    ranges = [shared.iterations_asked(options) or whole_run(opened)]
    against = options[AGAINST]
    if against:
        ranges.append((against[0], against[1]))
    first, *others = found = stats(opened, ranges, windows=not options[NO_WINDOWS])
    if options[shared.JSON]:
        terminal.print_json(stats_as_dict(*found))
        return 0
    for other in others:  # From the earlier range to the later.
        earlier, later = sorted((first, other), key=lambda each: each.iteration_range)
        terminal.print_out(f"{wording.changes(earlier, later)}\n", "bold")
    for number, each in enumerate(found):
        _show(each, "\n" * number)
    return 0


def _show(found: Stats, lead: str) -> None:
    terminal.print_out(lead + wording.heading(found), "bold")
    terminal.print_table([wording.COLUMNS, *wording.rows(found)], right=range(1, 6))
    for remark in wording.remarks(found):
        terminal.print_out(remark)


COMMAND = Command(
    run,
    "count how much of each corpus some iterations read",
    "Count exactly how much of each corpus some iterations read, and tell when each corpus "
    "begins to repeat. With no range, it covers the whole run.",
    "batchlens stats train.log\nbatchlens stats train.log --range 1 5000 --against 5001 8000",
    (shared.ITERATIONS, shared.ITERATION, AGAINST, NO_WINDOWS, shared.JSON),
)
