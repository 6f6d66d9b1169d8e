import random
from itertools import accumulate, product

import pytest

import reference
from batchlens import open_run
from support import cli, dump, refusal

pytestmark = pytest.mark.usefixtures("in_data")
WEB = (
    "corpora/web --split 8,1,1 --seq-length 8 --micro-batch-size 2 --eval-iters 2 --eval-interval 5"
)


def spans(*parts):
    return [
        (*s["iterations"], *s["sample_ids"]) for s in cli("convert --json", *parts).json["spans"]
    ]


def test_the_contracts_example():
    answer = cli(
        "convert --skip 2-5 2-7 10-11 11-18 22-23 --range 1 10 --global-batch-size 1 --json"
    ).json
    assert answer["spans"][1] == {
        "iterations": [2, 3],
        "original_iterations": [8, 9],
        "sample_ids": [7, 9],
    }
    originals = [span["original_iterations"] for span in answer["spans"]]
    assert originals == [[1, 1], [8, 9], [19, 21], [24, 27]]


@pytest.mark.parametrize("seed", range(15))
def test_ramp_ups_and_skips_against_counting(seed):
    chance = random.Random(seed)
    ramp = [chance.randint(1, 5), chance.randint(1, 4), chance.randint(1, 300)]
    final = ramp[0] + ramp[1] * chance.randint(1, 9)
    skips = [(a, a + chance.randint(0, 4)) for a in chance.sample(range(1, 60), 4)]
    ends = [0, *accumulate(reference.batch_sizes(90, final, ramp))]
    surviving = [i for i in range(1, 91) if not any(a <= i <= b for a, b in skips)]
    flags = ["--trainer", "bigscience", "--global-batch-size", final, "--rampup-batch-size", *ramp]
    flags += ["--skip", *(f"{a}-{b}" for a, b in skips)]
    for iteration in chance.sample(range(1, 60), 6):
        start, stop = ends[surviving[iteration - 1] - 1 : surviving[iteration - 1] + 1]
        assert spans(flags, "--iteration", iteration) == [(iteration, iteration, start, stop)]
        assert spans(flags, "--sample-id-range", start, stop) == [
            (iteration, iteration, start, stop)
        ]
    assert spans(flags, "--sample", ends[skips[0][0] - 1]) == []


def test_a_ramp_up_needs_a_trainer_because_the_newest_ignores_it():
    assert "--trainer" in refusal(
        "convert --global-batch-size 8 --rampup-batch-size 2 2 40 --iteration 3"
    )


def test_bigscience_drops_micro_steps_and_not_iterations():
    flags = "--micro-batch-size 4 --global-batch-size 16 --skip-train-iteration-range 4-6"
    assert spans(flags, "--range 3 4") == [(3, 3, 32, 48), (4, 4, 60, 76)]
    assert spans(flags, "0-0 --iteration 4") == [(4, 4, 48, 64)]


def test_rank_micro_step_and_slot():
    stream = open_run(
        trainer="bigscience", micro_batch_size=2, data_parallel_size=3, global_batch_size=12
    ).segment.stream()
    assert list(map(stream.slot, range(12))) == list(product(range(2), range(3), range(2)))


@pytest.mark.parametrize(
    ("flags", "iteration", "samples"),
    [
        # The batch is 4 until 40 samples are consumed, and 8 from iteration 11.
        ("--trainer bigscience --train-samples 200 --rampup-batch-size 4 4 40", 10, range(8, 16)),
        ("--trainer bigscience --train-samples 200 --rampup-batch-size 4 4 40", 15, range(16, 32)),
        (
            "--trainer megatron --trainer-version 0.10 --train-samples 200 "
            "--rampup-batch-size 4 4 40",
            15,
            range(32, 48),
        ),
        ("--trainer megatron --train-iters 22 --iterations-to-skip 5", 10, range(16)),
        (
            "--trainer megatron --train-iters 22 --start-eval-at-iter 11 "
            "--eval-global-batch-size 4",
            20,
            range(8, 16),
        ),
        ("--trainer neox --train-iters 22 --gradient-accumulation-steps 4", 22, range(64, 80)),
        ("--trainer megatron-legacy --train-iters 10", 10, range(16, 48)),
    ],
)
def test_what_an_evaluation_read(flags, iteration, samples):
    records = dump(WEB, flags, "--global-batch-size 8 --stream valid --iteration", iteration)
    assert [(r["sample"], r["iteration"]) for r in records] == [(s, iteration) for s in samples]


def test_the_test_stream_is_read_once_at_the_end():
    flags = WEB + " --trainer megatron --train-iters 12 --global-batch-size 8"
    assert [r["sample"] for r in dump(flags, "--stream test --iteration 12")] == list(range(16))
    assert "5 and 10" in refusal("dump", flags, "--stream valid --iteration 7")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--range 9 3", "from 1 to 20"),
        ("--iteration 21", "from 1 to 20"),
        ("--iteration 0", "from 1 to 20"),
        ("--sample 999999", "ids run from 0 to"),
        ("--iteration 1 --rampup-batch-size 3 2 40", "whole steps"),
        ("--iteration 12 --rampup-batch-size 2 3 40", "not a multiple"),
    ],
)
def test_bad_ranges_and_ramp_ups(flags, cause):
    length = "--train-samples 160 --global-batch-size 8"
    assert cause in refusal("dump --trainer bigscience", WEB, length, flags)


def test_a_step_schedule_that_shrinks_stops_the_trainer():
    flags = (
        "--seq-length 10 --micro-batch-size 2 --step-batch-size-schedule '0:4 400:8 1200:4' "
        "--train-samples 1000"
    )
    assert cli("convert --json --iteration 20", flags).json["train_iters"] == 240
    assert "stops at iteration 21" in refusal("convert --iteration 21", flags)
