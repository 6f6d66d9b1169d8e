"""A log of 1 GB that is nothing but iteration lines, which is the worst case."""

import json
import random
import time

from batchlens.sources.logs.follower import read_logs
from benchmarks.measuring import batchlens, judge, settle
from pseudo_terminal import Terminal
from support import CORPORA, DATA, words_of

_LINE = (
    "[default7]: iteration {0:8}/ 9000000 | consumed samples: {0:12} | consumed tokens: {1:12} | "
    "elapsed time per iteration (s): 105.22 | learning rate: 5.969E-05 | "
    "global batch size:     1 | lm loss: {2:.6E} | grad norm: 0.174 | num zeros: 0.0 | "
    "number of skipped iterations:   0 | number of nan iterations:   0 | "
    "samples per second: 19.464 | TFLOPs: 149.02 |\n"
)


def run(folder):
    text, chance = (DATA / "logs/bigscience-rampup.log").read_text(), random.Random(0)
    with open(folder / "big.log", "w") as file:
        file.write(text[: text.index("will use batch size")].replace("['8', '8', '500']", "None"))
        file.writelines(
            _LINE.format(i, 32 * i, 2 + chance.random() / 50 + (i == 10**6))
            for i in range(1, 10**9 // len(_LINE.format(1, 1, 1.0)))
        )
    flags = words_of(
        [folder / "big.log", "--path-map", f"corpora={CORPORA}"],
        "--train-samples 9000000 --global-batch-size 1 --micro-batch-size 1",
        "--data-parallel-size 1 --split 1",
    )
    settle()
    cost = batchlens("info --json", flags)
    assert [spike["peak"] for spike in json.loads(cost.out)["spikes"]] == [10**6]
    judge("info on a log of 1 GB", cost.seconds, " s", "<", 10)
    judge("  its memory", cost.megabytes, " MB", "<", 300)
    start = time.perf_counter()
    with Terminal(flags) as terminal:
        terminal.wait_for("Sample 0 ")
        seconds = time.perf_counter() - start
        judge("the app's first window", seconds, " s", "<", round(cost.seconds, 1))
    log = read_logs([folder / "big.log"])
    with open(folder / "big.log", "a") as file:
        file.writelines(_LINE.format(log.logged_until + i, 0, 2.0) for i in (1, 2, 3))
    start = time.perf_counter()
    grown = log.follower.poll()
    judge("a poll that finds three lines", 1000 * (time.perf_counter() - start), " ms", "<", 50)
    assert grown.logged_until == log.logged_until + 3
