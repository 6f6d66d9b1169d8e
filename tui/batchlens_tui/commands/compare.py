from batchlens.analysis.compare import compare
from batchlens.errors import SettingError
from batchlens.run import Run
from batchlens.sources.arguments import Arguments, parse_arguments
from batchlens.spec import Setting
from batchlens.values import REST
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

TO = Setting("to", REST, "all that follows is laid over the first run")


def run(arguments: Arguments) -> int:
    if not arguments.options[TO]:
        raise SettingError("Say what changes: --to, then flags or sources")
    changes = parse_arguments(arguments.options.require(TO), [shared.JSON])
    first = shared.open_run(arguments)
    result = compare(first, Run(first.inputs.changed(changes)))
    same = result.first_difference is None
    if arguments.options[shared.JSON] or changes.options[shared.JSON]:
        terminal.say_json(
            {
                "same_order": same,
                "first_difference": result.first_difference,
                "first_different_iteration": result.first_iteration,
                "samples_compared": result.compared,
                "reason": result.reason,
                "train_samples_keeping_order": result.keeping_order,
            }
        )
        return 0 if same else 1

    if same:
        terminal.say(f"Same order. {result.reason}.", "bold green")
    else:
        when = f" (iteration {result.first_iteration})" if result.first_iteration else ""
        terminal.say(
            f"Another order, from sample {result.first_difference}{when}: {result.reason}.",
            "bold red",
        )
    if result.keeping_order:
        low, high = result.keeping_order
        terminal.say(f"The first run keeps its order with {low:,} to {high:,} train samples.")
    if not same:
        terminal.say(
            "To keep it whatever the settings, write it out: batchlens dump ... --format indexed",
            "dim",
        )
    return 0 if same else 1


COMMAND = Command(
    run,
    "whether an order survives a change",
    "Tell whether a changed run reads the same windows in the same order, where it first "
    "differs, and why. Exit status 1 means that it differs.",
    "batchlens compare train.log --to --global-batch-size 512 --train-iters 286000",
    (TO, shared.JSON),
    usage="SOURCE... [flags] --to [SOURCE...] [flags]",
)
