"""`convert` where a sample is read more than once, against a search of what `dump` gives."""

import pytest

from support import cli, dump, random_documents, write_corpus

SHAPE = "--seq-length 8 --micro-batch-size 2 --global-batch-size 4 --data-parallel-size 2"
CYCLIC = (
    f"--trainer megatron-legacy --data-path a --split 1 {SHAPE} --train-iters 12 "
    "--dataloader-type cyclic --trainer-version microsoft --train-data-exact-num-epochs 1"
)
RUNS = {
    "cyclic": CYCLIC,
    "cyclic, unsharded": f"{CYCLIC} --no-data-sharding",
    "wrapping": (
        "corpora/wiki --trainer neox --split 1 --seq-length 23 --global-batch-size 12 "
        "--train-iters 12"
    ),
}


@pytest.fixture(params=RUNS)
def flags(request, here):
    write_corpus("a", random_documents(1, 30, longest=14))
    return RUNS[request.param]


@pytest.fixture
def reads(flags):
    """Every (iteration, sample) of the run, in order."""
    found = [(record["iteration"], record["sample"]) for record in dump(flags, "--range 1 12")]
    assert len({sample for _, sample in found}) < len(found)
    return found


def spans(*flags):
    return cli("convert --json", *flags).json["spans"]


@pytest.mark.parametrize(("first", "last"), [(1, 1), (3, 11), (11, 12), (1, 12)])
def test_iterations_to_samples(first, last, flags, reads):
    given = [s for span in spans(flags, "--range", first, last) for s in range(*span["sample_ids"])]
    assert sorted(given) == sorted(sample for at, sample in reads if first <= at <= last)


def test_each_sample_to_its_iterations(flags, reads):
    assert reads
    for wanted in sorted({sample for _, sample in reads})[::3]:
        given = [span["iterations"] for span in spans(flags, "--sample", wanted)]
        assert given == [[at, at] for at, sample in reads if sample == wanted]


def test_a_range_of_samples_to_its_iterations(flags, reads):
    left = [(at, sample) for at, sample in reads if 2 <= sample < 13]
    for span in spans(flags, "--sample-id-range 2 13"):
        first, last = span["iterations"]
        for sample in range(*span["sample_ids"]):
            left.remove(
                next(read for read in left if read[1] == sample and first <= read[0] <= last)
            )
    assert left == []
