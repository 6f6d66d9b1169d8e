import random

import numpy as np
import pytest

from batchlens import open_run
from batchlens.analysis.find import corpus_scan
from support import cli, dump, random_documents, read_corpus, refusal, write_corpus

pytestmark = pytest.mark.usefixtures("here")
SHAPE = "--seq-length 8 --micro-batch-size 2 --global-batch-size 4 --eval-iters 2 --eval-interval 7"
BLEND = f"--data-path 2 a 1 b --split 6,3,1 {SHAPE} --train-iters 60"
LISTS = (
    f"--train-data-paths a b --valid-data-paths a --test-data-paths b {SHAPE} "
    "--data-parallel-size 2"
)
RUNS = [
    f"--trainer bigscience {BLEND} --skip-train-iteration-range 3-5",
    f"--trainer megatron-legacy {BLEND} --dataloader-type cyclic",
    f"--trainer megatron {BLEND} --iterations-to-skip 4 14",
    f"--trainer neox {LISTS} --train-epochs 2",
    f"--trainer neox {LISTS} --train-iters 60 --pack-impl pack_until_overflow --seed 2",
    "--trainer preshuffled --data-path w --global-batch-size 4",
]


def places(documents, ids):
    return [
        (n, at)
        for n, d in enumerate(documents)
        for at in range(len(d))
        if d[at : at + len(ids)] == ids
    ]


@pytest.mark.parametrize("flags", RUNS)
def test_find_agrees_with_searching_what_dump_gives(flags, monkeypatch):
    monkeypatch.setattr(corpus_scan, "CHUNK_TOKENS", 50)
    stored = {"a": random_documents(1, 40, 14, ids=5), "b": random_documents(2, 30, 30, ids=5)}
    stored["w"] = np.random.RandomState(0).randint(0, 5, (42, 9)).tolist()
    for name, documents in stored.items():
        write_corpus(name, documents)
    run = open_run(flags.split())
    records = [
        (s.name, r)
        for s in run.segment.streams()
        for r in dump(flags, "--stream", s.name, "--range 1", s.schedule.last)
    ]
    chance = random.Random(0)
    for _ in range(4):
        ids = [chance.randint(1, 4) for _ in range(chance.randint(2, 4))]
        expected = {
            (str(name), document, offset): {
                (stream, r["sample"], r["iteration"])
                for stream, r in records
                for span in r["documents"]
                if (span["corpus"], span["document"]) == (str(name), document)
                and span["offset"] < offset + len(ids)
                and offset < span["offset"] + span["length"]
            }
            for name in run.prefixes
            for document, offset in places(stored[str(name)], ids)
        }
        hits = cli("find --json", flags, "--tokens", ids).json["hits"]
        assert {
            (h["corpus"], h["document"], h["offset"]): {
                (s["stream"], s["sample"], s["iteration"]) for s in h["seen"]
            }
            for h in hits
        } == expected


@pytest.mark.parametrize("kernels", ["never", "always"])
def test_a_text_is_found_however_it_was_cut(kernels, demo, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", kernels)
    monkeypatch.setattr(corpus_scan, "CHUNK_TOKENS", 997)
    table = open_run(demo).text.vocabulary.table
    by_bytes = {table[token]: token for token in range(1, 257)}
    documents = read_corpus(demo.parent / "docs")[:60]
    documents += [
        [by_bytes[bytes([byte])] for token in d for byte in table[token]] for d in documents[:9]
    ]
    write_corpus("a", documents)
    contents = [b"".join(table[token] for token in document) for document in documents]
    token_ends = [np.cumsum([len(table[token]) for token in document]) for document in documents]
    chance = random.Random(0)
    for _ in range(25):
        stored = b"".join(table[token] for token in chance.choice(documents[:9]))
        whole = stored.decode(errors="ignore")  # The demo plants bytes that are no text.
        start = chance.randrange(len(whole) - 50)
        text = whole[start : start + chance.choice([2, 5, 12, 40])]
        expected = set()
        for number, (content, ends) in enumerate(zip(contents, token_ends, strict=True)):
            at = -1
            while (at := content.find(text.encode(), at + 1)) >= 0:
                expected.add((number, int(np.searchsorted(ends, at, "right"))))
        hits = cli("find a --json --max-hits 0 --tokenizer", demo.parent, [f"--text={text}"]).json[
            "hits"
        ]
        assert [(hit["document"], hit["offset"]) for hit in hits] == sorted(expected)


def test_narrowing_and_stopping(demo):
    everywhere = cli("find --json --text 'the object'", demo).json["hits"]
    early = [h for h in everywhere if any(s["iteration"] <= 40 for s in h["seen"])]
    narrowed = cli("find --json --text 'the object' --range 1 40", demo).json["hits"]
    assert 3 < len(narrowed) < len(everywhere)
    assert [h["offset"] for h in narrowed] == [h["offset"] for h in early]
    assert cli("find --json --text 'the object' --max-hits 3", demo).json["hits"] == everywhere[:3]


def test_a_document_by_number():
    flags = "corpora/web --trainer megatron --seq-length 16 --train-iters 400 --global-batch-size 4"
    expected = {
        r["sample"]
        for r in dump(flags, "--range 1 400")
        if any(d["document"] == 77 for d in r["documents"])
    }
    (hit,) = cli("find --json --document 77", flags).json["hits"]
    assert {seen["sample"] for seen in hit["seen"]} == expected != set()
    assert "0 to 502" in refusal("find --document 503", flags)
    assert "--tokenizer" in refusal("find --text x", flags)


def test_a_corpus_of_sentences_gets_a_caveat():
    assert "sentences" in cli("find corpora/sentences --tokens 1 2 3").err
    assert "sentences" not in cli("find corpora/web --tokens 1 2 3").err


def test_a_token_lent_through_an_empty_document_is_the_next_ones():
    documents = [[1, 2, 3], [], [7, 8], [9, 10, 11], [12, 13]]
    write_corpus("a", documents)
    flags = (
        "a --trainer neox --split 1 --seq-length 4 --global-batch-size 1 --train-iters 60 "
        "--pack-impl pack_until_overflow"
    )
    records = dump(flags, "--range 1 60")
    assert len(records) == 60
    for record in records:
        spans = [s for s in record["documents"] if s["document"] is not None]
        stored = [t for s in spans for t in documents[s["document"]][s["offset"] :][: s["length"]]]
        assert stored == record["tokens"][: len(stored)] == [t for t in record["tokens"] if t]
    (hit,) = cli("find --json", flags, "--tokens 7").json["hits"]
    assert {s["sample"] for s in hit["seen"]} == {r["sample"] for r in records if 7 in r["tokens"]}
