import numpy as np
import pytest

from followed_runs import (
    give_both_corpora_one_name,
    header,
    lines,
    losses,
    write_corpora,
    write_log,
)
from support import cli, dump, read_corpus, write_corpus

OTHER_BLEND = ["0.1", "plain", "0.9", "fancy"]


@pytest.fixture(autouse=True)
def corpora(here):
    write_corpora()


def triage(*parts):
    return cli("triage --json", *parts).json


def kinds(answer):
    return [cause["kind"] for cause in answer["causes"]]


def jumping(at, until=None):
    """The loss of 260 iterations, far higher from one to another."""
    figures = losses(260)
    return figures | {i: figures[i] + 4 for i in range(at, (until or at) + 1)}


def spoil(log, iteration, count=1, corpus="plain"):
    """Fill some windows of a batch with one token."""
    texts = read_corpus(corpus)
    records = dump(log, "--iteration", iteration)
    chosen = [record for record in records if record["documents"][0]["corpus"].endswith(corpus)]
    for span in (span for record in chosen[:count] for span in record["documents"]):
        start, length = span["offset"], span["length"]
        texts[span["document"]][start : start + length] = [499] * length
    write_corpus(corpus, texts)


def test_a_restart_with_its_changed_arguments():
    figures, rates = jumping(202, 260), dict.fromkeys(range(201, 261), 0.01)
    before = {"lr": 0.001, "no_load_optim": None, "save": "a"}
    after = {"lr": 0.01, "no_load_optim": True, "save": "b", "world_size": 2}
    second = header(200, data_parallel_size=2, **after) + lines(figures, 201, rates=rates)
    answer = triage(write_log(header(**before), lines(figures, last=200), second))
    assert kinds(answer) == ["restart", "learning-rate"]
    for change in "lr 0.001 → 0.01", "optimizer's state not loaded", "world_size 4 → 2":
        assert change in answer["causes"][0]["message"]
    assert "save" not in answer["causes"][0]["message"]


def test_a_restart_that_changed_nothing_is_named_only_where_the_loss_jumps():
    def log(figures):
        return write_log(header(), lines(losses(220)), header(200), lines(figures, 201))

    assert kinds(triage(log(losses(260)), "--range 195 205")) == []
    answer = triage(log(jumping(201, 260)))
    assert kinds(answer) == ["restart"]
    assert [(read["job"], read["spiked"]) for read in answer["other_jobs"]] == [(1, False)]
    assert (
        "Job 1 read the same windows at iteration 201, with no spike" in cli("triage train.log").out
    )


@pytest.mark.parametrize("ends", ["195 205", "220 230"])
def test_a_changed_mixture_is_never_called_not_in_the_data(ends):
    later = lines(losses(260, data_path=OTHER_BLEND), 201)
    log = write_log(header(), lines(losses(200)), header(200, data_path=OTHER_BLEND), later)
    (cause,) = triage(log, "--range", ends)["causes"]
    assert cause["kind"] == "mixture"
    assert "fancy 50% → 90%" in cause["message"]
    assert "not in this data" not in cli("triage", log, "--range", ends).out
    assert "not in this data" not in cli("triage --markdown", log, "--range", ends).out


def test_a_jump_in_the_learning_rate_but_not_its_warm_up():
    rates = {i: i / 20_000 for i in range(1, 21)} | {169: 0.05}
    log = write_log(header(), lines(jumping(170, 190), rates=rates))
    assert kinds(triage(log)) == ["learning-rate"]
    assert kinds(triage(log, "--range 1 20")) == []
    assert "The loss took 21 iterations to come back" in cli("triage", log).out


def test_junk_at_the_onset_comes_first():
    log = write_log(header(), lines(jumping(150), rates={145: 0.05}))
    spoil(log, 150, count=3)
    answer = triage(log)
    assert kinds(answer) == ["unusual-data", "learning-rate"]
    assert answer["common_source"]["corpus"].endswith("plain")
    out = cli("triage", log).out
    assert "The loss came straight back, at iteration 151." in out
    assert "All 3 odd windows come from plain." in out


def test_the_common_source_is_told_from_a_corpus_of_the_same_name():
    log = write_log(header(), lines(jumping(150)))
    spoil(log, 150, count=3)
    out = cli("triage", log, give_both_corpora_one_name()).out
    assert "All 3 odd windows come from plain." in out


def test_the_onset_is_weighed_as_if_it_were_asked_about_alone():
    calm = write_log(header(), lines(losses(260)))
    for iteration in np.linspace(300, 1000, 6, dtype=int).tolist():
        spoil(calm, iteration)
    spoil(calm, 170)
    assert triage(calm, "--range 170 170")["verdict"] == "unusual"
    assert triage(calm, "--range 160 170")["verdict"] == "ordinary"
    assert triage(write_log(header(), lines(jumping(170))))["standing_out"] == [170]


def test_triage_leads_with_a_warning_if_the_loss_does_not_follow():
    log = write_log(header(), lines(losses(500, seed=7)))
    assert triage(log, "--range 300 310")["order_check"]["result"] == "does-not-fit"
    out = cli("triage --range 300 310", log).out
    assert out.startswith("Do not rely on this verdict: the loss does not follow these batches.")
    assert "not in this data" not in out
