import os
import random
import re
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from textual import events
from textual.keys import _character_to_key
from textual.widgets import Input

from batchlens import open_run
from batchlens.analysis.verify import Verification
from batchlens.common.progress import report
from batchlens.order import builder
from batchlens.sources.logs import log_file
from batchlens_tui.app.actions import verify
from batchlens_tui.app.state import Start
from driving import User, make_app, using
from support import (
    CORPORA,
    DATA,
    case,
    cli,
    dump,
    random_documents,
    read_corpus,
    windows,
    write_corpus,
)

pytestmark = pytest.mark.usefixtures("here")
RUN = (
    "corpora/web --trainer megatron --split 8,1,1 --seq-length 64 --micro-batch-size 2 "
    "--global-batch-size 8 --train-iters 60 --eval-iters 1 --eval-interval 20"
)


def shown(user):
    return user.app.state.frame.layout.shown.window.tokens.tolist()


async def test_going_places():
    async with using(RUN) as user:
        for typed, iteration, sample in (
            ("37", 37, 288),
            ("s101", 13, 101),
            ("t6.4k", 13, 99),
            ("50%", 30, 232),
        ):
            screen = await user.answer("g", typed)
            assert f"Iteration {iteration} of 60" in screen
            assert f"Sample {sample} · 65 tokens ✓" in screen
            assert [shown(user)] == windows(RUN, "--sample", sample)
        assert "from 1 to 60" in await user.answer("g", "61")
        assert "is not an iteration" in await user.answer("g", "[/b]")
        assert "Sample 239 " in await user.press("end")
        assert "Iteration 31 " in await user.press("j")
        assert "Sample 232 " in await user.press("[")


async def test_a_held_key_ends_on_the_right_sample():
    async with using(RUN) as user:
        await user.press(*"]" * 30, *"j" * 21)
        assert [shown(user)] == windows(RUN, "--sample 261")


async def test_a_build_shows_progress_and_can_be_cancelled(monkeypatch):
    real, started = builder.Build.run, threading.Event()

    def endless(*_):
        while True:
            started.set()
            report("Shuffling for ever", 1, 2)

    async with using("corpora") as user:
        monkeypatch.setattr(builder.Build, "run", endless)
        await user.press("o")
        await user.pilot.press(*"neox", "tab", "tab", "8", "tab", "9", "tab", "4", "enter")
        await user.wait_for("Shuffling for ever 50%")
        assert "Cancelled" in await user.press("x")
        monkeypatch.setattr(builder.Build, "run", real)
        assert "Iteration 2 of 9" in await user.press("]")
        assert [shown(user)] == windows(
            "corpora/code --trainer neox --seq-length 8 --train-iters 9 --global-batch-size 4 "
            "--sample 4"
        )


async def test_streams_and_corpora_in_the_datasets_panel():
    async with using(RUN) as user:
        assert "Documents of web" in await user.press("shift+tab", "j", "enter")
        assert shown(user) == read_corpus(CORPORA / "web")[0]
        assert "valid after iteration 20" in await user.press("shift+tab", "j", "enter")
        assert "after iteration 40" in await user.press("]")
        assert shown(user) == windows(RUN, "--stream valid --iteration 40")[0]


async def test_the_three_layouts_and_marks():
    write_corpus("a", [[11, 12, 0], [13, 14, 15, 16]] * 9)
    async with using(
        "a --trainer neox --split 1 --seq-length 14 --global-batch-size 1 --train-iters 2 "
        "--eod-id 0 --eod-mask-loss",
        size=(100, 50),
    ) as user:
        (record,) = dump(
            "a --trainer neox --split 1 --seq-length 14 --global-batch-size 1 --train-iters 2 "
            "--sample 0"
        )
        assert f"{record['tokens'].count(0)} EOD" in user.screen
        assert all(
            f"a, document {span['document']}, " in user.screen for span in record["documents"]
        )
        assert "EOD 1 of" in await user.press("e")
        assert "· tokens" in await user.press("t")
        assert (await user.press("t")).count("no loss") == record["tokens"][:-1].count(0)


