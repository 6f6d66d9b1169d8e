from pathlib import Path

from batchlens.demo import make_demo
from batchlens.errors import SettingError
from batchlens.export import Export
from batchlens.opening import open_run
from batchlens.order.cache_folder import cache_folder
from batchlens.selection import Selection
from batchlens.sources.arguments import Arguments
from batchlens.spec import Setting
from batchlens.values import SWITCH
from batchlens_tui import terminal
from batchlens_tui.commands import Command, browse, info

NO_OPEN = Setting("no_open", SWITCH, "only make it")


def run(arguments: Arguments) -> int:
    if len(arguments.sources) > 1:
        raise SettingError(f"demo takes one folder, and got {len(arguments.sources)}")
    log = make_demo(Path(arguments.sources[0]) if arguments.sources else cache_folder() / "demo")
    if arguments.options[NO_OPEN]:
        terminal.say(f"Made the demo. Open it with: batchlens {log}")
    elif terminal.interactive():
        hint = "Press s to jump to the loss spike, then z to see what caused it."
        return browse.run(Arguments((str(log),)), hint)
    else:
        demo = open_run(log)
        info.show(demo)
        terminal.say()
        terminal.pour(Export(Selection.of_samples(demo, "train", range(1))).text())
    return 0


COMMAND = Command(
    run,
    "make a small run and open it",
    "Make a small run offline, from Python's own documentation and source, with a loss spike to "
    "explain, and open it.",
    "batchlens demo\nbatchlens demo my-demo --no-open",
    (NO_OPEN,),
    usage="[FOLDER] [--no-open]",
    reads_a_run=False,
)
