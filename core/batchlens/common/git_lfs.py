"""The small text file that Git leaves in place of a large one."""

from pathlib import Path

from batchlens.errors import Damage

POINTER = b"version https://git-lfs"


def is_pointer(head: bytes) -> bool:
    return head.startswith(POINTER)


def refuse_pointer(path: Path | str, head: bytes, code: str = "bad-header") -> None:
    """Raise if a file that begins so is a pointer. `code` is for `verify`."""
    if is_pointer(head):
        raise Damage(code, f"{path} is a Git LFS pointer, not the file itself: run `git lfs pull`")
