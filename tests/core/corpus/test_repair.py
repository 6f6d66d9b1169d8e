import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from support import cli, random_documents, refusal, write_corpus, write_index

pytestmark = pytest.mark.usefixtures("here")
DOCUMENTS = random_documents(0, 30)
LENGTHS = np.array(list(map(len, DOCUMENTS)))
POINTERS = 2 * (np.cumsum(LENGTHS) - LENGTHS)


@pytest.mark.parametrize(
    ("damage", "flags"),
    [
        ({"pointers": 2 * (np.cumsum(LENGTHS) - LENGTHS[0])}, ""),
        ({"pointers": POINTERS + 2 * (np.arange(30) == 7)}, ""),
        ({"pointers": POINTERS - 2**32 * (np.arange(30) > 7)}, ""),
        ({"table": np.arange(31)[::-1]}, ""),
        ({"table": np.arange(12)}, ""),
        ({"table": [0]}, "--one-document-per-sequence"),
    ],
)
def test_the_sound_index_comes_back(damage, flags):
    write_corpus("sound", DOCUMENTS)
    write_corpus("bad", DOCUMENTS, **damage)
    original = Path("bad.idx").read_bytes()
    assert cli("repair bad --output-prefix new", flags).status == 0
    assert Path("new.idx").read_bytes() == Path("sound.idx").read_bytes()
    assert Path("new.bin").resolve() == Path("bad.bin").resolve()
    assert Path("bad.idx").read_bytes() == original


@pytest.mark.parametrize("change", [[1, 0], [1, -1], [-99, 0]])
def test_doubtful_lengths_are_refused(change):
    write_corpus("bad", DOCUMENTS)
    write_index("bad", LENGTHS + np.array([*change, *[0] * 28]), pointers=POINTERS)
    assert "with certainty" in refusal("repair bad --output-prefix new")
    assert not list(Path().glob("new*"))


@pytest.mark.parametrize("table", [[0], [0, 2, 1]])
def test_lost_sentence_boundaries_are_not_guessed(table):
    write_corpus("bad", [[1, 2], [3, 0], [4, 5, 0]], table=table)
    assert "--one-document-per-sequence" in refusal("repair bad --output-prefix new")


def test_the_original_is_never_the_output():
    assert "one of the inputs" in refusal(
        "repair", write_corpus("a", DOCUMENTS), "--output-prefix a --force"
    )


@pytest.mark.parametrize("command", ["verify", "merge --output-prefix all --datasets"])
def test_the_suggested_command_works_as_pasted(command):
    bad = write_corpus(Path("PREFIX of mine"), DOCUMENTS, table=np.arange(12))
    outcome = cli(command, bad)
    suggested = re.search(r"batchlens (repair .* NEW)", outcome.out + outcome.err)[1]
    assert cli(shlex.split(suggested)).status == 0
    assert Path("NEW.idx").exists()
