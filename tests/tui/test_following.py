import re

import pytest

import written_events as events
from batchlens.sources.logs.follower import LogFollower
from batchlens.sources.logs.job_reader import FileReader
from batchlens_tui.app.actions import follow
from driving import using
from support import dump
from written_logs import FATAL, LOG, OTHER_WEIGHTS, append, job, lines


@pytest.fixture(autouse=True)
def log(here, monkeypatch):
    monkeypatch.setattr("batchlens_tui.app.application._SECONDS_BETWEEN_POLLS", 3600)
    return append(job(), lines(1, 200))


async def gaining(user, *parts):
    if parts:
        append(*parts)
    follow.poll(user.app.actions)
    return await user.press()


def shown(user):
    return user.app.state.frame.layout.shown.window.tokens.tolist()


async def test_the_batch_keeps_up_with_the_log():
    async with using(LOG) as user:
        assert "Iteration 200 of" in await user.press("F")
        assert re.search(r"live \d+ s", user.screen)
        assert "Iteration 203 of" in await gaining(user, lines(201, 203))
        assert "Iteration 1 of" in await user.press("backspace")
        assert "live" not in await user.press("F")


async def test_the_timeline_keeps_up_with_the_log():
    async with using(LOG) as user:
        await user.press("2", "F")
        assert "iterations 1–260" in await gaining(user, lines(201, 260))
        await user.press("+")
        assert re.search("▲ 500|500 ▲", await gaining(user, lines(261, 500)))


async def test_who_has_moved_away_is_left_there():
    async with using(LOG) as user:
        await user.press("F", "[")
        assert "Iteration 199 of" in await gaining(user, lines(201, 203))
        assert "Iteration 203 of" in await user.press("G")


async def test_a_line_that_is_no_iteration_leaves_the_selection():
    async with using(LOG) as user:
        await user.press("F", "j", "j")
        assert f"Sample {199 * 8 + 2:,} " in await gaining(user, "some chatter\n")


async def test_a_half_written_line_waits_for_its_end():
    line = lines(201, 201, {201: 2.004})
    cut = line.index("2.004") + 3
    async with using(LOG) as user:
        await user.press("F")
        assert "Iteration 200 of" in await gaining(user, line[:cut])
        assert "Iteration 201 of" in await gaining(user, line[cut:])
        assert "loss 2.004" in user.screen


@pytest.mark.parametrize("rotate", [lambda: LOG.rename("train.log.1"), lambda: LOG.write_text("")])
async def test_rotation_keeps_what_was_read(rotate):
    async with using(LOG) as user:
        await user.press("2", "F")
        rotate()
        assert "live" in await gaining(user)
        assert "iterations 1–205" in await gaining(user, lines(201, 205))


async def test_a_new_job_is_announced_and_read_in_its_own_order():
    async with using(LOG) as user:
        await user.press("F")
        await gaining(user, job(150, data_path=OTHER_WEIGHTS))
        assert "A new job begins at iteration 151" in await gaining(user, lines(151, 155))
        assert "Iteration 155 of" in user.screen
        assert shown(user) == dump(LOG, "--iteration 155")[0]["tokens"]
        assert "Iteration 157 of" in await gaining(user, lines(156, 157))


async def test_a_job_that_has_not_trained_yet_is_followed_from_its_first_line():
    LOG.write_text(job())
    async with using(LOG) as user:
        await user.press("F")
        assert "Iteration 5 of" in await gaining(user, lines(1, 5))


async def test_a_log_with_no_settings_is_followed_on_the_timeline():
    LOG.write_text(lines(1, 200))
    async with using(LOG) as user:
        if user.app.screen is not user.app.browser:
            await user.press("escape")
        await user.press("2", "F")
        assert "230 ▲" in await gaining(user, lines(201, 230))


async def test_a_new_spike_is_announced_once():
    async with using(LOG) as user:
        await user.press("F")
        screen = await gaining(user, lines(201, 220, {210: 9}))
        assert "A new spike starts at iteration 210" in screen
        await user.press("j")
        assert "new spike" not in await gaining(user, lines(221, 230))
        assert "Iteration 210 of" in await user.press("S")


async def test_a_spike_in_the_last_line_rings_once_and_is_triaged(monkeypatch):
    async with using(LOG) as user:
        written = []
        monkeypatch.setattr(user.app._driver, "write", written.append)
        monkeypatch.setattr(user.app, "bell", lambda: written.append("bell"))
        await user.press("F")
        assert "A new spike starts at iteration 201" in await gaining(
            user, lines(201, 201, {201: 9})
        )
        assert "Iteration 202 of" in await gaining(user, lines(202, 202, {202: 11}))
        assert written.count("bell") == 1
        assert "\x1b]2;train.log: spike at 201\x1b\\" in "".join(written)
        assert "Triage of iterations" in await user.press("L")


async def test_a_new_failure_is_announced():
    async with using(LOG) as user:
        await user.press("F")
        assert re.search("New: .* at 206. Press !", await gaining(user, lines(201, 205), FATAL))
        assert "rank:2: 2 of 8" in await user.press("!")


async def test_a_failure_that_a_new_job_has_got_over_offers_no_key():
    async with using(LOG) as user:
        await user.press("F")
        screen = await gaining(user, FATAL, job(200), lines(201, 205))
        assert "New: " in screen
        assert "Press !" not in screen


async def test_a_log_that_ends_in_a_failure_offers_that_ranks_windows():
    async with using(append(FATAL), size=(120, 35)) as user:
        assert "at iteration 201. Press !" in user.screen
        assert "Iteration 201 of 1,000 · rank:2: 2 of 8" in await user.press("!")
        # Each rank takes its micro-batch of two in turn.
        assert f"Sample {200 * 8 + 2 * 2:,} " in user.screen
        assert f"Sample {200 * 8 + 2 * 2 + 1:,} " in await user.press("j")


async def test_there_may_be_no_failure_and_no_log():
    async with using("corpora/web") as user:
        assert "There is no log to follow" in await user.press("F")
        assert "does not end in a failure" in await user.press("!")


async def test_only_what_was_added_is_read(monkeypatch):
    fed, feed = [], FileReader.feed
    added = [lines(201, 203), job(200) + lines(201, 202), lines(203, 204)]
    async with using(LOG) as user:
        monkeypatch.setattr(FileReader, "feed", lambda r, text: (fed.append(text), feed(r, text)))
        await user.press("F")
        for text in added:
            await gaining(user, text)
        assert sum(map(len, fed)) == sum(map(len, added))


async def test_nothing_is_polled_unless_following(monkeypatch):
    polls = []
    monkeypatch.setattr(LogFollower, "poll", lambda follower: polls.append(follower))
    async with using(LOG) as user:
        await gaining(user, lines(201, 203))
        assert not polls
        await user.press("F")
        await user.press("F")
        await gaining(user)
        assert len(polls) == 1


@pytest.mark.parametrize("sources", [[], [LOG]], ids=["alone", "with the log"])
async def test_event_files_are_followed_into_a_new_job(sources):
    events.append(1, events.arguments(), events.steps(1, 200))
    async with using(events.FOLDER, *sources) as user:
        assert "Iteration 200 of" in await user.press("F")
        events.append(1, events.steps(201, 203))
        assert "Iteration 203 of" in await gaining(user)
        events.append(2, events.arguments(203), events.steps(204, 210))
        assert "Iteration 210 of" in await gaining(user, job(203), lines(204, 205))
