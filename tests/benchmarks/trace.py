"""A thousand documents traced through a gigabyte of JSON Lines, for several kinds of row."""

import json
import random

import numpy as np

from batchlens.text.huggingface import BYTE_ALPHABET
from benchmarks.measuring import batchlens, judge, settle, show
from support import write_corpus

_SIZE, _DOCUMENTS, _EOD = 10**9, 1000, 256
_LATIN = "abcdefghijklmnopqrstuvwxyz" * 20 + 'ABCDE.,\n"'
_CHINESE = "".join(map(chr, range(0x4E00, 0x5A00)))


def run(folder):
    ids = {character: byte for byte, character in BYTE_ALPHABET.items()}
    (folder / "vocab.json").write_text(json.dumps(ids | {"<|endoftext|>": _EOD}))
    _measure(folder, "web pages of 3 kB", _LATIN + "é’", 3000)
    _measure(folder, "the same, all with one header", _LATIN + "é’", 3000, "Home | About us | " * 3)
    _measure(folder, "Chinese, 3 kB", _CHINESE, 1200)
    _measure(folder, "short rows of 300 bytes", _LATIN, 300)


def _measure(folder, name, letters, usual_length, header=""):
    chance = random.Random(0)
    words = ("".join(chance.choices(letters, k=chance.randint(1, 9))) for _ in range(500_000))
    source = " ".join(words)
    raw = folder / "raw.jsonl"
    wanted, lines = [], []
    with raw.open("wb") as file:
        line = 0
        while file.tell() < _SIZE:
            line += 1
            length = 50 + int(chance.expovariate(1 / usual_length))
            start = chance.randrange(len(source) - length)
            text = f"{header}{source[start : start + length]} {line}"
            row = {"id": line, "text": text, "url": f"https://example.org/{line}"}
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
            if file.tell() > len(wanted) * _SIZE / _DOCUMENTS and len(wanted) < _DOCUMENTS:
                wanted.append([*text.encode(), _EOD])
                lines.append(line)
    corpus = write_corpus(folder / "web", wanted)
    np.savetxt(folder / "documents", range(_DOCUMENTS), "%d")
    settle()
    flags = ["--tokenizer", folder / "vocab.json", "--documents", folder / "documents"]
    cost = batchlens("trace", corpus, flags, "--json --raw", raw)
    assert [row["line"] for row in json.loads(cost.out)["rows"]] == lines
    show(name, cost)
    judge("  for each CPU second", _SIZE / 1e6 / cost.cpu_seconds, " MB", ">=", 200)
    judge("  its memory", cost.megabytes, " MB", "<", 500)
