"""The cached token count, which real runs reach from 8.4M documents."""

import pytest

import reference
from batchlens.corpus.index import Index
from batchlens.order import epochs
from support import cli, random_documents, windows, write_corpus

DOCUMENTS = random_documents(0, 200)
RUN = "a --trainer megatron --split 1,1 --seq-length 8 --train-samples 700 --sample-id-range 0 700"


def expected(documents):
    return reference.packed_windows(documents[:100], 700, 8, 1234, 0.8)[0][:700]


def in_a_new_process(*flags):
    epochs._counted.clear()
    return windows(RUN, *flags)


def counts_in(cache):
    return list(cache.glob("orders/*/tokens"))


@pytest.fixture(autouse=True)
def corpus(here, monkeypatch):
    monkeypatch.setattr(epochs, "_WORTH_CACHING", 1)
    write_corpus("a", DOCUMENTS)


def test_the_second_process_does_not_count_again(monkeypatch):
    assert in_a_new_process() == expected(DOCUMENTS)
    monkeypatch.delattr(Index, "count_tokens")
    assert in_a_new_process() == expected(DOCUMENTS)


def test_another_range_has_its_own_count():
    in_a_new_process("--split 1")
    assert in_a_new_process() == expected(DOCUMENTS)


def test_a_rewritten_corpus_is_counted_again():
    in_a_new_process()
    write_corpus("a", others := random_documents(1, 200, longest=9))
    assert in_a_new_process() == expected(others)


@pytest.mark.parametrize("damage", [lambda b: b[:8], lambda b: b[1:2] + b[1:]], ids=["cut", "bit"])
def test_a_damaged_count_is_replaced(damage, cache):
    in_a_new_process()
    sound = {file: file.read_bytes() for file in counts_in(cache)}
    assert sound
    for file, content in sound.items():
        file.write_bytes(damage(content))
    assert in_a_new_process() == expected(DOCUMENTS)
    assert {file: file.read_bytes() for file in counts_in(cache)} == sound


def test_a_cache_that_cannot_be_written(monkeypatch):
    monkeypatch.setenv("BATCHLENS_CACHE_DIR", "a.bin/cache")
    outcome = cli("dump --format jsonl", RUN)
    assert [record["tokens"] for record in outcome.records] == expected(DOCUMENTS)
