"""A run of bare token files, in the app."""

import shutil

import pytest

from driving import using
from support import DATA
from written_olmo import Simulation, write_files

pytestmark = pytest.mark.usefixtures("here")
WIDE = (140, 40)


async def test_rows_follow_the_ranks_and_documents_follow_each_other():
    run = Simulation("run", write_files("data")).job(9, saves=(9,))
    async with using("run", size=WIDE) as user:
        assert "16 tokens ✓" in await user.press("j")
        window = user.app.state.frame.layout.shown.window
        assert window.tokens.tolist() == run.batches[1][1]
        await user.press("enter", "]")
        first = window.documents[0]
        assert user.app.state.document.number == first.document + len(first.corpus[first.document])


async def test_a_masked_window_is_shown_and_marked():
    async with using([DATA / "runs/olmo-ranks-filter-uint32"], size=WIDE) as user:
        assert "⟦masked⟧" in user.screen
        await user.wait_for("1 masked")


async def test_an_iteration_that_cannot_be_told_says_why():
    run = Simulation("run", write_files("data"), "olmo-core").job(9, saves=(4, 9))
    run.job(20, after=9, batch=12, saves=(20,))
    shutil.rmtree(run.checkpoint(9))
    async with using("run/step20", size=WIDE) as user:
        assert "Cannot tell what iteration 12 read" in await user.answer("g", "12")
