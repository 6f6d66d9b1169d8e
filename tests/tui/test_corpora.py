"""Many corpora at once: their names and weights, the Corpora view, and `verify`'s table."""

import os
import re
import threading
from pathlib import Path

import numpy as np
import pytest

from batchlens.analysis.verify import verify
from batchlens.run.run import Run
from batchlens.sources.arguments import parse_arguments
from batchlens.sources.inputs import Inputs
from batchlens_tui.app.actions import verify as verify_action
from driving import using
from support import cli, random_documents, read_corpus, refusal, words_of, write_corpus

pytestmark = pytest.mark.usefixtures("here")

WIDE = (120, 35)
SETTINGS = (
    "--trainer megatron --seq-length 32 --global-batch-size 16 --train-iters 4 --split 100,0,0 "
    "--eod-id 0"
)
WEIGHTS = {"ar": 0.3, "code": 0.6, "eu": 0.0997, "indic-as": 0.0003}
DOCUMENTS = {"ar": 60, "code": 90, "eu": 40, "indic-as": 200}
UNENDED = 7
PRESHUFFLED = "pile --trainer preshuffled --global-batch-size 4 --eod-id 0"


def prefix_of(name):
    return f"data/meg_ds_bigscience_roots_{name}_cleaned_text_document"


def blend_of(weights):
    return f"{SETTINGS} --data-path " + " ".join(f"{w} {prefix_of(n)}" for n, w in weights.items())


@pytest.fixture
def blend(here):
    """Four corpora. Some documents of `eu` lack their EOD."""
    for seed, (name, count) in enumerate(DOCUMENTS.items()):
        documents = random_documents(seed, count)
        for document in documents[UNENDED::4] if name == "eu" else ():
            document[-1] = 5
        write_corpus(prefix_of(name), documents)
    return blend_of(WEIGHTS)


@pytest.fixture
def pile(here):
    """Every window holds three EODs."""
    write_corpus("pile", [[n + 1, 2, 0, 3, 4, 0, 5, 0, 6] for n in range(16)])


def table_of(screen):
    """Return the cells of the Corpora view, by corpus and column."""
    lines = [line.strip("│") for line in screen.split("╰")[0].splitlines()[2:]]
    heading, *rows = [line.lstrip("■● ").split() for line in lines]
    return {row[0]: dict(zip(heading, row, strict=False)) for row in rows}


def line_with(text, screen):
    return next(line for line in screen.splitlines() if text in line)


def parts_of(user):
    return [part for strip in user.app.screen._compositor.render_strips() for part in strip]


def heading_of_list(screen):
    return line_with("packing", screen).split("││")[0].strip("│").split()


@pytest.mark.parametrize("size", [(80, 24), WIDE, (200, 55)])
async def test_names_lose_what_they_share(blend, size):
    async with using(blend, size=size) as user:
        assert re.findall(r"■ (\S+)", await user.press("shift+tab")) == list(WEIGHTS)
        assert "meg_ds" not in user.screen
        assert list(table_of(await user.press("3"))) == list(WEIGHTS)


async def test_names_too_long_for_their_column_stay_apart():
    names = ["code", "web_crawl_of_the_year_2021", "web_crawl_of_the_year_2022"]
    for seed, name in enumerate(names):
        write_corpus(prefix_of(name), random_documents(seed, 50))
    async with using(blend_of(dict.fromkeys(names, 1))) as user:
        assert len(set(re.findall(r"(\S+) +[━┃]{8}", user.screen.split("╰")[0]))) == 3
        assert len(set(re.findall(r"■ (\S+)", await user.press("shift+tab")))) == 3


async def test_a_small_weight_does_not_read_as_none(blend):
    async with using(blend, size=WIDE) as user:
        assert "<0.1%" in line_with("■ indic-as", user.screen)
        assert " 0.0 ep" not in user.screen
        assert table_of(await user.press("3"))["indic-as"]["weight"] == "<0.1%"


