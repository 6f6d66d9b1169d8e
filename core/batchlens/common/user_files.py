"""Small files of our own in the user's home, which are replaced whole or not at all."""

import os
from contextlib import suppress
from pathlib import Path

from batchlens.common.temporaries import temporary_name


def data_folder() -> Path:
    """For what the user made, and would miss."""
    return _folder("XDG_DATA_HOME", "~/.local/share")


def state_folder() -> Path:
    """For what is only convenient to keep."""
    return _folder("XDG_STATE_HOME", "~/.local/state")


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable, "")
    if not os.path.isabs(chosen):  # The XDG specification says to ignore a relative path.
        chosen = os.path.expanduser(default)
    return Path(chosen, "batchlens")


def write_whole(path: Path, text: str) -> None:
    """Write a file, or raise an OSError and leave the old one as it was."""
    # Notes and searches are private, and a login node is shared.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        # A byte that is not UTF-8, as in a file's name, becomes an escape that JSON reads back.
        with temporary.open("x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()
    with suppress(OSError):  # Some file systems cannot sync a folder.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
