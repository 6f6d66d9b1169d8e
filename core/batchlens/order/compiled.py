"""Loading the numba kernels only when needed: that takes most of a second and 100 MB."""

import importlib
import os
import sys
from functools import cache
from threading import Lock
from typing import Any

from batchlens.common.progress import note, report
from batchlens.storage.cache_folder import cache_folder

_MODULE = "batchlens.order.kernels"
_MACHINE_CODE_BYTES = 2**20
_loading = Lock()


def kernels(plain_seconds: float) -> Any | None:
    """Return the kernels, if they are worth loading for work that takes numpy this long.

    BATCHLENS_KERNELS=always or never settles it either way.
    """
    choice = os.environ.get("BATCHLENS_KERNELS")
    threshold = 0.02 if _MODULE in sys.modules else 0.35
    if choice == "never" or (choice != "always" and plain_seconds < threshold):
        return None
    if _MODULE not in sys.modules:
        report("Loading the compiled kernels", 0, 0)
    with _loading:
        return _load()


def are_allowed() -> bool:
    return os.environ.get("BATCHLENS_KERNELS") != "never"


def can_keep_machine_code() -> bool:
    """Return whether numba can save machine code. A call fails if it tries to and cannot."""
    import tempfile

    folder = os.environ.get("NUMBA_CACHE_DIR") or os.path.dirname(__file__)
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(_MACHINE_CODE_BYTES))
            trial.flush()
    except OSError:
        return False
    return True


@cache
def _load() -> Any | None:
    if "numba" not in sys.modules and not os.access(os.path.dirname(__file__), os.W_OK):
        # numba keeps machine code beside the source, which a shared install does not allow.
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_folder() / "kernels"))
    try:
        return importlib.import_module(_MODULE)
    except (ImportError, OSError) as error:
        note(f"numba did not load, so large builds are slower: {error}")
        return None
