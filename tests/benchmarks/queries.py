"""`find --queries`: 10,000 texts in one scan of the demo's prose and code, tiled."""

import json
import random

import numpy as np

from batchlens import open_run
from batchlens.demo import make_demo
from benchmarks.measuring import batchlens, judge, settle, show
from support import read_corpus, write_index

TOKENS = 400_000_000
QUERIES = 10_000
COMMON_WORDS = ["the", "of", "in", "self", "a"]


def run(folder):
    demo = make_demo(folder / "demo")
    documents = read_corpus(demo.parent / "docs") + read_corpus(demo.parent / "code")
    tile = np.concatenate(documents).astype(np.uint16)
    copies = TOKENS // len(tile)
    write_index(folder / "tiled", np.tile(list(map(len, documents)), copies))
    with open(folder / "tiled.bin", "wb") as file:
        for _ in range(copies):
            tile.tofile(file)
    text = open_run(demo).decode(tile)
    show("Bytes in a token", f"{len(text.encode()) / len(tile):.1f}")
    with open(folder / "queries.jsonl", "w") as file:
        file.writelines(json.dumps({"q": query}) + "\n" for query in _queries(text))
    settle()

    search = ("find", folder / "tiled", "--tokenizer", demo.parent, "--workers 1")
    many = ("--queries", folder / "queries.jsonl", "--field q")
    batchlens("find", demo, "--text a --ignore-case")  # The first search compiles the kernels.
    for flags in ("", "--ignore-case"):
        cost = batchlens(*search, *many, flags)
        speed = copies * len(tile) / cost.cpu_seconds / 1e6
        judge(f"{QUERIES:,} queries {flags}", speed, "M tokens a CPU s", ">=", 25)
        judge("  its memory", cost.megabytes, " MB", "<", 500)
    cost = batchlens(*search, "--text 'the capital of Assyria'")
    show("One text", f"{copies * len(tile) / cost.cpu_seconds / 1e6:,.0f}M tokens a CPU s")


def _queries(text):
    """Most are near misses, half from one stretch and half from another. One in 100 is stored."""
    chance = random.Random(0)

    def stretch():
        start = chance.randrange(len(text) - 100)
        return text[start : start + chance.randint(30, 100)]

    for number in range(QUERIES - len(COMMON_WORDS)):
        yield stretch() + stretch() if number % 100 else stretch()
    yield from COMMON_WORDS
