"""A blend entered at any sample gives what the plain loop gives."""

import numpy as np
import pytest

import reference
from batchlens import open_run
from batchlens.corpus import reader
from batchlens.order import blend_index
from batchlens.order.blend_index import GreedyBlendIndex
from batchlens.order.greedy import Greedy
from support import dump, random_documents, write_corpus

LENGTH = 2500


def random_shares(seed):
    random = np.random.RandomState(seed)
    count = random.randint(2, 7)
    weights = random.randint(1, 6, count) * 1.0 if seed % 2 else random.lognormal(0, 1, count)
    if seed % 3 == 0:
        weights = np.insert(
            weights, random.randint(count), random.choice([0, 0, 1e-2, 1e-4, 1e-12])
        )
    return (weights / weights.sum()).tolist()


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("seed", range(24))
def test_any_sample_and_its_inverse(seed, fused, monkeypatch):
    monkeypatch.setattr(blend_index, "_FIRST_SAMPLES", 50)
    shares = random_shares(seed)
    expected = np.array(reference.blend_choices(shares, LENGTH, fused))
    for kernels in ("never", "always"):
        monkeypatch.setenv("BATCHLENS_KERNELS", kernels)
        for sample in (LENGTH - 1, 1500 + seed):
            found = GreedyBlendIndex(shares, fused).at(np.array([sample]))
            assert np.ravel(found).tolist() == expected[sample].tolist()
        part = seed % len(shares)
        samples = np.flatnonzero(expected[:, 0] == part)[::97]
        items = np.append(expected[samples, 1], 10**6)
        found = GreedyBlendIndex(shares, fused).samples_choosing(part, items, LENGTH)
        assert found.tolist() == samples.tolist()


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_many_parts_far_into_the_blend(sigma, monkeypatch):
    monkeypatch.setenv("BATCHLENS_KERNELS", "always")
    weights = np.random.RandomState(0).lognormal(0, sigma, 120)
    shares, counts = weights / weights.sum(), np.zeros(120)
    for sample in range(120_000):
        counts[(shares * max(sample, 1) - counts).argmax()] += 1
    assert GreedyBlendIndex(shares.tolist()).counts_before(120_000).tolist() == counts.tolist()


def test_the_work_does_not_grow_with_the_sample(monkeypatch):
    steps, real = [], Greedy.choose
    monkeypatch.setattr(Greedy, "choose", lambda *call: steps.append(call[3]) or real(*call))
    counts = GreedyBlendIndex([0.5, 0.25, 0.25]).counts_before(4 * 10**11)
    assert counts.tolist() == [2 * 10**11, 10**11, 10**11]
    assert sum(steps) < 1000


def test_a_blend_of_many_opens_only_the_corpora_that_are_read(here, monkeypatch):
    paths = [
        write_corpus(f"c{n}", random_documents(n, 20), "int32" if n % 2 else "uint16")
        for n in range(70)
    ]
    flags = "--trainer megatron --split 1 --seq-length 8 --train-iters 9000 --global-batch-size 70"
    words = [*flags.split(), "--data-path", *(str(word) for path in paths for word in (1, path))]
    opened, real = [], reader.open_corpus
    monkeypatch.setattr(reader, "open_corpus", lambda prefix: opened.append(prefix) or real(prefix))
    window = open_run(words).read(70 * 500 + 33)
    assert opened == [paths[33]]
    assert window.documents[0].corpus.prefix == paths[33]
    dump(words, "--iteration 1")
    assert set(opened) == set(paths)
