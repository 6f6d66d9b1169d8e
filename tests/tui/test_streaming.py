"""`dump` and `find` give the same answers however small the pieces that they work in."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from batchlens.analysis import find
from batchlens.analysis.find import corpus_scan, patterns, sightings
from batchlens.run import window
from batchlens.text.vocabulary import Vocabulary
from batchlens_tui.reports import find as find_report
from support import PROGRAM, cli, dump, read_corpus, words_of, write_corpus

DOCUMENTS = [list(range(1, 30)), [7, 8], [], list(range(40, 47)), list(range(50, 56))]
RUN = "a --trainer megatron --split 1 --seq-length 5 --global-batch-size 4 --train-iters 30"
MPIEXEC = [Path(sys.executable).parent / "mpiexec", "-n", 2]


@pytest.fixture(autouse=True)
def small_pieces(here, monkeypatch):
    write_corpus("a", DOCUMENTS)
    monkeypatch.setattr(window, "TOKENS_AT_ONCE", 8)
    monkeypatch.setattr(window, "_STRETCH", 3)
    monkeypatch.setattr(corpus_scan, "CHUNK_TOKENS", 16)
    monkeypatch.setattr(patterns, "_ANCHORS_AT_ONCE", 2)
    monkeypatch.setattr(find, "_GATHERED_HITS", 3)
    monkeypatch.setattr(sightings, "_SIGHTINGS_AT_ONCE", 5)
    monkeypatch.setattr(find_report, "_PARTS_A_BLOCK", 9)


def test_json_lines():
    lines = cli("dump a --json").out.splitlines()
    assert [json.loads(line)["tokens"] for line in lines] == DOCUMENTS
    assert lines == [json.dumps(json.loads(line)) for line in lines]


def test_text_and_numbered_ids():
    assert cli("dump a --sample 0").out.splitlines()[1] == " ".join(map(str, DOCUMENTS[0]))
    assert cli("dump a --document-range 0 5 --print-tokens --all-tokens").out.splitlines() == [
        f"{number} {ids}" for number, ids in enumerate(DOCUMENTS)
    ]
    assert cli("dump a --document-range 0 5 --print-tokens").out.splitlines() == [
        "0 [1, 2, 3, ..., 27, 28, 29]",
        "1 [7, 8]",
        "2 []",
        "3 [40, 41, 42, ..., 44, 45, 46]",
        "4 [50, 51, 52, 53, 54, 55]",
    ]


def test_an_array_and_a_corpus():
    cli("dump a --sample 0 --output-file one.npy")
    assert np.load("one.npy").tolist() == DOCUMENTS[:1]
    cli("dump a --output-file copy.idx")
    assert read_corpus("copy") == DOCUMENTS


@pytest.mark.parametrize("trailing_space", [False, True])
@pytest.mark.parametrize("content", ["é 語  😀 ".encode(), b"a \xe8\xaa", b"\xf0\x9f \xff "])
def test_characters_split_across_stretches(content, trailing_space):
    table = [bytes([byte]) for byte in range(256)]
    vocabulary = Vocabulary("bytes", table, trailing_space=trailing_space)
    expected = content.decode(errors="replace").removesuffix(" " if trailing_space else "")
    for count in range(1, len(content) + 2):
        stretches = np.array_split(np.array(list(content)), count)
        assert "".join(vocabulary.decode_in_turn(stretches)) == expected


@pytest.mark.parametrize("query", ["--tokens 7", "--tokens 999", "--tokens 7 --max-hits 1"])
@pytest.mark.parametrize("source", ["a", RUN])
def test_streamed_json_is_laid_out_as_whole_json(source, query):
    outcome = cli("find --json", source, query)
    assert outcome.out == json.dumps(outcome.json, indent=2) + "\n"


def test_every_sighting_is_listed_in_order():
    expected = [
        (record["iteration"], record["sample"], record["tokens"].index(20))
        for record in dump(RUN, "--range 1 30")
        if 20 in record["tokens"]
    ]
    (hit,) = cli("find --json --tokens 20", RUN).json["hits"]
    assert len(expected) > 10
    assert [(s["iteration"], s["sample"], s["position"]) for s in hit["seen"]] == expected


def test_ranks_hand_over_many_parcels_in_stored_order():
    tokens = np.zeros(2**21, int)
    tokens[::8] = 1
    write_corpus("many", [tokens.tolist()])
    command = words_of(MPIEXEC, PROGRAM, "find many --tokens 1 --max-hits 0 --json")
    hits = json.loads(subprocess.run(command, capture_output=True, timeout=180).stdout)["hits"]
    assert [hit["offset"] for hit in hits] == list(range(0, len(tokens), 8))


@pytest.mark.parametrize("form", ["", "--json"])
def test_find_stops_when_its_reader_leaves(form):
    write_corpus("many", [[1]] * 10**5)  # The table has a row for each document.
    command = words_of(PROGRAM, "find many --tokens 1 --max-hits 99999", form)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"hits" not in process.stderr.read()
    assert process.returncode == 0
