"""The analyses in Python give what their commands print as JSON."""

import subprocess
import sys

import pytest

import batchlens
from support import CORPORA, cli


@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        ("stats", {}, ""),
        ("stats", {"iteration_range": (1, 9), "against": (10, 20)}, "--range 1 9 --against 10 20"),
        ("stats", {"windows": False}, "--no-windows"),
        ("triage", {}, ""),
        ("triage", {"iteration_range": (30, 33)}, "--range 30 33"),
        ("verify", {"full": True}, "--full"),
        ("find", {"text": "the object", "max_hits": 5}, "--text 'the object' --max-hits 5"),
        (
            "find",
            {"text": ["LAMBDA", "yield"], "ignore_case": True, "iteration_range": (1, 50)},
            "--text LAMBDA --text yield --ignore-case --range 1 50",
        ),
        ("find", {"tokens": [0], "stream": "train"}, "--tokens 0 --stream train"),
        ("find", {"document": 0}, "--document 0"),
    ],
)
def test_the_same_as_the_command(name, keywords, flags, demo):
    found = getattr(batchlens, name)(batchlens.open_run(demo), **keywords)
    assert found == cli(name, demo, flags, "--json").json


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"text": "a", "document": 1},
        {"text": [1, 2]},
        {"document": -1},
        {"text": "a", "stream": "training"},
        {"text": "a", "iteration_range": range(1, 3)},
    ],
)
def test_find_refuses_what_it_cannot_use(keywords, demo):
    with pytest.raises(batchlens.SettingError):
        batchlens.find(batchlens.open_run(demo), **keywords)


def test_importing_loads_no_analysis():
    code = "import sys, batchlens; batchlens.open_run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hyperscan", "numba", "batchlens.analysis.find"}.intersection(loaded)


def test_a_negative_sample_id_is_not_called_past_the_end():
    with pytest.raises(batchlens.RangeError, match="Sample -1 is below 0"):
        batchlens.open_run(CORPORA / "web").window(-1)
