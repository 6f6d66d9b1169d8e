"""The demo has what it is meant to show, and its log tells the truth about its data."""

import re

import numpy as np
import pytest

from batchlens import open_run
from batchlens.demo import make_demo, story
from batchlens.demo.model import Bigrams
from batchlens.demo.tokenizer import SIZE
from support import cli


def logged(demo, pattern):
    return re.findall(pattern, demo.read_text())


def test_it_is_the_same_each_time_even_over_an_earlier_one(demo, tmp_path):
    (tmp_path / "train.log").write_bytes(demo.read_bytes())
    make_demo(tmp_path)
    for path in demo.parent.iterdir():
        assert (tmp_path / path.name).read_bytes() == path.read_bytes(), path.name


def test_the_log_agrees_with_the_order_and_nothing_is_assumed(demo):
    outcome = cli("info", demo)
    assert "the log agrees" in outcome.out
    assert not outcome.err


def test_a_window_holds_one_to_five_documents(demo):
    run = open_run(demo)
    counts = {len(run.read(sample).documents) for sample in range(1000)}
    assert {1, 2, 3, 4} <= counts <= {1, 2, 3, 4, 5}


def test_the_batch_ramps_up(demo):
    sizes = dict.fromkeys(logged(demo, r"global batch size: +(\d+)"))
    assert list(sizes) == ["8", "16", "24", "32"]


def test_each_job_resumes_from_a_checkpoint_in_the_same_order(demo):
    run = open_run(demo)
    assert [job.resumed_after for job in run.history.jobs] == [0, 125, 150]
    assert len(run.segments) == 1
    assert list(run.inputs.log.checkpoints) == list(range(25, 201, 25))


def test_the_iterations_that_are_done_twice_have_the_same_figures(demo):
    first, second = logged(demo, r"iteration +130/.*")
    assert first == second


def test_every_evaluation_is_logged(demo):
    assert open_run(demo).log.validation.iteration.tolist() == [*range(15, 200, 15), 200]


def test_junk_causes_the_larger_spike_and_the_learning_rate_the_other(demo):
    junk, fault = cli("info --json", demo).json["spikes"]
    assert junk["onset"] == story.JUNK_FROM
    assert fault["onset"] == story.FAULTY_ITERATIONS[0] + 1
    assert (junk["rolled_back"], fault["rolled_back"]) == (False, True)
    assert cli("triage --json", demo).json["iteration_range"][1] == junk["peak"]


def test_the_loss_confirms_the_order(demo):
    assert cli("confirm --json", demo).json["result"] == "fits"


def test_the_models_loss_is_that_of_chances_that_sum_to_one():
    model = Bigrams()
    model.step(np.random.default_rng(0).integers(0, 50, (4, 100)), learning_rate=3.0)
    chances = [np.exp(-model.loss(np.array([[7, token]]))) for token in range(51)]
    unseen_tokens = SIZE - 50  # They are all as likely as token 50.
    assert sum(chances[:50]) + unseen_tokens * chances[50] == pytest.approx(1, abs=1e-4)
