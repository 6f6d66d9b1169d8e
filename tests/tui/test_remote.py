"""The app on data that is on servers."""

from threading import Event

import pytest

from driving import User, make_app, using
from range_server import RangeServer
from stand_in_hub import StandInHub, batch_of, text_of
from support import write_corpus

pytestmark = pytest.mark.usefixtures("here")
DEDUPED = "pile-deduped-pythia-preshuffled"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with StandInHub() as started:
        monkeypatch.setenv("HF_ENDPOINT", started.url)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        yield started


def opening_of(iteration):
    return text_of(batch_of(DEDUPED, iteration)[0, :5]).strip()


async def test_from_an_empty_folder_to_a_step_of_pythia(hub, tmp_path):
    (tmp_path / "empty").mkdir()
    async with using("empty") as user:
        assert "demo" in user.screen
        assert not hub.requests
        assert "hold no EOD" in await user.press(*"410m-d", "enter")
        assert len(hub.requests) + len(hub.files.requests) <= 10
        hub.requests.clear()
        hub.files.requests.clear()
        screen = await user.answer("g", "step1000")
        assert "Iteration 1,000 of 143,000 · step1000" in screen
        assert opening_of(1000) in screen
        assert hub.files.bytes_asked() == 4_196_352
        assert len(hub.requests) + len(hub.files.requests) <= 6
        assert "has read nothing" in await user.answer("g", "step0")


async def test_a_large_fetch_waits_for_a_yes(hub):
    async with using("pythia-70m-deduped") as user:
        scanning = Event()
        await user.pilot.press("/", *"ids:7 8 9", "enter")
        await user.wait_for("Searching fetches up to 600 GB")
        assert hub.files.bytes_asked() < 30_000_000
        hub.files.fault = lambda _: scanning.set() or "no-answer"
        assert "Cancelled" in await user.press("escape")
        assert not scanning.is_set()
        await user.pilot.press("/", "ctrl+u", *"ids:7 8 9", "enter")
        await user.wait_for("Searching fetches up to 600 GB")
        await user.pilot.press("y", "enter")
        while not scanning.is_set():
            await user.pilot.pause(0.02)
        assert "Cancelled" in await user.press("escape")


async def test_a_window_that_gets_no_answer_is_cancelled_and_a_refusal_is_shown(hub):
    async with using("pythia-70m-deduped") as user:
        hub.fault = lambda _: "no-answer"
        await user.pilot.press("]")
        await user.wait_for("Fetching document-00000")
        assert "Cancelled" in await user.press("escape")
        hub.fault = lambda _: 401
        hub.requests.clear()
        assert "refused access (401)" in await user.press("]")
        assert len(hub.requests) == 1
        hub.fault = lambda _: None
        assert opening_of(4) in await user.press("]")


async def test_the_selected_window_comes_before_the_other_rows(tmp_path):
    write_corpus("served/web", [[number] * 20_000 for number in range(1, 9)])
    flags = "--trainer megatron --seq-length 16 --global-batch-size 8 --train-iters 9 --eod-id 0"
    with RangeServer(tmp_path / "served") as server:
        others_may_come = Event()

        def hold_all_but_the_first(request):
            reads = [each for each in server.requests if each.span and each.path.endswith(".bin")]
            if request in reads[1:]:
                others_may_come.wait()

        server.fault = hold_all_but_the_first
        app = make_app(flags, f"--split 1,0,0 --eval-iters 0 --data-path {server.url}/web")
        async with app.run_test(size=(120, 35)) as pilot:
            user = User(pilot)
            await user.wait_for(r"Sample 0 ")
            assert app.state.frame.layout
            assert app.state.frame.unread == list(range(1, 8))
            others_may_come.set()
            await user.settle()
            assert app.state.frame.unread == []
