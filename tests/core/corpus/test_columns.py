import os

import numpy as np
import pytest

from batchlens.corpus.columns import CHUNK, FileColumn
from batchlens.storage.local import File


@pytest.fixture
def items():
    return np.random.default_rng(0).integers(0, 2**31, 3 * CHUNK + 5, dtype="<i4")


@pytest.fixture
def column(items, tmp_path):
    path = tmp_path / "column"
    path.write_bytes(b"header" + items.tobytes())
    return FileColumn(File(path), len(b"header"), items.dtype, len(items))


@pytest.mark.parametrize("count", [0, 10, 100_000])
def test_take_gives_the_items_in_the_order_asked(items, column, count):
    edges = [len(items) - 1, CHUNK, CHUNK - 1, 0, CHUNK]
    places = np.append(np.random.default_rng(1).integers(0, len(items), count), edges)
    assert column.take(places).tolist() == items[places].tolist()


def test_many_items_of_a_long_column_do_not_cost_a_read_each(column, monkeypatch):
    reads, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *asked: reads.append(asked) or pread(*asked))
    column.take(np.arange(0, column.length, 30_000))
    assert len(reads) > 100
    reads.clear()
    column.take(np.arange(0, column.length, 30))
    assert len(reads) < 10
