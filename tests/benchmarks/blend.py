"""The Pile's documents as 28 corpora, and a blend of 5,000.

BLEND_WEIGHTS names a table of `corpus<TAB>weight` under a heading, such as BLOOM's. Without it
the weights fall off geometrically over as wide a range.
"""

import json
import os
from pathlib import Path

import numpy as np

from benchmarks.measuring import (
    PILE_DOCUMENTS,
    batchlens,
    judge,
    measure,
    megatron,
    pile_lengths,
    settle,
    show,
)
from support import PROGRAM, write_sparse_corpus


def run(folder):
    _bloom(folder)
    _many(folder)


def _bloom(folder):
    weights = 0.76 ** np.arange(28)
    if table := os.environ.get("BLEND_WEIGHTS"):
        weights = np.array(
            [float(line.split()[1]) for line in Path(table).read_text().splitlines()[1:]]
        )
    cuts = (np.cumsum(weights)[:-1] / weights.sum() * PILE_DOCUMENTS).astype(int)
    corpora = [
        write_sparse_corpus(folder / f"c{n}", part)
        for n, part in enumerate(np.split(pile_lengths(PILE_DOCUMENTS), cuts))
    ]
    paths = [word for pair in zip(weights.tolist(), corpora, strict=True) for word in pair]
    flags = (
        "dump --trainer megatron --split 1,0,0 --seq-length 2048 --train-samples 220000000 "
        "--sample 47776688 --format jsonl --data-path"
    )
    settle()
    ours = batchlens(flags, paths)
    theirs, result = megatron(
        corpora=corpora,
        weights=weights.tolist(),
        samples=220_000_000,
        sample=47_776_688,
        cache=folder / "theirs",
    )
    assert [span["document"] for span in json.loads(ours.out)["documents"]] == result["documents"]
    show("28 corpora, sample 47,776,688: megatron-core", theirs)
    show("28 corpora, sample 47,776,688: batchlens", ours)
    judge("faster by", theirs.seconds / ours.seconds, "x", ">=", 5)
    show("the same from our cache", batchlens(flags, paths))


def _many(folder):
    parts = np.split(pile_lengths(5_000_000), 5000)
    listed = [
        f"{1 + n % 7} {write_sparse_corpus(folder / f'm{n}', part)}" for n, part in enumerate(parts)
    ]
    (folder / "list").write_text("\n".join(listed))
    settle()
    flags = (
        "dump --trainer megatron --split 98,1,1 --seq-length 2048 --global-batch-size 1024 "
        "--train-iters 2000 --iteration 1"
    )
    limited = ["bash", "-c", 'ulimit -n 256; exec "$@"', "-", *PROGRAM]
    cost = measure(
        limited, flags, "--data-args-path", folder / "list", "--output-file", folder / "b.npy"
    )
    judge("5,000 corpora with ulimit -n 256, the first batch", cost.seconds, " s", "<", 10)
