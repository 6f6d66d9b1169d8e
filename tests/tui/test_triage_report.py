import pytest

from driving import using
from support import cli

pytestmark = pytest.mark.usefixtures("here")


async def test_the_markdown_leaves_out_an_unticked_suspect(demo):
    worst = f"sample {cli('triage --json', demo).json['suspects'][0]['sample']},"
    async with using(demo, size=(132, 38)) as user:
        for key in "szzy":
            await user.press(key)
        assert worst in user.app.clipboard
        await user.press("space", "y")
        assert worst not in user.app.clipboard
        assert "left out from here on: 1 odd window" in user.app.clipboard


async def test_the_report_names_a_cause_that_is_not_the_data(demo):
    async with using(demo, size=(132, 38)) as user:
        for key in "sszz":
            await user.press(key)
        assert "The learning rate jumped" in user.screen