async def test_bad_input_shows_in_place_and_the_app_goes_on():
    shutil.copytree(CORPORA / "sharded", "s", ignore=shutil.ignore_patterns("*00001-of*"))
    async with using("s/document --trainer preshuffled --global-batch-size 4") as user:
        assert "Iteration 1 of 6 · step 0" in user.screen
        assert "document-00001-of-00003.bin is needed" in await user.answer("g", "3")
        assert "Sample 16 · 2049 tokens" in await user.answer("g", "5")
    async with using(RUN, "--iterations-to-skip 2") as user:
        assert "was skipped" in await user.press("]")
    async with using(RUN, "--data-path gone") as user:
        assert "gone.idx does not exist" in user.screen


async def test_the_app_asks_for_the_trainer():
    async with using(RUN.replace("--trainer megatron", "")) as user:
        assert "Which trainer" in user.screen
        assert "Sample 0 " in await user.press(*"megatron", "enter")
        assert "megatron 0.19 (assumed)" in await user.press("a")


async def test_hostile_text_and_names_stay_text(demo):
    by_bytes = {
        content: token for token, content in enumerate(open_run(demo).text.vocabulary.table)
    }
    text = "[/b] x[i] \x1b[2J\u202e日本"
    write_corpus("in/[red]\x1b", [[by_bytes[bytes([byte])] for byte in text.encode()] + [3000]])
    async with using("in --tokenizer", demo.parent) as user:
        assert r"[/b] x[i] \x1b[2J\u202e日本⟦id 3000⟧" in await user.press("1")
        for keys in ("t", "t", "enter", "3", "1", "v", "q", "o"):
            assert "\x1b" not in await user.press(keys)
        assert r"[red]\x1b" in await user.press("escape")


async def test_spike_then_zoom_lands_on_the_junk(demo):
    answer = cli("triage --json", demo).json
    async with using(demo) as user:
        assert f"Iteration {answer['iteration_range'][0] + 10} " in await user.press("s")
        for key, suspect in zip("zn", answer["suspects"], strict=False):
            screen = await user.press(key)
            assert f"Sample {suspect['sample']:,} " in screen
            assert suspect["reasons"][0]["message"][:40] in screen
        assert "most unusual first" not in await user.press("u")
        assert answer["skip_flag"] in await user.press("z")
        assert "Suspect " in await user.press("enter")


@pytest.mark.parametrize("most_hits", [2, 2000])
async def test_search_goes_forward_in_the_order_read(most_hits, monkeypatch):
    monkeypatch.setattr("batchlens_tui.app.model.finder._MOST_HITS", most_hits)
    holding = [
        r["sample"] for r in dump(RUN, "--range 10 60") for token in r["tokens"] if token == 77
    ]
    async with using(RUN) as user:
        await user.answer("g", "10")
        assert f"Sample {holding[0]} " in await user.answer("/", "77")
        assert f"Sample {holding[1]} " in await user.press("n")
        assert f"Sample {holding[0]} " in await user.press("N")


async def test_verify_leads_to_the_place():
    documents = random_documents(0, 99)
    documents[57][-1] = 9
    async with using(write_corpus("a", documents)) as user:
        assert "error: missing-eod" in await user.press("v")
        assert "Document 57 " in await user.press("enter")


async def test_marking_and_merging():
    for name, token in ("a", 1), ("b", 2):
        write_corpus(f"parts/{name}", [[token, 0]])
    async with using("parts") as user:
        assert "2 selected: b, a" in await user.press("j", "space", "k", "space")
        assert "Merged 2 corpora" in await user.press(":", *"merge", "enter", *"all", "enter")
    assert read_corpus("all") == [[2, 0], [1, 0]]


