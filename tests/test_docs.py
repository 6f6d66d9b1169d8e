"""The docs' examples, run as a reader would."""

import doctest
import re
import shutil
from pathlib import Path

import pytest

import batchlens
from batchlens.analysis.verify.findings import CODES
from support import cli

ROOT = Path(__file__).parent.parent


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.parent, tmp_path / "demo"))


def test_the_recipes(in_demo):
    lines = re.findall(r"(?m)^batchlens (.*)", (ROOT / "docs/recipes.md").read_text())
    assert len(lines) > 10
    for line in lines:
        command, _, remark = line.partition("#")
        outcome = cli(command)
        assert (outcome.status, "WARNING" in outcome.err) == ("exits with 1" in remark, False), line


def test_the_python_examples(in_demo):
    result = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert (result.failed, result.attempted > 10) == (0, True)


def test_every_code_is_documented_and_every_link_leads_somewhere():
    assert all(f"`{code}`" in (ROOT / "docs/commands.md").read_text() for code in CODES)
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_the_documented_names_are_there_and_no_others():
    documented = (Path(__file__).parents[1] / "docs/python.md").read_text()
    for name in batchlens.__all__:
        assert name in documented
        assert name in dir(batchlens)
        assert getattr(batchlens, name).__name__ == name
    assert not hasattr(batchlens, "Trainer")
