"""See exactly what a language model read at any iteration of its training.

These names are the whole public API (docs/python.md). The submodules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from batchlens.errors import BatchlensError, DataError, RangeError, SettingError

if TYPE_CHECKING:
    from batchlens.api import (
        checkpoints,
        compare,
        confirm,
        find,
        jobs,
        losses,
        open_run,
        spikes,
        stats,
        triage,
        verify,
    )
    from batchlens.corpus.protocol import Corpus
    from batchlens.corpus.reader import open_corpus
    from batchlens.run.run import Run
    from batchlens.run.window import Span, Window

__all__ = [
    "BatchlensError",
    "Corpus",
    "DataError",
    "RangeError",
    "Run",
    "SettingError",
    "Span",
    "Window",
    "checkpoints",
    "compare",
    "confirm",
    "find",
    "jobs",
    "losses",
    "open_corpus",
    "open_run",
    "spikes",
    "stats",
    "triage",
    "verify",
]

# Imported when first used, so that a command loads only the part of the library that it needs.
_HOMES = {
    "checkpoints": "api",
    "compare": "api",
    "confirm": "api",
    "Corpus": "corpus.protocol",
    "find": "api",
    "jobs": "api",
    "losses": "api",
    "open_corpus": "corpus.reader",
    "open_run": "api",
    "Run": "run.run",
    "Span": "run.window",
    "spikes": "api",
    "stats": "api",
    "triage": "api",
    "verify": "api",
    "Window": "run.window",
}

if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
