import os
from pathlib import Path

import numpy as np
import pytest

from batchlens import DataError, open_corpus
from support import random_documents, refusal, write_corpus

pytestmark = pytest.mark.usefixtures("here")
DOCUMENTS = random_documents(0, 3000)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
@pytest.mark.parametrize("documents", [DOCUMENTS, [[], []], []], ids=["full", "blank", "none"])
def test_tokens_is_a_read_only_map_of_the_whole_file(documents, dtype):
    tokens = open_corpus(write_corpus("a", documents, dtype)).tokens
    assert isinstance(tokens, np.memmap)
    assert tokens.dtype == dtype
    assert not tokens.flags.writeable
    assert tokens.tolist() == [token for document in documents for token in document]


def test_shards_say_what_to_use():
    write_corpus("a", DOCUMENTS)
    content = Path("a.bin").read_bytes()
    os.remove("a.bin")
    Path("a-00000-of-00001.bin").write_bytes(content[:-100])
    Path("a-00001-of-00001.bin").write_bytes(content[-100:])
    with pytest.raises(DataError, match="batchlens merge --datasets a"):
        _ = open_corpus("a").tokens


@pytest.mark.parametrize(("file", "member"), [("a.bin", "tokens"), ("a.idx", "lengths")])
def test_a_file_cut_after_opening_is_not_mapped(file, member):
    corpus = open_corpus(write_corpus("a", DOCUMENTS))
    os.truncate(file, 100)
    with pytest.raises(DataError, match="cut short"):
        getattr(corpus, member)


def test_a_file_cut_during_a_search_is_an_error(monkeypatch):
    write_corpus("a", DOCUMENTS)
    inode, read = os.stat("a.bin").st_ino, os.preadv

    def cut_then_read(descriptor, *rest):
        if os.fstat(descriptor).st_ino == inode:
            os.truncate("a.bin", 100)
        return read(descriptor, *rest)

    monkeypatch.setattr(os, "preadv", cut_then_read)
    assert "cut short" in refusal("find a --tokens 5 6")
