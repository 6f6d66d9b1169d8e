import time
from dataclasses import replace

from batchlens.cache import folder as cache_folder
from batchlens.common.arrays import ints
from batchlens.common.phrases import byte_size, counted
from batchlens.config.config import Setting
from batchlens.config.kinds import SIZE, SWITCH
from batchlens.config.missing import known
from batchlens.errors import DataError, SettingError
from batchlens.run.run import Run
from batchlens.sources.arguments import Arguments
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

MAX_SIZE = Setting("max_size", SIZE, "keep the cache under this from now on, as 50G")
CLEAR = Setting("clear", SWITCH, "the same as `cache clear`")
LIST = Setting("list", SWITCH, "the same as `cache list`")


def run(arguments: Arguments) -> int:
    action, *sources = arguments.sources or ["clear" if arguments.options[CLEAR] else "list"]
    if action not in ("list", "clear", "build"):
        raise SettingError(f"cache takes list, clear or build, and got {action}")
    if (limit := arguments.options[MAX_SIZE]) is not None:
        cache_folder.set_size_limit(limit)
    if action == "clear":
        for entry in cache_folder.entries():
            cache_folder.remove(entry.path)
    if action == "build":
        _build(shared.open_run(replace(arguments, sources=tuple(sources))))
    _list(bool(arguments.options[shared.JSON]))
    return 0


def _build(run: Run) -> None:
    for stream in run.streams():
        dataset = stream.dataset
        for part in dataset.parts:
            if not part.is_kept():
                raise DataError(f"The order of {part} could not be kept in the cache")
        if last := min(dataset.length, known(stream.plan.num_samples) or dataset.length):
            dataset.choose(ints([last - 1]))
    terminal.print_err(
        "Ready. Small orders, and those that the trainer's maps hold, need no entry."
    )


def _list(as_json: bool) -> None:
    entries = cache_folder.entries()
    folder, limit = cache_folder.cache_folder(), cache_folder.size_limit()
    total = sum(entry.size for entry in entries)
    if as_json:
        listed = [{"label": e.label, "size": e.size, "used": e.used} for e in entries]
        terminal.print_json({"folder": folder, "size": total, "max_size": limit, "entries": listed})
        return
    count = counted(len(entries), "entry", "entries")
    terminal.print_out(
        f"{folder}: {count}, {byte_size(total)} of at most {byte_size(limit)}", "bold"
    )
    rows = [
        (time.strftime("%F %R", time.localtime(e.used)), byte_size(e.size), e.label)
        for e in reversed(entries)
    ]
    if rows:
        terminal.print_table([("last used", "size", "holds"), *rows], right=[1])


COMMAND = Command(
    run,
    "list, clear or fill the cache of built orders",
    "List or clear the cache of built orders, or build a run's orders into it, as in a batch job "
    "when a login node has too little memory. It is safe to delete. BATCHLENS_CACHE_DIR moves it.",
    "batchlens cache --max-size 50G\nsrun --mem=8G batchlens cache build train.log",
    (MAX_SIZE, CLEAR, LIST, shared.JSON),
    usage="[list | clear | build SOURCE...] [flags]",
    reads_a_run=False,
    reads_a_run_after="build",
)
