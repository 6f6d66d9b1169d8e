import math
import random
import re
from pathlib import Path

import numpy as np
import pytest
from textual import events

from batchlens_tui.app.model.chart import Axis, Series, plot
from batchlens_tui.app.model.tracks import GUTTER
from driving import using
from support import dump
from written_logs import LOG, OTHER_WEIGHTS, append, job, lines

pytestmark = pytest.mark.usefixtures("here")
SPIKE = 437
BRAILLE = "[\u2801-\u28ff]"


@pytest.fixture
def log(here):
    return append(job(), lines(1, 800, {SPIKE: 9}))


@pytest.fixture
def restarted(here):
    return append(job(), lines(1, 320), job(300, data_path=OTHER_WEIGHTS), lines(301, 600))


def in_view(screen):
    ends = re.search(r"Timeline · iterations ([\d,]+)–([\d,]+)", screen).groups()
    return tuple(int(end.replace(",", "")) for end in ends)


def pointed_at(screen):
    label = re.search(r"▲ ([\d,]+)", screen) or re.search(r"([\d,]+) ▲", screen)
    return int(label[1].replace(",", ""))


def top_row(screen):
    return next(row for row in screen.splitlines() if "┤" in row)


def test_a_slot_spans_the_values_of_the_iterations_whose_middles_it_holds():
    chance = random.Random(0)
    for _ in range(300):
        logged = {i: chance.random() for i in chance.sample(range(1, 300), chance.randint(1, 250))}
        series = Series.of(*map(np.array, zip(*sorted(logged.items()), strict=True)))
        first, count, slots = chance.randint(1, 320), chance.randint(1, 300), chance.randint(1, 90)
        axis, held = Axis(first, first + count - 1, slots), {}
        for i in sorted(set(logged) & set(range(first, first + count))):
            slot = max(s for s in range(slots) if 2 * s * count <= (2 * (i - first) + 1) * slots)
            assert axis.column(i) == slot
            held.setdefault(slot, []).append(logged[i])
        low, high = series.envelope(axis, slots)
        assert {s: (low[s], high[s]) for s in held} == {
            s: (min(v), max(v)) for s, v in held.items()
        }
        assert axis.columns_of(series.iterations) == list(held)


def test_an_axis_leads_from_a_column_to_an_iteration_and_back():
    for count in range(1, 60):
        for columns in range(1, 40):
            axis = Axis(7, 6 + count, columns)
            if count >= columns:
                assert all(axis.column(axis.iteration(c)) == c for c in range(columns))
            else:
                assert all(axis.iteration(axis.column(i)) == i for i in range(7, 7 + count))


@pytest.mark.parametrize("height", [1, 2, 9])
def test_one_high_value_reaches_the_top_in_its_own_column(height):
    chance = random.Random(height)
    for _ in range(200):
        count = chance.choice([30, 200, 50_000])
        values, at = np.full(count, 2.0), chance.randint(1, count)
        values[at - 1] = 5
        axis = Axis(chance.randint(1, at), chance.randint(at, count), chance.randint(20, 190))
        if axis.count > 1:
            drawn = plot(Series.of(np.arange(1, count + 1), values), axis, height)
            column = axis.column(at)
            assert drawn.glyphs[0][column] not in " ▁▂▃▄" or column in drawn.above


def test_an_early_spike_stands_clear_of_the_falling_loss():
    iterations = np.arange(1, 100_001)
    values = 2 + 9 * np.exp(-iterations / 3000)
    values[4999] = 8
    axis = Axis(1, 100_000, 100)
    top = plot(Series.of(iterations, values), axis, 10).glyphs[0]
    assert top[3:6].replace(" ", "") == top[axis.column(5000)]


