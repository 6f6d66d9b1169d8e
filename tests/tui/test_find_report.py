"""What `find` prints. A window of the preshuffled run is a document, so answers are plain."""

import re

import pytest

from support import cli, dump, write_corpus

PRESHUFFLED = "--trainer preshuffled --data-path w --global-batch-size 2"


@pytest.fixture(autouse=True)
def corpora(here):
    write_corpus("w", [list(range(100 * n, 100 * n + 60)) for n in range(6)])
    write_corpus("a", [[n + 10, 7, 8, n + 40, 0] for n in range(20)])


def lines(*flags):
    return cli("find", *flags).out.splitlines()


def ids(row):
    return [int(word) for word in re.split(" {2,}", row)[-1].split()]


def test_a_hit_has_its_place_its_context_and_its_iteration():
    heading, row, conclusion = lines(PRESHUFFLED, "--tokens 320 321")
    assert re.split(" {2,}", heading)[1:] == ["corpus", "document", "offset", "read in", "text"]
    assert re.split(" {2,}", row)[1:5] == ["w", "3", "20", "iteration 2 (sample 3)"]
    assert row.index("iteration") == heading.index("read in")
    assert ids(row) == list(range(312, 330))
    assert conclusion == "First trained on in iteration 2."


@pytest.mark.parametrize(("token", "shown"), [(300, range(300, 309)), (359, range(351, 360))])
def test_the_context_stays_inside_the_document(token, shown):
    assert ids(lines("w --tokens", token)[1]) == list(shown)


def test_a_long_match_is_cut():
    assert ids(lines("w --document 2")[1]) == list(range(200, 240))


def test_a_corpus_alone_says_nothing_of_reading():
    assert "read" not in cli("find w --tokens 320").out


def test_a_hit_that_the_run_never_reads():
    assert "never read" in lines(PRESHUFFLED, "--train-iters 1 --tokens 520")[1]


@pytest.mark.parametrize(
    ("flags", "summary"),
    [
        ("--tokens 8 7", "0 hits"),
        ("--tokens 10 7", "1 hit"),
        ("--tokens 7 8", "20 hits"),
        ("--tokens 7 8 --max-hits 3", "3 hits, where --max-hits stopped the search"),
    ],
)
def test_the_count(flags, summary):
    assert cli("find a", flags).err.splitlines()[-1] == summary


def test_other_streams_are_named_and_cut_matches_are_marked():
    run = (
        "--trainer megatron --data-path a --split 1,1 --seq-length 2 --global-batch-size 4 "
        "--train-iters 3 --eval-interval 1 --eval-iters 2"
    )
    holding = {
        (str(record["iteration"]), str(record["sample"]), record["tokens"] == [25, 7, 8])
        for record in dump(run, "--stream valid --range 1 3")
        if 25 in record["tokens"]
    }
    seen = re.findall(
        r"valid iteration (\d+) \(sample (\d+)(, in part)?\)",
        cli("find", run, "--tokens 25 7 8").out,
    )
    assert holding
    assert holding <= {(iteration, sample, not cut) for iteration, sample, cut in seen}


def test_text_is_shown_with_its_control_characters_escaped():
    write_corpus("c", [[*b"say \x7fhello", 0]])
    assert "say \\x7fhello" in lines("c --tokenizer-type CharLevelTokenizer --text hello")[1]
