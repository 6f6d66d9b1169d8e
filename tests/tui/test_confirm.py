import re

import pytest

from batchlens.analysis.confirm import cost
from driving import using
from followed_runs import header, lines, losses, write_corpora, write_log


@pytest.fixture(autouse=True)
def corpora(here):
    write_corpora()


def first_line(screen):
    return screen.splitlines()[0]


async def test_enter_in_the_header_draws_what_confirmed_the_order():
    async with using(write_log(header(), lines(losses(300)))) as user:
        assert "✓ the loss confirms the order" in first_line(user.screen)
        screen = await user.press("shift+tab", "shift+tab", "enter")
        assert "━ logged  ━ predicted" in screen
        assert len(re.findall("[⠁-⣿]", screen)) > 100


async def test_a_loss_that_does_not_follow_gets_a_warning_and_a_better_order():
    log = write_log(header(), lines(losses(300, flags="--consumed-train-samples 8")))
    async with using(log) as user:
        assert "✗ the loss does not follow" in first_line(user.screen)
        assert "--consumed-train-samples 8" in await user.press("A")


async def test_slow_orders_wait_to_be_asked(monkeypatch):
    monkeypatch.setattr(cost, "_SLOW_ENTRIES", -1)
    async with using(write_log(header(), lines(losses(300)))) as user:
        assert "the settings agree" in first_line(user.screen)
        assert "The loss confirms the order" in await user.press("A")
        assert "the loss confirms the order" in first_line(await user.press("q"))
