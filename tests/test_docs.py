"""The docs' examples, run as a reader would. `python -m examples` rewrites their outputs."""

import doctest
import json
import re
import shutil
from pathlib import Path

import pytest

import batchlens
import example_files
import examples
from batchlens.findings.codes import CODES
from batchlens_tui.commands import NAMES
from driving import using
from examples import DOCS, EXAMPLE, PAGES
from support import dump, read_corpus

ROOT = DOCS.parent
COMMANDS, RECIPES = (page.read_text("utf-8") for page in PAGES)
OUTPUTS = dict(EXAMPLE.findall(COMMANDS + RECIPES))


@pytest.fixture(scope="module")
def folder(demo, tmp_path_factory):
    copy = shutil.copytree(demo.parent, tmp_path_factory.mktemp("docs") / "demo")
    example_files.add_to(copy)
    return copy


@pytest.fixture
def in_demo(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "demo"))


def output_of(command):
    status, lines = examples.run(command)
    assert status == (1 if "exits with 1" in command else 0), (command, lines)
    return lines


@pytest.mark.parametrize("command", OUTPUTS)
def test_an_example_shows_the_real_output(in_demo, command):
    shown = OUTPUTS[command].splitlines()
    real = examples.shortened(output_of(command), like=shown)
    assert examples.wording(real) == examples.wording(shown)


def test_every_command_has_an_example():
    assert {command.split()[1] for command, _ in EXAMPLE.findall(COMMANDS)} == set(NAMES)


def test_the_commands_of_the_recipes(in_demo):
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", RECIPES)).splitlines()
    assert len(commands) > 10
    for command in commands:
        assert not any(line.startswith("WARNING") for line in output_of(command)), command


def test_the_recipe_from_a_spike_to_a_clean_corpus(in_demo):
    recipe = RECIPES.partition("## Go from a spike to a clean corpus")[2]
    commands = re.search(r"(?s)```sh\n(.*?)```", recipe)[1].splitlines()
    _, _, rows, _, verdict = map(output_of, commands)
    junk = {mark["document"] for mark in json.loads(Path("marks.json").read_text())["marks"]}

    traced = {tuple(row.split()) for row in rows}
    assert junk
    for document in junk:
        line = str(document + 1)
        assert (str(document), "code.jsonl", line, f"url=https://example.org/{line}") in traced
    assert any(line.startswith("Nothing unusual") for line in verdict)

    before = dump("train.log --range 70 100")
    after = dump("train.log --range 70 100 --path-map code=code-clean")
    assert [old["tokens"] for old in before] != [new["tokens"] for new in after]
    for old, new in zip(before, after, strict=True):
        spans = old["documents"]
        if not any(span["corpus"] == "code" and span["document"] in junk for span in spans):
            assert new["tokens"] == old["tokens"]


async def test_the_keys_that_copy_a_report_on_a_spike(in_demo):
    async with using("train.log") as user:
        for key in "sznzy":
            await user.press(key)
        assert re.search(r"(?s)^## Triage.*--skip-train-iteration-range", user.app.clipboard)


async def test_the_keys_that_show_what_a_failed_rank_read(in_demo):
    first = dump("failed.log --iteration 90 --dp-rank 2")[0]["sample"]
    async with using("failed.log") as user:
        assert f"Sample {first:,} " in await user.press("!")
        await user.press("z")
        assert re.search("Triage of iteration 90, .*rank 2", await user.press("z"))


async def test_the_keys_that_watch_a_job(in_demo, monkeypatch):
    monkeypatch.setattr("batchlens_tui.app.application._SECONDS_BETWEEN_POLLS", 0.2)
    log = Path("train.log")
    early, later = (example_files.log_before(log.read_text(), n) for n in (61, 71))
    log.write_text(early)
    async with using(log) as user:
        await user.press("F")
        await user.wait_for("Iteration 60 of")
        with log.open("a") as file:
            file.write(later.removeprefix(early))
        await user.wait_for("Iteration 70 of")


async def test_the_keys_that_lead_from_a_script_to_a_bad_document(in_demo):
    async with using("pretrain.sh") as user:
        assert "28 corpora" in await user.press("3")
        assert "error: missing-eod" in await user.press("j", "tab")
        assert "part11, document 0," in await user.press("enter")


async def test_the_keys_that_count_a_mixture(in_demo):
    async with using("remixed.log") as user:
        assert "mixture" in await user.press("2")
        await user.answer("g", "126")
        await user.press("space")
        await user.press("G")
        assert re.search(r"docs +[\d,]+ +56\.\d%", await user.press("i"))


async def test_the_keys_that_open_a_whole_document(in_demo):
    sample, second = next(
        (window["sample"], window["documents"][1])
        for window in dump("train.log --iteration 1")
        if len(window["documents"]) > 1
    )
    async with using("train.log") as user:
        await user.answer("g", f"s{sample}")
        await user.press("d")
        assert f"Document {second['document']:,} of" in await user.press("enter")
        assert f"Sample {sample} " in await user.press("backspace")


async def test_the_keys_that_step_back_from_a_checkpoint(in_demo):
    async with using("saved") as user:
        assert "Iteration 27 of" in await user.press("[")


async def test_the_keys_that_go_to_a_step_of_pythia(in_demo):
    async with using("pythia/document --trainer preshuffled --global-batch-size 4") as user:
        assert "step 3" in await user.answer("g", "4")


async def test_the_keys_that_merge_parts(in_demo):
    async with using("parts") as user:
        await user.press("space", "space")
        await user.press(":", *"merge", "enter", *"two", "enter")
    assert read_corpus("two") == read_corpus("parts/part10") + read_corpus("parts/part11")


def test_the_python_examples(in_demo):
    result = doctest.testfile(str(DOCS / "python.md"), module_relative=False, encoding="utf-8")
    assert result.attempted > 10
    assert not result.failed


def test_every_code_of_verify_is_documented():
    assert [code for code in CODES if f"`{code}`" not in COMMANDS] == []


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *DOCS.glob("*.md")):
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                assert anchor in [text.replace(" ", "-") for text in headings], page


def test_the_documented_names_are_there_and_no_others():
    documented = (DOCS / "python.md").read_text("utf-8")
    for name in batchlens.__all__:
        assert name in documented
        assert name in dir(batchlens)
        assert getattr(batchlens, name).__name__ == name
    assert not hasattr(batchlens, "Trainer")
