"""See exactly what a language model read at any iteration of its training.

These names are the whole public API (docs/python.md). The submodules may change.
"""

from batchlens.corpus.reader import Corpus, open_corpus
from batchlens.errors import BatchlensError, DataError, RangeError, SettingError
from batchlens.opening import open_run
from batchlens.run import Run
from batchlens.window import Span, Window

__all__ = [
    "BatchlensError",
    "Corpus",
    "DataError",
    "RangeError",
    "Run",
    "SettingError",
    "Span",
    "Window",
    "open_corpus",
    "open_run",
]
