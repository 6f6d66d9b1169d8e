"""Logs and configs as real jobs leave them."""

import re
from pathlib import Path

import pytest
import yaml

from batchlens.common.yaml_text import parse_yaml
from batchlens.sources.checkpoints.torch_file import read_torch_file
from support import cli, refusal
from written_logs import append, job, lines

pytestmark = pytest.mark.usefixtures("here")


def excerpt(sizes, every, first=1):
    """Return the lines of a run with these batch sizes, and each iteration's sample ids."""
    text, ids, consumed = "", {}, 0
    for iteration, size in enumerate(sizes, 1):
        ids[iteration] = [consumed, consumed + size]
        consumed += size
        if iteration % every == 0 and iteration >= first:
            text += (
                f" iteration {iteration}/ 99 | consumed samples: {consumed} | "
                f"global batch size: {size} | lm loss: 2.0E+00 |\n"
            )
    return append(text), ids


@pytest.mark.parametrize(("every", "first", "least"), [(1, 1, 40), (1, 21, 20), (5, 1, 25)])
def test_iteration_lines_alone_convert_rightly_or_not_at_all(every, first, least):
    log, ids = excerpt([4] * 12 + [8] * 11 + [12] * 17, every, first)
    answered = 0
    for iteration, (start, stop) in ids.items():
        outcome = cli("convert --json", log, "--iteration", iteration)
        back = cli("convert --json", log, "--sample", stop - 1)
        if not outcome.status:
            answered += 1
            assert outcome.json["spans"][0]["sample_ids"] == [start, stop]
        if not back.status:
            assert back.json["spans"][0]["iterations"] == [iteration, iteration]
    assert answered >= least
    assert "do not tell" in refusal("convert", log, "--iteration 41")


def test_a_try_that_was_killed_among_its_arguments_lends_none():
    killed = "".join(job(seed=1, eval_iters=7).splitlines(keepends=True)[:-3])
    whole = re.sub(r".*eval_iters.*\n", "", job(seed=2))
    settings = cli("info --json", append(killed, whole, lines(1, 3))).json["settings"]
    assert settings["seed"]["value"] == 2
    assert settings["eval_iters"]["value"] != 7


@pytest.mark.parametrize("dtype", ["int64", "int32", "int16", "int8", "uint8", "uint32", "uint64"])
def test_a_step_of_any_integer_type(dtype):
    torch = pytest.importorskip("torch")
    counts = torch.tensor([5, 100], dtype=getattr(torch, dtype))
    torch.save({"step": counts[1]}, "state.pt")
    assert read_torch_file(Path("state.pt")) == {"step": 100}


def test_yaml_is_read_without_libyaml(monkeypatch):
    monkeypatch.delattr(yaml, "CSafeLoader", raising=False)
    assert parse_yaml("seed: 3", "a") == {"seed": 3}