async def test_a_folder_offers_its_runs():
    shutil.copytree(DATA / "trainer-caches/bigscience-one-epoch", "data")
    for name in (
        "web.idx",
        "web.bin",
        *(f"{n}.{k}" for n in ("code", "wiki", "gaps") for k in ("idx", "bin")),
    ):
        shutil.copy(CORPORA / name, "data")
    async with using("data", size=(120, 40)) as user:
        assert "Documents of code" in await user.press("1")
        assert "trainer's index maps" in await user.press("shift+tab", "end", "enter")
        assert [shown(user)] == windows(
            "corpora/web --trainer bigscience --split 90,5,5 --seq-length 32 --seed 42 "
            "--train-samples 400 --sample 0"
        )


async def test_copying_and_writing():
    async with using(RUN) as user:
        await user.press("]", "j", "y")
        assert shlex.split(user.app.clipboard)[-4:] == ["--iteration", "2", "--sample", "9"]
        await user.press("w", "tab", "ctrl+u", *"b.npy", "enter")
        assert np.load("b.npy").tolist() == windows(RUN, "--iteration 2")
        assert "choose another name" in await user.answer("w", "b.npy")


async def test_the_log_is_read_behind_the_first_window_and_again_on_r(monkeypatch):
    monkeypatch.setattr(log_file, "CHUNK", 2000)
    whole = (DATA / "logs/bigscience-rampup.log").read_text()
    Path("a.log").write_text(whole[: whole.index(" iteration       41/")])
    async with using("a.log") as user:
        assert "Iteration 23 " in await user.press("s")
        Path("a.log").write_text(whole)
        screen = await user.press("r")
        assert ("reaches iteration 60" in screen, "Iteration 23 " in screen) == (True, True)


@pytest.mark.parametrize("size", [(80, 24), (160, 50), (40, 12), (10, 4)])
async def test_every_key_at_every_size(size, demo):
    async with using(demo, size=size) as user:
        await user.press(*"sznNuteEtf", "tab", "pagedown", "tab", "end", "f", "home", *"Sy?qv")
        await user.press(*"qr[")  # Before the report of v is open, q would quit.
        await user.pilot.resize_terminal(100, 30)
        await user.settle()
        await user.press("tab", "tab")
        assert "tokens ✓" in user.screen
        assert os.listdir() == ["corpora"]


async def test_spikes_from_another_stream_and_from_an_excerpt():
    log = DATA / "logs/bigscience-rampup.log"
    async with make_app(log, start=Start("valid")).run_test() as pilot:
        await User(pilot).settle()
        assert "Iteration 23 " in await User(pilot).press("s")
    Path("a.log").write_text("".join(re.findall(r"(?m)^ iteration .*\n", log.read_text())[15:]))
    async with using("a.log") as user:
        assert "Spike 1 of 1" in await user.press("s")
    async with using("a.log", case("bigscience-rampup")["args"], start=Start(iteration=1)) as user:
        assert not re.search(r"loss \d", user.screen)  # The log does not cover iteration 1.


async def test_verifying_one_corpus_or_all(demo):
    write_corpus("d/a", random_documents(0, 50))
    write_corpus("d/b", random_documents(0, 50), table=[0, 9, 3, 50])
    shutil.copy(demo.parent / "tokenizer.json", "d")
    async with using("d") as user:
        assert "Verify a alone" in await user.press("v")
        assert "bad-document-index" in await user.press("q", "V")
        assert "d/tokenizer.json" in await user.press("o")
        await user.press("enter")
        assert "· text" in await user.press("1")


