"""An event file of a million iterations, each with 14 records as Megatron-LM writes them."""

import json
import time

import numpy as np

from batchlens.sources.readers import event_files
from batchlens.sources.source_config import ReadOptions
from benchmarks.measuring import batchlens, judge, settle, show
from pseudo_terminal import Terminal
from support import CORPORA, words_of
from written_events import CRC_TABLE, arguments, opening, scalar, varint

ITERATIONS, SPIKE, BATCH = 10**6, 700_000, 8
_NAMES = (
    "learning-rate",
    "batch-size",
    "lm loss",
    "loss-scale",
    "grad-norm",
    "num-zeros",
    "params-norm",
)
_STEP_AT = 22  # After the header, the wall time and the step's key.
_TABLE = np.array(CRC_TABLE, np.uint32)


def _records(steps, tag, values):
    """One in each column. The steps' varints must all be as long."""
    template = np.frombuffer(scalar(int(steps[0]), tag, 0), np.uint8)
    records = np.repeat(template[:, None], len(steps), axis=1)
    width = len(varint(int(steps[0])))
    for n in range(width):
        records[_STEP_AT + n] = (steps >> 7 * n) % 128 + 128 * (n < width - 1)
    records[-8:-4] = values.astype("<f4").view(np.uint8).reshape(-1, 4).T
    crc = np.full(len(steps), 2**32 - 1, np.uint32)
    for row in records[12:-4]:
        crc = _TABLE[crc.astype(np.uint8) ^ row] ^ crc >> 8
    masked = (~crc >> 15 | ~crc << 17) + np.uint32(0xA282EAD8)
    records[-4:] = masked.astype("<u4").view(np.uint8).reshape(-1, 4).T
    return records


def _iterations(first, stop):
    steps = np.arange(first, stop)
    values = 2 + np.random.default_rng(first).random(len(steps)) / 50 + (steps == SPIKE)
    kinds = ((steps, ""), (BATCH * steps, " vs samples"))
    records = [_records(at, name + ending, values) for name in _NAMES for at, ending in kinds]
    return np.concatenate(records).T.tobytes()


def run(folder):
    path = folder / "events.out.tfevents.1700000000.node0.1.0"
    longer = {128**n // scale for n in (1, 2, 3) for scale in (1, BATCH)}
    cuts = sorted(c for c in {*range(1, ITERATIONS + 2, 20_000), *longer} if c <= ITERATIONS + 1)
    with path.open("wb") as file:
        file.write(opening() + arguments(train_iters=ITERATIONS + 3, data_path=["corpora/web"]))
        file.writelines(map(_iterations, cuts, cuts[1:]))
    flags = words_of([path, "--path-map", f"corpora={CORPORA}"])
    show("the file", f"{path.stat().st_size / 1e6:,.0f} MB")
    settle()
    for what in ("the first time, which may compile", "info on a million iterations"):
        cost = batchlens("info --json", flags)
        judge(what, cost.seconds, " s", "<", 10)
        judge("  its memory", cost.megabytes, " MB", "<", 300)
    info = json.loads(cost.out)
    assert [spike["peak"] for spike in info["spikes"]] == [SPIKE]
    assert info["provenance"] == "matches-log"
    start = time.perf_counter()
    with Terminal(flags) as terminal:
        terminal.wait_for("Sample 0 ")
        seconds = time.perf_counter() - start
        judge("the app's first window", seconds, " s", "<", round(cost.seconds, 1))
    log = event_files.read([path], ReadOptions()).log
    with path.open("ab") as file:
        file.write(_iterations(ITERATIONS + 1, ITERATIONS + 4))
    start = time.perf_counter()
    grown = log.follower.poll()
    judge("a poll that finds three more", 1000 * (time.perf_counter() - start), " ms", "<", 50)
    assert grown.logged_until == ITERATIONS + 3
