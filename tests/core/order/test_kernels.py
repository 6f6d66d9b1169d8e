"""The compiled loops against numpy's RandomState and the slow, obvious way."""

import numpy as np
import pytest

import reference
from batchlens.order import kernels
from batchlens.order.blend_index import GreedyBlendIndex
from batchlens.order.samplers import Cyclic
from batchlens.order.shuffled import index_dtype
from batchlens.order.shuffles import Shuffler, TorchPermutation

AWKWARD = [0, 1, 2, 3, 4, 5, 623, 624, 625, 8191, 8192, 8193, 2**16, 2**16 + 1, 2**22 + 2]


@pytest.fixture(params=["never", "always"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", request.param)


@pytest.mark.parametrize("seed", [0, 1234, 2**32 - 1])
@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_one_generator_through_awkward_sizes(seed, dtype):
    numpy, ours = np.random.RandomState(seed), Shuffler(seed, kernels)
    for number, size in enumerate(AWKWARD * 2):
        expected, got = np.arange(size), np.arange(size, dtype=dtype)
        numpy.shuffle(expected)
        if number % 2:
            ours.pass_over(size, "")
        else:
            ours.shuffle(got, "")
            assert np.array_equal(got, expected)


def test_a_long_shuffle_is_passed_over_with_numpys_draws():
    """Only in a long shuffle can most draws be counted in bulk."""
    numpy, ours = np.random.RandomState(5), Shuffler(5, kernels)
    numpy.shuffle(np.empty(3_000_000, np.int64))
    ours.pass_over(3_000_000, "")
    ours.shuffle(got := np.arange(100), "")
    assert np.array_equal(got, numpy.permutation(100))


@pytest.mark.parametrize("top", [2**31 - 1, 2**31 + 500, 2**32 - 1])
def test_draws_at_the_top_of_32_bits(top):
    """So many items do not fit in a test, but the draws that the steps take can be counted."""
    _, key, used, *_ = np.random.RandomState(7).get_state()
    used = kernels.shuffle(np.empty(0, np.uint32), key, used, top, top - 1000)
    numpy = np.random.RandomState(7)
    for step in range(top, top - 1000, -1):
        numpy.randint(0, step + 1, dtype=np.uint32)
    assert (key.tolist(), used) == (numpy.get_state()[1].tolist(), numpy.get_state()[2])


@pytest.mark.parametrize("count", [2**31, 2**31 + 1, 2**32, 2**32 + 1])
def test_the_index_dtype_holds_the_last_number(count):
    assert int(np.array([count - 1]).astype(index_dtype(count))[0]) == count - 1
    assert index_dtype(count).itemsize == (4 if count <= 2**32 else 8)


def test_torchs_permutation(either_path):
    assert TorchPermutation(10, 0)[np.arange(10)].tolist() == [4, 1, 7, 5, 3, 9, 0, 8, 6, 2]
    lazy, expected = TorchPermutation(5000, 3), reference.randperm(5000, 3)
    for n in (7, 2, 900, 4999):
        assert lazy[np.array([n])][0] == expected[n]


def test_a_blend_from_any_checkpoint(either_path):
    shares = np.random.RandomState(0).dirichlet(np.ones(9)).tolist()
    expected, choices = reference.blend_choices(shares, 13_000), GreedyBlendIndex(shares)
    for samples in ([12_999], [5, 4095, 4096], [4100, 4097], list(range(8190, 8200))):
        chosen = list(zip(*choices.at(np.array(samples)), strict=True))
        assert chosen == [expected[s] for s in samples]
    part, item = expected[9000]
    assert choices.samples_choosing(part, np.array([item]), 13_000).tolist() == [9000]


@pytest.mark.parametrize(
    ("length", "micro", "ranks"), [(23, 1, 4), (7, 1, 4), (45, 2, 5), (40, 4, 2)]
)
def test_the_unsharded_sampler_as_each_rank_runs_it(length, micro, ranks):
    step, steps = micro * ranks, 30

    def micro_batches(rank):
        consumed, usable = 0, length - length % step
        while True:
            order = reference.randperm(length // micro * micro, consumed // usable)
            own = order[consumed % usable :][rank::ranks]
            for start in range(0, len(own) - micro + 1, micro):
                consumed += step
                yield own[start : start + micro]

    loaders = list(map(micro_batches, range(ranks)))
    expected = [sample for _ in range(steps) for loader in loaders for sample in next(loader)]
    sampler = Cyclic(length, micro, ranks, sharded=False)
    assert sampler.samples(np.arange(steps * step)).tolist() == expected
