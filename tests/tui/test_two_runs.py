"""Attempts and runs side by side, and the timeline's tracks."""

import re
from pathlib import Path

import pytest

from driving import using
from support import dump, windows
from written_logs import OTHER_WEIGHTS, job, lines


def written(name, *parts):
    Path(name).mkdir()
    Path(name, "train.log").write_text("".join(parts))
    return f"{name}/train.log"


@pytest.fixture
def base(here):
    return written("base", job(lr=0.1), lines(1, 200))


def shown(user):
    return user.app.state.frame.layout.shown.window.tokens.tolist()


async def test_two_runs_are_drawn_together_and_swapped_in_place(base):
    higher = dict.fromkeys(range(1, 151), 2.5)
    other = written("code", job(data_path=OTHER_WEIGHTS, lr=0.2), lines(1, 150, higher))
    async with using(base, other=(other,), size=(110, 30)) as user:
        assert "against code · code 25% → 60% · web 75% → 40% · lr 0.1 → 0.2" in user.screen
        assert "loss 2.000 · code 2.500 · diff -0.500" in await user.answer("g", "40")
        ours, theirs = windows(base, "--iteration 40"), windows(other, "--iteration 40")
        shared = sum(window in theirs for window in ours)
        assert f"it read {shared} of these 8 windows" in await user.press("1", "j")
        assert "against base" in await user.press("=")
        assert shown(user) == theirs[1]
        assert "code 60% → 25%" in await user.press("C")
        await user.press("q", "=")
        assert shown(user) == ours[1]


async def test_runs_with_other_batch_sizes_are_lined_up_by_tokens(base):
    other = ("--global-batch-size", "16", "--train-iters", "500")
    async with using(base, other=other) as user:
        assert "tokens 0–" in user.screen
        await user.answer("g", "40")
        assert "it read these windows among 16" in await user.press("1")
        assert "Iteration 20 of" in await user.press("=")


async def test_a_second_run_that_cannot_be_opened_leaves_the_first(base):
    async with using(base, other=("--seq-length", "many")) as user:
        assert "The run after --to cannot be opened" in user.screen
        assert "Iteration 2 of" in await user.press("]")


async def test_the_jobs_are_a_tree_and_a_rolled_back_one_is_drawn(here):
    first = job(), lines(1, 150, {140: 9})
    retries = job(100, seed=5), lines(101, 110), job(100, data_path=OTHER_WEIGHTS), lines(101, 120)
    saved = "  successfully saved checkpoint at iteration 100 to checkpoints\n"
    async with using(written("run", *first, saved, *retries)) as user:
        screen = await user.press("2")
        assert "iterations 1–150" in screen
        assert "9.0 ┤" in screen
        screen = await user.press("J")
        assert re.search(r"● 1 .*\n.*├─○ 2 .*\n.*seed 42 → 5.*\n.*● 3 .*\n.*code 25% → 60%", screen)


async def test_only_tracks_that_change_take_rows_and_a_search_adds_its_reads(here):
    text = job()
    for at in range(1, 201):
        text += (
            f" iteration {at}/ 1000 | consumed samples: {8 * at} | elapsed time per iteration (ms):"
            f" {900 + at} | learning rate: {at}E-06 | lm loss: {2 + 90 / at} | grad norm: 0.5 |\n"
            f"  successfully saved checkpoint at iteration {at} to checkpoints\n"
        )
    log = written("run", text)
    ids = windows(log, "--iteration 3")[0][4:6]
    held = [record["tokens"] for record in dump(log, "--range 1 200")]
    reads = sum(w[at : at + 2] == ids for w in held for at in range(len(w)))
    async with using(log, size=(110, 24)) as user:
        await user.answer("/", f"ids:{ids[0]} {ids[1]}")
        screen = await user.press("2", "G")
        assert re.findall(r"([a-z]+) ┤", screen) == ["lr", "step", "events"]
        assert re.search(f"read {reads} times? .* lr 2.00e-4 · step 1.100 s", screen)
        assert re.search("↑.* up to 92.000", screen)
        assert re.search("events ┤.*·.*/", screen)
