"""Against `cat` of the same files."""

import os

import numpy as np

from benchmarks.measuring import PILE_DOCUMENTS, fastest, judge, pile_lengths, settle, show
from support import PROGRAM, write_index, write_sparse_corpus


def dense_corpus(prefix, size, text=None):
    """About `size` bytes of real tokens, with an EOD ending each document."""
    lengths = pile_lengths(size // 2 // 1549)
    write_index(prefix, lengths)
    text = np.random.default_rng(0).integers(1, 50_000, 2**22, np.uint16) if text is None else text
    with open(f"{prefix}.bin", "wb") as file:
        for part in np.array_split(lengths, 1 + size // 10**8):
            tokens = np.resize(text, part.sum())
            tokens[np.cumsum(part) - 1] = 0
            tokens.tofile(file)
    return prefix


def run(folder):
    pile = write_sparse_corpus(folder / "pile", pile_lengths(PILE_DOCUMENTS))
    dense = dense_corpus(folder / "dense", 8 * 10**9)
    settle()
    _compare("134M documents", f"{pile}.idx", [pile, "--eod-id", 1], 3)
    _compare("--full, 8 GB", f"{dense}.bin", [dense, "--full"], 2)


def _compare(name, path, flags, target):
    cat, verify = (
        ["sh", "-c", 'cat "$0" > /dev/null', path],
        [*PROGRAM, "verify", "--vocab-size", 50277, *flags],
    )
    warm = [fastest(3, command, allowed=(0, 1)) for command in (cat, verify)]
    cold = [_from_disk(path, command) for command in (cat, verify)]
    for where, (read, checked) in ("from disk", cold), ("from the page cache", warm):
        show(f"{name}, {where}: cat", f"{read.seconds:.2f} s")
        show(f"{name}, {where}: verify", checked)
        judge("times as long", checked.seconds / read.seconds, "x", "<=", target)
        judge("  its memory", checked.megabytes, " MB", "<=", 500)


def _from_disk(path, command):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return fastest(1, command, allowed=(0, 1))
