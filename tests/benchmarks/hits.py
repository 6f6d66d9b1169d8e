"""`find` with two million hits in each format: ten in a document, and one in a document."""

import numpy as np

from benchmarks.measuring import batchlens, judge, measure
from support import PROGRAM, write_index

HITS = 2_000_000
_TOKENS_A_HIT = 24
_SEQ_LENGTH, _BATCH = 2048, 64
_WITHOUT_OUTPUT = ["/bin/sh", "-c", 'exec "$@" > /dev/null', "sh"]


def run(folder):
    tokens = np.random.RandomState(0).randint(97, 123, (HITS, _TOKENS_A_HIT)).astype(np.uint16)
    tokens[:, 10:13] = list(b"XYZ")
    iterations = tokens.size // (_SEQ_LENGTH * _BATCH) - 1
    formats = "--max-hits 0", "--max-hits 0 --json", "--every 10 --csv"
    for each, asked in (10, formats), (1, formats[:1]):  # The second case is slow.
        corpus = folder / f"{each}"
        write_index(corpus, np.full(HITS // each, each * _TOKENS_A_HIT))
        tokens.tofile(f"{corpus}.bin")
        search = (
            "find",
            corpus,
            "--trainer megatron --split 1 --tokenizer-type CharLevelTokenizer --text XYZ",
            f"--seq-length {_SEQ_LENGTH} --global-batch-size {_BATCH} --train-iters {iterations}",
        )
        batchlens(*search, "--max-hits 1")  # It builds the order.
        for flags in asked:
            cost = measure(_WITHOUT_OUTPUT, PROGRAM, *search, flags)
            judge(f"{each} in a document, {flags}", cost.cpu_seconds, " CPU s", "<", 20)
