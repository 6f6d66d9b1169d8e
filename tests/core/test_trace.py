import gzip
import json
import random
import sys
import unicodedata
from pathlib import Path

import pytest

from batchlens.text.huggingface import BYTE_ALPHABET
from range_server import RangeServer
from support import cli, refusal, write_corpus

EOD, BOS = 256, 257
WORDS = [
    "the",
    "Café",
    "naïve",
    "字句",
    "ﬁn",
    'a"b',
    "c\\d",
    "e/f",
    "😀",
    "\n",
    "Über",
    "of",
    "x\t",
]


def texts_of(count, seed=0):
    """All open and close alike, as pages of one site do."""
    chance = random.Random(seed)
    bodies = (" ".join(chance.choices(WORDS, k=chance.randint(8, 30))) for _ in range(count))
    return [
        f"Welcome to our site, dear reader. {body} All rights reserved, 2026." for body in bodies
    ]


def write_rows(name, texts, **how):
    rows = ({"id": f"row-{n}", "text": text} for n, text in enumerate(texts, 1))
    Path(name).write_text("".join(json.dumps(row, **how) + "\n" for row in rows), "utf-8")


def write_bytes_corpus(texts, before=(), after=(EOD,), **how):
    """Empty rows are dropped, as preprocessing does."""
    ids = {character: byte for byte, character in BYTE_ALPHABET.items()}
    Path("vocab.json").write_text(json.dumps(ids | {"<|endoftext|>": EOD, "<s>": BOS}))
    write_corpus("web", [[*before, *text.encode(), *after] for text in texts if text], **how)


def trace(*parts, raw="raw.jsonl", tokenizer="vocab.json"):
    return cli("trace web --tokenizer", tokenizer, "--raw", raw, "--json", *parts)


def lines_found(documents, **how):
    rows = trace("--document", documents, **how).json["rows"]
    return [(row["document"], row["line"]) for row in rows]


@pytest.fixture
def texts(here, monkeypatch):
    monkeypatch.setattr("batchlens.trace.raw_files._ROWS_TO_JUDGE_BY", 5)  # The rest are sieved.
    texts = texts_of(60)
    texts[0] = texts[9] = texts[10] = ""
    write_rows("raw.jsonl", texts)
    write_bytes_corpus(texts)
    return texts


def all_lines(texts):
    return list(enumerate(line for line, text in enumerate(texts, 1) if text))


@pytest.mark.parametrize("ascii_only", [True, False])
@pytest.mark.parametrize(("before", "after"), [((), ()), ((BOS,), (EOD,)), ((EOD,), (EOD, EOD))])
def test_every_document_leads_to_its_row(texts, ascii_only, before, after):
    write_rows("raw.jsonl", texts, ensure_ascii=ascii_only)
    write_bytes_corpus(texts, before, after)
    assert lines_found(list(range(57))) == all_lines(texts)


@pytest.mark.parametrize("seed", range(4))
def test_rows_with_any_ends_and_any_spelling_are_found_across_blocks(here, monkeypatch, seed):
    monkeypatch.setattr("batchlens.trace.raw_files._BUFFER", 5000)
    chance = random.Random(seed)
    words = [*WORDS, "\\", '"text": "', *["plain", "words", "Here", "n"] * 12]
    texts = [" ".join(chance.choices(words, k=chance.choice([3, 9, 150]))) for _ in range(500)]
    with open("raw.jsonl", "w", encoding="utf-8") as file:
        for text in texts:
            others = chance.choice(
                [{}, {"kind": "text"}, {"meta": {"text": "some other words here"}}]
            )
            row = chance.choice([others | {"text": text}, {"text": text} | others])
            spacing = chance.choice([(",", ":"), (", ", ": "), (" , ", " : ")])
            print(
                json.dumps(row, ensure_ascii=chance.random() < 0.5, separators=spacing), file=file
            )
    write_bytes_corpus(texts)
    chosen = list(range(100, 500, 3))
    expected = [(n, line) for n in chosen for line, text in enumerate(texts, 1) if text == texts[n]]
    assert lines_found(chosen) == expected


def test_the_other_fields_are_shown(texts):
    (row,) = trace("--document 8").json["rows"]
    assert (row["file"], row["fields"], row["match"]) == ("raw.jsonl", {"id": "row-12"}, "exact")
    table = cli("trace web --tokenizer vocab.json --raw raw.jsonl --document 8").out
    assert table.splitlines()[1].split() == ["8", "raw.jsonl", "12", "id=row-12"]