async def test_two_enters_at_once_close_the_form_once():
    async with using(RUN) as user:
        await user.press("o")
        for _ in range(2):
            user.app.screen.post_message(Input.Submitted(user.app.focused, ""))
        await user.settle()
        assert user.app.screen is user.app.browser
        assert "Iteration 2 " in await user.press("]")


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
async def test_no_keys_leave_a_stale_row_or_an_unexpected_error(size, demo):
    chance = random.Random(0)
    keys = [
        *"jjkk][tefnsSzuv123U+-dL",
        "backspace",
        "tab",
        "tab",
        "enter",
        "escape",
        "space",
        "end",
        "pagedown",
    ]
    async with using(demo, size=size) as user:
        for _ in range(40):
            screen = await user.press(chance.choice(keys))
            for widget in user.app.screen.query("*"):
                widget.refresh()
            assert await user.press() == screen
            assert "Unexpected" not in screen


async def test_emptying_the_seed_contradicts_the_log():
    async with using(DATA / "logs/bigscience-rampup.log", size=(120, 35)) as user:
        assert "✓" in user.screen.splitlines()[0]
        screen = await user.press("o", "tab", "ctrl+u", "enter")
        assert "✗ contradicts the log" in screen.splitlines()[0]


async def test_a_write_behind_a_check_is_not_dropped(monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(verify, "verify", lambda *_, **__: released.wait(60) and Verification())
    async with using(RUN) as user:
        await user.pilot.press("v", "w", "ctrl+u", *"a.npy", "enter", "z", "x", "q")
        assert user.app.is_running
        released.set()
        await user.settle()
        assert np.load("a.npy").tolist() == windows(RUN, "--sample 0")


async def test_the_copied_command_names_any_folder_in_printable_characters():
    name = os.fsdecode(b"in/\xff\x1b'\n/a")
    write_corpus(name, random_documents(0, 9))
    async with using([name]) as user:
        await user.press("y")
        assert user.app.clipboard.isprintable()
        printing = f'batchlens() {{ printf %s "$1"; }}; {user.app.clipboard}'
        assert subprocess.check_output(["bash", "-c", printing]) == os.fsencode(name)


@pytest.mark.parametrize("seed", range(2))
async def test_after_any_keys_the_screen_shows_the_place_that_the_state_holds(seed):
    chance = random.Random(seed)
    keys = [*"jjk]]]][xxtef", "tab", "end", "home", "pagedown", "escape"]
    async with using(RUN) as user:
        for _ in range(25):
            if chance.random() < 0.2:
                await user.pilot.resize_terminal(chance.randint(80, 160), chance.randint(24, 50))
            for key in chance.choices(keys, k=4):  # At once, as over a slow link.
                name = _character_to_key(key) if len(key) == 1 else key
                user.app.post_message(events.Key(name, None))
            await user.press()
            place, frame = user.app.state.place, user.app.state.frame
            assert frame.request.place == place
            if frame.layout:
                assert shown(user) == windows(RUN, "--iteration", place.iteration)[place.row]
            headings = re.findall(r"Iteration (\d+) of", user.screen)
            assert headings in ([], [str(place.iteration)])


async def test_a_long_document_is_shown_a_page_at_a_time():
    tokens = np.arange(300_000) % 60_000
    async with using(write_corpus("a", [tokens])) as user:
        assert "300000 tokens" in user.screen
        assert shown(user) == tokens[:131_073].tolist()
        await user.press("tab", "end", "j")
        assert shown(user) == tokens[131_073:262_146].tolist()


async def test_rows_name_their_corpus_before_its_order_is_built(monkeypatch):
    real, released = builder.Build.run, threading.Event()

    def slow_for_code(build, *others):
        assert build.corpus.name != "code" or released.wait(60)
        real(build, *others)

    monkeypatch.setattr(builder.Build, "run", slow_for_code)
    monkeypatch.setattr("batchlens.order.shuffled.SMALL", 0)
    flags = RUN.replace("corpora/web", "--data-path 2 corpora/web 1 corpora/code")
    async with make_app(flags).run_test(size=(120, 35)) as pilot:
        user = User(pilot)
        await user.wait_for(r"\bcode\b.*…")
        assert "Sample 0 " in user.screen
        released.set()
        assert not re.search(r"\bcode\s+…", await user.press())