async def test_a_spike_of_one_iteration_shows_at_every_zoom_and_under_the_cursor(log):
    async with using(log) as user:
        assert re.search(BRAILLE, top_row(await user.press("2")))
        screen = await user.press("s")
        assert "loss 9.000" in screen
        for _ in range(8):
            column = next(row.index("▲") for row in screen.splitlines() if "▲" in row)
            assert re.match(BRAILLE, top_row(screen)[column]), screen
            screen = await user.press("+")
        first, last = in_view(screen)
        assert last - first + 1 == 8


async def test_a_nan_is_marked_and_named():
    async with using(append(job(), lines(1, 800, {SPIKE: math.nan}))) as user:
        assert top_row(await user.press("2")).count("!") == 1
        screen = await user.answer("g", str(SPIKE))
        assert "loss NaN" in screen
        assert "!" in top_row(screen)


async def test_a_log_of_nothing_but_nan():
    async with using(append(job(), lines(1, 50, dict.fromkeys(range(51), math.nan)))) as user:
        assert "loss NaN" in await user.press("2", "+", "right")


async def test_zooming_and_panning(log):
    async with using(log) as user:
        assert in_view(await user.press("2")) == (1, 800)
        assert in_view(await user.press("+", "+")) == (1, 200)
        assert pointed_at(await user.press("j", "j", "j", "k")) == 3
        screen = await user.press(*["pagedown"] * 6)
        first, last = in_view(screen)
        assert 1 < first <= pointed_at(screen) <= last
        assert last - first + 1 == 200
        assert pointed_at(await user.press("end")) == 800
        assert in_view(await user.press("-", "-", "-")) == (1, 1000)
        assert pointed_at(await user.press("home", "left")) == 1


async def test_moving_by_columns_does_not_step_over_a_spike(log):
    async with using(log) as user:
        await user.press("2")
        await user.answer("g", str(SPIKE - 30))
        assert SPIKE in [pointed_at(await user.press("right")) for _ in range(4)]


async def test_the_mouse_points_and_zooms(log):
    async with using(log) as user:
        column = re.search(BRAILLE, top_row(await user.press("2"))).start()
        await user.pilot.click(offset=(column, 6))
        assert pointed_at(await user.press()) == SPIKE
        await user.pilot.click(offset=(GUTTER - 3, 6))
        assert pointed_at(await user.press()) == SPIKE
        user.app.post_message(events.MouseScrollUp(None, column, 6, 0, 0, 0, False, False, False))
        first, last = in_view(await user.press())
        assert last - first + 1 == round(800 / 1.5)
        assert pointed_at(user.screen) == SPIKE


async def test_a_marked_range_is_summed_up_and_triaged(log):
    async with using(log) as user:
        assert "marked 2–6" in await user.press("2", "j", "space", *"jjjj")
        assert re.search(r"\b40\b", await user.press("i")), user.screen
        await user.press("escape", "z")
        assert user.app.state.suspects.span == (2, 6)


async def test_escape_drops_the_mark_and_stays(log):
    async with using(log) as user:
        screen = await user.press("2", "space", "j", "escape")
        assert "marked" not in screen
        assert pointed_at(screen) == 2


async def test_enter_opens_the_batch_and_backspace_returns(log):
    async with using(log) as user:
        before = await user.press("2", "+", "pagedown", "j")
        iteration = pointed_at(before)
        screen = await user.press("enter")
        assert f"Iteration {iteration} of" in screen
        assert f"Sample {8 * (iteration - 1):,} " in screen
        assert await user.press("backspace") == before


async def test_g_goes_to_the_last_logged_iteration(log):
    async with using(log) as user:
        assert "Iteration 800 of" in await user.press("G")
        assert pointed_at(await user.press("backspace", "2", "G")) == 800


async def test_without_a_log_the_settings_give_the_tracks():
    flags = (
        "--data-path 3 corpora/web 1 corpora/code --trainer megatron --split 1 --seq-length 32 "
        "--global-batch-size 8 --train-iters 60"
    )
    async with using(flags) as user:
        screen = await user.press("2")
        for text in "iterations 1–60", "batch 8", "mixture ┤", "web 75%", "would add the loss":
            assert text in screen
        assert "Iteration 60 of" in await user.press("end", "enter")


