"""`dump` of one huge document, and `find` with millions of hits or of sightings."""

import numpy as np

from benchmarks.measuring import judge, measure
from support import PROGRAM, words_of, write_index

CHARACTERS = "--tokenizer-type CharLevelTokenizer"
DOCUMENT_TOKENS = 10**8
HITS = 2 * 10**6
SIGHTINGS = 2 * 10**6


def _corpus(prefix, text, length, documents=1):
    write_index(prefix, [length] * documents)
    np.resize(np.array(list(text), np.uint16), length * documents).tofile(f"{prefix}.bin")
    return prefix


def _judge(what, megabytes, *command):
    cost = measure(["sh", "-c", 'exec "$@" > /dev/null', "-", *PROGRAM, *words_of(*command)])
    judge(f"{what}: {cost.seconds:.1f} s", cost.megabytes, " MB", "<", megabytes)


def dump(folder, tokens):
    corpus = _corpus(folder / "long", b"One long document. ", tokens)
    whole = ("dump", corpus, "--document-range 0 1")
    for flags in ("--format text", "--format jsonl", "--format npy", "--print-text"):
        _judge(f"dump of {tokens:,} tokens {flags}", 300, *whole, CHARACTERS, flags)
    _judge("  --print-tokens --all-tokens", 300, *whole, "--print-tokens --all-tokens")
    _judge("  --format indexed", 300, *whole, "--force --output-file", folder / "copy.idx")


def find(folder, hits, sightings):
    run = "--trainer megatron --split 1 --seq-length 100 --global-batch-size 100 --max-hits 0"
    corpus = _corpus(folder / "same", b"a", 1000, hits // 1000)
    search = ("find", corpus, run, CHARACTERS, "--text a --train-samples", hits // 100)
    _judge(f"find --json, {hits:,} hits", 500, *search, "--json")
    corpus = _corpus(folder / "short", b"a", 100)
    one = ("find", corpus, run, "--document 0 --json --train-samples", sightings)
    _judge(f"find --json, one hit seen {sightings:,} times", 500, *one)
    _judge(f"find as text, {hits:,} hits", 500, *search)


def run(folder):
    for fraction in (10, 1):
        dump(folder, DOCUMENT_TOKENS // fraction)
        find(folder, HITS // fraction, SIGHTINGS // fraction)
