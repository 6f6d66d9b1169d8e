"""Opening checkpoints, event files and the folders that hold them."""

import re
from pathlib import Path

import pytest

from driving import using
from support import DATA, random_documents, windows, write_corpus
from written_logs import job, lines

pytestmark = pytest.mark.usefixtures("here")
RUNS = DATA / "runs"


async def test_a_checkpoint_opens_at_its_iteration():
    async with using(RUNS / "checkpoint-0.19-dist") as user:
        assert "Iteration 28 of 28" in user.screen
        shown = user.app.state.frame.layout.shown.window.tokens.tolist()
        assert shown == windows(RUNS / "checkpoint-0.19-dist", "--iteration 28")[0]
        assert "0 EOD ✗ 1 missing · text" in user.screen
        assert "◆ checkpoint at 28" in await user.press("2")


async def test_nemos_step_stands_beside_the_iteration():
    async with using(RUNS / "nemo-2.4-defaults", size=(120, 35)) as user:
        assert "Iteration 5 of 23 · global_step 4" in await user.answer("g", "5")


async def test_a_folder_of_runs_offers_them():
    async with using(RUNS, size=(120, 35)) as user:
        assert re.search("bridge-0.6-blend +1 log, 1 TensorBoard folder, 1 checkpoint", user.screen)
        screen = await user.press(*"events", "enter")
        assert "seed 9" in screen
        assert "Iteration 1 of 20" in screen
        assert "run: nemo-2.1-blend" in await user.press("shift+tab", "end")


async def test_a_run_beside_its_corpora_opens(demo):
    async with using(demo.parent) as user:
        assert "Iteration 1 of 200" in user.screen


async def test_two_runs_beside_a_corpus_are_offered_and_so_is_it():
    write_corpus("both/code", random_documents(0, 9))
    for name in "ab":
        Path("both", f"{name}.log").write_text(job(save=name) + lines(1, 5))
    async with using("both") as user:
        assert "Iteration 1 of 1,000" in await user.press("enter")
    async with using("both") as user:
        assert "1 corpus" in await user.press("down", "down", "enter")
        screen = await user.press("1")
        assert "Documents of code" in screen
        assert " tokens · uint16" in screen  # It was laid out while the view was hidden.


async def test_a_listed_run_that_cannot_be_read_is_reported_by_verify():
    Path("jobs").mkdir()
    for name in "ab":
        Path("jobs", f"{name}.log").write_text(job(save=name) + lines(1, 5))
    async with using("jobs") as user:
        assert "Choose a run in Datasets" in await user.press("escape")
        for log in Path("jobs").iterdir():
            log.unlink()
        assert "does not exist" in await user.press("v")


async def test_a_log_that_names_no_data_opens_on_its_timeline():
    row = " iteration {}/ 100 | consumed samples: {} | global batch size: 4 | lm loss: {} |\n"
    Path("rows.log").write_text("".join(row.format(n, 4 * n, 6 - n / 10) for n in range(11, 21)))
    async with using("rows.log") as user:
        assert "Timeline · iterations 11–20" in user.screen
        assert "loss 4.900" in user.screen
        assert "Press o" in user.screen
        assert "needs the run's settings" in await user.press("z")


async def test_a_caution_is_not_shown_as_a_contradiction():
    Path("a.log").write_text(job() + lines(1, 20) + job(20, seed=7) + lines(21, 30))
    async with using("a.log") as user:
        assert "⚠ From iteration 21 on" in user.screen
        assert "✗" not in "".join(user.screen.splitlines()[:3])
