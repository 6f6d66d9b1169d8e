"""Both sides of the storage interface give a file's own bytes."""

import numpy as np
import pytest

from batchlens.common.arrays import ints
from batchlens.errors import Damage, DataError
from batchlens.storage.dispatch import exists, find_locations, open_location
from batchlens.storage.location import read_across
from batchlens.storage.urls import as_path
from range_server import RangeServer

CONTENT = np.random.default_rng(0).bytes(1_000_000)


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    (tmp_path / "one").write_bytes(CONTENT)
    (tmp_path / "another één").write_bytes(CONTENT[::-1])
    if request.param == "local":
        yield tmp_path
        return
    with RangeServer(tmp_path) as server:
        yield as_path(server.url)


def test_ranges_come_back_in_the_order_given(folder):
    file = open_location(folder / "one")
    draws = np.random.default_rng(1)
    for count, longest in [(1, 10), (0, 1), (20, 3), (30, 100_000), (300, 500), (5, 400_000)]:
        sizes = draws.integers(0, longest, count)
        offsets = draws.integers(0, len(CONTENT) - longest, count)
        expected = b"".join(CONTENT[a : a + n] for a, n in zip(offsets, sizes, strict=True))
        assert file.read_ranges(offsets, sizes) == expected
    assert file.read_bytes(0, file.size) == CONTENT


def test_ranges_of_several_files(folder):
    files = find_locations([folder / "one", folder / "another één"])
    content = read_across(files.__getitem__, ints([1, 0, 1]), ints([9, 5, 0]), ints([2, 3, 4]))
    assert content == CONTENT[::-1][9:11] + CONTENT[5:8] + CONTENT[::-1][:4]


def test_a_range_past_the_end_is_an_error(folder):
    with pytest.raises(Damage, match="does not hold bytes 999,999 to 1,000,001"):
        open_location(folder / "one").read_ranges(ints([0, 999_999]), ints([2, 2]))


def test_a_missing_file(folder):
    assert exists(folder / "one")
    assert not exists(folder / "none")
    with pytest.raises(DataError, match="none"):
        open_location(folder / "none")


def test_a_rewritten_file_has_another_identity(folder, tmp_path):
    before = open_location(folder / "one")
    assert open_location(folder / "one").identity == before.identity
    (tmp_path / "one").write_bytes(CONTENT[1:])
    assert open_location(folder / "one").identity != before.identity
    with pytest.raises(DataError, match="changed"):
        before.read_bytes(0, 10)


@pytest.mark.parametrize("url", ["s3://bucket/a.b/c", "hf://datasets/a/b@1/c", "http://h:80/c"])
def test_a_url_stays_whole_as_a_path(url):
    path = as_path(url)
    assert str(path) == url
    assert str((path.parent / "c").absolute().resolve()) == url
    assert f"{path.with_name('d.idx')}" == url[:-1] + "d.idx"
