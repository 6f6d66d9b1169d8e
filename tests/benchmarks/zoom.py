"""`find` on the demo's text, repeated to 4 GB."""

import numpy as np

from batchlens.demo import make_demo
from benchmarks.measuring import fastest, judge, settle
from benchmarks.verify import dense_corpus
from support import PROGRAM, read_corpus


def run(folder):
    demo = make_demo(folder / "demo").parent
    text = np.concatenate([d[:-1] for name in ("docs", "code") for d in read_corpus(demo / name)])
    corpus = dense_corpus(folder / "text", 4 * 10**9, text.astype(np.uint16))
    source = [corpus, "--tokenizer", demo / "tokenizer.json"]
    settle()
    size = corpus.with_suffix(".bin").stat().st_size / 1e9
    for query in (
        "--text 'What is the capital of Assyria?'",
        "--text 'it is not the one that is in it'",
        "--tokens 262 263 264 265",
    ):
        cost = fastest(2, PROGRAM, "find --workers 1", query, source)
        assert not cost.out.strip()  # So the whole file was read.
        judge(f"find {query}, one core", size / cost.seconds, " GB/s", ">=", 1)
    judge("  its memory", cost.megabytes, " MB", "<=", 500)