def test_a_missing_row_is_not_taken_for_its_near_copies(texts):
    original = texts[1]
    texts[1] = original[:40] + "!" + original[40:]
    write_rows("raw.jsonl", [*texts, original.lower(), original + " More."])
    outcome = trace("--document 0")
    assert [(row["file"], row["line"]) for row in outcome.json["rows"]] == [(None, None)]
    assert "Not found" in outcome.err


def test_a_row_that_occurs_twice_is_listed_twice(texts):
    write_rows("raw.jsonl", [*texts, texts[1].replace(" ", "  "), texts[1]])
    assert lines_found([0]) == [(0, 2), (0, 62)]
    assert "more than once" in trace("--document 0").err


@pytest.mark.parametrize("text", ["a", " \n ", "<|endoftext|>x", "~^" * 500], ids=len)
def test_odd_texts_are_found(here, text):
    write_rows("raw.jsonl", ["b", "  ", text, ""])
    write_bytes_corpus([text])
    assert lines_found([0]) == [(0, 3)]


def test_a_document_without_text_matches_no_row(texts):
    write_corpus("web", [[EOD], [65, EOD]])
    assert lines_found([0]) == [(0, None)]


def test_a_sentence_leads_to_the_row_of_its_whole_text(here):
    write_rows("raw.jsonl", ["One. Two.", "Three. Two."])
    write_bytes_corpus(["One.", "Two.", "Three.", "Two."], after=(), table=[0, 2, 4])
    assert lines_found([1, 3]) == [(1, 1), (3, 2)]


def test_a_tokenizer_that_lowers_strips_and_has_unknown_words(texts):
    def words(text):
        parts = unicodedata.normalize("NFKD", text.lower())
        return "".join(part for part in parts if not unicodedata.combining(part)).split()

    known = sorted({word for text in texts for word in words(text)} - {"😀", "e/f"})
    pieces = ["[UNK]", "[CLS]", "[SEP]", *known]
    Path("vocab.txt").write_text("\n".join(pieces), "utf-8")
    ids = {piece: number for number, piece in enumerate(pieces)}
    write_corpus("web", [[1, *(ids.get(w, 0) for w in words(text)), 2] for text in texts if text])
    flags = "--tokenizer-type BertWordPieceLowerCase --vocab-file vocab.txt --raw raw.jsonl --json"
    rows = cli("trace web", flags, "--document", list(range(57))).json["rows"]
    assert [(row["document"], row["line"]) for row in rows] == all_lines(texts)


def test_a_tokenizer_that_lowers_the_case_but_has_capitals(texts):
    write_bytes_corpus([unicodedata.normalize("NFKC", text).lower() for text in texts])
    assert lines_found(list(range(57))) == all_lines(texts)


def test_sentencepiece_with_its_own_normalisation(texts):
    sentencepiece = pytest.importorskip("sentencepiece")
    training = (text.replace("😀", "") for text in texts)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=training, model_prefix="sp", vocab_size=45, minloglevel=2, num_threads=1
    )
    model = sentencepiece.SentencePieceProcessor(model_file="sp.model")
    write_corpus("web", [[1, *model.encode(text), 2] for text in texts if text])
    assert lines_found(list(range(57)), tokenizer="sp.model") == all_lines(texts)


def zstd_frames(content):
    module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    compress = pytest.importorskip(module).compress
    return compress(content[:999]) + compress(content[999:])


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        zstd_frames,
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n").rstrip(),
        lambda content: content.replace(b'"id"', b'"score": NaN, "id"'),
    ],
)
def test_files_as_people_save_them(texts, saved):
    Path("saved").write_bytes(saved(Path("raw.jsonl").read_bytes()))
    assert lines_found(list(range(57)), raw="saved") == all_lines(texts)


def test_parquet(texts):
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = [None] * 200 + texts
    table = sys.modules["pyarrow"].table({"url": [f"u{n}" for n in range(260)], "body": rows})
    parquet.write_table(table, "raw.parquet", row_group_size=150)
    (row,) = trace("--document 8 --field body", raw="raw.parquet").json["rows"]
    assert (row["line"], row["fields"]) == (212, {"url": "u211"})