async def test_a_bare_corpus_has_no_timeline_and_no_key_minds():
    async with using("corpora/web") as user:
        screen = await user.press("2", "+", "-", "j", "right", "end", "space", "i", "enter")
        assert "A timeline needs a training log" in screen


async def test_a_log_with_no_settings_still_has_its_curve():
    async with using(append(lines(1, 800, {SPIKE: 9}))) as user:
        if user.app.screen is not user.app.browser:
            await user.press("escape")
        assert "loss 9.000" in await user.press("2", "s", "+")
        assert pointed_at(await user.press("G")) == 800
        for key in "enter", "i", "z":
            await user.press("space", "k", key)
            assert re.search("press o|Nothing is open", user.screen, re.I), user.screen


async def test_the_weights_change_with_the_order(restarted):
    async with using(restarted, size=(120, 35)) as user:
        assert re.search(r"web .* 75%", await user.answer("g", "300"))
        assert re.search(r"web .* 40%", await user.press("]"))
        assert re.search(r"web .* 75%", await user.press("backspace"))
        assert "web 75%" in await user.press("2")
        assert "web 40%" in await user.press("end")
        assert "restart at 301" in await user.answer("g", "301")


async def test_a_range_across_a_restart_is_triaged_in_both_orders(restarted):
    async with using(restarted) as user:
        await user.press("2")
        await user.answer("g", "298")
        assert re.search(r"\b48\b", await user.press("space", *"jjjjj", "i")), user.screen
        await user.press("escape", "z")
        assert user.app.state.suspects.span == (298, 303)
        assert re.search(r"\b48\b", await user.press("z")), user.screen


@pytest.mark.parametrize("most_hits", [2, 2000])
async def test_a_search_goes_over_a_restart_both_ways(restarted, most_hits, monkeypatch):
    monkeypatch.setattr("batchlens_tui.app.model.finder._MOST_HITS", most_hits)
    rows = dump(LOG, "--range 1 600")
    reads = [(r["iteration"], r["sample"]) for r in rows for token in r["tokens"] if token == 77]
    before = [read for read in reads if read[0] <= 300][-1]
    after = next(read for read in reads if read[0] > 300)

    def shown():
        return user.app.state.place.iteration, user.app.state.frame.sample

    async with using(restarted) as user:
        await user.answer("g", "301")
        await user.answer("/", "77")
        assert shown() == after
        await user.press("N")
        assert shown() == before
        await user.press("n")
        assert shown() == after


async def test_enter_after_a_restart_opens_the_later_order(restarted):
    async with using(restarted) as user:
        await user.press("2", "end", "enter")
        window = user.app.state.frame.layout.shown.window
        assert window.tokens.tolist() == dump(LOG, "--iteration 600")[0]["tokens"]


async def test_the_valid_stream_shows_the_validation_loss(log):
    async with using(log, size=(120, 35)) as user:
        await user.answer("g", "300")
        screen = await user.press("shift+tab", "j", "j", "j", "enter")
        assert "Evaluation of valid after iteration 300" in screen
        assert "loss 2.300" in screen
        assert top_row(screen).split("┤")[0].split()[-1].startswith("2.8")


async def test_a_mixture_of_one_row_shows_its_largest_corpus():
    Path("mixed.log").write_text(
        job() + lines(1, 20) + job(20, data_path=OTHER_WEIGHTS) + lines(21, 300)
    )
    async with using("mixed.log") as user:
        await user.press("2", "G")
        strips = user.app.screen._compositor.render_strips()
        track = next(strip for strip in strips if "mixture" in strip.text)
        legend = next(strip for strip in strips if "■ code" in strip.text)
        code = next(piece.style.color for piece in legend if "■" in piece.text)
        cell = max(track, key=lambda piece: len(piece.text)).style
        assert code.number in (cell.color.number, cell.bgcolor.number)
