"""Keys that are typed while a job's line or a window is still being read."""

from contextlib import asynccontextmanager
from threading import Event

import pytest

from batchlens.common.progress import report
from batchlens.errors import DataError
from batchlens_tui.app.actions import frames, runs
from driving import using
from support import cli, dump
from written_logs import OTHER_WEIGHTS, append, job, lines


@pytest.fixture
def log(here):
    return append(job(), lines(1, 80, {70: 9}), job(60, data_path=OTHER_WEIGHTS), lines(61, 90))


@asynccontextmanager
async def on_the_way_to_the_spike(log, monkeypatch, error=None):
    """Give the user, and a way to press s and more keys before the line has opened."""
    typed, open_run = Event(), runs.open_run

    def slowly(*arguments):
        typed.wait()
        report("Opening", 0, 1)
        if error:
            raise error
        return open_run(*arguments)

    async with using(log, size=(120, 40)) as user:
        monkeypatch.setattr(runs, "open_run", slowly)

        async def press(*keys):
            await user.pilot.press("s", *keys)
            typed.set()
            await user.settle()
            return user.screen

        yield user, press


async def test_they_act_on_the_place_that_is_reached(log, monkeypatch):
    async with on_the_way_to_the_spike(log, monkeypatch) as (_, press):
        await press("]", "m", *"quixotic", "enter")
    (mark,) = cli("marks", log, "--json").json["marks"]
    assert (mark["kind"], mark["job"], mark["iteration"]) == ("window", 1, 71)
    assert mark["note"] == "quixotic"


@pytest.mark.parametrize("keys", [["]", "escape"], ["]", "ctrl+c"], ["x"]])
async def test_a_key_that_cancels_does_not_wait(log, monkeypatch, keys):
    async with on_the_way_to_the_spike(log, monkeypatch) as (user, press):
        assert "Cancelled" in await press(*keys)
        assert user.app.state.place.iteration == 1


async def test_they_are_dropped_if_the_place_cannot_be_reached(log, monkeypatch):
    async with on_the_way_to_the_spike(log, monkeypatch, DataError("It is gone")) as (user, press):
        assert "It is gone" in await press("]")
        await user.press("j")
        assert user.app.state.place.iteration == 1


async def test_a_key_that_uses_the_window_waits_for_it_and_a_step_does_not(log, monkeypatch):
    window = dump(log, "--iteration 2")[1]
    typed, load_frame = Event(), frames.load_frame
    async with using(log) as user:
        monkeypatch.setattr(frames, "load_frame", lambda asked: typed.wait() and load_frame(asked))
        await user.pilot.press("]", "j", "y", "enter")
        assert (user.app.state.place.iteration, user.app.state.place.row) == (2, 1)
        typed.set()
        await user.settle()
        assert user.app.clipboard.endswith(f"--iteration 2 --sample {window['sample']}")
        assert user.app.state.document.number == window["documents"][0]["document"]
