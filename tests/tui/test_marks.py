"""Marks, and what the app remembers, by the keys."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from batchlens_tui.app.state import Start
from driving import using
from support import CORPORA, cli, dump, read_corpus, write_corpus
from written_logs import OTHER_WEIGHTS, append, job, lines


@pytest.fixture
def log(here):
    return append(job(), lines(1, 30))


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.parent, tmp_path / "demo"))


def marks(log):
    return cli("marks", log, "--json").json["marks"]


async def test_m_marks_the_window_its_document_or_the_iteration(log):
    window = dump(log, "--iteration 7")[1]
    async with using(log, start=Start(iteration=7)) as user:
        await user.press("j")
        screen = await user.answer("m", "[/x] odd")
        assert re.search(rf"⚑ +{window['sample']} ", screen)
        assert "⚑ [/x] odd" in screen
        await user.press("m", "tab", "enter")
        assert "⚑ late" in await user.press("m", "tab", "tab", *"late", "enter")
        assert "⚑" in await user.press("2")
    made = marks(log)
    assert [mark["kind"] for mark in made] == ["window", "document", "iteration"]
    assert (made[0]["iteration"], made[0]["sample"]) == (7, window["sample"])
    assert made[1]["document"] == window["documents"][0]["document"]


async def test_m_on_a_mark_edits_its_note_and_d_deletes_it(log):
    async with using(log) as user:
        await user.answer("m", "one")
        await user.press("m", *" more", "enter")
        assert [mark["note"] for mark in marks(log)] == ["one more"]
        await user.press("'")
        assert "Delete the mark?" in await user.press("d")
        assert "⚑" not in await user.press("enter")
    assert marks(log) == []


async def test_a_loss_curve_alone_can_be_marked(here):
    log = append(lines(1, 30))
    async with using(log) as user:
        await user.press("j", "j", "m", "enter")
        await user.press("j", "'")
        await user.press("enter")
        assert user.app.state.cursor == 3
    assert [mark["iteration"] for mark in marks(log)] == [3]


async def test_the_list_leads_to_a_window_that_was_rolled_back(log):
    sample = dump(log, "--iteration 25")[2]["sample"]
    cli("marks", log, "--add --sample", sample)
    append(job(20, data_path=OTHER_WEIGHTS), lines(21, 40))
    async with using(log) as user:
        await user.press("'")
        assert re.search(rf"▶⚑ +{sample} ", await user.press("enter"))
        assert user.app.state.workspace.run.last_job == 1


def test_marks_of_two_jobs_at_one_iteration_are_told_apart(log):
    cli("marks", log, "--add --iteration 25 --note before")
    assert "job" not in cli("marks", log).out
    append(job(20, data_path=OTHER_WEIGHTS), lines(21, 40))
    assert "iteration 25, job 2" in cli("marks", log, "--add --iteration 25 --note after").out
    table = cli("marks", log).out
    assert re.search(r"iteration +25 +1 +before", table)
    assert re.search(r"iteration +25 +2 +after", table)
    assert "iteration 25, job 1" in cli("marks", log, "--markdown").out


async def test_the_list_says_what_has_changed_or_is_damaged(log, user_folder):
    cli("marks", log, "--add --sample 5")
    next(user_folder.rglob("*.json")).with_name("bad.json").write_text("{")
    async with using(log, "--seed 9", size=(160, 24)) as user:
        screen = await user.press("'")
        assert "window (changed)" in screen
        assert "not valid JSON" in " ".join(screen.replace("│", " ").split())


async def test_from_a_spike_to_the_raw_rows_and_a_clean_corpus(in_demo):
    async with using("train.log", size=(120, 40)) as user:
        for key in "szM'":
            await user.press(key)
        await user.press("t", *"*.jsonl", "enter")
        first = min(mark["document"] for mark in marks("train.log"))
        assert re.search(rf"{first} +code.jsonl +{first + 1} ", user.screen)
        await user.press("q", "'")
        assert "--data-path" in await user.press("c", "enter")
    cleaned = cli("triage train.log --path-map code=code-clean --range 78 90 --json")
    assert cleaned.json["verdict"] == "ordinary"


async def test_the_flag_to_resume_with_names_each_corpus_that_was_cleaned(log):
    for corpus in "web", "code":
        cli("marks", log, "--add --document 3 --corpus", corpus)
    async with using(log, size=(200, 40)) as user:
        await user.press("'")
        await user.press("c", "enter", "enter")
        await user.press("q", "'")
        await user.press("c", "down", "enter", "enter")
        await user.press("y")
        flag = re.search("--data-path .*", user.app.clipboard)[0]
    assert re.findall(r"\w+-clean", flag) == ["web-clean", "code-clean"]


async def test_c_finds_the_copies_of_a_document(here):
    documents = read_corpus(CORPORA / "web")[:20]
    junk = list(range(100, 180))
    write_corpus("web", [junk, *documents, junk, [7, 8, *junk]])
    async with using("web") as user:
        await user.press("enter")
        screen = await user.press("c")
        assert "[x] web document 21: identical" in screen
        assert "[ ] web document 22: holds the same passage" in screen
        await user.press("M")
    assert [mark["document"] for mark in marks("web")] == [21]


async def test_the_app_opens_where_it_was_left_after_the_run_has_grown(log):
    async with using(log) as user:
        await user.answer("g", "17")
        await user.press("j", "j")
    Path("later.log").write_text(job(30) + lines(31, 50))
    async with using(log, "later.log") as user:
        assert (user.app.state.place.iteration, user.app.state.place.row) == (17, 2)
        assert "17" in (await user.press("g", "up")).splitlines()[-1]
    async with using(log, start=Start(iteration=3)) as user:
        assert "Iteration 3 of" in user.screen


async def test_it_says_when_the_window_that_was_left_has_changed(log):
    async with using(log) as user:
        await user.press("]")
    async with using(log, "--seed 9") as user:
        assert "no longer the same" in user.screen


async def test_a_path_map_and_a_tokenizer_are_remembered_by_the_app_alone(in_demo, monkeypatch):
    os.mkdir("moved")
    for name in ("code.idx", "code.bin"):
        os.rename(name, f"moved/{name}")
    os.rename("tokenizer.json", "moved/mine.json")
    async with using("train.log --path-map code=moved/code --tokenizer moved/mine.json"):
        pass
    monkeypatch.chdir("..")
    async with using("demo/train.log") as user:
        assert "Remembered from last time" in user.screen
        assert user.app.state.place.view.vocabulary.name.endswith("mine.json")
        assert user.app.state.frame.layout
    assert cli("dump demo/train.log --iteration 1").status == 2
    async with using("demo/train.log --path-map code=nowhere") as user:
        assert "moved/code" not in " ".join(user.app.state.arguments.words)


async def test_the_last_triage_comes_back(in_demo):
    async with using("train.log") as user:
        for key in "szn":
            await user.press(key)
    async with using("train.log") as user:
        assert "Suspect 3 of" in await user.press("n")
        assert "Triage of iterations" in await user.press("z")


@pytest.mark.parametrize("content", ['{"version": 1, "address": {"job": "x"}}', None])
async def test_a_memory_that_cannot_be_used_is_ignored(log, user_folder, content):
    async with using(log):
        pass
    (file,) = (user_folder / "state").rglob("*.json")
    far = json.loads(file.read_text())
    far["address"]["iteration"] = 10**6
    file.write_text(json.dumps(far) if content is None else content)
    async with using(log) as user:
        assert "Iteration 1 of" in user.screen


async def test_the_key_that_lists_the_marks_is_offered_after_the_first_one(log):
    async with using(log) as user:
        assert "'" not in user.app.screen.status.hints
        await user.answer("m", "odd")
        assert "'" in user.app.screen.status.hints
