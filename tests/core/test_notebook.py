"""A run's logs as plain data."""

import json
import math

import pytest

import batchlens
from support import cli
from written_logs import OTHER_WEIGHTS, append, job, lines

SAVED = "  successfully saved checkpoint at iteration 100 to checkpoints\n"


@pytest.fixture
def run(here):
    append(job(), lines(1, 100), SAVED, lines(101, 150, {140: 9, 150: math.nan}))
    return batchlens.open_run(append(job(100, seed=7), lines(101, 120, {110: 2.005})))


def test_the_curve_is_that_of_the_line_that_survives(run):
    curve = batchlens.losses(run)
    assert curve["iteration"] == list(range(1, 121))
    assert curve["job"] == [1] * 100 + [2] * 20
    assert curve["loss"][109] == 2.005
    assert curve["validation_loss"][98:100] == [None, 2.1]
    assert set(curve["learning_rate"]) == {None}


def test_a_job_that_was_rolled_back_has_its_own_curve(run):
    loss = batchlens.losses(run, job=1)["loss"]
    assert loss[139] == 9
    assert math.isnan(loss[149])


def test_jobs_spikes_and_checkpoints(run):
    jobs = json.loads(json.dumps(batchlens.jobs(run)))
    assert [(each["parent"], each["kept_until"]) for each in jobs] == [(None, 100), (1, 120)]
    assert jobs[1]["changed"] == {"seed": ["42", "7"]}
    assert (140, True) in [(each["peak"], each["rolled_back"]) for each in batchlens.spikes(run)]
    assert batchlens.checkpoints(run) == [100]


def test_compare_names_a_changed_weight(here):
    log = append(job(), lines(1, 5))
    run = batchlens.open_run(log)
    found = batchlens.compare(run, data_path=OTHER_WEIGHTS)
    assert found["weights"][0] == {"path": "corpora/code", "old": 0.25, "new": 0.6}
    assert batchlens.compare(run, batchlens.open_run(log))["same_order"]
    said = cli("compare", log, "--to --data-path", OTHER_WEIGHTS).out
    assert "code 25% → 60%" in said
    assert "0 samples" not in said


def test_a_window_has_a_short_repr(run):
    assert repr(run.read(3)).startswith("<Window sample 3, 33 tokens, ")
    assert len(repr(run.read(3))) < 60
