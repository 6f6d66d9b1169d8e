"""Against `cat` of the same files, both from the page cache."""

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


def reading(path):
    return fastest(3, ["sh", "-c", 'cat "$0" > /dev/null', path])


def run(folder):
    pile, dense = (
        write_sparse_corpus(folder / "pile", pile_lengths(PILE_DOCUMENTS)),
        dense_corpus(folder / "dense", 8 * 10**9),
    )
    settle()
    for name, flags, file, target in (
        ("134M documents", [pile, "--eod-id", 1], f"{pile}.idx", 3),
        ("--full, 8 GB", [dense, "--full"], f"{dense}.bin", 2),
    ):
        read, checked = (
            reading(file),
            fastest(3, PROGRAM, "verify --vocab-size 50277", flags, allowed=(0, 1)),
        )
        show(f"{name}: cat", f"{read.seconds:.2f} s")
        show(f"{name}: verify", checked)
        judge("times as long", checked.seconds / read.seconds, "x", "<=", target)
        judge("  its memory", checked.megabytes, " MB", "<=", 500)
