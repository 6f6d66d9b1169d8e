"""The settings form: picking the trainer, mending a refused setting, and comparing."""

import re
import threading

import pytest

from batchlens.common.progress import report
from batchlens.config.settings import DATA_PATH, SEED
from batchlens.trainers.registry import NAMES
from batchlens_tui.app.actions import comparison
from batchlens_tui.app.model.form import FIELDS
from driving import using
from support import cli
from written_logs import append, job, lines

pytestmark = pytest.mark.usefixtures("here")
RUN = (
    "corpora/web --trainer megatron --split 8,1,1 --seq-length 64 --micro-batch-size 2 "
    "--global-batch-size 8 --train-iters 60 --seed 5"
)
TO_THE_SEED = ("o", "tab", "ctrl+u")


def field(screen, name):
    """Return the words that stand after a field's name."""
    return re.search(rf"│ {name}  (.*?)│", screen)[1].split()


def picked(screen):
    return re.search(r"▸(\S+)", screen)[1]


async def test_the_trainer_is_picked_with_the_arrows():
    async with using(RUN) as user:
        await user.press("o", "backspace")
        assert [picked(await user.press("right")) for _ in NAMES] == list(NAMES)
        assert picked(await user.press("right")) == "unset"
        assert picked(await user.press("left")) == NAMES[-1]


async def test_the_trainer_is_picked_by_its_letters():
    async with using(RUN) as user:
        assert picked(await user.press("o", "b")) == "bigscience"
        assert picked(await user.press("7")) == "bigscience"
        assert picked(await user.press("m")) == "megatron"
        assert picked(await user.press("m")) != "megatron"
        for name in NAMES:
            assert picked(await user.press("tab", "shift+tab", *name)) == name


async def test_a_click_picks_the_trainer_and_enter_opens_the_run():
    async with using(RUN) as user:
        lines = (await user.press("o")).splitlines()
        y = next(y for y, line in enumerate(lines) if "megatron-legacy" in line)
        await user.pilot.click(offset=(lines[y].index("megatron-legacy"), y))
        await user.press("enter")
        assert user.app.state.workspace.run.plan.trainer == "megatron-legacy"


@pytest.mark.parametrize(
    ("flag", "name", "word"),
    [
        ("--seed many", "seed", "many"),
        ("--trainer-version 99", "trainer version", "99"),
        ("--split a,b", "split", "a,b"),
        ("--trainer nobody", "trainer", "nobody"),
    ],
)
async def test_a_refused_flag_leaves_the_values_of_the_log_in_the_form(flag, name, word, demo):
    logged = re.search(r"seq_length \.+ (\d+)", demo.read_text())[1]
    async with using(demo, flag) as user:
        screen = await user.press("o")
        assert field(screen, "seq length") == [logged, "train.log"]
        assert word == (picked(screen) if name == "trainer" else field(screen, name)[0])


async def test_a_refused_flag_can_be_mended(demo):
    async with using(demo, "--seed many") as user:
        assert "--seed" in await user.press("o")
        assert "Iteration 1 " in await user.press("tab", "ctrl+u", "7", "enter")


async def test_the_flags_stay_when_a_source_cannot_be_read():
    async with using("absent.log --seed 3") as user:
        assert field(await user.press("o"), "seed") == ["3", "flag"]


async def test_a_refused_edit_comes_back_with_every_value(demo):
    async with using(demo) as user:
        before = await user.press("o")
        screen = await user.press(*["up"] * 6, "9", "9", "enter")
        assert "--trainer-version 99 is not known" in screen
        assert field(screen, "trainer version") == ["99", "edited"]
        for name in "seed", "seq length", "split", "data path":
            assert field(screen, name) == field(before, name)


async def test_a_missing_corpus_refuses_only_an_edit_that_names_it():
    async with using(RUN.replace("corpora/web", "--data-path 1 corpora/web 1 gone")) as user:
        await user.press(*TO_THE_SEED, "7", "enter")
        assert user.app.state.workspace.run.config[SEED] == 7
    async with using(RUN) as user:
        await user.press("o", *["tab"] * FIELDS.index(DATA_PATH), "ctrl+u", *"gone", "enter")
        assert field(user.screen, "data path") == ["gone", "edited"]


async def test_the_form_fits_a_small_screen_with_a_problem_and_hides_the_rest():
    async with using(RUN) as user:
        screen = await user.press(*TO_THE_SEED, "x", "enter")
        assert "--seed" in screen
        for setting in FIELDS:
            assert f"│ {setting.name.replace('_', ' ')} " in screen
        assert "Ctrl+T compares" in screen
        assert "quit" not in screen


@pytest.mark.parametrize(
    ("keys", "change"),
    [(["tab", "6"], "--seed 6"), (["tab"] * 7 + ["4"], "--micro-batch-size 4")],
)
async def test_comparing_tells_what_the_command_tells_and_keeps_the_edits(keys, change):
    first = cli("compare", RUN, "--json --to", change).json["first_difference"]
    flag, value = change.split()
    async with using(RUN) as user:
        run = user.app.state.workspace.run
        await user.press("o")
        screen = await user.press(*keys, "ctrl+t")
        assert ("Same order" if first is None else f"first differ at sample {first} ") in screen
        assert re.search(rf"{flag}: \d → {value}", screen)
        assert field(await user.press("escape"), flag[2:].replace("-", " ")) == [value, "edited"]
        assert user.app.state.workspace.run is run
        assert "Run settings" not in await user.press("enter")
        assert change in " ".join(user.app.state.arguments.words)


async def test_the_form_has_the_settings_of_the_job_in_view():
    log = append(job(), lines(1, 20), job(20, seed=7), lines(21, 30))
    for iteration, seed in ("5", "42"), ("25", "7"):
        async with using(log) as user:
            await user.answer("g", iteration)
            assert field(await user.press("o"), "seed")[0] == seed


async def test_what_cannot_be_compared_is_said_in_the_form():
    async with using(RUN) as user:
        assert "Change a setting first" in await user.press("o", "ctrl+t")
        screen = await user.press(*["up"] * 6, "9", "9", "ctrl+t")
        assert "--trainer-version 99 is not known" in screen
        assert field(screen, "trainer version") == ["99", "edited"]


async def test_a_corpus_alone_has_no_order_to_compare():
    async with using("corpora/web") as user:
        assert "ompar" not in await user.press("o", "ctrl+t")


async def test_escape_cancels_a_comparison_and_keeps_the_form(monkeypatch):
    started = threading.Event()

    def endless(*_):
        while True:
            started.set()
            report("Comparing", 1, 2)

    monkeypatch.setattr(comparison, "compare_with_changes", endless)
    async with using(RUN) as user:
        await user.pilot.press(*TO_THE_SEED, "6", "ctrl+t")
        while not started.is_set():
            await user.pilot.pause(0.01)
        screen = await user.press("escape")
        assert "Cancelled" in screen
        assert field(screen, "seed") == ["6", "edited"]
