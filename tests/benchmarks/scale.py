"""15 trillion tokens in 1,000 corpora, and a tenth of that. The corpora are links to one."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np

from benchmarks.measuring import batchlens, judge, measure, megatron, pile_lengths, show
from pseudo_terminal import Terminal
from support import PROGRAM, words_of, write_sparse_corpus

BATCH, SEQ_LENGTH = 2048, 8192
_WHICH_CORPORA = """
import sys, batchlens
run = batchlens.open_run(sys.argv[1:])
print(len(set(run.segment.stream().dataset.choose(run.samples(run.train_iters))[0].tolist())))
"""


def run(folder):
    for fraction in (10, 1):
        documents, iterations = 10_000_000 // fraction, 900_000 // fraction
        print(f" {documents:,} documents a corpus, {iterations:,} iterations")
        corpus = write_sparse_corpus(folder / f"one{fraction}", pile_lengths(documents))
        _last_iteration(folder, corpus, 1000 // fraction, iterations)
        _long_document(folder, 10**8 // fraction)
    _beside_megatron(folder)


def blend_of(folder, corpus, count):
    """Return the corpora, their weights, and the flags that name them."""
    weights = np.random.default_rng(0).lognormal(0, 1.5, count).tolist()
    (links := folder / f"links-{corpus.name}-{count}").mkdir(exist_ok=True)
    prefixes = [links / f"c{number}" for number in range(count)]
    for prefix in prefixes:
        for suffix in (".idx", ".bin"):
            prefix.with_suffix(suffix).unlink(missing_ok=True)
            prefix.with_suffix(suffix).symlink_to(corpus.with_suffix(suffix))
    listing = folder / f"{links.name}.txt"
    listing.write_text("\n".join(f"{w} {p}" for w, p in zip(weights, prefixes, strict=True)))
    flags = f"--trainer megatron --split 1 --seq-length {SEQ_LENGTH} --global-batch-size {BATCH}"
    return prefixes, weights, [*words_of(flags), "--data-args-path", listing]


def _cold(folder, *parts):
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return measure(*parts)


def _last_iteration(folder, corpus, count, iterations):
    for corpora, seconds in (5 * count, 10), (count, 2):
        prefixes, _, flags = blend_of(folder, corpus, corpora)
        flags += ["--train-iters", iterations]
        cost = _cold(folder, [sys.executable, "-c", _WHICH_CORPORA], flags)
        judge(
            f"which of {corpora:,} corpora the last iteration reads",
            cost.seconds,
            " s",
            "<",
            seconds,
        )
        judge("  its memory", cost.megabytes, " MB", "<", 300)
    cost = _cold(folder, PROGRAM, "stats --no-windows --json", flags)
    judge("stats --no-windows of the whole run", cost.seconds, " s", "<", 3)
    last = ["--sample", (iterations - 1) * BATCH]
    first, final = (_cold(folder, PROGRAM, "dump --json", flags, s) for s in ("--sample 0", last))
    show("the first iteration's first window", first)
    judge("the last iteration's first window", final.seconds, " s", "<", 5)
    judge("  times the first's", final.seconds / first.seconds, "x", "<=", 2)
    judge("  its memory", final.megabytes, " MB", "<", 500)
    if shutil.which("strace"):
        _slow_file_system(folder, prefixes, flags, last)
    else:
        show("file system calls", "not measured: install strace")


def _slow_file_system(folder, prefixes, flags, last, source="our cache"):
    trace = folder / "trace"
    watched = [f"--trace-path={p}{suffix}" for p in prefixes for suffix in (".idx", ".bin")]
    calls = ["strace", "-f", "-qq", "-y", "-o", trace]
    subprocess.run(words_of(calls, PROGRAM, "dump", flags, last), check=True, capture_output=True)
    named = re.findall(r"(?m)^.*/(?:links-[^/]*/|one\d+\.|theirs/).*", trace.read_text())
    judge(
        f"calls on the corpora before a window, {source}",
        len(named) / len(prefixes),
        " each",
        "<=",
        6,
    )
    slowed = ["strace", "-f", "-qq", "--seccomp-bpf", "-o", os.devnull, *watched]
    slowed += ["-e", "trace=%file,%desc", "-e", "inject=%file,%desc:delay_enter=2ms"]
    start = time.perf_counter()
    with Terminal(flags, last, under=slowed) as terminal:
        terminal.wait_for(f"Sample {last[1]:,} ")
        judge(
            "  the app's first window, with 2 ms on each", time.perf_counter() - start, " s", "<", 5
        )


def _long_document(folder, tokens):
    start = time.perf_counter()
    with Terminal(write_sparse_corpus(folder / "long", [tokens])) as terminal:
        terminal.wait_for(f"{tokens} tokens")
        judge(
            f"the app's first screen of {tokens:,} tokens",
            time.perf_counter() - start,
            " s",
            "<",
            2,
        )
        with open(f"/proc/{terminal.process.pid}/status") as status:
            peak = int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])
        judge("  its memory", peak * 1024 / 1e6, " MB", "<", 300)


def _beside_megatron(folder):
    """Small corpora, so that its time goes to the blend."""
    samples = 200_000_000
    corpus = write_sparse_corpus(folder / "small", np.full(100, 2**20))
    prefixes, weights, flags = blend_of(folder, corpus, 1000)
    flags += ["--split", "1,0,0", "--seq-length", 2048, "--train-samples", samples]
    last = ["--sample", samples - 1]
    ours = _cold(folder, PROGRAM, "dump --json", flags, last)
    theirs, result = megatron(
        corpora=prefixes,
        weights=weights,
        samples=samples,
        sample=samples - 1,
        cache=folder / "theirs",
    )
    assert [span["document"] for span in json.loads(ours.out)["documents"]] == result["documents"]
    show(f"1,000 corpora, sample {samples - 1:,}: megatron-core", theirs)
    show("the same: batchlens", ours)
    judge("faster by", theirs.seconds / ours.seconds, "x", ">=", 100)
    flags += ["--data-cache-path", folder / "theirs"]
    assert batchlens("dump --json", flags, last).out == ours.out
    _slow_file_system(folder, prefixes, flags, last, "the trainer's maps")
