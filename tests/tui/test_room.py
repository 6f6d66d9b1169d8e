"""A large batch on a small screen, text that is cut, and the keys of less and of a shell."""

import ctypes
import locale
import os
import threading
from pathlib import Path

import pytest
from rich.cells import cell_len

from batchlens.common.progress import report
from batchlens.sources.arguments import Arguments
from batchlens_tui.app.cell_widths import count_spacing_marks
from batchlens_tui.app.model.completion import complete_path
from batchlens_tui.app.model.rows import cut, cut_row
from batchlens_tui.app.model.run_names import names_of_pair, run_name
from driving import using
from support import dump, write_corpus

RUN = (
    "--data-path 3 corpora/web 1 corpora/code --trainer megatron --split 1 --seq-length 400 "
    "--global-batch-size 512 --train-iters 2 --eod-id 0"
)


@pytest.mark.parametrize(
    ("text", "width", "shown"),
    [
        ("iteration 12,345", 16, "iteration 12,345"),
        ("iteration 12,345", 14, "iteration …"),
        ("iteration 12,345", 13, "iteration …"),
        ("loss 2.5, and more", 9, "loss 2.5…"),
        ("lr 3e-4 now", 6, "lr …"),
        ("read 535M tokens", 9, "read …"),
        ("a longer text", 6, "a lon…"),
    ],
)
def test_a_number_is_never_cut(text, width, shown):
    assert cut(text, width) == shown
    pieces = cut_row([(text[:4], "quiet"), (text[4:], "")], width)
    assert "".join(piece for piece, _ in pieces) == shown


@pytest.mark.parametrize("text", ["हिन्दी भाषा की लिपि", "தமிழ் மொழி", "বাংলা ভাষা", "é 漢字"])
def test_text_is_as_wide_as_the_c_library_says(text):
    if "utf" not in locale.setlocale(locale.LC_CTYPE).lower():
        pytest.skip("The locale is not UTF-8")
    count_spacing_marks()
    assert cell_len(text) == ctypes.CDLL(None).wcswidth(ctypes.c_wchar_p(text), len(text))


def test_runs_with_one_file_name_are_told_apart():
    one, other = Arguments(("a/v1/logs/train.log",)), Arguments(("a/v2/logs/train.log",))
    assert run_name(one) == "v1/train.log"
    assert names_of_pair(one, other) == ("v1", "v2")


def test_a_path_is_completed_as_far_as_it_is_certain(here):
    write_corpus("data/news_en", [[1]])
    write_corpus("data/news_de", [[1]])
    assert complete_path("da").text == "data/"
    assert complete_path("data/n", corpora=True).choices == ["news_de", "news_en"]
    assert complete_path("data/news_e", corpora=True).text == "data/news_en"
    assert complete_path("gone/x").text == "gone/x"


async def test_a_large_batch_on_a_small_screen(here):
    records = dump(RUN, "--iteration 1")
    async with using(RUN) as user:
        assert len(user.app.state.frame.samples) >= 7
        for record in records[:3]:
            name = Path(record["documents"][0]["corpus"]).name
            assert f"Datasets · train · ■ {name}" in user.screen
            await user.press("j")
        eods = sorted(record["tokens"].count(0) for record in records)
        bound = eods[len(eods) // 2]
        passing = sum(count > bound for count in eods)
        assert f": {passing} of 512" in await user.answer("&", f"eod:>{bound}")
        first = user.screen.replace("▶", "─")  # The selected document follows the page.
        for forth, back in ("space", "b"), ("ctrl+d", "ctrl+u"):
            assert (await user.press(forth)).replace("▶", "─") != first
            assert (await user.press(back)).replace("▶", "─") == first


async def test_a_document_is_copied_and_written_to_a_completed_path(here):
    os.mkdir("exports")
    span = dump(RUN, "--sample 0")[0]["documents"][0]
    async with using(RUN) as user:
        await user.press("enter", "y")
        assert user.app.clipboard.endswith(f"--document {span['document']}")
        await user.press("w", "ctrl+u", *"ex", "tab", *"d.txt", "enter")
        assert f"document {span['document']} [0:" in Path("exports/d.txt").read_text()


async def test_q_cancels_long_work_before_it_quits(here):
    def endless():
        while not threading.Event().wait(0.01):
            report("Searching", 1, 2)

    async with using("corpora/web") as user:
        user.app.actions.work(endless, print)
        await user.wait_for("Searching 50%")
        assert "Cancelled" in await user.press("q")
        assert user.app.return_code is None
        await user.pilot.press("q")
        assert user.app.return_code == 0


async def test_the_token_view_shows_positions_and_where_attention_is_cut(here):
    write_corpus("a", [[11, 12, 0]] * 9)
    flags = (
        "a --trainer megatron --split 1 --seq-length 6 --global-batch-size 1 --train-iters 1 "
        "--eod-id 0 --reset-position-ids --reset-attention-mask"
    )
    async with using(flags, size=(80, 40)) as user:
        screen = await user.press("t")
        assert "1 attention cut" in screen
        rows = [line.strip("│ ").split() for line in screen.splitlines() if "pos " in line]
        assert rows[:2] == [["pos", "0", "1", "2"], ["pos", "║0", "1", "2"]]


async def test_tab_in_the_form_completes_a_path_and_then_moves_on(here):
    async with using("corpora/web") as user:
        await user.press("o", "up", "up", "up", "ctrl+u", *"corpora/cod")
        field = user.app.focused
        await user.press("tab")
        assert field.value == "corpora/code"
        await user.press("tab")
        assert user.app.focused is not field
