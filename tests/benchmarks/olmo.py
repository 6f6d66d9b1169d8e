"""A batch of an OLMo run of 950M windows, beside the shuffle that the trainer runs."""

import json
import sys

import numpy as np
import yaml

from benchmarks.measuring import batchlens, judge, measure, settle, show

FILES, WINDOWS, LENGTH, BATCH, SEED = 1100, 950_000_000, 4096, 1024, 6198
ITERATION = 1000  # An early one costs the most: every later swap may touch its entries.

_NEIGHBOURS = """
import sys, time, batchlens
run, iteration = batchlens.open_run(sys.argv[1]), int(sys.argv[2])
run.batch(iteration)
times = []
for step in (1, -1, 2, -2, 3, -3, 8, -8):
    start = time.process_time()
    run.batch(iteration + step)
    times.append(time.process_time() - start)
print(max(times))
"""
_NUMPY = """
import sys, numpy as np
size, seed, start, count = map(int, sys.argv[1:])
order = np.arange(size, dtype=np.uint32)
np.random.Generator(np.random.PCG64(seed)).shuffle(order)
print(order[start : start + count].tolist())
"""


def write_run(folder):
    """The files are sparse, and 0 is not their EOD: the worst case for finding documents."""
    counts = np.diff(np.linspace(0, WINDOWS, FILES + 1).astype(np.int64))
    paths = [folder / f"part-{number:04}.npy" for number in range(FILES)]
    for path, count in zip(paths, counts.tolist(), strict=True):
        with path.open("wb") as file:
            file.truncate(count * LENGTH * 4)
    config = {
        "seed": SEED,
        "model": {"max_sequence_length": LENGTH, "eos_token_id": 100257},
        "data": {"paths": list(map(str, paths)), "memmap_dtype": "uint32", "drop_last": True},
        "max_duration": "1ep",
        "global_train_batch_size": BATCH,
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml", np.cumsum(counts) - counts


def instance_of(record, firsts):
    span = record["documents"][0]
    return int(firsts[int(span["corpus"][-8:-4])]) + (span["document"] + span["offset"]) // LENGTH


def run(folder):
    config, firsts = write_run(folder)
    settle()
    ours = batchlens("dump", config, "--iteration", ITERATION, "--format jsonl")
    judge("A batch, nothing cached", ours.cpu_seconds, " CPU s", "<", 15)
    judge("  its memory", ours.megabytes, " MB", "<", 300)
    show("The next, by a new process", batchlens("dump", config, "--iteration", ITERATION + 1))
    slowest = float(measure([sys.executable, "-c", _NEIGHBOURS, config, ITERATION]).out)
    judge("The slowest of 8 neighbours, by run.batch", 1000 * slowest, " CPU ms", "<", 100)
    start = (ITERATION - 1) * BATCH
    theirs = measure([sys.executable, "-c", _NUMPY, WINDOWS, SEED, start, BATCH])
    show("numpy's shuffle", theirs)
    found = [instance_of(json.loads(line), firsts) for line in ours.out.splitlines()]
    assert found == json.loads(theirs.out)
