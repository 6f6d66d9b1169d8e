"""The real app on a pseudo-terminal: from a key press until its result has been written."""

import shutil
import statistics
import time

import numpy as np

from batchlens.demo import make_demo
from benchmarks.measuring import judge, show
from pseudo_terminal import Terminal
from support import CORPORA, read_corpus, write_index
from written_logs import job, lines

_ITERATIONS = 10**6
_SUMMARY, _MOST_FOR_ONE_ROW = b" windows of ", 1500
_HOME, _END = "\x1b[H", "\x1b[F"


def seconds_to_first_screen(flags):
    start = time.perf_counter()
    with Terminal(flags) as terminal:
        terminal.wait_for("Datasets")
        return time.perf_counter() - start


def run(folder):
    _steps(folder)
    _timeline(folder)


def _steps(folder):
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
                _report(f"next {name}, {length + 1:,} tokens", costs, target)


def _timeline(folder):
    with open(folder / "train.log", "w") as file:
        file.write(job(train_iters=_ITERATIONS, eval_interval=100, seq_length=4))
        for last in range(1000, _ITERATIONS + 1, 1000):
            spikes = {last - 500: 9} if last % 20_000 == 0 else {}
            file.write(lines(last - 999, last, spikes, _ITERATIONS))
            file.write(f"  successfully saved checkpoint at iteration {last} to checkpoints\n")
    with Terminal(
        folder / "train.log", ["--path-map", f"corpora={CORPORA}"], size=(160, 50)
    ) as terminal:
        terminal.wait_for("Sample 0 ")
        terminal.send("2")
        terminal.wait_for("50 spikes")
        terminal.drain(quiet=3)  # Where the corpora repeat is still being worked out.
        for name, keys, expected in (
            ("move the cursor", "l" * 15, "▲"),
            ("zoom", "+" * 8 + "-" * 7, "iterations"),
            ("pan by half of them", [_END, _HOME] * 7 + [_END], "iterations"),
        ):
            costs = [_step(terminal, key, expected) for key in keys]
            _report(f"a million iterations: {name}", costs, 100)


def _report(name, costs, target):
    seconds, sizes, summed_up = zip(*costs, strict=True)
    judge(f"{name}, median of {len(costs)}", 1000 * statistics.median(seconds), " ms", "<", target)
    slowest = f"{1000 * max(seconds):.0f} ms"
    show("  the slowest; bytes written", f"{slowest}; {statistics.median(sizes):,.0f}")
    if all(summed_up):
        show("  until the batch is summed up", f"{1000 * statistics.median(summed_up):.0f} ms")


def _step(terminal, key, expected):
    """Return the step's seconds and bytes, and the seconds until the batch's summary, if any.

    The summary reads the whole batch behind the step, and no key waits for it.
    """
    terminal.drain()
    start = time.perf_counter()
    terminal.send(key)
    written = terminal.wait_for(expected)
    drawn, summed_up = terminal.last_output - start, None
    while more := terminal.read(timeout=1 if key == "]" and not summed_up else 0.3):
        written += more
        if _SUMMARY in more and len(more) < _MOST_FOR_ONE_ROW:
            summed_up = terminal.last_output - start
        else:
            drawn = terminal.last_output - start
    return drawn, len(written), summed_up
