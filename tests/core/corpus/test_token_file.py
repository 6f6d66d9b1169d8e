"""The documents of a file that has no index."""

import numpy as np
import pytest

from batchlens import RangeError
from batchlens.corpus import token_file
from batchlens.corpus.token_file import TokenFile, TokenFormat

LONGEST = 64


@pytest.fixture(params=[0, 0.004, 0.05, 0.6])
def tokens(request, monkeypatch):
    monkeypatch.setattr(token_file, "LONGEST", LONGEST)
    monkeypatch.setattr(token_file, "_FIRST_LOOK", 4)
    return np.where(np.random.default_rng(1).random(1500) < request.param, 0, 9).astype("uint16")


def opened(tokens, folder):
    tokens.tofile(folder / "a.npy")
    return TokenFile(folder / "a.npy", TokenFormat(tokens.dtype, 0))


def holders(tokens):
    """Return where each token's document starts, by walking the whole file."""
    found, start = [], 0
    for place, token in enumerate(tokens):
        if place % LONGEST == 0 and place - start >= LONGEST:
            start = place
        found.append(start)
        if token == 0:
            start = place + 1
    return np.array(found)


def test_documents_lie_between_eods(tokens, tmp_path):
    file, expected = opened(tokens, tmp_path), holders(tokens)
    starts, lengths = np.unique(expected, return_counts=True)
    assert file.documents_at(np.arange(len(tokens))).tolist() == expected.tolist()
    assert file.lengths_of(starts).tolist() == lengths.tolist()
    assert list(map(len, file)) == lengths.tolist()


@pytest.mark.parametrize("length", [7, 300])
def test_windows_are_cut_where_documents_end(tokens, length, tmp_path):
    starts = np.arange(len(tokens) // length) * length
    rows = opened(tokens, tmp_path).pieces_of(starts, length)
    found = [(n, document, offset + k) for n, document, offset, count in rows for k in range(count)]
    expected = holders(tokens)[: len(starts) * length]
    assert found == [(n // length, start, n - start) for n, start in enumerate(expected)]


def test_a_number_inside_a_document_names_that_document(tmp_path):
    with pytest.raises(RangeError, match="in document 3"):
        opened(np.array([5, 6, 0, 7, 8, 0], "uint16"), tmp_path)[4]
