"""Cleaning a thousand documents out of a corpus, against `cp` with `sync`."""

import numpy as np

from batchlens import open_corpus
from benchmarks.measuring import batchlens, judge, measure, settle, show
from benchmarks.verify import dense_corpus


def run(folder):
    corpus = dense_corpus(folder / "web", 4 * 10**9)
    junk = np.random.default_rng(0).choice(len(open_corpus(corpus)), 1000, replace=False)
    np.savetxt(folder / "junk", junk, "%d")
    new = folder / "new"
    flags = ["--documents", folder / "junk", "--output-prefix", new]
    ways = {
        "cp and sync": lambda: measure(
            ["sh", "-c", 'cp "$0.bin" "$1.bin"; cp "$0.idx" "$1.idx"; sync "$1".*', corpus, new]
        ),
        "clean": lambda: batchlens("clean", corpus, flags),
        "clean --keep-order": lambda: batchlens("clean", corpus, flags, "--keep-order --split 9,1"),
    }
    costs = {way: [] for way in ways}
    for _ in range(3):  # In turns: a disk's speed drifts.
        for way, work in ways.items():
            settle()
            costs[way].append(work())
            for file in folder.glob("new.*"):
                file.unlink()
    medians = {way: sorted(each)[1] for way, each in costs.items()}
    copy = medians.pop("cp and sync")
    show("4 GB, median of 3: cp and sync", copy)
    for way, cost in medians.items():
        show(way, cost)
        judge("  times as long as cp and sync", cost.seconds / copy.seconds, "x", "<=", 1.3)
