import time
from dataclasses import replace

from batchlens.common.phrases import byte_size, counted
from batchlens.common.ranks import joined_ranks
from batchlens.config.config import Setting
from batchlens.config.kinds import SIZE
from batchlens.errors import SettingError
from batchlens.order.dataset import CorpusDataset
from batchlens.run.prebuild import parts_read, prebuild
from batchlens.sources.arguments import Arguments
from batchlens.storage import cache_folder
from batchlens_tui import terminal
from batchlens_tui.commands import Command, shared

MAX_SIZE = Setting("max_size", SIZE, "set the cache's size limit, such as 50G")
_OF_BUILD = (shared.ITERATION, shared.ITERATIONS, shared.STREAM)


def run(arguments: Arguments) -> int:
    action, *sources = arguments.sources or ["list"]
    if action not in ("list", "clear", "build"):
        raise SettingError(f"`cache {action}` is not a command: use list, clear or build")
    if action == "build":
        _build(replace(arguments, sources=tuple(sources)))
        return 0
    misplaced = [option.flag for option in _OF_BUILD if option in arguments.options]
    if misplaced:
        raise SettingError(
            f"{misplaced[0]} works with `cache build`, but not with `cache {action}`"
        )
    _set_limit(arguments)
    if action == "clear":
        cache_folder.clear()
    _list(bool(arguments.options[shared.JSON]))
    return 0


def _set_limit(arguments: Arguments) -> None:
    limit = arguments.options[MAX_SIZE]
    if limit is not None:
        cache_folder.set_size_limit(limit)


def _build(arguments: Arguments) -> None:
    with joined_ranks(terminal.complain) as ranks:
        ranks.by_leader(lambda: _set_limit(arguments))
        prebuild(_parts_asked(arguments), ranks)
    if ranks.leads:
        terminal.print_err(
            "Ready. An order is not cached if it is small, or if the trainer's index maps hold it."
        )
        _list(bool(arguments.options[shared.JSON]))


def _parts_asked(arguments: Arguments) -> list[CorpusDataset]:
    run = shared.open_run(arguments)
    options = arguments.options
    selections = shared.selections_asked(run, options)
    if selections:
        return [part for selection in selections for part in parts_read(selection)]
    parts: list[CorpusDataset] = []
    name = options[shared.STREAM]
    for segment in run.segments:
        streams = [segment.stream(name)] if name else segment.streams()
        for stream in streams:
            parts += stream.dataset.parts
    return parts


def _list(as_json: bool) -> None:
    entries = cache_folder.entries()
    folder = cache_folder.cache_folder()
    limit = cache_folder.size_limit()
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
    "list, clear or fill the cache of sample orders",
    "batchlens caches the sample orders that it computes. The cache is safe to delete, and "
    "BATCHLENS_CACHE_DIR moves it. If a login node has too little memory to compute a run's "
    "orders, run `cache build` in a batch job. "
    "Under mpiexec, srun or torchrun, the ranks share the work.",
    "batchlens cache --max-size 50G\nsrun --mem=8G batchlens cache build train.log\n"
    "mpiexec batchlens cache build train.log --range 7001 7010",
    (MAX_SIZE, *_OF_BUILD, shared.JSON),
    usage="[list | clear | build SOURCE...] [flags]",
    reads_a_run=False,
    reads_a_run_after="build",
)
