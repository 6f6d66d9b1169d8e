import math
from pathlib import Path

import numpy as np
import pytest

import batchlens
import written_events
from batchlens.analysis.confirm import UNASKED, confirm, cost
from batchlens.analysis.confirm.batches import Totals
from batchlens.analysis.confirm.blocks import Block
from batchlens.analysis.confirm.regression import Regression
from followed_runs import (
    BLEND,
    documents,
    give_both_corpora_one_name,
    header,
    lines,
    losses,
    write_corpora,
    write_log,
)
from support import cli, refusal, write_corpus


@pytest.fixture(autouse=True)
def corpora(here):
    write_corpora()


def check(*parts):
    return cli("confirm --json", *parts).json


def test_the_right_order_fits_and_is_not_read_to_its_end():
    log = write_log(header(), lines(losses(900)))
    outcome = cli("confirm --json", log)
    assert (outcome.status, outcome.json["result"], outcome.json["better"]) == (0, "fits", None)
    assert outcome.json["lines"] < 200
    assert [corpus["result"] for corpus in outcome.json["corpora"]] == ["fits", "fits"]
    assert batchlens.confirm(batchlens.open_run(log)) == outcome.json
    assert cli("confirm", log).out.startswith("The loss confirms the order: R = 0.")


def test_a_log_that_names_another_seed_than_the_run_had():
    log = write_log(header(), lines(losses(600, seed=7)))
    outcome = cli("confirm", log)
    assert outcome.status == 1
    assert outcome.out.startswith("The loss does not follow these batches")
    assert check(log, "--seed 7")["result"] == "fits"


def test_a_line_is_the_mean_of_its_interval():
    log = write_log(header(log_interval=10), lines(losses(900), every=10))
    assert check(log)["result"] == "fits"


def test_an_event_file_gives_one_iterations_loss():
    arguments = written_events.arguments(data_path=BLEND, log_interval=10)
    written_events.append(1, arguments, written_events.steps(10, 900, losses(900), every=10))
    assert check(written_events.FOLDER)["result"] == "fits"


def test_each_job_is_held_to_its_own_order():
    first, second = lines(losses(300)), lines(losses(600, seed=7), first=301)
    assert check(write_log(header(), first, header(300, seed=7), second))["result"] == "fits"
    log = write_log(header(), first, header(300), second)
    assert [each["result"] for each in check(log)["checks"]] == ["fits", "does-not-fit"]
    assert "in job 2" in cli("confirm", log).out
    assert check(log, "--range 1 300")["result"] == "fits"


@pytest.mark.parametrize("count", ["1", "8", "19"])
def test_a_shifted_counter_is_named(count):
    flags = ["--consumed-train-samples", count]
    log = write_log(header(), lines(losses(600, flags=" ".join(flags))))
    answer = check(log)
    assert (answer["result"], answer["better"]) == ("does-not-fit", flags)
    assert check(log, flags)["result"] == "fits"


def test_a_restart_that_read_from_the_beginning_again():
    figures = losses(300)
    again = {300 + iteration: loss for iteration, loss in figures.items()}
    log = write_log(header(), lines(figures), header(300), lines(again, first=301))
    better = check(log)["better"]
    assert better == ["--job", "2", "--consumed-train-samples", "0"]
    assert check(log, better)["result"] == "fits"


def test_an_assumption_that_the_loss_contradicts_is_named():
    cyclic = {"dataloader_type": "cyclic", "data_path": ["plain"], "data_parallel_size": 2}
    steps = written_events.steps(1, 300, losses(300, world_size=2, **cyclic))
    written_events.append(1, steps)
    flags = (
        "--trainer bigscience --data-path plain --seq-length 32 --global-batch-size 8 --seed 42 "
        "--micro-batch-size 2 --train-iters 1000 --split 8,1,1 --dataloader-type cyclic"
    )
    assert check(written_events.FOLDER, flags)["better"] == ["--data-parallel-size", "2"]


def test_one_replaced_corpus_of_a_blend():
    log = write_log(header(), lines(losses(900)))
    write_corpus(Path("fancy"), documents(3))
    answer = check(log)
    assert answer["result"] == "does-not-fit"
    results = {Path(corpus["path"]).name: corpus["result"] for corpus in answer["corpora"]}
    assert results == {"plain": "fits", "fancy": "does-not-fit"}


def test_the_report_tells_two_corpora_of_one_name_apart():
    log = write_log(header(), lines(losses(900)))
    write_corpus(Path("fancy"), documents(3))
    out = cli("confirm", log, give_both_corpora_one_name()).out
    assert "these batches' windows of fancy." in out
    assert ["plain", "fits"] in map(str.split, out.splitlines())


def test_the_mixture_confirms_nothing():
    cyclic = {"dataloader_type": "cyclic"}  # The shares of its batches vary, alike for every seed.
    log = write_log(header(**cyclic), lines(losses(600, seed=7, **cyclic)))
    assert check(log)["result"] == "does-not-fit"


@pytest.mark.parametrize(
    ("last", "noise", "seed", "why"),
    [(20, 0.1, 42, "few-lines"), (100, 0.1, 7, "early"), (600, 3, 42, "wild")],
)
def test_lines_that_prove_nothing(last, noise, seed, why):
    outcome = cli("confirm --json", write_log(header(), lines(losses(last, noise, seed=seed))))
    assert (outcome.status, outcome.json["result"], outcome.json["why"]) == (2, "cannot-tell", why)


def test_spikes_and_nan_do_not_spoil_a_fit():
    figures = losses(300) | {150: 40, 200: math.nan, 250: 15, 251: 12}
    assert check(write_log(header(), lines(figures)), "--range 140 260")["result"] == "fits"


def test_a_run_with_no_loss():
    answer = check("plain --trainer megatron --seq-length 32 --global-batch-size 8 --split 1")
    assert (answer["result"], answer["why"]) == ("cannot-tell", "no-loss")


@pytest.mark.parametrize(("ends", "fault"), [("200 100", "reversed"), ("1 5000", "no iteration")])
def test_a_range_that_the_run_lacks(ends, fault):
    assert fault in refusal("confirm", write_log(header(), lines(losses(50))), "--range", ends)


def test_unasked_it_builds_no_slow_order_and_reads_little(monkeypatch):
    run = batchlens.open_run(write_log(header(), lines(losses(300))))
    assert confirm(run, effort=UNASKED._replace(tokens=1000)).doubt == "much-to-read"
    longer = batchlens.open_run(write_log(header(train_iters=10**5), lines({1: 2} | losses(300))))
    monkeypatch.setattr(cost, "_SLOW_ENTRIES", 10**5)
    assert confirm(longer, effort=UNASKED).doubt == "slow-orders"


def test_the_stated_chance_is_how_often_unrelated_batches_fit():
    chance, chances = np.random.default_rng(0), []
    iterations = np.arange(48).reshape(3, 16)
    for _ in range(1000):
        blocks = [Block(i, i, chance.standard_t(3, 16).cumsum(), False, False) for i in iterations]
        totals = [Totals(np.ones((16, 1)), chance.standard_t(4, (16, 1, 3))) for _ in blocks]
        chances.append(Regression(blocks, totals).fit.chance)
    # Half of them have the wrong sign, and so 10 are expected.
    assert 3 <= np.count_nonzero(np.array(chances) < 0.02) <= 19
