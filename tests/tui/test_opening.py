"""Opening checkpoints, event files and the folders that hold them."""

import pytest

from driving import using
from support import DATA, windows

pytestmark = pytest.mark.usefixtures("here")
RUNS = DATA / "runs"


async def test_a_checkpoint_opens_at_its_iteration():
    async with using(RUNS / "checkpoint-0.19-dist") as user:
        assert "Iteration 28 of 28" in user.screen
        shown = user.app.state.frame.layout.shown.window.tokens.tolist()
        assert shown == windows(RUNS / "checkpoint-0.19-dist", "--iteration 28")[0]


async def test_nemos_step_stands_beside_the_iteration():
    async with using(RUNS / "nemo-2.4-defaults", size=(120, 35)) as user:
        assert "Iteration 5 of 23 · global_step 4" in await user.answer("g", "5")


async def test_a_folder_of_runs_offers_them():
    async with using(RUNS, size=(120, 35)) as user:
        assert "bridge-0.6-blend       1 log, 1 TensorBoard folder, 1 checkpoint" in user.screen
        screen = await user.press(*"events", "enter")
        assert ("seed 9" in screen, "Iteration 1 of 20" in screen) == (True, True)
        assert "run: nemo-2.1-blend" in await user.press("shift+tab", "end")


async def test_a_run_beside_its_corpora_is_offered_and_so_are_they(demo):
    async with using(demo.parent) as user:
        assert "Iteration 1 of 200" in await user.press("enter")
    async with using(demo.parent) as user:
        assert "3 corpora" in await user.press("down", "enter")
        assert "Documents of code" in await user.press("1")
