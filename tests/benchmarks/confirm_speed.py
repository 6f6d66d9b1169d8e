"""`confirm` on batches of 4M tokens."""

import json
import random

import numpy as np

import written_logs
from batchlens.demo import make_demo
from benchmarks.measuring import batchlens, judge, settle
from benchmarks.verify import dense_corpus
from support import read_corpus

_BATCH, _SEQ_LENGTH, _ITERATIONS = 2048, 2048, 250


def run(folder):
    demo = make_demo(folder / "demo").parent
    text = np.concatenate([d[:-1] for name in ("docs", "code") for d in read_corpus(demo / name)])
    corpus = dense_corpus(folder / "large", 11 * 10**8, text.astype(np.uint16))
    settings = {"global_batch_size": _BATCH, "seq_length": _SEQ_LENGTH, "train_iters": _ITERATIONS}
    chance = random.Random(0)
    with open(folder / "train.log", "w") as file:
        file.write(written_logs.job(data_path=[str(corpus)], split="100,0,0", **settings))
        file.writelines(
            f" iteration {i:8}/{_ITERATIONS:8} | consumed samples: {i * _BATCH:12} | "
            f"lm loss: {chance.gauss(2, 0.01):.6E} |\n"
            for i in range(1, _ITERATIONS + 1)
        )
    batchlens("dump --sample 0 --format jsonl", folder / "train.log")  # This builds the order.
    settle()
    # The loss is noise, so that every line is read and the neighbours are tried.
    cost = batchlens("confirm --json --range 151 200", folder / "train.log", allowed=(2,))
    assert json.loads(cost.out)["lines"] == 50
    judge("confirm on 50 batches of 4M tokens", cost.cpu_seconds, " CPU s", "<", 15)
    judge("  its memory", cost.megabytes, " MB", "<", 500)
