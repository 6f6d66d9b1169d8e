import difflib
import os
import sys
from dataclasses import replace

from batchlens.common.threads import ThreadPool
from batchlens.config.config import Setting
from batchlens.config.kinds import REST, SWITCH, whole
from batchlens.errors import SettingError
from batchlens.sources.arguments import Arguments, parse_arguments
from batchlens.sources.detect import check_sources
from batchlens_tui import terminal
from batchlens_tui.commands import NAMES, Command, shared

NO_MOUSE = Setting("no_mouse", SWITCH, "ignore the mouse, so that you can select text")
ASCII = Setting("ascii", SWITCH, "draw with ASCII characters only")
ITERATION = replace(shared.ITERATION, help="start at this iteration, counted from 1")
SAMPLE = replace(shared.SAMPLE, help="start at this sample id, counted from 0")
DOCUMENT = Setting("document", whole(), "open a corpus at this document")
TO = Setting("to", REST, "a second run, to see beside the first; put this last")
_THREADS = 7  # Textual's for the terminal, and our loaders.


def run(arguments: Arguments, hint: str = "") -> int:
    options = arguments.options
    if arguments.sources:
        word = arguments.sources[0]
        meant = difflib.get_close_matches(word, NAMES, 1, 0.75)
        if meant and not os.path.exists(word):
            raise SettingError(
                f"{word} is neither a file nor a command: did you mean `batchlens {meant[0]}`?"
            )
    check_sources(arguments.sources)
    if TO in options:
        if not options[TO]:
            raise SettingError("Name the second run after --to, for example: --to other/train.log")
        check_sources(parse_arguments(options.require(TO)).sources)
    if not terminal.interactive():
        raise SettingError(
            "The app needs a terminal. To write windows to a file or a pipe, use `batchlens dump`"
        )
    if ThreadPool.spare(_THREADS) < _THREADS:
        raise SettingError(
            f"The app needs {_THREADS} threads, and `ulimit -u` leaves fewer. End some of your "
            "other processes. The commands, such as `batchlens dump`, work with one"
        )

    from batchlens_tui.app.application import Batchlens
    from batchlens_tui.app.state import Options, Start

    if not (arguments.sources or any("path" in name for name in arguments.flags.values)):
        arguments = replace(arguments, sources=(".",))
    sample = options[SAMPLE] if SAMPLE in options else options[DOCUMENT]
    start = Start(options[shared.STREAM], options[ITERATION], sample)
    terminal.Reporter.make_way(sys.stderr)
    ascii_only = bool(options[ASCII]) or terminal.ascii_only()
    app = Batchlens(arguments, Options(start, hint, ascii_only, other=options[TO] or ()))
    app.run(mouse=not options[NO_MOUSE])
    return app.return_code or 0


COMMAND = Command(
    run,
    "open the app",
    "See exactly what a language model read at any iteration of its training. With no command, "
    "batchlens opens the app. Press ? there to see the keys.",
    "batchlens demo\nbatchlens train.log --iteration 7010\n"
    "batchlens base/train.log --to more-code/train.log",
    (ITERATION, SAMPLE, DOCUMENT, shared.STREAM, ASCII, NO_MOUSE, TO),
)
