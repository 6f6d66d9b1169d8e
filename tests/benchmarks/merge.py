"""Against `cat` with `sync`, and megatron-core's builder with a sync."""

import shutil

from benchmarks.measuring import batchlens, judge, measure, megatron, settle, show
from benchmarks.verify import dense_corpus


def run(folder):
    _compare(folder, "4 parts of 1 GB", 4, 10**9 + 10**7)
    _compare(folder, "1,000 parts of 1 MB", 1000, 10**6)


def _compare(folder, name, count, size):
    (parts := folder / "parts").mkdir()
    inputs = [dense_corpus(parts / "p0000", size)] + [parts / f"p{n:04}" for n in range(1, count)]
    for prefix in inputs[1:]:
        for suffix in (".idx", ".bin"):
            shutil.copy(inputs[0].with_suffix(suffix), prefix.with_suffix(suffix))
    output = folder / "all"
    ways = {
        "cat and sync": lambda: measure(
            ["sh", "-c", 'cat "$0"/*.bin "$0"/*.idx > "$1.bin"; sync', parts, output]
        ),
        "megatron-core": lambda: megatron(inputs=inputs, output=output)[0],
        "batchlens": lambda: batchlens("merge --input", parts, "--output-prefix", output),
    }
    costs = {way: [] for way in ways}
    for _ in range(3):  # In turns: a disk's speed drifts.
        for way, work in ways.items():
            if costs[way] and costs[way][0].seconds > 60:
                continue  # Far out of the race, and slow to repeat.
            settle()
            costs[way].append(work())
            for file in folder.glob("all.*"):
                file.unlink()
    cat, theirs, ours = (sorted(each)[len(each) // 2] for each in costs.values())
    for way, cost in zip(ways, (cat, theirs, ours), strict=True):
        show(f"{name}, median of {len(costs[way])}: {way}", cost)
    judge("times as long as cat and sync", ours.seconds / cat.seconds, "x", "<=", 1.2)
    judge("times as long as megatron-core", ours.seconds / theirs.seconds, "x", "<", 1)
    judge("  its memory", ours.megabytes, " MB", "<", 200)
    shutil.rmtree(parts)
