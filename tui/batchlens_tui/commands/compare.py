from batchlens.analysis.compare import Comparison, compare_with_changes
from batchlens.config.config import Setting
from batchlens.config.kinds import REST
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments, parse_arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared
from batchlens_tui.reports.compare import details, verdict

TO = Setting("to", REST, "the flags and sources that change; put this last")


def run(arguments: Arguments) -> int:
    if not arguments.options[TO]:
        raise SettingError(
            "Say what changes with --to, for example: --to --seed 7, or --to other/train.log"
        )
    changes = parse_arguments(arguments.options.require(TO), [shared.JSON])
    result = compare_with_changes(shared.open_run(arguments), changes)
    if arguments.options[shared.JSON] or changes.options[shared.JSON]:
        terminal.print_json(result.as_dict())
    else:
        _show(result)
    return 0 if result.first_difference is None else 1


def _show(result: Comparison) -> None:
    same = result.first_difference is None
    terminal.print_out(verdict(result), "bold green" if same else "bold red")
    for line in details(result):
        terminal.print_out(line)
    if not same:
        way_out = "batchlens dump ... --format indexed"
        terminal.print_out(f"To keep the first order under any settings, save it: {way_out}", "dim")


COMMAND = Command(
    run,
    "tell whether changed settings keep the order of the data",
    "Tell whether a changed run reads the same windows in the same order, where it first "
    "differs, and why. The exit status is 1 if the order differs.",
    "batchlens compare train.log --to --global-batch-size 512 --train-iters 286000",
    (TO, shared.JSON),
    usage="SOURCE... [flags] --to [SOURCE...] [flags]",
)
