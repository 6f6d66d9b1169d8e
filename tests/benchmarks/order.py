"""A corpus of the Pile's shape, and a tenth of it, beside megatron-core."""

import json
import random
import shutil
import time

import batchlens as library
from benchmarks.app import seconds_to_first_screen
from benchmarks.measuring import (
    PILE_DOCUMENTS,
    PILE_SAMPLES,
    batchlens,
    judge,
    megatron,
    pile_lengths,
    settle,
    show,
)
from support import words_of, write_sparse_corpus


def run(folder):
    for fraction in (10, 1):
        print(f" {PILE_DOCUMENTS // fraction:,} documents")
        corpus = write_sparse_corpus(folder / "pile", pile_lengths(PILE_DOCUMENTS // fraction))
        flags = [
            corpus,
            *words_of(
                "--trainer megatron --split 1,0,0 --seq-length 2048 --global-batch-size 1024"
            ),
        ]
        flags += ["--train-samples", PILE_SAMPLES // fraction]
        if fraction == 10:
            show(
                "the very first build, which may compile the kernels",
                batchlens("dump --sample 0 --seed 1", flags),
            )
        _compare(folder, corpus, flags, PILE_SAMPLES // fraction, judged=fraction == 1)
        for cache in ("cache", "theirs"):
            shutil.rmtree(folder / cache)


def _compare(folder, corpus, flags, samples, judged):
    first = "dump --sample 0 --format jsonl"
    if judged:
        judge(
            "the app's first screen, with nothing built",
            seconds_to_first_screen(flags),
            " s",
            "<",
            1,
        )
    settle()
    ours = batchlens(first, flags)
    settle()
    job = {"corpora": [corpus], "samples": samples, "sample": 0, "cache": folder / "theirs"}
    theirs, result = megatron(
        **job, **({"windows": 100_000, "output": folder / "w"} if judged else {})
    )
    assert [span["document"] for span in json.loads(ours.out)["documents"]] == result["documents"]
    show("first window, nothing cached: megatron-core", theirs)
    show("first window, nothing cached: batchlens", ours)
    if not judged:
        return
    judge("faster by", theirs.seconds / ours.seconds, "x", ">=", 10)
    judge("faster, in CPU time, by", theirs.cpu_seconds / ours.cpu_seconds, "x", ">=", 5)
    judge("share of its memory", 100 * ours.megabytes / theirs.megabytes, "%", "<=", 40)
    settle()
    for source, extra in (
        ("our cache", []),
        ("the trainer's maps", ["--data-cache-path", folder / "theirs"]),
    ):
        warm = min(batchlens(first, flags, extra) for _ in range(3))
        assert warm.out == ours.out
        judge(f"first window from {source}", warm.seconds, " s", "<", 0.5)
        judge("  its memory", warm.megabytes, " MB", "<", 150)

    opened = library.open_run(list(map(str, flags)))
    opened.window(0)
    jumps = []
    for iteration in random.Random(0).sample(range(1, opened.train_iters), 50):
        start = time.perf_counter()
        opened.segment.stream().read(opened.samples(iteration)[:40])  # A screenful.
        jumps.append(time.perf_counter() - start)
    judge("a jump to any iteration, the worst of 50", 1000 * max(jumps), " ms", "<", 50)

    # Other samples than those just read, so that neither side finds its pages in memory at first.
    output = ["--output-file", folder / "w.npy"]
    dumps = [
        batchlens("dump --sample-id-range 100000 200000 --force", output, flags) for _ in range(2)
    ]
    for which, dumped, read in zip(("unread", "read before"), dumps, result["read"], strict=True):
        show(f"100,000 windows, {which}: megatron-core", f"{read:.2f} s")
        show(f"100,000 windows, {which}: batchlens", dumped)
        judge("faster by", read / dumped.seconds, "x", ">=", 3)