async def test_the_heaviest_of_many_corpora_differ_in_colour():
    weights = {f"part{n:02}": 100 if n % 8 == 0 else 1 for n in range(28)}
    for seed, name in enumerate(weights):
        write_corpus(prefix_of(name), random_documents(seed, 20))
    async with using(blend_of(weights), size=(200, 55)) as user:
        in_batch = {p.text.strip(): p.style.color for p in parts_of(user) if "part" in p.text}
        await user.press("3", "end")
        in_table = [part.style.color for part in parts_of(user) if "■" in part.text]
    assert len(set(in_table[::8])) == 4
    assert [in_batch[name] for name in ("part08", "part16", "part24")] == in_table[8::8]


@pytest.mark.parametrize("size", [(80, 24), WIDE, (200, 55)])
async def test_the_corpora_of_a_batch_add_up_to_it(blend, size):
    async with using(blend, size=size) as user:
        after_checks = line_with("16 windows", user.screen).split("EOD")[1].split("│")[0]
        counts = re.findall(r"· (?:[a-z-]+ |\+)(\d+)", after_checks)
        assert sum(map(int, counts)) == 16


async def test_many_epochs_are_flagged_on_a_small_screen(blend):
    async with using(blend.replace("--train-iters 4", "--train-iters 40")) as user:
        assert "epochs!" in line_with("■ code", await user.press("shift+tab"))


async def test_preshuffled_data_has_no_column_that_says_nothing(pile):
    async with using(PRESHUFFLED, size=(200, 55)) as user:
        assert heading_of_list(user.screen) == ["sample", "packing", "EOD", "text"]
        assert "12 EOD" in user.screen


async def test_preshuffled_data_is_listed_once(pile):
    async with using(PRESHUFFLED, size=WIDE) as user:
        rows = user.screen.split("╰")[0].split("Datasets")[1].splitlines()[1:]
        assert [row.split()[2] for row in rows] == ["pile"]


async def test_no_eod_column_where_the_eod_is_unknown():
    write_corpus("plain", [[n + 1, n + 2] for n in range(20)])
    async with using("plain") as user:
        assert "EOD" not in line_with(" document  tokens", user.screen)


async def test_the_table_holds_each_corpus_s_figures(blend):
    async with using(blend, size=WIDE) as user:
        table = table_of(await user.press("3"))
    assert {name: int(row["documents"]) for name, row in table.items()} == DOCUMENTS
    assert [row["EOD"] for row in table.values()] == ["100%", "100%", "77.5%", "100%"]
    assert [row["status"] for row in table.values()] == ["✓", "✓", "✗", "✓"]


async def test_rows_fill_in_as_they_are_checked(blend, monkeypatch):
    go_on = threading.Event()

    def pausing(run, on_corpus):
        def seen(report):
            on_corpus(report)
            if report.corpora:
                go_on.wait(30)

        return verify(run, on_corpus=seen)

    monkeypatch.setattr(verify_action, "verify", pausing)
    monkeypatch.setattr(verify_action, "_SECONDS_BETWEEN_ROWS", 0)
    async with using(blend, size=WIDE) as user:
        await user.pilot.press("3")
        while "1 of 4 checked" not in user.screen:
            await user.pilot.pause(0.01)
        early = user.screen
        go_on.set()
        await user.settle()
        assert early.count("✓ ok") == 1
        assert user.screen.count("✓ ok") == 3


@pytest.mark.parametrize(
    ("column", "order"),
    [
        ("status", ["eu", "ar", "code", "indic-as"]),
        ("documents", ["indic-as", "code", "ar", "eu"]),
        ("weight", ["code", "ar", "eu", "indic-as"]),
        ("EOD", ["eu", "ar", "code", "indic-as"]),
    ],
)
async def test_sorting_selects_the_largest_or_the_worst(blend, column, order):
    async with using(blend, size=WIDE) as user:
        await user.press("3")
        while f" by {column} ─" not in user.screen:
            await user.press("U")
        assert list(table_of(user.screen)) == order
        assert f"─ {prefix_of(order[0])} ─" in user.screen


async def test_a_finding_leads_to_its_document_and_back(blend):
    async with using(blend, size=WIDE) as user:
        await user.press("3")
        assert "error: missing-eod" in await user.press("down", "down")
        assert f"eu, document {UNENDED}," in await user.press("tab", "enter")
        assert "error: missing-eod" in await user.press("backspace")


async def test_a_folder_opens_on_its_corpora(blend):
    async with using("data") as user:
        assert list(table_of(user.screen)) == list(WEIGHTS)
        assert "Documents of code" in await user.press("down", "enter")


