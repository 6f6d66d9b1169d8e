"""The entry point: pick the command, run it, and turn what goes wrong into one line."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import NoReturn


def main() -> NoReturn:
    # Before numpy is imported: it would start a thread for each core of a shared node.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is not signal.SIG_IGN:  # As nohup leaves it.
            signal.signal(ending, _unwind)
    try:
        status = execute(sys.argv[1:])
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    gc.freeze()  # Or the interpreter would look through them all once more on its way out.
    sys.exit(status)


def execute(words: Sequence[str]) -> int:
    """Return the exit status: 0 done, 1 a fault or a difference was found, 2 unusable input."""
    from batchlens.common.progress import observed_by
    from batchlens.errors import BatchlensError, Cancelled
    from batchlens_tui import terminal

    terminal.prepare()
    try:
        with terminal.Reporter() as reporter, observed_by(reporter):
            status = _dispatch(words)
            terminal.flush()
            return status
    except BrokenPipeError:  # Whoever read the windows has had enough.
        terminal.abandon(sys.stdout)
        return 0
    except Cancelled:
        terminal.print_err("Cancelled")
        return 2
    except (BatchlensError, OSError, MemoryError) as error:
        terminal.complain(error)
        terminal.flush(quietly=True)
        return 2


def _dispatch(words: Sequence[str]) -> int:
    from batchlens.sources.arguments import parse_arguments
    from batchlens.storage.allowance import Allowance, allowed_by
    from batchlens_tui import commands, terminal

    name = words[0] if words and words[0] in commands.NAMES else None
    rest = words[1:] if name else words
    if words[:1] == ["help"] or {"-h", "--help", "--help-flags"} & set(rest):
        from batchlens_tui.commands import helptext

        topic = name or next((word for word in words if word in commands.NAMES), None)
        terminal.print_out(helptext.run_flags() if "--help-flags" in rest else helptext.of(topic))
        return 0
    if list(rest) in (["--version"], ["-V"]):
        from importlib.metadata import version

        terminal.print_out(f"batchlens {version('batchlens')}")
        return 0
    command = commands.load(name or "browse")
    names_a_run = command.reads_a_run or command.reads_a_run_after in rest
    arguments = parse_arguments(rest, (*command.options, commands.MAX_FETCH), names_a_run)
    ask = terminal.agrees if terminal.can_ask() else None
    with allowed_by(Allowance(arguments.options[commands.MAX_FETCH], ask)):
        return command.run(arguments)


def _unwind(number: int, frame: FrameType | None) -> None:
    """Leave through the `finally` blocks, which remove unfinished files."""
    raise SystemExit(128 + number)
