"""Following a few entries through a shuffle gives what numpy's whole shuffle does."""

from itertools import pairwise

import numpy as np
import pytest

from batchlens.trainers.olmo import shuffle
from batchlens.trainers.olmo.shuffle import FollowedShuffle, last_entries
from support import cli


def numpys(size, seed):
    order = np.arange(size, dtype=np.uint32)
    np.random.Generator(np.random.PCG64(seed)).shuffle(order)
    return order


@pytest.mark.parametrize("size", [1, 2, 64, 65, 1000, 2**20 + 1])
def test_places_and_values(size):
    order, asked = numpys(size, 7), np.random.default_rng(0).integers(0, size, 50)
    batch = np.arange(size)[size // 3 :][:1024]
    assert FollowedShuffle(size, 7).at(asked).tolist() == order[asked].tolist()
    assert FollowedShuffle(size, 7).at(batch).tolist() == order[batch].tolist()
    assert order[FollowedShuffle(size, 7).places_of(asked)].tolist() == asked.tolist()
    assert last_entries(size, 7, 64).tolist() == order[-64:].tolist()


@pytest.mark.parametrize("places", [range(100, 150), range(10, 4990), range(1000, 3000)])
def test_counts_of_few_nearly_all_and_many_places(places, monkeypatch):
    monkeypatch.setattr(shuffle, "_MOST_FOLLOWED", 100)
    edges = np.array([0, 700, 700, 3100, 5000])
    values = numpys(5000, 1)[places.start : places.stop]
    expected = [((a <= values) & (values < b)).sum() for a, b in pairwise(edges)]
    assert FollowedShuffle(5000, 1).counts(places, edges).tolist() == expected


def test_another_process_takes_a_batch_and_its_neighbours_from_the_cache(monkeypatch):
    monkeypatch.setattr(shuffle, "_SHUFFLED_WHOLE", 0)
    FollowedShuffle(200_000, 2).at(np.arange(100_000, 101_000))
    monkeypatch.delattr(FollowedShuffle, "_undone")
    found = FollowedShuffle(200_000, 2).at(np.arange(90_000, 91_000))
    assert found.tolist() == numpys(200_000, 2)[90_000:91_000].tolist()


def test_clearing_the_cache_removes_what_was_followed(monkeypatch, cache):
    monkeypatch.setattr(shuffle, "_SHUFFLED_WHOLE", 0)
    FollowedShuffle(1000, 2).at(np.arange(10))
    assert list(cache.rglob("values"))
    cli("cache clear")
    assert not list(cache.rglob("values"))
