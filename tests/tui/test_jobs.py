"""A run that was rolled back, in the app."""

import shutil
from pathlib import Path

import pytest

from batchlens_tui.app.state import Start
from driving import using
from support import CORPORA, windows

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
