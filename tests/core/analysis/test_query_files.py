"""A file of queries, however it was saved, must never pass for proof of clean data."""

import base64
import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest

from batchlens.analysis.find.query_file import read_queries
from batchlens.errors import BatchlensError
from support import CORPORA, cli, read_corpus, write_corpus

pytestmark = pytest.mark.usefixtures("here")
TEXTS = ["Who wrote it, and when?", 'She said "né"; twice', "a\\b"]
RECORDS = [{"id": number, "q": text} for number, text in enumerate(TEXTS)]


def table(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(rows)
    return file.getvalue()


def read(name, content, field=None):
    Path(name).write_bytes(content.encode())
    return read_queries(Path(name), field)


ROWS = [("id", "q"), *enumerate(TEXTS)]
WITH_FIELD = {
    "q.csv": table(ROWS),
    "excel.csv": "\ufeffsep=;\r\n" + table([*ROWS, ("", "")], delimiter=";"),
    "titled.csv": "Questions, 2026\n\n" + table(ROWS, delimiter=";"),
    "padded.csv": table([(f" {number}", f" {text} ") for number, text in ROWS]),
    "csv.txt": table(ROWS),
    "q.tsv": table(ROWS, delimiter="\t"),
    "tsv.txt": "".join(f"{number}\t{text}\n" for number, text in ROWS),
    "column.csv": table([row[1:] for row in ROWS]),
    "array": json.dumps(RECORDS, indent=1),
    "lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
}
WITHOUT_FIELD = {
    "array": json.dumps(TEXTS),
    "indented": json.dumps(TEXTS, indent=2),
    "strings": "".join(json.dumps(text) + "\r\n" for text in TEXTS),
    "padded": "".join(f" \u00a0{text}\u200b\t\n\n" for text in TEXTS),
    "column.csv": table([text] for text in TEXTS),
}


@pytest.mark.parametrize("name", WITH_FIELD)
def test_records_give_their_field(name):
    assert read(name, WITH_FIELD[name], "q") == TEXTS


@pytest.mark.parametrize("name", WITH_FIELD)
def test_records_are_not_searched_for_whole(name):
    with pytest.raises(BatchlensError, match="give --field"):
        read(name, WITH_FIELD[name])


@pytest.mark.parametrize("name", WITHOUT_FIELD)
def test_texts_alone_need_no_field(name):
    assert read(name, WITHOUT_FIELD[name]) == TEXTS


def test_a_table_without_a_header_takes_a_number():
    assert read("q.csv", table(enumerate(TEXTS, 2)), "2") == TEXTS


@pytest.mark.parametrize(
    "lines", [["Yes, sir", "No, sir"], ['"Quoted"', "plain"], ["[1] A note", "{a}"], ["12", "5"]]
)
def test_plain_lines_that_resemble_another_kind(lines):
    assert read("q.txt", "\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q", '[\n "a",\n "b",\n]', "not valid JSON"),
        ("q", '{"q": "a"}\n{"q": "b', "line 2"),
        ("q.csv", 'id,q\n1,"a\n2,b\n', "quotes"),
        ("q.csv", "id,q\n1,a, b\n", "line 2: This row has more cells"),
    ],
)
def test_a_damaged_file_is_refused(name, content, cause):
    with pytest.raises(BatchlensError, match=cause):
        read(name, content, "q")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding):
    Path("q").write_bytes("a café\n".encode(encoding))
    with pytest.raises(BatchlensError, match="UTF-8"):
        read_queries(Path("q"))


def test_a_search_that_was_cut_short_calls_no_checkpoint_clean(demo):
    asked = "find --json --text 'A future statement must appear' --max-hits"
    (whole,) = cli(asked, "0", demo).json["queries"]
    (cut,) = cli(asked, "1", demo).json["queries"]
    assert whole["last_clean_checkpoint"] is not None
    assert cut["last_clean_checkpoint"] is None


def test_a_no_break_space_finds_either_kind():
    write_corpus("c", [list(b"10 km"), list("10\u00a0km".encode())])
    Path("bytes").write_text(
        "".join(f"{base64.b64encode(bytes([n])).decode()} {n}\n" for n in range(256))
    )
    found = cli("find c --tokenizer bytes --json --text", ["10\u00a0km"]).json
    assert [hit["document"] for hit in found["hits"]] == [0, 1]


@pytest.mark.parametrize(("absent", "first"), [(0, None), (3, 8)])
def test_a_first_iteration_is_not_given_past_a_missing_shard(absent, first):
    shutil.copytree(CORPORA / "sharded", "s")
    shard = f"s/document-{absent:05}-of-00003.bin"
    os.remove(shard)
    window = read_corpus(CORPORA / "windows")[15]
    found = cli(
        "find s/document --json --trainer preshuffled --global-batch-size 2 --tokens", window
    ).json
    assert found["missing_shards"] == [shard]
    assert found["queries"][0]["first_iteration"] == first
    assert found["queries"][0]["read_by_iteration"] == 8