def test_a_folder_is_searched_and_each_file_only_once(texts):
    Path("crawl/b").mkdir(parents=True)
    write_rows("crawl/a.jsonl", texts[:30])
    write_rows("crawl/b/c.jsonl", texts[30:])
    rows = trace("--document 0 56", raw="crawl crawl/a.jsonl").json["rows"]
    assert [(r["file"], r["line"]) for r in rows] == [("crawl/a.jsonl", 2), ("crawl/b/c.jsonl", 30)]


def test_a_description_in_the_folder_is_left_out(texts):
    Path("crawl").mkdir()
    write_rows("crawl/rows.json", texts)
    Path("crawl/dataset_info.json").write_text(json.dumps({"rows": len(texts)}, indent=2))
    outcome = trace("--document 0", raw="crawl")
    assert [row["file"] for row in outcome.json["rows"]] == ["crawl/rows.json"]
    assert "dataset_info.json" in outcome.err


def test_lines_that_are_no_rows_still_count(texts):
    Path("raw.jsonl").write_bytes(b'\n{"text": nul\n[1]\n' + Path("raw.jsonl").read_bytes())
    outcome = trace("--document 0")
    assert outcome.json["rows"][0]["line"] == 5
    assert "Skipped 2 lines" in outcome.err


@pytest.mark.parametrize("compress", [gzip.compress, zstd_frames])
def test_an_archive_that_is_cut_short_is_reported_with_what_it_held(texts, compress):
    Path("cut").write_bytes(compress(Path("raw.jsonl").read_bytes())[:-20])
    outcome = trace("--document 0", raw="cut")
    assert outcome.status == 2
    assert "cut short" in outcome.err
    assert outcome.json["rows"][0]["line"] == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--document 1 --raw raw.jsonl --field body", "one of: id, text"),
        ("--document 1 --raw vocab.txt", "not JSON Lines"),
        ("--document 1 --raw none.jsonl", "No such file"),
        ("--document 57 --raw raw.jsonl", "documents 0 to 56"),
        ("--document 1", "--raw"),
        ("--raw raw.jsonl", "--document"),
    ],
)
def test_bad_input_is_refused(texts, words, cause):
    Path("vocab.txt").write_text("plain\ntext\n")
    assert cause in refusal("trace web --tokenizer vocab.json", words)


def test_a_corpus_on_a_server_is_traced_and_marked_but_not_cleaned(texts, here):
    with RangeServer(here) as server:
        named = f"{server.url}/web --tokenizer vocab.json"
        cli("marks", named, "--add --document 8")
        Path("marks.json").write_text(cli("marks", named, "--json").out)
        traced = cli("trace", named, "--documents marks.json --raw raw.jsonl --json")
        assert [row["line"] for row in traced.json["rows"]] == [12]
        assert "local disk" in refusal("clean", named, "--document 8 --output-prefix new")


def test_it_needs_a_tokenizer(texts):
    assert "--tokenizer" in refusal("trace web --document 1 --raw raw.jsonl")


def entries(name, *documents, **more):
    return json.dumps({name: [{"corpus": "web", "document": n, **more} for n in documents]})


@pytest.mark.parametrize(
    "listed",
    [
        "3\n5\n3\n",
        "\ufeffdocument\r\n 3 \r\n\r\n5  # spam",
        "[5, 3]",
        entries("hits", 3, 5, 5),
        entries("marks", 3, None, 5),
        entries("suspects", 3, 5, stands_out=True),
        json.dumps(
            {
                "hits": [
                    {"corpus": c, "document": n} for c, n in [("web", 3), ("web", 5), ("code", 9)]
                ]
            }
        ),
    ],
)
def test_lists_of_documents(texts, listed):
    Path("list").write_text(listed, "utf-8")
    assert [row["document"] for row in trace("--documents list").json["rows"]] == [3, 5]


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("3\nfive\n", "Line 2"),
        ("", "no document"),
        ('{"ok": true}', "another kind"),
        (entries("hits", 3).replace("web", "code"), "only some of code"),
        (entries("suspects", 3, stands_out=False), "no document"),
        (entries("marks", 3, status="changed"), "no document"),
    ],
)
def test_lists_that_name_nothing_to_work_on(texts, listed, cause):
    Path("list").write_text(listed)
    assert cause in refusal("trace web --tokenizer vocab.json --raw raw.jsonl --documents list")
