"""`verify` passes only what it checked, and the app agrees with it."""

from pathlib import Path

import pytest

from batchlens import open_run
from batchlens.analysis.verify import verify
from batchlens_tui.app.model import captions
from batchlens_tui.app.model.batch_summary import summarise
from batchlens_tui.app.model.view import View
from batchlens_tui.reports.corpora import rows_of
from support import cli, random_documents, refusal, write_corpus

pytestmark = pytest.mark.usefixtures("here")
FLAGS = "--seq-length 8 --micro-batch-size 2 --global-batch-size 4 --eval-iters 1 --eval-interval 5"


def script(flags, before=""):
    launcher = "torchrun --nproc_per_node 2 --nnodes 1 pretrain_gpt.py"
    Path("job.sh").write_text(f"#!/bin/bash\n{before}\n{launcher} {FLAGS} {flags}\n")
    return "job.sh"


@pytest.mark.parametrize(("split", "codes"), [("8,1,1", []), ("9998,1,1", ["trainer-stops"])])
def test_an_unknown_trainer_is_checked_as_each_that_fits(split, codes):
    write_corpus("a", random_documents(0, 200))
    found = cli("verify --json", script(f"--data-path a --train-iters 9 --split {split}")).json
    assert [finding["code"] for finding in found["findings"]] == codes
    assert found["unchecked"] == []


@pytest.mark.parametrize("trainer", ["", "--trainer megatron"])
@pytest.mark.parametrize(
    "flags", ["--train-iters $(wc -l a)", "--train-iters 9 --eval-iters $(wc a)"]
)
def test_settings_that_cannot_be_known_do_not_pass(flags, trainer):
    write_corpus("a", random_documents(0, 200))
    outcome = cli("verify --json", script(f"--data-path a --split 8,1,1 {flags}"), trainer)
    assert outcome.status == 1
    assert {finding["code"] for finding in outcome.json["findings"]} == {"unchecked-settings"}


def test_paths_from_a_loop_are_named_as_the_cause():
    loop = 'while read path; do DATA="$DATA 1 $path"; done < list'
    job = script("--data-path $DATA --train-iters 9", before=f"DATA=\n{loop}")
    assert "--data-path cannot be known" in refusal("verify", job)


def test_each_corpus_that_stops_the_run_is_marked():
    for name, count in {"large": 2000, "tiny": 3, "small": 4}.items():
        write_corpus(name, random_documents(count, count))
    flags = "--trainer megatron --data-path 98 large 1 tiny 1 small --split 98,1,1 --train-iters 9"
    run = open_run(f"{FLAGS} {flags}".split())
    rows = rows_of(run.prefixes, {}, verify(run))
    assert [row.status for row in rows] == ["✓ ok", "✗ trainer-stops", "✗ trainer-stops"]


@pytest.mark.parametrize(
    ("length", "eod", "flags"),
    [(9, 0, ""), (10, 0, ""), (9, 5, ""), (10, 5, ""), (10, 0, "--seq-length 8")],
)
def test_the_app_ticks_preshuffled_windows_as_verify_does(length, eod, flags):
    write_corpus("w", [[eod, *[7] * (length - 1)]] * 8)
    run = open_run(f"w --trainer preshuffled --global-batch-size 4 --eod-id 0 {flags}".split())
    summary = summarise(View.open(run.segment, "train").first_place(), lambda: True)
    styles = [style for row in captions._checks(summary) for _, style in row]
    severities = [finding.severity for finding in verify(run).findings]
    assert styles.count("bad") == severities.count("error")
    assert styles.count("warn") == severities.count("warning")
