"""`find --by-checkpoint` and what was read twice, against counts over the dumped windows."""

import csv
import io
import re

import pytest

from support import cli, dump, random_documents, refusal, write_corpus
from written_logs import append, job, lines

RUN = (
    "--trainer megatron --data-path 1 a 2 b --split 1 --seq-length 40 --global-batch-size 6 "
    "--train-iters 30"
)


@pytest.fixture(autouse=True)
def corpora(here):
    write_corpus("a", random_documents(1, 3, longest=12, ids=3))  # A window holds one twice.
    write_corpus("b", random_documents(2, 90, longest=30, ids=4))


def counted(records, ids, until):
    windows = [record["tokens"] for record in records if record["iteration"] <= until]
    return sum(w[at : at + len(ids)] == ids for w in windows for at in range(len(w)))


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--iterations-to-skip 8",
        "--dataloader-type cyclic --micro-batch-size 3 --data-parallel-size 1",
    ],
)
def test_reads_are_exact_whatever_the_limit_on_hits(flags):
    records = dump(RUN, flags, "--range 1 30")
    found = cli("find", RUN, flags, "--tokens 1 2 --every 7 --max-hits 2 --json").json
    assert len(found["hits"]) == 2
    assert found["queries"][0]["reads"] == [
        {"iteration": at, "reads": counted(records, [1, 2], at)} for at in (7, 14, 21, 28)
    ]


def saved(iteration):
    return f"  successfully saved checkpoint at iteration {iteration} to checkpoints\n"


def test_checkpoints_are_those_of_the_line_that_survives():
    data = {"data_path": ["b"]}
    log = append(job(**data), lines(1, 10), saved(10), lines(11, 15), saved(15))
    append(job(10, seed=7, **data), lines(11, 20), saved(20))
    records = dump(log, "--range 1 20")
    table = cli("find", log, "--tokens 3 1 --by-checkpoint --csv").out
    rows = [(int(r["iteration"]), int(r["reads"])) for r in csv.DictReader(io.StringIO(table))]
    assert rows == [(at, counted(records, [3, 1], at)) for at in (10, 20)]


def test_several_texts_get_a_column_each():
    write_corpus("c", [[*b'one, "two"', 0], [*b"three one", 0]] * 4)
    run = "--trainer preshuffled --data-path c --global-batch-size 2"
    search = ("find", run, "--tokenizer-type CharLevelTokenizer --every 2 --text one --text")
    rows = [line.split() for line in cli(*search, "three").out.splitlines()]
    assert rows == [["iteration", "one", "three"], ["2", "4", "2"], ["4", "8", "4"]]
    table = list(csv.reader(io.StringIO(cli(*search, [', "two'], "--csv").out)))
    assert table[-1] == ["1", ', "two', "4", "4"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"{RUN} --by-checkpoint", "--every N"),
        (f"{RUN} --every 31", "30 iterations"),
        (f"{RUN} --every 5 --range 3 9", "--iteration-range"),
        (f"{RUN} --csv", "--by-checkpoint"),
        ("a --every 5", "name its log"),
    ],
)
def test_what_cannot_be_counted_is_refused(flags, cause):
    assert cause in refusal("find", flags, "--tokens 1")


def test_a_document_gets_one_row_however_many_hits_it_has():
    write_corpus("d", [[7, 1] * 5000, [1, 7, 0]])
    rows = cli("find d --tokens 7 --max-hits 0").out.splitlines()[1:]
    assert [re.split(" {2,}", row)[2:4] for row in rows] == [["0", "0 (+4999)"], ["1", "1"]]


def test_stats_says_how_much_a_new_seed_reads_again():
    write_corpus("e", random_documents(3, 9000, longest=80))
    data = {"data_path": ["e"]}
    log = append(job(**data), lines(1, 400), job(400, seed=7, **data), lines(401, 700))

    def tokens(first, last):
        spans = (span for r in dump(log, f"--range {first} {last}") for span in r["documents"])
        return [(s["document"], s["offset"] + n) for s in spans for n in range(s["length"])]

    before, after = set(tokens(1, 400)), tokens(401, 700)
    (again,) = cli("stats", log, "--range 1 700 --json").json["read_again"]
    assert again["iteration_range"] == [401, 700]
    truth = sum(token in before for token in after) / len(after)
    assert again["share"] == pytest.approx(truth, abs=0.03)
    assert "are read twice" in cli("stats", log).out
