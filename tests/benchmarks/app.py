"""The real app on a pseudo-terminal: from a key press until its result has been written."""

import shutil
import statistics
import time

import numpy as np

from batchlens.demo import make_demo
from benchmarks.measuring import judge, show
from pseudo_terminal import Terminal
from support import read_corpus, write_index


def seconds_to_first_screen(flags):
    start = time.perf_counter()
    with Terminal(flags) as terminal:
        terminal.wait_for("Datasets")
        return time.perf_counter() - start


def run(folder):
    demo = make_demo(folder / "demo").parent
    documents = read_corpus(demo / "docs") + read_corpus(demo / "code")
    write_index(folder / "text", np.tile(list(map(len, documents)), 30))
    np.tile(np.concatenate(documents).astype(np.uint16), 30).tofile(folder / "text.bin")
    shutil.copy(demo / "tokenizer.json", folder)
    for length, batch, target in (2048, 4096, 50), (131_072, 16, 250):
        flags = (
            f"--trainer megatron --split 1 --seq-length {length} --global-batch-size {batch} "
            "--train-iters 40"
        )
        with Terminal(
            folder / "text", flags, "--tokenizer", folder / "tokenizer.json", size=(160, 50)
        ) as terminal:
            terminal.wait_for("Sample 0 ")
            for name, key, step in ("iteration", "]", batch), ("sample", "j", 1):
                origin = 0 if key == "]" else 15 * batch
                costs = [
                    _step(terminal, key, f"Sample {origin + n * step:,} ") for n in range(1, 16)
                ]
                seconds, sizes = zip(*costs, strict=True)
                judge(
                    f"next {name}, {length + 1:,} tokens, median of 15",
                    1000 * statistics.median(seconds),
                    " ms",
                    "<",
                    target,
                )
                show(
                    "  the slowest; bytes written",
                    f"{1000 * max(seconds):.0f} ms; {statistics.median(sizes):,.0f}",
                )


def _step(terminal, key, expected):
    terminal.drain()
    start = time.perf_counter()
    terminal.send(key)
    written = terminal.wait_for(expected)
    written += terminal.drain()
    return terminal.last_output - start, len(written)
