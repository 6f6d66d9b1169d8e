"""The small text file that Git leaves in place of a large one."""

import re
from pathlib import Path

from batchlens.errors import Damage

POINTER = b"version https://git-lfs"
MOST_BYTES = 1024


def is_pointer(head: bytes) -> bool:
    return head.startswith(POINTER)


def size_stated_in(pointer: bytes) -> int:
    """Return the size of the file that it stands for, or 0."""
    stated = re.search(rb"^size (\d{1,18})\r?$", pointer, re.MULTILINE)
    return int(stated[1]) if stated else 0


def refuse_pointer(path: Path | str, head: bytes, code: str = "bad-header") -> None:
    """Raise if a file that begins so is a pointer. `code` is for `verify`."""
    if is_pointer(head):
        raise Damage(code, f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
