"""Looking for a file that a run may or may not have."""

from pathlib import Path

from batchlens.errors import DataError, NoAnswer
from batchlens.storage.dispatch import exists


def is_there(path: Path) -> bool:
    """A server that allows no listing answers 403, and not 404, for a file that it lacks."""
    try:
        return exists(path)
    except NoAnswer:
        raise
    except DataError:
        return False
