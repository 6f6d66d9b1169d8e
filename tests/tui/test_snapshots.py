"""The main screens. Their data is fixed, which the demo's is not: it varies with the Python."""

import json
import shutil
from pathlib import Path

import pytest

from batchlens.text.huggingface import BYTE_ALPHABET
from driving import User, make_app
from support import DATA, read_corpus, write_corpus

WORDS = [
    "the",
    "council",
    "met",
    "on",
    "Tuesday",
    "and",
    "agreed",
    "that",
    "a",
    "new",
    "bridge",
    "would",
    "cross",
    "the",
    "river",
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA / "logs/bigscience-rampup.log", "train.log")
    vocabulary = ["<|endoftext|>", *(BYTE_ALPHABET[32] + word for word in dict.fromkeys(WORDS))]
    Path("gpt2-vocab.json").write_text(json.dumps({t: n for n, t in enumerate(vocabulary)}))
    for name in ("web", "code"):
        lengths = map(len, read_corpus(DATA / "corpora" / name))
        documents = [
            [1 + (n + i) % (len(vocabulary) - 1) for i in range(length - 1)] + [0]
            for n, length in enumerate(lengths)
        ]
        write_corpus(f"corpora/{name}", documents)
    return "train.log"


SCREENS = {
    "small": "s",
    "large": "sjj",
    "tokens": "t",
    "pairs": "tt",
    "ascii": "s",
    "help": "?",
    "settings": "o",
    "verify": "v",
    "timeline": "s2",
    "corpora": "3",
    "document": ["j", "enter"],
    "palette": ":",
}


@pytest.mark.parametrize("name", SCREENS)
def test_screen(name, run, snap_compare):
    async def play(pilot):
        user = User(pilot)
        await user.settle()
        for key in SCREENS[name]:
            await user.press(key)

    app = make_app(run, ascii_only=name == "ascii")
    size = (160, 50) if name == "large" else (80, 24)
    assert snap_compare(app, terminal_size=size, run_before=play)
