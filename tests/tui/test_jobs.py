"""A run that was rolled back, in the app and in the commands."""

import re
import shutil
from pathlib import Path

import pytest

from batchlens_tui.app.state import Start
from driving import using
from support import CORPORA, cli, windows
from written_logs import FATAL, append, job, lines

LOGS = "spiked.log reseeded.log"


@pytest.fixture(autouse=True)
def in_field(tmp_path, monkeypatch):
    jobs = Path(__file__).parents[1] / "field/data/jobs"
    monkeypatch.chdir(shutil.copytree(jobs, tmp_path / "field"))
    Path("corpora").symlink_to(CORPORA)


def shown(user):
    return user.app.state.frame.layout.shown.window.tokens.tolist()


async def test_a_rolled_back_spike_is_shown_and_judged_on_its_own_jobs_windows():
    async with using(LOGS) as user:
        assert "in job 1 and rolled back" in await user.press("s")
        assert shown(user) == windows("spiked.log --iteration 71")[0]
        assert "Unusual data in iterations 71" in await user.press("z")
        assert "These are the windows of job 1" in user.screen


async def test_the_list_of_jobs_leads_from_one_line_to_the_other():
    async with using(LOGS, "--job 1", start=Start(iteration=71)) as user:
        assert shown(user) == windows("spiked.log --iteration 71")[0]
        assert "rolled back to 60" in await user.press("J")
        assert "These are the windows" not in await user.press("down", "enter")
        await user.press("g", "7", "1", "enter")
        assert shown(user) == windows("reseeded.log --iteration 71")[0]


def test_a_range_whose_spike_was_rolled_back_does_not_clear_the_data():
    said = cli("triage", LOGS, "--range 71 72").out
    assert "probably not in this data" not in said
    flag = re.search(r"give (--job \d+)", said)[1]
    assert cli("triage --json", LOGS, "--range 71 72", flag).json["standing_out"] == [71, 72]


@pytest.mark.parametrize("words", ["--range 80 90", "--range 71 72 --job 1", ""])
def test_no_other_job_is_named_where_none_had_more_trouble(words):
    assert cli("triage --json", LOGS, words).json["rolled_back_trouble"] == []


def test_a_range_whose_failure_was_rolled_back_names_its_job():
    log = append(job(), lines(1, 29), FATAL, job(20, seed=7), lines(21, 40))
    answer = cli("triage --json --iteration 30", log).json
    assert answer["rolled_back_trouble"] == [{"job": 1, "iteration": 30, "kind": "failure"}]


def test_marking_no_suspects_names_the_job_that_had_the_spike():
    assert "give --job 1" in cli("marks", LOGS, "--add --suspects --range 71 72").err


def test_a_spike_that_outlasts_its_job_does_not_say_that_the_log_ends(demo):
    assert "where job 2 ends" in cli("triage --job 2", demo).out


def test_an_iteration_that_was_skipped_is_not_cleared_of_blame():
    assert cli("triage spiked.log skipped.log --iteration 71").out.startswith("There is no window")


def test_a_flag_that_the_log_lacks_is_called_not_set():
    log = append(job(skip_train_iteration_range=None), lines(1, 30))
    said = cli("convert --iteration 9 --skip-train-iteration-range 3-4", log).err
    assert "skip_train_iteration_range as not set" in said
