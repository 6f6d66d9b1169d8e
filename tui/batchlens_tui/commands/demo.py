from pathlib import Path

from batchlens.api import open_run
from batchlens.config.config import Setting
from batchlens.config.kinds import SWITCH
from batchlens.demo import make_demo
from batchlens.errors import SettingError
from batchlens.run.export import Export
from batchlens.run.selection import select_samples
from batchlens.sources.arguments import Arguments
from batchlens.storage.cache_folder import cache_folder
from batchlens_tui import terminal
from batchlens_tui.commands import Command, browse, info
from batchlens_tui.reports.overview import overview_of

NO_OPEN = Setting("no_open", SWITCH, "make the run, but do not open the app")


def run(arguments: Arguments) -> int:
    if len(arguments.sources) > 1:
        raise SettingError(f"demo takes one folder, but you gave {len(arguments.sources)}")
    log = make_demo(Path(arguments.sources[0]) if arguments.sources else cache_folder() / "demo")
    if arguments.options[NO_OPEN]:
        terminal.print_out(f"Made the demo. Open it with: batchlens {log}")
    elif terminal.interactive():
        from batchlens_tui.app.actions.start import DEMO_HINT

        return browse.run(Arguments((str(log),)), DEMO_HINT)
    else:
        demo = open_run(log)
        info.show(overview_of(demo))
        terminal.print_out()
        first = select_samples(demo.segment, "train", range(1))
        terminal.write_corpus_text(Export([first]).text())
    return 0


COMMAND = Command(
    run,
    "make a small example run and open it",
    "Make a small example run offline, from Python's own documentation and source, and open it. "
    "It has three jobs and two loss spikes. Junk data caused the first. The learning rate caused "
    "the second, which was rolled back.",
    "batchlens demo\nbatchlens demo my-demo --no-open",
    (NO_OPEN,),
    usage="[FOLDER] [--no-open]",
    reads_a_run=False,
)
