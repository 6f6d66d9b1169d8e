"""One file a command. Each is imported only when it runs, which keeps start-up short."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from batchlens.config.config import Setting
from batchlens.config.kinds import PATH, SIZE, SWITCH
from batchlens.sources.arguments import Arguments

NAMES = (
    "demo",
    "info",
    "dump",
    "confirm",
    "triage",
    "find",
    "marks",
    "trace",
    "clean",
    "stats",
    "verify",
    "compare",
    "convert",
    "repair",
    "merge",
    "cache",
    "completion",
)


# These are not in shared.py, because `merge` and `repair` start faster without its imports.
FORCE = Setting("force", SWITCH, "replace an existing output")
MAX_FETCH = Setting("max_fetch", SIZE, "fetch up to so much unasked (default: 1G)")
"""Every command takes this."""
OUTPUT_PREFIX = Setting("output_prefix", PATH, "the new corpus, without .bin or .idx")


@dataclass(frozen=True)
class Command:
    """What a command does, and what its --help says."""

    run: Callable[[Arguments], int]
    summary: str
    about: str
    example: str
    options: Sequence[Setting[Any]] = ()
    usage: str = "[SOURCE...] [flags]"
    reads_a_run: bool = True
    reads_a_run_after: str | None = None
    """A word with which a command that otherwise reads no run does."""


def load(name: str) -> Command:
    command: Command = import_module(f"{__name__}.{name}").COMMAND
    return command