async def test_verifying_everything_checks_anew(blend):
    async with using(blend, size=WIDE) as user:
        assert "4 corpora" in await user.press("V")
        with open(f"{prefix_of('ar')}.bin", "r+b") as file:
            file.write(b"\5\0" * (Path(file.name).stat().st_size // 2))
        assert table_of(await user.press("V"))["ar"]["status"] == "✗"


async def test_marked_corpora_merge_in_the_order_marked(blend):
    async with using("data") as user:
        for key in ("end", "space", "home", "space"):
            await user.press(key)
        assert re.findall(r"● (\S+)", user.screen) == ["ar", "indic-as"]
        await user.press(":", *"merge", "enter", *"both", "enter")
    assert read_corpus("both") == read_corpus(prefix_of("indic-as")) + read_corpus(prefix_of("ar"))


async def test_verify_prints_the_same_table(blend):
    heading, *rows = [line.split() for line in cli("verify", blend).out.splitlines()[:5]]
    printed = {row[0]: dict(zip(heading, row, strict=False)) for row in rows}
    async with using(blend, size=WIDE) as user:
        assert table_of(await user.press("3")) == printed


def test_verify_details_only_the_corpora_with_findings(blend):
    lines = cli("verify", blend).out.splitlines()
    assert [name for name in WEIGHTS if prefix_of(name) in lines] == ["eu"]


async def test_a_missing_corpus_is_one_row_and_the_others_are_checked(blend):
    Path(f"{prefix_of('code')}.idx").unlink()
    report = cli("verify --json", blend)
    assert report.status == 1
    errors = [(f["code"], f["corpus"]) for f in report.json["findings"] if f["severity"] == "error"]
    assert errors == [("missing-corpus", prefix_of("code")), ("missing-eod", prefix_of("eu"))]
    async with using(blend, size=WIDE) as user:
        assert "✗ missing-corpus" in line_with("■ code", await user.press("3"))
        assert "✓ ok" in line_with("■ indic-as", user.screen)


def test_with_no_corpus_at_all_verify_points_to_the_path_map():
    assert "--path-map" in refusal("verify", blend_of(WEIGHTS))


@pytest.mark.parametrize("suffix", [".idx", ".bin"])
def test_verify_says_what_a_cut_file_keeps_it_from_checking(blend, suffix):
    assert not cli("verify --json", blend).json["unchecked"]
    os.truncate(prefix_of("code") + suffix, 20)
    assert cli("verify --json", blend).json["unchecked"][-1].startswith("Epochs")


def test_findings_of_one_kind_share_their_advice(blend):
    printed = cli("verify", blend, "--train-iters 4000").out
    assert printed.count(" is read for ") == 3
    assert printed.count("Lower its weight") == 1


async def test_a_cut_corpus_is_not_called_missing(blend):
    os.truncate(f"{prefix_of('code')}.bin", 20)
    async with using(blend, size=(200, 35)) as user:
        assert "✗ a corpus cannot be read" in user.screen
        assert re.search(r"✗ \S+_code_\S+ is shorter", await user.press("a"))


@pytest.mark.parametrize("window", [1, 5, 32, 100])
def test_the_share_of_context_from_other_documents(window):
    documents = random_documents(window, 40, longest=60)
    write_corpus("c", documents)
    words = words_of(SETTINGS.replace("length 32", f"length {window}"), "--data-path c")
    (checked,) = verify(Run(Inputs.read(parse_arguments(words)))).corpora

    # A window may start at any token, and each input attends to itself and to those before it.
    owners = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    crossing = []
    for start in range(len(owners)):
        seen = owners.take(range(start, start + window), mode="wrap")
        crossing.append((seen[:, None] != seen)[np.tril_indices(window)].mean())
    assert checked.cross_document_share == pytest.approx(np.mean(crossing))


@pytest.mark.parametrize("size", [(80, 24), WIDE])
async def test_no_glyph_is_lost_in_ascii(blend, size):
    async with using(blend, size=size, ascii_only=True) as user:
        screens = [user.screen]
        for key in ("enter", "2", "3", "space", "U"):
            screens.append(await user.press(key))
    shown = "".join(screens).replace("? help", "")
    assert shown.isascii()
    assert "?" not in shown
